//! Finds out what the machine runs, from systemd, from the running kubelet and from its files.

use millwright_api::node_info::{BootLoader, Kubelet, NodeInfo, Runtime, RuntimeName};
use millwright_render::effect::split_arguments;
use millwright_render::node_settings::kubelet::DROP_INS;

use crate::overlay::Overlay;
use crate::settings::containerd;
use crate::systemd::{CONTAINERD, CRIO};
use crate::tools::SHORT_TIMEOUT;
use crate::{Host, UnitState, proxy};

const KUBELET: &str = "kubelet.service";
/// k3s has the kubelet built in, and RKE2 starts it. Both bring their own containerd.
const ALL_IN_ONE: [&str; 4] = [
    "k3s.service",
    "k3s-agent.service",
    "rke2-server.service",
    "rke2-agent.service",
];
/// From 1.32 on: <https://docs.k3s.io/installation/configuration#kubelet-configuration-files>
const K3S_DROP_INS: &str = "/var/lib/rancher/k3s/agent/etc/kubelet.conf.d";
/// Each family's program, and the folder that it reads. SUSE has Debian's program.
const TRUST: [(&str, &str); 3] = [
    (
        "/usr/bin/update-ca-trust",
        "/etc/pki/ca-trust/source/anchors",
    ),
    ("/usr/sbin/update-ca-certificates", "/etc/pki/trust/anchors"),
    (
        "/usr/sbin/update-ca-certificates",
        "/usr/local/share/ca-certificates",
    ),
];
/// <https://systemd.io/BOOT_LOADER_INTERFACE/>
pub(crate) const LOADER_INFO: &str =
    "/sys/firmware/efi/efivars/LoaderInfo-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f";
/// The kubelet's flags that stand for no setting, and that would only make each Node larger.
const PLUMBING: &str = "bootstrap-kubeconfig cert-dir cloud-provider config config-dir hostname-override \
    kubeconfig node-ip node-labels pod-infra-container-image root-dir";

/// What systemd shows of a service.
#[derive(Default)]
struct Service(String);

impl Service {
    fn property(&self, name: &str) -> &str {
        let mut lines = self.0.lines();
        let value = lines.find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
        value.unwrap_or_default()
    }

    /// It is shown as `{ path=… ; argv[]=… ; … }`.
    fn start(&self, part: &str) -> &str {
        let mut parts = self
            .property("ExecStart")
            .trim_start_matches("{ ")
            .split(" ; ");
        parts
            .find_map(|text| text.strip_prefix(part))
            .unwrap_or_default()
    }

    fn variable(&self, name: &str) -> Option<String> {
        let value = |word: String| {
            Some(
                word.trim_matches('"')
                    .strip_prefix(name)?
                    .strip_prefix('=')?
                    .into(),
            )
        };
        split_arguments(self.property("Environment"))
            .filter_map(value)
            .last()
    }
}

/// The values of a flag, which follow it after `=` or as the next word.
fn values<'a>(words: &'a [String], name: &'a str) -> impl Iterator<Item = &'a str> {
    words.iter().enumerate().filter_map(move |(index, word)| {
        match word
            .strip_prefix('-')?
            .trim_start_matches('-')
            .strip_prefix(name)?
        {
            "" => words.get(index + 1).map(String::as_str),
            rest => rest.strip_prefix('='),
        }
    })
}

impl Host {
    /// What the machine runs, and whether that is all: a kubelet that is down shows no flags.
    pub fn node_info(&self) -> (NodeInfo, bool) {
        let release = self.text("/etc/os-release");
        let release = proxy::variables(&release, &["ID", "VERSION_ID"]);
        let field = |name| {
            release
                .iter()
                .find(|field| field.0 == name)
                .map(|field| &*field.1)
        };
        let anchors = TRUST
            .iter()
            .find(|(program, folder)| self.has(program) && self.has(folder));
        let unit = self.kubelet_unit().unwrap_or_default();
        let service = self.service(unit);
        let words = self.kubelet_command(unit, &service);
        let is_whole = unit.is_empty() || words.is_some();
        let words = words.unwrap_or_default();
        let kubelet = self.kubelet(unit, &service, &words);
        let info = NodeInfo {
            distribution: Vec::from_iter(field("ID").into_iter().chain(field("VERSION_ID")))
                .join(" "),
            architecture: match std::env::consts::ARCH {
                "x86_64" => "amd64".into(),
                "aarch64" => "arm64".into(),
                other => other.into(),
            },
            boot_loader: self.boot_loader(),
            no_trial_boot: self.no_trial_boot().unwrap_or_default(),
            held_back_kernel: self.held_back_kernel().unwrap_or_default(),
            trust_anchors: anchors.map_or("", |found| found.1).into(),
            runtime: self.runtime(&kubelet, &words),
            kubelet,
            packages: Default::default(),
        };
        (info, is_whole)
    }

