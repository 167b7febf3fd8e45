//! The cluster's proxy, for the programs that download in their own process.
//!
//! The agent's units do not have it, because the agent and its health checks must not use it.

use std::io::ErrorKind;
use std::path::Path;

use millwright_api::text::without_bom;

use crate::error::{During, Result};

const NAMES: [&str; 3] = ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"];
/// rpm-ostree is not among them: its daemon pulls, and has the file in its unit.
const PULLERS: [&str; 7] = [
    "apt-get", "bootc", "curl", "dnf", "ostree", "podman", "skopeo",
];

/// The variables to run this program with.
pub(crate) fn environment(program: &str) -> Result<Vec<(String, String)>> {
    environment_from(millwright_api::paths::PROXY.as_ref(), program)
}

fn environment_from(file: &Path, program: &str) -> Result<Vec<(String, String)>> {
    if !PULLERS.contains(&program) {
        return Ok(Vec::new());
    }
    // ostree's libcurl ignores `HTTP_PROXY` in capitals: <https://curl.se/libcurl/c/libcurl-env.html>.
    let in_both_cases = |(name, value): (String, String)| {
        [
            (name.to_uppercase(), value.clone()),
            (name.to_lowercase(), value),
        ]
    };
    match std::fs::read_to_string(file) {
        Ok(text) => Ok(variables(&text, &NAMES)
            .into_iter()
            .flat_map(in_both_cases)
            .collect()),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(error).during("read", file),
    }
}

/// These variables of an environment file, as we write one, in quotes, and as OpenShift does, without.
pub(crate) fn variables(text: &str, names: &[&str]) -> Vec<(String, String)> {
    let variable = |line: &str| {
        let (name, value) = line.split_once('=')?;
        let name = name.trim();
        let is_wanted = names.contains(&&*name.to_uppercase());
        is_wanted.then(|| (name.into(), unquoted(value.trim())))
    };
    without_bom(text).lines().filter_map(variable).collect()
}

fn unquoted(value: &str) -> String {
    let within = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    if let Some(literal) = within('\'') {
        return literal.into();
    }
    let (mut chars, mut plain) = (within('"').unwrap_or(value).chars(), String::new());
    while let Some(c) = chars.next() {
        plain.extend(if c == '\\' { chars.next() } else { Some(c) });
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ostree_pulls_through_the_proxy() {
        use std::io::{BufRead, BufReader, Write};
        let proxy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, folder) = (proxy.local_addr().unwrap(), tempfile::tempdir().unwrap());
        let file = folder.path().join("proxy.env");
        std::fs::write(&file, format!("HTTP_PROXY=http://{address}\n")).unwrap();
        let (sender, requests) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            for mut stream in proxy.incoming().flatten() {
                let lines = BufReader::new(&stream)
                    .lines()
                    .map_while(std::io::Result::ok);
                let _ = sender.send(Vec::from_iter(lines.take_while(|line| !line.is_empty())));
                let _ = stream.write_all(b"HTTP/1.1 404 Not Found\r\nConnection: close\r\n\r\n");
            }
        });
        // The remote is the same listener, so only the form of the request tells a proxy from none.
        let script = format!(
            "ostree --repo=. init && ostree --repo=. remote add far http://{address}/os && ostree --repo=. pull far a"
        );
        let output = std::process::Command::new("sh")
            .args(["-c", &script])
            .current_dir(&folder)
            .env_clear()
            .envs(environment_from(&file, "ostree").unwrap())
            .output();
        let request = requests.try_recv().unwrap_or_else(|_| panic!("{output:?}"));
        assert!(
            request[0].starts_with(&format!("GET http://{address}/os/")),
            "{request:?}"
        );
    }

    #[test]
    fn the_proxy_is_read_however_it_was_written_and_nothing_else_is() {
        for text in [
            "HTTPS_PROXY=\"http://a:p\\$w@proxy:3128\"\nNO_PROXY=\".svc,10.0.0.0/8\"\n",
            "# HTTP_PROXY=old\nHTTPS_PROXY=http://a:p$w@proxy:3128\n\nNO_PROXY=.svc,10.0.0.0/8",
            "\u{feff}HTTPS_PROXY = 'http://a:p$w@proxy:3128'\r\nPATH=/tmp\r\n NO_PROXY=.svc,10.0.0.0/8 \r\n",
        ] {
            let expected = [
                ("HTTPS_PROXY", "http://a:p$w@proxy:3128"),
                ("NO_PROXY", ".svc,10.0.0.0/8"),
            ];
            assert_eq!(
                variables(text, &NAMES),
                expected.map(|(name, value)| (name.into(), value.into()))
            );
        }
    }
}
