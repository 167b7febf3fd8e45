//! The base configs of `master` and `worker`, but for the kubelet's and the runtime's own settings.
//!
//! Units and scripts are fixed text. Settings reach them through environment files alone. Files
//! that users and other operators know by their paths are where OpenShift has them.

use millwright_api::config::ProxyStatus;
use millwright_api::kinds::Kind;
use millwright_api::{MachineConfigPool, paths};
use serde_json::Value;

use crate::builder::{Base, Builder, ConfigBuilder};
use crate::certificates::Bundle;
use crate::kubelet::gates;
use crate::settings::{Cluster, proxy};
use crate::{Inputs, ObjectName, environment, pull_secret};

/// The log level, as the variable `KUBELET_LOG_LEVEL`. A KubeletConfig replaces this file.
pub(crate) const KUBELET_LOGGING: &str = "/etc/systemd/system/kubelet.service.d/20-logging.conf";
/// What the kubelet sets aside for the system. A KubeletConfig replaces this file.
pub(crate) const NODE_SIZING: &str = "/etc/node-sizing-enabled.env";
/// Each resource that is set aside: its name, its variable in [`NODE_SIZING`], and its default.
pub(crate) const RESERVED: [(&str, &str, &str); 3] = [
    ("cpu", "SYSTEM_RESERVED_CPU", "500m"),
    ("ephemeral-storage", "SYSTEM_RESERVED_ES", "1Gi"),
    ("memory", "SYSTEM_RESERVED_MEMORY", "1Gi"),
];

/// The name of the input that several ConfigMaps make up.
pub(crate) const TRUST_BUNDLE: &str = "the trust bundle";

const PROXY_DROPIN: &str = "10-mco-default-env.conf";

macro_rules! template {
    ($name:literal) => {
        include_str!(concat!("../templates/", $name))
    };
}

pub(crate) fn add(inputs: &Inputs, cluster: &Cluster, builder: &mut Builder) {
    let files = private_files(inputs, cluster, builder);
    for role in MachineConfigPool::BUILT_IN {
        if files.iter().any(Option::is_none) {
            builder.keep(Base::Machine.name(role));
        }
        let output = builder.base(Base::Machine, role);
        for (path, contents) in files.iter().flatten().flatten() {
            output.file(path, contents, 0o600);
        }
        machine(cluster, output);
        builder.base(Base::Runtime, role).dropin(
            cluster.runtime.unit(),
            PROXY_DROPIN,
            template!("proxy.conf"),
        );
        kubelet(inputs, cluster, role, builder.base(Base::Kubelet, role));
    }
}

