//! Which fields of a KubeletConfig one kubelet can take, and whether it has.

use millwright_api::node_info::{Kubelet, minor_version};
use millwright_api::validation::duration;
use serde_json::{Map, Value};

use super::{Ineffective, KUBELET, value};
use crate::Effect;

/// The drop-in folder of a kubelet that has none of its own.
pub const DROP_INS: &str = "/etc/millwright/kubelet.conf.d";

/// Each gate that `kubelet --help` lists, and for Kubernetes 1.30 to 1.34 in turn whether it is on
/// by default (`1`), off (`0`) or not listed (`-`).
pub const GATES: &str = include_str!("gates.txt");
const OLDEST: u32 = 30;
const NEWEST: u32 = 34;

/// The fields that Kubernetes 1.30 lacks, by the minor version that brought them.
const ADDED: [(u32, &str); 3] = [
    (31, "failCgroupV1"),
    (32, "crashLoopBackOff singleProcessOOMKill"),
    (
        33,
        "imagePullCredentialsVerificationPolicy mergeDefaultEvictionSettings \
         preloadedImagesVerificationAllowlist userNamespaces",
    ),
];

/// The flags that are not named after their field:
/// <https://github.com/kubernetes/kubernetes/blob/v1.34.0/cmd/kubelet/app/options/options.go>
#[rustfmt::skip]
const FLAGS: [(&str, &str); 25] = [
    ("anonymous-auth", "authentication.anonymous.enabled"),
    ("authentication-token-webhook", "authentication.webhook.enabled"),
    ("authentication-token-webhook-cache-ttl", "authentication.webhook.cacheTTL"),
    ("authorization-mode", "authorization.mode"),
    ("authorization-webhook-cache-authorized-ttl", "authorization.webhook.cacheAuthorizedTTL"),
    ("authorization-webhook-cache-unauthorized-ttl", "authorization.webhook.cacheUnauthorizedTTL"),
    ("client-ca-file", "authentication.x509.clientCAFile"),
    ("contention-profiling", "enableContentionProfiling"),
    ("event-qps", "eventRecordQPS"),
    ("image-gc-high-threshold", "imageGCHighThresholdPercent"),
    ("image-gc-low-threshold", "imageGCLowThresholdPercent"),
    ("kube-api-content-type", "contentType"),
    ("log-flush-frequency", "logging.flushFrequency"),
    ("logging-format", "logging.format"),
    ("manifest-url", "staticPodURL"),
    ("manifest-url-header", "staticPodURLHeader"),
    ("minimum-image-ttl-duration", "imageMinimumGCAge"),
    ("pod-manifest-path", "staticPodPath"),
    ("pod-max-pids", "podPidsLimit"),
    ("registry-qps", "registryPullQPS"),
    ("reserved-cpus", "reservedSystemCPUs"),
    ("rotate-server-certificates", "serverTLSBootstrap"),
    ("seccomp-default", "seccompDefault"),
    ("v", "logging.verbosity"),
    ("vmodule", "logging.vmodule"),
];

/// The kubelet's CPU and memory managers refuse to start on a state that was made with other values.
const CHECKPOINTED: [&str; 5] = [
    "cpuManagerPolicy",
    "cpuManagerPolicyOptions",
    "memoryManagerPolicy",
    "reservedMemory",
    "reservedSystemCPUs",
];
/// A running pod stays where these have put it.
const PLACING: [&str; 5] = [
    "cgroupDriver",
    "cgroupRoot",
    "cgroupsPerQOS",
    "podLogsDir",
    "userNamespaces",
];

/// A gate's column of [`GATES`].
pub fn gate_history(gate: &str) -> Option<&'static str> {
    let mut lines = GATES.lines();
    lines.find_map(|line| line.strip_prefix(gate)?.strip_prefix(' '))
}

/// The fields that the kubelet is to get, and those that it cannot take.
pub fn split(effect: &Effect, kubelet: &Kubelet) -> (Map<String, Value>, Vec<Ineffective>) {
    let mut fields: Map<_, _> = value(effect, KUBELET).unwrap_or_default();
    if !fields.is_empty() && kubelet.config_dir.is_empty() && kubelet.config_args.is_empty() {
        let why = "its kubelet reads no drop-in folder, so start that with --config-dir".into();
        let setting = "kubeletConfig".into();
        return (Map::new(), vec![Ineffective { setting, why }]);
    }
    let mut found = Vec::new();
    remove_ineffective(&mut fields, "", kubelet, &mut found);
    (fields, found)
}

