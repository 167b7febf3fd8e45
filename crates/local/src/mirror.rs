//! The Debian mirror is the one that the user, apt or mmdebstrap names, in that order.

use crate::process::{command, output};
use crate::{Error, Result};

const OVERRIDE: &str = "MILLWRIGHT_DEBIAN_MIRROR";

/// The Debian release of the nodes and of etcd.
pub(crate) const SUITE: &str = "trixie";

/// Names that tell Debian's archive from those of its derivatives and of other vendors.
const RELEASES: [&str; 6] = ["bullseye", "bookworm", "trixie", "forky", "duke", "sid"];

/// The URL of a Debian archive, with no slash at its end.
pub(crate) async fn debian() -> Result<String> {
    if let Some(mirror) = std::env::var(OVERRIDE)
        .ok()
        .filter(|mirror| !mirror.is_empty())
    {
        return Ok(mirror.trim_end_matches('/').into());
    }
    let format = "deb $(REPO_URI) $(RELEASE) $(COMPONENT)";
    let apt = [
        "apt-get",
        "indextargets",
        "--no-release-info",
        "--format",
        format,
    ];
    // mmdebstrap tells its default only to a hook, which then stops it before it fetches anything.
    let script = r#"mmdebstrap --mode="$0" --variant=extract \
        --setup-hook='cat "$1/etc/apt/sources.list"; exit 1' "$1" /dev/null 2>&1; true"#;
    let mode = if rustix::process::geteuid().is_root() {
        "root"
    } else {
        "chrootless"
    };
    let mmdebstrap = ["sh", "-c", script, mode, SUITE];
    for [program, args @ ..] in [apt, mmdebstrap] {
        // Either program may be missing.
        let sources = output(program, command(program).args(args))
            .await
            .unwrap_or_default();
        if let Some(mirror) = in_sources(&sources) {
            return Ok(mirror.into());
        }
    }
    Err(Error::Refused(format!(
        "this machine names no Debian mirror to download from; set {OVERRIDE} to the URL of one"
    )))
}

fn in_sources(sources: &str) -> Option<&str> {
    sources.lines().find_map(
        |line| match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["deb", .., url, release, "main"]
                if url.starts_with("http") && RELEASES.contains(&release) =>
            {
                Some(url.trim_end_matches('/'))
            }
            _ => None,
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_debians_own_archive_over_http_is_taken() {
        for (sources, expected) in [
            (
                "deb http://a.test/debian/ bookworm main",
                Some("http://a.test/debian"),
            ),
            (
                "deb [signed-by=/k.gpg] http://a.test trixie main",
                Some("http://a.test"),
            ),
            (
                "deb http://a.test bookworm-security main\ndeb https://b.test sid main",
                Some("https://b.test"),
            ),
            ("deb https://vendor.test bookworm stable", None),
            ("deb http://a.test/ubuntu noble main", None),
            ("deb mirror+file:/etc/apt/mirrors bookworm main", None),
            ("", None),
        ] {
            assert_eq!(in_sources(sources), expected, "{sources}");
        }
    }
}