/// A file that may hold secrets, if there is to be one. The outer `None` stands for a problem.
type Private = Option<Option<(&'static str, Vec<u8>)>>;

pub(crate) fn private_files(
    inputs: &Inputs,
    cluster: &Cluster,
    builder: &mut Builder,
) -> [Private; 3] {
    [
        pull_secret(inputs, builder),
        proxy_environment(cluster, builder),
        trust_bundle(cluster, builder),
    ]
}

fn pull_secret(inputs: &Inputs, builder: &mut Builder) -> Private {
    let text = builder.check(
        inputs
            .pull_secret
            .as_ref()
            .map(pull_secret::canonical)
            .transpose(),
    )?;
    Some(text.map(|text| {
        builder.digests.add(pull_secret::name(), &text);
        (paths::PULL_SECRET, text.into())
    }))
}

fn proxy_environment(cluster: &Cluster, builder: &mut Builder) -> Private {
    let stored = cluster.config.spec.proxy.clone().unwrap_or_default();
    let proxy = builder.check(proxy::canonical(&stored))?;
    let ProxyStatus {
        http_proxy,
        https_proxy,
        no_proxy,
    } = &proxy;
    if http_proxy.is_some() || https_proxy.is_some() {
        // The other entries are in the digests of the inputs that they follow from.
        let chosen = no_proxy
            .iter()
            .flat_map(|list| list.split(','))
            .filter(|entry| !cluster.own_addresses.contains(*entry));
        builder.digests.add(
            ObjectName::setting(Kind::Proxy),
            (&http_proxy, &https_proxy, Vec::from_iter(chosen)),
        );
    }
    Some(Some((paths::PROXY, proxy::environment(&proxy).into())))
}

fn trust_bundle(cluster: &Cluster, builder: &mut Builder) -> Private {
    let stored = cluster
        .config
        .spec
        .additional_trust_bundle
        .clone()
        .unwrap_or_default();
    let bundle = Bundle::read(
        &stored.0,
        &ObjectName::controller_config(),
        "spec.additionalTrustBundle",
    );
    let text = builder.check(bundle)?.to_pem();
    if let Some(text) = &text {
        builder.digests.add(TRUST_BUNDLE, text);
    }
    Some(Some((paths::TRUST_BUNDLE, text.unwrap_or_default().0)))
}

/// The text of [`NODE_SIZING`], given the kubelet's `systemReserved`.
pub(crate) fn node_sizing(is_automatic: bool, reserved: &Value) -> String {
    let switch = (
        "NODE_SIZING_ENABLED",
        if is_automatic { "true" } else { "false" },
    );
    let amounts = RESERVED.map(|(resource, variable, default)| {
        (variable, reserved[resource].as_str().unwrap_or(default))
    });
    environment::file([switch].into_iter().chain(amounts))
}

fn machine(cluster: &Cluster, output: &mut ConfigBuilder) {
    output
        .file(NODE_SIZING, node_sizing(false, &Value::Null), 0o644)
        .file(KUBELET_LOGGING, template!("kubelet-logging.conf"), 0o644)
        .file(
            "/etc/sysctl.d/70-kubelet.conf",
            template!("kubelet-sysctl.conf"),
            0o644,
        )
        .file(
            "/etc/kubernetes/scripts/trust.sh",
            template!("trust.sh"),
            0o644,
        )
        .unit(
            "millwright-trust.service",
            template!("millwright-trust.service"),
        )
        .unit(
            "millwright-first-boot.service",
            template!("millwright-first-boot.service"),
        )
        .unit(
            "millwright-agent.service",
            template!("millwright-agent.service"),
        );
    for unit in ["kubelet.service", "rpm-ostreed.service"] {
        output.dropin(unit, PROXY_DROPIN, template!("proxy.conf"));
    }
    if let Some(api) = &cluster.api {
        let (host, port) = (api.bare_host(), api.port.to_string());
        let variables = [
            ("KUBERNETES_SERVICE_HOST", &*host),
            ("KUBERNETES_SERVICE_PORT", &*port),
        ];
        output.file(
            "/etc/kubernetes/apiserver-url.env",
            environment::file(variables),
            0o644,
        );
    }
    if cluster
        .infrastructure()
        .is_some_and(|status| status.platform_type() == "AWS")
    {
        output
            .file(
                "/etc/kubernetes/scripts/aws-identity.sh",
                template!("aws-identity.sh"),
                0o644,
            )
            .unit(
                "millwright-aws-identity.service",
                template!("millwright-aws-identity.service"),
            );
    }
}

fn kubelet(inputs: &Inputs, cluster: &Cluster, role: &str, output: &mut ConfigBuilder) {
    let status = cluster.infrastructure().cloned().unwrap_or_default();
    let platform = status.platform_type();
    // Our own base has no flag on Alibaba's cloud, and a new one would reboot the nodes there.
    let cloud = if platform != "AlibabaCloud"
        && millwright_templates::EXTERNAL_CLOUDS.contains(&platform)
    {
        "external"
    } else {
        ""
    };
    // A cluster of one machine has nowhere else to run its pods.
    let is_reserved =
        role == "master" && status.control_plane_topology.as_deref() != Some("SingleReplica");
    let taint = if is_reserved {
        "--register-with-taints=node-role.kubernetes.io/master=:NoSchedule"
    } else {
        ""
    };
    let gates = if gates::arguments(inputs, role).is_empty() {
        ""
    } else {
        " $KUBELET_GATE_ARGS"
    };
    let unit = template!("kubelet.service")
        .replace("@GATES@", gates)
        .replace("@RUNTIME@", cluster.runtime.unit())
        .replace("@ENDPOINT@", cluster.runtime.endpoint())
        .replace("@ROLE@", role)
        .replace("@CLOUD@", cloud)
        .replace("@TAINT@", taint);
    output
        .file(
            "/etc/kubernetes/scripts/kubelet-environment.sh",
            template!("kubelet-environment.sh"),
            0o644,
        )
        .unit("kubelet.service", unit);
}