fn remove_ineffective(
    fields: &mut Map<String, Value>,
    parent: &str,
    kubelet: &Kubelet,
    found: &mut Vec<Ineffective>,
) {
    fields.retain(|name, value| {
        let field = format!("{parent}{name}");
        if let Some(why) = obstacle(&field, kubelet) {
            let setting = match &*field {
                "logging.verbosity" => "logLevel".into(),
                _ => format!("kubeletConfig.{field}"),
            };
            found.push(Ineffective { setting, why });
            return false;
        }
        if let Value::Object(within) = value {
            remove_ineffective(within, &format!("{field}."), kubelet, found);
        }
        true
    });
}

fn obstacle(field: &str, kubelet: &Kubelet) -> Option<String> {
    let overrides = |flag: &&String| match FLAGS.iter().find(|named| named.0 == *flag) {
        Some((_, target)) => *target == field,
        // The gates of a flag are merged with the others.
        None => *flag != "feature-gates" && flag.replace('-', "").eq_ignore_ascii_case(field),
    };
    if let Some(flag) = kubelet.flags.iter().find(overrides) {
        return Some(format!("the kubelet's flag --{flag} overrides it"));
    }
    let minor = minor_version(&kubelet.version)?.1.max(OLDEST);
    let is_known = match field.strip_prefix("featureGates.") {
        // A gate that a kubelet does not know keeps it from starting.
        Some(gate) if minor <= NEWEST => {
            let states = gate_history(gate).unwrap_or_default();
            let state = states.chars().nth((minor - OLDEST) as usize);
            state.is_some_and(|state| state != '-')
        }
        _ => !ADDED
            .iter()
            .any(|(since, names)| minor < *since && names.split(' ').any(|name| name == field)),
    };
    (!is_known).then(|| format!("kubelet 1.{minor} does not know it"))
}

fn differ(names: &[&str], from: &Effect, to: &Effect) -> bool {
    let [from, to] = [from, to].map(|effect| value::<Value>(effect, KUBELET).unwrap_or_default());
    names.iter().any(|name| from[name] != to[name])
}

/// Whether the kubelet must forget which CPUs and memory it has given to pods, and so lose those.
pub fn outdates_checkpoints(from: &Effect, to: &Effect) -> bool {
    let is_static = |effect| {
        let fields = value::<Value>(effect, KUBELET).unwrap_or_default();
        fields["cpuManagerPolicy"] == "static" || fields["memoryManagerPolicy"] == "Static"
    };
    differ(&CHECKPOINTED, from, to)
        || (is_static(to) && differ(&["kubeReserved", "systemReserved"], from, to))
}

pub(super) fn needs_reboot(from: &Effect, to: &Effect) -> bool {
    differ(&PLACING, from, to)
}

/// The fields to which the `kubeletconfig` of a kubelet's `/configz` gives another value.
pub fn not_in_effect(wanted: &Map<String, Value>, running: &Value) -> Vec<String> {
    let is_comparable = |name: &str| match name {
        // The kubelet hides the first, and converts the second.
        "staticPodURLHeader" | "reservedMemory" => false,
        // It works these out from the list of CPUs.
        "kubeReserved" | "systemReserved" => running["reservedSystemCPUs"].is_null(),
        _ => true,
    };
    let differs = |(name, value): &(&String, &Value)| match name.as_str() {
        "logging" => !holds(&value["verbosity"], &running[name]["verbosity"]),
        _ => is_comparable(name) && !holds(value, &running[name]),
    };
    Vec::from_iter(wanted.iter().filter(differs).map(|field| field.0.clone()))
}

/// A field that is absent may be zero, or unknown, or behind a gate, and so proves nothing. Zero
/// asks for the default in most fields.
fn holds(wanted: &Value, running: &Value) -> bool {
    match (wanted, running) {
        (Value::Null, _) | (_, Value::Null) => true,
        (Value::Object(fields), _) => fields
            .iter()
            .all(|(name, value)| holds(value, &running[name])),
        (Value::Array(items), Value::Array(others)) => {
            items.len() == others.len() && items.iter().zip(others).all(|(a, b)| holds(a, b))
        }
        (Value::String(text), Value::String(other)) => {
            text.is_empty()
                || text == other
                || duration(text).is_some_and(|time| Some(time) == duration(other))
        }
        (Value::Number(number), _) => [Some(0.0), running.as_f64()].contains(&number.as_f64()),
        _ => wanted == running,
    }
}
