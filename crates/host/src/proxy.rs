//! The cluster's proxy, for the programs that pull images in their own process.
//!
//! The agent's units do not have it, because the agent and its health checks must not use it.

use std::io::ErrorKind;

const FILE: &str = "/etc/mco/proxy.env";
/// rpm-ostree is not among them: its daemon pulls, and has the file in its unit.
const PULLERS: [&str; 2] = ["bootc", "podman"];

/// The variables to run this program with.
pub(crate) fn environment(program: &str) -> Result<Vec<(String, String)>, String> {
    if !PULLERS.contains(&program) {
        return Ok(Vec::new());
    }
    match std::fs::read_to_string(FILE) {
        Ok(text) => Ok(variables(&text)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(format!("cannot read {FILE}: {error}")),
    }
}

/// Reads an environment file as we write it, in quotes, and as OpenShift does, without.
fn variables(text: &str) -> Vec<(String, String)> {
    let variable = |line: &str| {
        let (name, value) = line.split_once('=')?;
        let name = name.trim();
        let is_proxy = ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"].contains(&&*name.to_uppercase());
        is_proxy.then(|| (name.into(), unquoted(value.trim())))
    };
    text.trim_start_matches('\u{feff}')
        .lines()
        .filter_map(variable)
        .collect()
}

fn unquoted(value: &str) -> String {
    let within = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    if let Some(literal) = within('\'') {
        return literal.into();
    }
    let (mut chars, mut plain) = (within('"').unwrap_or(value).chars(), String::new());
    while let Some(it) = chars.next() {
        plain.extend(if it == '\\' { chars.next() } else { Some(it) });
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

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
                variables(text),
                expected.map(|(name, value)| (name.into(), value.into()))
            );
        }
    }
}
