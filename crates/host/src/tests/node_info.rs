//! What is found out about machines that are laid out as their installers' sources say.

use millwright_api::node_info::{BootLoader, NodeInfo, RuntimeName};

use super::folder::Folder;

/// A running unit: its name, its command, its environment, and what `--version` prints.
type Unit = [&'static str; 4];

const CONTAINERD: Unit = [
    "containerd.service",
    "/usr/bin/containerd --config /etc/own.toml",
    "NO_PROXY=a.example.com",
    "containerd github.com/containerd/containerd/v2 v2.1.4 75cb2b7",
];

/// The first unit's process, and after it its children, have these command lines.
fn found(folder: &Folder, units: &'static [Unit], processes: &[&str]) -> (NodeInfo, bool) {
    folder.write("/run/systemd/system/.keep", "");
    folder.write("/proc/7/task/9/children", "8 ");
    for (pid, line) in (7..).zip(processes) {
        folder.write(&format!("/proc/{pid}/cmdline"), &line.replace(' ', "\0"));
    }
    let show = |name: &str| match units.iter().find(|unit| unit[0] == name) {
        None => format!("Id={name}\nLoadState=not-found\nActiveState=inactive\nMainPID=0"),
        Some([_, command, environment, _]) => format!(
            "Id={name}\nLoadState=loaded\nActiveState=active\nMainPID=7\nEnvironment={environment}\n\
             ExecStart={{ path={} ; argv[]={command} ; ignore_errors=no }}",
            command.split(' ').next().unwrap()
        ),
    };
    let (host, calls) = folder.open_with(move |command, _| {
        if let Some(program) = command.strip_suffix(" --version") {
            return Some(Ok(units
                .iter()
                .find(|unit| unit[1].starts_with(program))?[3]
                .into()));
        }
        let names = command
            .strip_prefix("systemctl show")?
            .split_once(" -- ")?
            .1;
        Some(Ok(Vec::from_iter(names.split(' ').map(show)).join("\n\n")))
    });
    let info = host.node_info();
    assert_eq!(calls.all(), [""; 0]);
    info
}

#[test]
fn a_red_hat_machine_with_two_runtimes_has_the_one_that_its_kubelet_uses() {
    const UNITS: [Unit; 3] = [
        [
            "kubelet.service",
            "/usr/bin/kubelet $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_EXTRA_ARGS",
            "\"KUBELET_KUBECONFIG_ARGS=--a --b\" KUBELET_CONFIG_ARGS=--config=/k.yaml",
            "Kubernetes v1.31.2",
        ],
        [
            "crio.service",
            "/usr/bin/crio",
            "",
            "crio version 1.31.1\nGoVersion: go1.22",
        ],
        CONTAINERD,
    ];
    let folder = Folder::bare();
    folder
        .write(
            "/etc/os-release",
            "NAME=\"Rocky Linux\"\nID=\"rocky\"\nVERSION_ID=\"9.4\"\n",
        )
        .write("/usr/bin/update-ca-trust", "")
        .write("/etc/pki/ca-trust/source/anchors/.keep", "")
        .write("/usr/sbin/grubby", "")
        .write(
            "/k.yaml",
            "containerRuntimeEndpoint: unix:///var/run/crio/crio.sock\r\n",
        );
    assert!(!found(&folder, &UNITS, &[]).1, "the kubelet is down");
    let (info, is_whole) = found(
        &folder,
        &UNITS,
        &["/usr/bin/kubelet --config /k.yaml --max_pods=9 -v=2"],
    );
    assert!(is_whole);
    assert_eq!(
        (&*info.distribution, info.boot_loader),
        ("rocky 9.4", BootLoader::Grubby)
    );
    assert_eq!(info.trust_anchors, "/etc/pki/ca-trust/source/anchors");
    assert_eq!(
        (info.runtime.name, &*info.runtime.version),
        (RuntimeName::CriO, "1.31.1")
    );
    assert_eq!(
        [info.kubelet.version, info.kubelet.config_args],
        ["1.31.2", "--config=/k.yaml"]
    );
    assert_eq!(info.kubelet.flags, ["max-pods", "v"]);
}

/// <https://github.com/awslabs/amazon-eks-ami/blob/main/nodeadm/internal/kubelet/config.go>
#[test]
fn a_managed_node_keeps_its_own_drop_in_folder() {
    const UNITS: [Unit; 2] = [
        [
            "kubelet.service",
            "/usr/bin/kubelet $NODEADM_KUBELET_ARGS",
            "",
            "Kubernetes v1.33.4-eks-99d6cc0",
        ],
        CONTAINERD,
    ];
    let folder = Folder::bare();
    folder.write(
        "/etc/own.toml",
        "version = 3\n[plugins.'io.containerd.cri.v1.images'.registry.mirrors.a]\n",
    );
    let command = "/usr/bin/kubelet --config-dir=/etc/kubernetes/kubelet/config.json.d";
    let NodeInfo {
        kubelet, runtime, ..
    } = found(&folder, &UNITS, &[command]).0;
    assert_eq!(
        [kubelet.config_dir, kubelet.config_args],
        ["/etc/kubernetes/kubelet/config.json.d", ""]
    );
    assert!(runtime.has_inline_registries);
    assert_eq!(
        [runtime.version, runtime.config, runtime.no_proxy],
        ["2.1.4", "/etc/own.toml", "a.example.com"]
    );
}

#[test]
fn k3s_has_its_kubelet_built_in_and_rke2_starts_one() {
    const K3S: [Unit; 1] = [[
        "k3s-agent.service",
        "/usr/local/bin/k3s agent",
        "",
        "k3s version v1.33.4+k3s1 (148243c4)",
    ]];
    const RKE2: [Unit; 1] = [[
        "rke2-server.service",
        "/usr/local/bin/rke2 server",
        "",
        "rke2 version v1.33.4+rke2r1",
    ]];
    let folder = Folder::bare();
    assert_eq!(found(&folder, &K3S, &[]).0.kubelet.config_dir, "");
    let drop_ins = "/var/lib/rancher/k3s/agent/etc/kubelet.conf.d";
    folder.write(&format!("{drop_ins}/00-k3s-defaults.conf"), "");
    assert_eq!(found(&folder, &K3S, &[]).0.kubelet.config_dir, drop_ins);

    let processes = [
        "/usr/local/bin/rke2 server",
        "kubelet --config-dir=/d --read-only-port=0",
    ];
    let NodeInfo {
        kubelet, runtime, ..
    } = found(&folder, &RKE2, &processes).0;
    assert_eq!(
        [&*kubelet.unit, &kubelet.config_dir, &kubelet.flags[0]],
        ["rke2-server.service", "/d", "read-only-port"]
    );
    assert_eq!(
        (runtime.name, runtime.unit),
        (RuntimeName::Embedded, kubelet.unit)
    );
}

#[test]
fn no_proxy_is_read_from_a_units_files_and_not_from_ours() {
    const UNITS: [Unit; 1] = [[
        "k3s.service",
        "/usr/local/bin/k3s server",
        "NO_PROXY=unit.test\nEnvironmentFiles=/etc/default/k3s (ignore_errors=yes)\nEnvironmentFiles=/etc/mco/proxy.env (ignore_errors=yes)",
        "k3s version v1.33.1+k3s1",
    ]];
    let folder = Folder::new();
    folder.write("/etc/default/k3s", "no_proxy='file.test'\r\n");
    folder.write(millwright_api::paths::PROXY, "NO_PROXY=ours.test\n");
    assert_eq!(
        found(&folder, &UNITS, &["k3s"]).0.runtime.no_proxy,
        "file.test"
    );
}
