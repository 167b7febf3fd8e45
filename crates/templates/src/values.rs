//! What a template's dot stands for.
//!
//! Templates use Go's names for the fields, which differ from those in JSON by their case. So both
//! are put in lower case. Go has every field, set or not, and so the unset ones are filled in.

use gotmpl::Value as Go;
use millwright_api::ControllerConfigSpec;
use serde_json::{Map, Value, json};

/// The settings that templates are rendered with.
pub struct Values<'a> {
    /// The cluster's.
    pub spec: &'a ControllerConfigSpec,
    /// As compact JSON.
    pub pull_secret: &'a str,
    /// Such as `VersionTLS12`.
    pub tls_min_version: &'a str,
    /// As IANA names them.
    pub tls_cipher_suites: &'a [&'a str],
}

/// By each object that may be there, its texts and then its other fields.
#[rustfmt::skip]
const FIELDS: [(&str, &str, &str); 13] = [
    ("", "networktype platform osimageurl baseosextensionscontainerimage etcddiscoverydomain",
        "internalregistrypullsecret imageregistrybundledata imageregistrybundleuserdata"),
    ("/proxy", "httpproxy httpsproxy noproxy", ""),
    ("/dns/spec", "basedomain", "publiczone privatezone"),
    ("/network", "", "mtumigration"),
    ("/network/mtumigration", "", "machine network"),
    ("/network/mtumigration/machine", "", "from to"),
    ("/network/mtumigration/network", "", "from to"),
    ("/infra/status", "apiserverurl apiserverinternaluri controlplanetopology infrastructuretopology \
        infrastructurename cpupartitioning etcddiscoverydomain platform", ""),
    ("/infra/status/platformstatus", "", "alibabacloud aws azure baremetal equinixmetal external gcp ibmcloud \
        kubevirt nutanix openstack ovirt powervs vsphere"),
    ("/infra/status/platformstatus/aws", "region ipfamily", "cloudloadbalancerconfig"),
    ("/infra/status/platformstatus/azure", "cloudname ipfamily", "cloudloadbalancerconfig"),
    ("/infra/status/platformstatus/gcp", "region projectid", "cloudloadbalancerconfig"),
    ("/infra/status/platformstatus/external", "", "cloudcontrollermanager"),
];

impl Values<'_> {
    pub(crate) fn data(&self) -> Result<Go, String> {
        let spec = self.spec;
        let mut data = json!(spec);
        data["pullSecret"] = json!(self.pull_secret);
        data["tlsMinVersion"] = json!(self.tls_min_version);
        data["tlsCipherSuites"] = json!(self.tls_cipher_suites);
        data["constants"] = json!({"APIServerURLFile": "/etc/kubernetes/apiserver-url.env"});
        data["cloudProviderConfig"].take();
        let mut data = lowered(data, "spec")?;
        for (pointer, texts, others) in FIELDS {
            fill(&mut data, pointer, texts, json!(""));
            fill(&mut data, pointer, others, Value::Null);
        }
        for cloud in ["aws", "azure", "gcp"] {
            let pointer = format!("/infra/status/platformstatus/{cloud}/cloudloadbalancerconfig");
            fill(&mut data, &pointer, "dnstype", json!(""));
            fill(&mut data, &pointer, "clusterhosted", Value::Null);
        }
        let status = &mut data["infra"]["status"];
        status["apiserverinternalurl"] = status["apiserverinternaluri"].take();
        // `index` asks for an image by its key as it is.
        for (key, image) in &spec.images {
            data["images"][key] = json!(image);
        }
        // Only these may have several lines, and templates indent them.
        for (field, bytes) in [
            (
                "cloudproviderconfig",
                Some(spec.cloud_provider_config.as_bytes()),
            ),
            (
                "additionaltrustbundle",
                spec.additional_trust_bundle.as_ref().map(|pem| &pem.0[..]),
            ),
            (
                "cloudprovidercadata",
                spec.cloud_provider_ca_data.as_ref().map(|pem| &pem.0[..]),
            ),
            (
                "kubeapiserverservingcadata",
                Some(&spec.kube_api_server_serving_ca_data.0[..]),
            ),
            ("rootcadata", Some(&spec.root_ca_data.0[..])),
        ] {
            let text = String::from_utf8_lossy(bytes.unwrap_or_default());
            data[field] = json!(text.replace("\r\n", "\n").replace('\r', "\n"));
        }
        Ok(to_go(&data))
    }
}

fn lowered(value: Value, field: &str) -> Result<Value, String> {
    Ok(match value {
        // It would end the value that a template has put it in.
        Value::String(text) if text.contains(char::is_control) => {
            return Err(format!(
                "cannot take the ControllerConfig's {field}, which has a line break or another control character"
            ));
        }
        Value::Array(items) => items
            .into_iter()
            .map(|item| lowered(item, field))
            .collect::<Result<_, _>>()?,
        Value::Object(mut fields) => {
            fields.remove("metadata");
            let lower = |(key, value): (String, Value)| {
                Ok((
                    key.to_lowercase(),
                    lowered(value, &format!("{field}.{key}"))?,
                ))
            };
            fields
                .into_iter()
                .map(lower)
                .collect::<Result<Map<_, _>, String>>()?
                .into()
        }
        other => other,
    })
}

fn fill(data: &mut Value, pointer: &str, names: &str, zero: Value) {
    if let Some(Value::Object(fields)) = data.pointer_mut(pointer) {
        for name in names.split_whitespace() {
            fields.entry(name).or_insert(zero.clone());
        }
    }
}

pub(crate) fn to_go(value: &Value) -> Go {
    match value {
        Value::Null => Go::Nil,
        Value::Bool(is) => Go::Bool(*is),
        Value::Number(number) => Go::Int(number.as_i64().unwrap_or_default()),
        Value::String(text) => Go::String(text.as_str().into()),
        Value::Array(items) => Go::List(items.iter().map(to_go).collect()),
        Value::Object(fields) => {
            let fields = fields
                .iter()
                .map(|(key, value)| (key.as_str().into(), to_go(value)));
            Go::Map(std::collections::BTreeMap::from_iter(fields).into())
        }
    }
}
