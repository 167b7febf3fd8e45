//! The choices of an install, as flags. One that is not given stays as it was.

use std::net::SocketAddr;

use anyhow::ensure;
use millwright_api::keys::NAMESPACE;
use millwright_generate::Inputs;
use millwright_install::Options;
use millwright_install::certificates::is_name;

use super::preflight::host_of;

const NO_PROVIDER: &str = "none";

fn providers() -> Vec<&'static str> {
    let names = millwright_provider_registry::ALL
        .iter()
        .map(|provider| provider.name);
    names.chain([NO_PROVIDER]).collect()
}

#[derive(clap::Args)]
pub(super) struct Choices {
    /// The image of every part [default: localhost/millwright:VERSION]
    #[arg(long, value_name = "NAME", value_parser = image)]
    image: Option<String>,
    /// A Secret in millwright-system with which to pull the image
    #[arg(long, value_name = "NAME", value_parser = name)]
    image_pull_secret: Option<String>,
    /// The cloud on which to launch Machines [default: none]
    #[arg(long, value_name = "NAME", value_parser = providers())]
    provider: Option<String>,
    /// Let the provider use its pod's own identity in the cloud
    #[arg(long, alias = "aws-ambient-credentials", value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    ambient_credentials: Option<bool>,
    /// Let the provider read Machines' Secrets here, as in openshift-machine-api; may be repeated
    #[arg(long, value_name = "NAME", value_parser = namespace)]
    machine_namespace: Vec<String>,
    /// Run no config server
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    no_config_server: Option<bool>,
    /// Let the config server answer machines whose user data has no token
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    allow_anonymous: Option<bool>,
    /// The API server as new machines reach it [default: what the cluster says]
    #[arg(long, value_name = "URL", value_parser = url)]
    api_server: Option<String>,
    /// Another name or address for the config server's certificate; may be repeated
    #[arg(long, value_name = "NAME", value_parser = name)]
    server_name: Vec<String>,
    /// The kubelet's kubeconfig on each node [default: OpenShift's or kubeadm's]
    #[arg(long, value_name = "FILE", value_parser = path)]
    kubelet_kubeconfig: Option<String>,
    /// Have each agent serve its health and metrics here, such as 0.0.0.0:8795
    #[arg(long, value_name = "ADDRESS:PORT")]
    agent_status_listen: Option<SocketAddr>,
    /// How every part writes its log [default: text]
    #[arg(long, value_name = "FORMAT", value_parser = ["text", "json"])]
    log_format: Option<String>,
}

impl Choices {
    pub(super) fn over(self, mut options: Options) -> Options {
        options.image = self.image.or(options.image);
        options.image_pull_secret = self.image_pull_secret.or(options.image_pull_secret);
        options.provider = self.provider.map_or(options.provider, |name| {
            (name != NO_PROVIDER).then_some(name)
        });
        options.ambient_credentials = self
            .ambient_credentials
            .unwrap_or(options.ambient_credentials);
        options.machine_namespaces.extend(self.machine_namespace);
        options.no_config_server = self.no_config_server.unwrap_or(options.no_config_server);
        options.allow_anonymous = self.allow_anonymous.unwrap_or(options.allow_anonymous);
        options.api_server = self.api_server.or(options.api_server);
        options.server_names.extend(self.server_name);
        options.kubelet_kubeconfig = self.kubelet_kubeconfig.or(options.kubelet_kubeconfig);
        options.agent_status_listen = self.agent_status_listen.or(options.agent_status_listen);
        options.json_logs = self
            .log_format
            .map_or(options.json_logs, |format| format == "json");
        options
    }
}

fn checked(text: &str, is_valid: bool, advice: &'static str) -> anyhow::Result<String> {
    ensure!(is_valid, advice);
    Ok(text.into())
}

fn is_plain(text: &str, more: &str) -> bool {
    let is_plain = |char: char| char.is_ascii_alphanumeric() || more.contains(char);
    !text.is_empty() && text.chars().all(is_plain)
}

pub(super) fn image(text: &str) -> anyhow::Result<String> {
    let advice = "give a reference such as registry.example.com/millwright:1.0";
    checked(text, is_plain(text, "/._-:@[]"), advice)
}

fn name(text: &str) -> anyhow::Result<String> {
    let is_valid = is_name(text) && text == text.to_lowercase();
    checked(text, is_valid, "use only a-z, 0-9, hyphens and dots")
}

fn namespace(text: &str) -> anyhow::Result<String> {
    let is_system = text == NAMESPACE || Inputs::NAMESPACES.contains(&text);
    checked(
        text,
        !is_system,
        "the provider must not have all Secrets of this namespace",
    )?;
    let is_valid = name(text).is_ok() && is_plain(text, "-");
    checked(text, is_valid, "use only a-z, 0-9 and hyphens")
}

fn url(text: &str) -> anyhow::Result<String> {
    let advice = "give a URL such as https://api.example.com:6443";
    checked(text, host_of(text).is_some(), advice)
}

fn path(text: &str) -> anyhow::Result<String> {
    let is_valid = text.starts_with('/') && is_plain(text, "/._-+@");
    checked(
        text,
        is_valid,
        "give an absolute path of letters, digits and /._-+@",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_switch_stays_until_it_is_turned_off() {
        #[derive(clap::Parser)]
        struct Line {
            #[command(flatten)]
            choices: Choices,
        }
        let mut options = Options::default();
        for (flag, expected) in [
            ("--allow-anonymous", true),
            ("--provider=aws", true),
            ("--aws-ambient-credentials", true),
            ("--allow-anonymous=false", false),
        ] {
            options = <Line as clap::Parser>::parse_from(["", flag])
                .choices
                .over(options);
            assert_eq!(options.allow_anonymous, expected, "{flag}");
        }
        assert_eq!(options.provider.as_deref(), Some("aws"));
        assert!(options.ambient_credentials);
    }

    #[test]
    fn a_value_that_could_not_work_is_refused() {
        type Check = fn(&str) -> anyhow::Result<String>;
        let cases: [(Check, &str, &[&str]); 5] = [
            (image, "r.example.com:5000/a@sha256:0f", &["", "a b", "a\n"]),
            (name, "fd00::1", &["", "A", "a..b", "*.a"]),
            (namespace, "team-a", &["a.b", "kube-system"]),
            (
                url,
                "https://[fd00::1]:6443",
                &["http://a", "a:6443", "https://"],
            ),
            (
                path,
                "/etc/k3s/kubelet.conf",
                &["etc/a", "/a b", "/%h", "/$A"],
            ),
        ];
        for (check, good, bad) in cases {
            assert_eq!(check(good).unwrap(), good);
            for text in bad {
                assert!(check(text).is_err(), "{text:?}");
            }
        }
    }
}
