//! The few lines of Ignition that send a new machine to the config server for the rest.

use std::collections::BTreeMap;
use std::net::IpAddr;

use kube::ResourceExt;
use millwright_ignition::data_url;
use serde_json::{Value, json};

use crate::builder::Builder;
use crate::certificates::Bundle;
use crate::inputs::ROOT_CA;
use crate::settings::{Cluster, trust};
use crate::{Inputs, ObjectName, Tokens, plain};

/// The Secret that a pool's MachineSets name as their user data.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UserData {
    /// Its name, `<pool>-user-data-managed`.
    pub name: String,
    pool: String,
    /// Its keys `userData` and `disableTemplating`. They hold no token, and nothing else secret.
    pub data: BTreeMap<String, String>,
}

impl UserData {
    /// The namespace of these Secrets.
    pub const NAMESPACE: &str = "openshift-machine-api";
    /// The key that a machine boots from.
    pub const KEY: &str = "userData";
    /// The port at which a machine asks the config server.
    pub const PORT: u16 = 22623;

    /// Its keys, with the pool's token, which Ignition is to show to the config server.
    pub fn data_with(&self, tokens: &Tokens) -> BTreeMap<String, String> {
        let mut data = self.data.clone();
        if let Some(text) = data.get_mut(Self::KEY)
            && let Ok(mut pointer) = serde_json::from_str::<Value>(text)
            && let Some(Value::Object(source)) = pointer.pointer_mut("/ignition/config/merge/0")
        {
            let value = format!("Bearer {}", tokens.for_pool(&self.pool));
            let headers = json!([{"name": "Authorization", "value": value}]);
            source.insert("httpHeaders".into(), headers);
            *text = pointer.to_string();
        }
        data
    }
}

pub(crate) fn of_pools(
    inputs: &Inputs,
    cluster: Option<&Cluster>,
    builder: &mut Builder,
) -> BTreeMap<String, UserData> {
    let (ca, host) = match cluster {
        Some(cluster) => {
            let (ca, object) = (
                &cluster.config.spec.root_ca_data.0,
                ObjectName::controller_config(),
            );
            (
                Bundle::read(ca, &object, "spec.rootCAData").map(Some),
                server_host(cluster),
            )
        }
        None => match plain::kubeadm_host(inputs) {
            Some(host) => (
                trust::bundle(inputs, ROOT_CA, "ca.crt"),
                Some(host.to_string()),
            ),
            None => return BTreeMap::new(),
        },
    };
    let ca = ca
        .map_err(|problem| builder.warnings.push(problem))
        .ok()
        .flatten();
    let (Some(ca), Some(host)) = (ca.and_then(|bundle| bundle.to_pem()), host) else {
        return BTreeMap::new();
    };
    let of_pool = |pool: String| {
        // Every Ignition since 2020 reads spec 3.2, and boot images are often years old.
        let mut pointer = json!({"ignition": {
            "version": "3.2.0",
            "config": {"merge": [{"source": format!("https://{host}:{}/config/{pool}", UserData::PORT)}]},
            "security": {"tls": {"certificateAuthorities": [{"source": data_url::encode(&ca.0)}]}},
        }});
        if cluster.is_none() {
            add_join(&mut pointer);
        }
        let data = [
            ("disableTemplating".into(), "true\n".into()),
            (UserData::KEY.into(), pointer.to_string()),
        ];
        let name = format!("{pool}-user-data-managed");
        (
            pool.clone(),
            UserData {
                name,
                pool,
                data: data.into(),
            },
        )
    };
    inputs
        .pools
        .iter()
        .map(ResourceExt::name_any)
        // A control plane node needs the cluster's keys, which no user data may hold.
        .filter(|pool| cluster.is_some() || pool != "master")
        .map(of_pool)
        .collect()
}

/// Only a new machine is to join, so this is in no pool's config.
fn add_join(pointer: &mut Value) {
    let script = |name: &str, text: &str| {
        let source = data_url::encode(text.as_bytes());
        json!({"path": format!("/etc/kubernetes/scripts/{name}"), "contents": {"source": source}})
    };
    pointer["storage"]["files"] = json!([
        script("join.sh", include_str!("../templates/join.sh")),
        script(
            "aws-identity.sh",
            include_str!("../templates/aws-identity.sh")
        ),
    ]);
    let unit = include_str!("../templates/millwright-join.service");
    pointer["systemd"]["units"] =
        json!([{"name": "millwright-join.service", "enabled": true, "contents": unit}]);
}

/// On premises, the cluster serves its own DNS, which a machine cannot use before it has booted.
fn server_host(cluster: &Cluster) -> Option<String> {
    let status = cluster.infrastructure()?;
    let details = status
        .platform_status
        .as_ref()
        .and_then(|platform| platform.other.get(&status.platform_type().to_lowercase()));
    let address =
        details.and_then(|details| details["apiServerInternalIPs"][0].as_str()?.parse().ok());
    match address {
        Some(IpAddr::V4(address)) => Some(address.to_string()),
        Some(IpAddr::V6(address)) => Some(format!("[{address}]")),
        None => Some(cluster.api.as_ref()?.host.to_string()),
    }
}