    /// The unit that runs the kubelet. RKE2 installs both of its own, and uses one.
    pub fn kubelet_unit(&self) -> Option<&'static str> {
        let names = || [KUBELET].into_iter().chain(ALL_IN_ONE);
        let units = self
            .units(&Vec::from_iter(names().map(String::from)))
            .ok()?;
        let present = units.iter().filter(|unit| unit.state != UnitState::Missing);
        let unit = present.min_by_key(|unit| unit.state == UnitState::Inactive)?;
        names().find(|name| *name == unit.name)
    }

    /// How often systemd has had to start a unit again, since it was last started on purpose.
    pub fn restarts(&self, unit: &str) -> u32 {
        self.service(unit)
            .property("NRestarts")
            .parse()
            .unwrap_or_default()
    }

    pub(crate) fn boot_loader(&self) -> BootLoader {
        if self.has("/run/ostree-booted") {
            BootLoader::Ostree
        } else if self
            .text(LOADER_INFO)
            .replace('\0', "")
            .contains("systemd-boot")
        {
            BootLoader::SystemdBoot
        } else if self.has("/usr/sbin/grubby") {
            BootLoader::Grubby
        } else if self.has("/usr/sbin/update-grub") && self.has("/boot/grub/grub.cfg") {
            BootLoader::Grub
        } else {
            BootLoader::Unknown
        }
    }

    /// A file's text. What cannot be read is no fact about the machine.
    pub(crate) fn text(&self, name: &str) -> String {
        Overlay::new(&self.disk)
            .text(name)
            .ok()
            .flatten()
            .unwrap_or_default()
    }

    fn service(&self, unit: &str) -> Service {
        let properties = "--property=MainPID,NRestarts,ExecStart,Environment,EnvironmentFiles";
        let argv = ["systemctl", "show", properties, "--", unit];
        let tools = self.systemd().filter(|_| !unit.is_empty());
        Service(
            tools
                .and_then(|tools| tools.run(&argv, SHORT_TIMEOUT).ok())
                .unwrap_or_default(),
        )
    }

    /// What the administrator has set. A file wins over the unit, and is shown as `PATH (ignore_errors=…)`.
    fn no_proxy(&self, service: &Service) -> String {
        let files = service
            .0
            .lines()
            .filter_map(|line| line.strip_prefix("EnvironmentFiles=")?.rsplit_once(" ("));
        let files = files.filter(|file| file.0 != millwright_api::paths::PROXY);
        let last = files
            .flat_map(|file| proxy::variables(&self.text(file.0), &["NO_PROXY"]))
            .last();
        let in_unit = || {
            service
                .variable("NO_PROXY")
                .or(service.variable("no_proxy"))
        };
        last.map(|variable| variable.1)
            .or_else(in_unit)
            .unwrap_or_default()
    }

    /// Only a program of a known name is asked, since a wrapper might start the service.
    fn version(&self, service: &Service) -> String {
        let program = service.start("path=");
        let name = program.rsplit('/').next().unwrap_or_default();
        let tools = self.systemd();
        let tools =
            tools.filter(|_| ["kubelet", "k3s", "rke2", "containerd", "crio"].contains(&name));
        let printed =
            tools.and_then(|tools| tools.run(&[program, "--version"], SHORT_TIMEOUT).ok());
        let printed = printed.unwrap_or_default();
        let mut words = printed
            .split_whitespace()
            .map(|word| word.trim_start_matches('v'));
        let version = words.find(|word| word.starts_with(|char: char| char.is_ascii_digit()));
        version.unwrap_or_default().into()
    }

    /// The kubelet is the unit's main process, or a child of that.
    fn kubelet_command(&self, unit: &str, service: &Service) -> Option<Vec<String>> {
        let main = service
            .property("MainPID")
            .parse()
            .ok()
            .filter(|pid: &u32| *pid > 0)?;
        if unit.starts_with("k3s") {
            let folder = self
                .has(K3S_DROP_INS)
                .then(|| format!("--config-dir={K3S_DROP_INS}"));
            return Some(Vec::from_iter(folder));
        }
        let threads = self
            .disk
            .children(format!("/proc/{main}/task").as_ref())
            .ok()?;
        let children = threads
            .iter()
            .map(|thread| self.text(&format!("{}/children", thread.display())));
        let pids = Vec::from_iter([main.to_string()].into_iter().chain(children)).join(" ");
        pids.split_whitespace().find_map(|pid| {
            let line = self.text(&format!("/proc/{pid}/cmdline"));
            let mut words = line.split_terminator('\0');
            (words.next()?.rsplit('/').next()? == "kubelet")
                .then(|| words.map(String::from).collect())
        })
    }

    fn kubelet(&self, unit: &str, service: &Service, words: &[String]) -> Kubelet {
        let flag = |name| {
            values(words, name)
                .filter(|value| *value != DROP_INS)
                .last()
        };
        let names = words.iter().filter_map(|word| {
            word.strip_prefix('-')?
                .trim_start_matches('-')
                .split('=')
                .next()
        });
        let mut flags = Vec::from_iter(names.map(|name| name.replace('_', "-")));
        flags.retain(|name| !PLUMBING.split(' ').any(|other| other == name));
        flags.sort();
        flags.dedup();
        let config_args = service.variable("KUBELET_CONFIG_ARGS").filter(|value| {
            service.start("argv[]=").contains(" $KUBELET_CONFIG_ARGS")
                && !value.contains(['"', '\\'])
        });
        Kubelet {
            unit: unit.into(),
            version: self.version(service),
            config: flag("config").unwrap_or_default().into(),
            config_dir: flag("config-dir").unwrap_or_default().into(),
            config_args: config_args
                .unwrap_or_default()
                .replace(&format!(" --config-dir={DROP_INS}"), ""),
            root_dir: flag("root-dir").unwrap_or("/var/lib/kubelet").into(),
            flags,
        }
    }

    /// The kubelet's endpoint decides, since a machine may have several runtimes.
    fn runtime(&self, kubelet: &Kubelet, words: &[String]) -> Runtime {
        if ALL_IN_ONE.contains(&&*kubelet.unit) {
            return Runtime {
                name: RuntimeName::Embedded,
                unit: kubelet.unit.clone(),
                no_proxy: self.no_proxy(&self.service(&kubelet.unit)),
                ..Runtime::default()
            };
        }
        let config =
            millwright_yaml::read("", self.text(&kubelet.config).as_bytes()).unwrap_or_default();
        let in_config = config
            .first()
            .map(|config| config.text("/containerRuntimeEndpoint"));
        let endpoint = values(words, "container-runtime-endpoint")
            .last()
            .or(in_config);
        let is = |unit, state| self.unit_state(unit).is_ok_and(|found| found == state);
        let (name, unit, usual) = match endpoint.unwrap_or_default() {
            endpoint
                if endpoint.contains("crio")
                    || (endpoint.is_empty() && is(CRIO, UnitState::Active)) =>
            {
                (RuntimeName::CriO, CRIO, "/etc/crio/crio.conf")
            }
            endpoint
                if endpoint.contains("containerd")
                    || (endpoint.is_empty() && !is(CONTAINERD, UnitState::Missing)) =>
            {
                (
                    RuntimeName::Containerd,
                    CONTAINERD,
                    "/etc/containerd/config.toml",
                )
            }
            _ => return Runtime::default(),
        };
        let service = self.service(unit);
        let words = Vec::from_iter(split_arguments(service.start("argv[]=")));
        let config = values(&words, "config")
            .chain(values(&words, "c"))
            .last()
            .unwrap_or(usual);
        let mut runtime = Runtime {
            name,
            unit: unit.into(),
            version: self.version(&service),
            config: config.into(),
            has_inline_registries: false,
            no_proxy: self.no_proxy(&service),
        };
        runtime.has_inline_registries = name == RuntimeName::Containerd
            && containerd::has_inline_registries(&Overlay::new(&self.disk), &runtime);
        runtime
    }
}
