//! Machines, orders and credentials that fit a test's cloud.

use std::collections::BTreeMap;

use millwright_api::machine::{Machine, keys};
use millwright_provider::{Access, CLUSTER_TAG, Launch, MACHINE_TAG, Sensitive};
use serde_json::{Value, json};

use crate::cloud::Cloud;
use crate::moto::REGION;

/// The oldest image of `images.json`.
pub(crate) const IMAGE: &str = "ami-0000000000000000a";
pub(crate) const NAMESPACE: &str = "default";
pub(crate) const KEYS: [(&str, &str); 2] = [
    ("aws_access_key_id", "STATIC"),
    ("aws_secret_access_key", "hush"),
];

pub(crate) fn by_name(name: &str) -> Value {
    json!({"filters": [{"name": "tag:Name", "values": [name]}]})
}

/// A Machine like those of OpenShift's installer, with these fields of its provider spec replaced.
pub(crate) fn machine(name: &str, fields: Value) -> Machine {
    let mut value = json!({
        "apiVersion": "machine.openshift.io/v1beta1", "kind": "AWSMachineProviderConfig",
        "ami": {"id": IMAGE}, "instanceType": "m5.large",
        "placement": {"region": REGION, "availabilityZone": "us-east-1a"},
        "subnet": by_name("private"), "securityGroups": [by_name("node"), by_name("lb")],
        "blockDevices": [{"ebs": {"volumeSize": 120, "volumeType": "gp3", "iops": 0}}],
    });
    value
        .as_object_mut()
        .unwrap()
        .extend(fields.as_object().unwrap().clone());
    let metadata = json!({"name": name, "namespace": NAMESPACE, "labels": {keys::CLUSTER: "demo"}});
    serde_json::from_value(
        json!({"metadata": metadata, "spec": {"providerSpec": {"value": value}}}),
    )
    .unwrap()
}

/// The types of a sample Machine and of its first fallback.
pub(crate) const SOLD_OUT: &[&str] = &["m5.large", "m5a.large"];

/// Two fallbacks, each in another subnet than the choice before it. The last is on demand.
pub(crate) fn fallbacks(cloud: &Cloud) -> BTreeMap<String, String> {
    let list = json!([
        {"instanceType": "m5a.large", "subnet": {"id": cloud.subnets.iter().take(2).max()}},
        {"instanceType": "m5.xlarge", "placement": {"availabilityZone": "us-east-1b"}, "marketType": "OnDemand"},
    ]);
    [(keys::FALLBACKS.into(), list.to_string())].into()
}

/// An order whose token is the Machine's name, in the cluster `here`.
pub(crate) fn order(name: &str, fields: Value) -> Launch {
    Launch {
        machine: machine(name, fields),
        token: name.into(),
        tags: [
            (CLUSTER_TAG.into(), "here".into()),
            (MACHINE_TAG.into(), name.into()),
        ]
        .into(),
        user_data: Sensitive(b"{}".into()),
    }
}

pub(crate) fn access_with(secret: &[(&str, &str)]) -> Access {
    let data = secret
        .iter()
        .map(|(key, value)| (key.to_string(), Sensitive(value.as_bytes().into())));
    Access {
        region: REGION.into(),
        credentials: Some(data.collect()),
        ..Default::default()
    }
}

pub(crate) fn access() -> Access {
    access_with(&KEYS)
}

/// Access in a cluster whose Infrastructure says this of AWS.
pub(crate) fn access_on(platform: Value) -> Access {
    let whole =
        json!({"metadata": {}, "spec": {}, "status": {"platformStatus": {"aws": platform}}});
    Access {
        infrastructure: Some(serde_json::from_value(whole).unwrap()),
        ..access()
    }
}
