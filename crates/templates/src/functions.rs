//! The functions that a release's templates call, beyond Go's own.

use std::sync::Arc;

use gotmpl::{FuncMap, TemplateError, Value as Go};
use serde_json::{Value, json};
use url::Url;

use crate::EXTERNAL_CLOUDS;
use crate::engine::{MAX_TEXT, TOO_LARGE};
use crate::platform::Platform;
use crate::values::to_go;

type Outcome<T> = Result<T, &'static str>;
type OfText = fn(&[Go]) -> Outcome<String>;

const ARGUMENTS: &str = "has the wrong arguments";

pub(crate) fn all(platform: &Platform) -> FuncMap {
    let mut all = FuncMap::new();
    let failure = |name, why| TemplateError::Exec(format!("{name} {why}"));
    // Each of these is given the dot. A call without it is an error only once it is reached.
    for (name, outcome) in of_platform(platform) {
        let outcome = outcome.map(|value| to_go(&value));
        let call = move |arguments: &[Go]| match arguments {
            [Go::Map(_)] => outcome.clone().map_err(|why| failure(name, why)),
            _ => Err(failure(name, ARGUMENTS)),
        };
        all.insert(name.into(), Arc::new(call));
    }
    for (name, function) in OF_TEXT {
        let call = move |arguments: &[Go]| {
            function(arguments)
                .map(|text| Go::String(text.into()))
                .map_err(|why| failure(name, why))
        };
        all.insert(name.into(), Arc::new(call));
    }
    all
}

fn of_platform(platform: &Platform) -> Vec<(&'static str, Outcome<Value>)> {
    let (name, status) = (&*platform.name, &platform.status);
    let list = |value: &Value| json!(value.as_array().cloned().unwrap_or_default());
    let virtual_ips = |field: &str| match platform.is_on_premises() {
        true => Ok(list(&status[field])),
        false => Err("is only for platforms on premises"),
    };
    let first = |field| virtual_ips(field).map(|all| all[0].clone());
    let balancers = |field: &str| {
        let hosted = platform
            .cluster_hosted()
            .ok_or("needs a cloudLoadBalancerConfig that is ClusterHosted");
        hosted.map(|hosted| list(&hosted[field]))
    };
    let short_name = match name {
        "BareMetal" => "kni".into(),
        _ if platform.is_on_premises() => name.to_lowercase(),
        _ => String::new(),
    };
    let has_own_balancer = status.is_object()
        && (name != "VSphere" || status["apiServerInternalIPs"][0].is_string())
        && status
            .get("loadBalancer")
            .is_none_or(|balancer| balancer["type"] == "OpenShiftManagedDefault");
    let is_external =
        EXTERNAL_CLOUDS.contains(&name) || status["cloudControllerManager"]["state"] == "External";
    let records = match platform.is_on_premises() && name != "oVirt" && status.is_object() {
        true => status["dnsRecordsType"].as_str().unwrap_or_default(),
        false => "Internal",
    };
    let registry = [("AWS", "ecr"), ("Azure", "acr"), ("GCP", "gcr")]
        .into_iter()
        .find(|cloud| cloud.0 == name);
    let flags = registry.map(|(_, registry)| {
        format!(
            "--image-credential-provider-bin-dir=/usr/libexec/kubelet-image-credential-provider-plugins \
             --image-credential-provider-config=/etc/kubernetes/credential-providers/{registry}-credential-provider.yaml"
        )
    });
    vec![
        (
            "cloudPlatformAPIIntLoadBalancerIPs",
            balancers("apiIntLoadBalancerIPs"),
        ),
        (
            "cloudPlatformAPILoadBalancerIPs",
            balancers("apiLoadBalancerIPs"),
        ),
        (
            "cloudPlatformIngressLoadBalancerIPs",
            balancers("ingressLoadBalancerIPs"),
        ),
        (
            "cloudProvider",
            Ok(json!(if is_external { "external" } else { "" })),
        ),
        (
            "credentialProviderConfigFlag",
            Ok(json!(flags.unwrap_or_default())),
        ),
        ("dnsRecordsType", Ok(json!(records))),
        (
            "isOpenShiftManagedDefaultLB",
            Ok(json!(has_own_balancer || !platform.is_on_premises())),
        ),
        (
            "onPremPlatformAPIServerInternalIP",
            first("apiServerInternalIPs"),
        ),
        (
            "onPremPlatformAPIServerInternalIPs",
            virtual_ips("apiServerInternalIPs"),
        ),
        ("onPremPlatformIngressIP", first("ingressIPs")),
        ("onPremPlatformIngressIPs", virtual_ips("ingressIPs")),
        ("onPremPlatformShortName", Ok(json!(short_name))),
        ("platformType", Ok(json!(name))),
    ]
}

const OF_TEXT: [(&str, OfText); 6] = [
    ("indent", indent),
    ("join", join),
    ("skip", |arguments| {
        Ok(format!("{{{{.{}}}}}", text(arguments)?))
    }),
    ("toString", |arguments| text(arguments).map(String::from)),
    ("urlHost", |arguments| {
        Ok(url(arguments)?
            .host_str()
            .unwrap_or_default()
            .replace(['[', ']'], ""))
    }),
    ("urlPort", |arguments| {
        Ok(url(arguments)?
            .port_or_known_default()
            .ok_or("needs a URL with a port")?
            .to_string())
    }),
];

fn text(arguments: &[Go]) -> Outcome<&str> {
    match arguments {
        [Go::String(text)] => Ok(text),
        _ => Err(ARGUMENTS),
    }
}

fn url(arguments: &[Go]) -> Outcome<Url> {
    Url::parse(text(arguments)?).map_err(|_| "needs a URL")
}

/// The spaces follow a final line break too.
fn indent(arguments: &[Go]) -> Outcome<String> {
    let [Go::Int(width @ 0..=256), Go::String(text)] = arguments else {
        return Err(ARGUMENTS);
    };
    let margin = " ".repeat(*width as usize);
    joined(text.split('\n'), &format!("\n{margin}")).map(|text| margin + &text)
}

fn join(arguments: &[Go]) -> Outcome<String> {
    let [Go::List(items), Go::String(separator)] = arguments else {
        return Err(ARGUMENTS);
    };
    joined(
        items.chunks(1).map(text).collect::<Outcome<Vec<_>>>()?,
        separator,
    )
}

fn joined<'a>(parts: impl IntoIterator<Item = &'a str>, separator: &str) -> Outcome<String> {
    let parts = Vec::from_iter(parts);
    (parts.len() * separator.len() <= MAX_TEXT)
        .then(|| parts.join(separator))
        .ok_or(TOO_LARGE)
}
