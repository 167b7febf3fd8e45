//! What the kubelet demands of its settings taken together, with its own defaults filled in.

use serde_json::Value;

use super::{gates, tls};
use crate::quantity::{amount, seconds};

/// The fields that a rule is about, and what it demands of the first.
pub(super) type Breach = (&'static [&'static str], &'static str);

/// Every rule for whose breach a kubelet would not start.
pub(super) fn breaches(config: &Value) -> Vec<Breach> {
    let config = Config(config);
    let rules = [images, time, resources, gated, service].map(|rules| rules(&config));
    let broken = rules.into_iter().flatten().filter(|it| it.0);
    broken.map(|(_, fields, demand)| (fields, demand)).collect()
}

/// Whether it is broken, and its [`Breach`].
type Rule = (bool, &'static [&'static str], &'static str);

struct Config<'a>(&'a Value);

impl Config<'_> {
    fn flag(&self, field: &str, default: bool) -> bool {
        self.0[field].as_bool().unwrap_or(default)
    }

    fn number(&self, field: &str, default: i64) -> i64 {
        self.0[field].as_i64().unwrap_or(default)
    }

    fn seconds(&self, field: &str, default: f64) -> f64 {
        seconds(&self.0[field]).unwrap_or(default)
    }

    fn has(&self, field: &str) -> bool {
        match &self.0[field] {
            Value::Null => false,
            Value::String(it) => !it.is_empty(),
            Value::Array(it) => !it.is_empty(),
            Value::Object(it) => !it.is_empty(),
            _ => true,
        }
    }

    fn gate(&self, name: &str) -> bool {
        self.0["featureGates"][name]
            .as_bool()
            .or(gates::default_of(name))
            == Some(true)
    }

    fn enforced(&self) -> Vec<&str> {
        match self.0["enforceNodeAllocatable"].as_array() {
            Some(list) => list.iter().filter_map(Value::as_str).collect(),
            None => vec!["pods"],
        }
    }
}

fn images(it: &Config) -> Vec<Rule> {
    let oldest = it.seconds("imageMaximumGCAge", f64::MAX);
    vec![
        (
            it.number("imageGCLowThresholdPercent", 80)
                >= it.number("imageGCHighThresholdPercent", 85),
            &["imageGCLowThresholdPercent", "imageGCHighThresholdPercent"],
            "the low threshold of image collection (80 unless set) must be below the high one (85 unless set)",
        ),
        (
            oldest <= it.seconds("imageMinimumGCAge", 120.0),
            &["imageMaximumGCAge", "imageMinimumGCAge"],
            "imageMaximumGCAge must be above imageMinimumGCAge (2m unless set)",
        ),
        (
            it.flag("serializeImagePulls", false) && it.number("maxParallelImagePulls", 1) > 1,
            &["maxParallelImagePulls", "serializeImagePulls"],
            "maxParallelImagePulls above 1 needs serializeImagePulls: false",
        ),
    ]
}

fn time(it: &Config) -> Vec<Rule> {
    const SHUTDOWN: &[&str] = &["shutdownGracePeriod", "shutdownGracePeriodCriticalPods"];
    let (all, critical) = (it.seconds(SHUTDOWN[0], 0.0), it.seconds(SHUTDOWN[1], 0.0));
    let mut soft = it.0["evictionSoft"].as_object().into_iter().flatten();
    vec![
        (
            critical > all,
            SHUTDOWN,
            "shutdownGracePeriodCriticalPods must not exceed shutdownGracePeriod",
        ),
        (
            [all, critical].iter().any(|it| *it > 0.0 && *it < 1.0),
            SHUTDOWN,
            "a shutdown grace period must be at least 1s",
        ),
        (
            all > 0.0 && it.has("shutdownGracePeriodByPodPriority"),
            &["shutdownGracePeriodByPodPriority", "shutdownGracePeriod"],
            "shutdownGracePeriodByPodPriority and shutdownGracePeriod exclude each other",
        ),
        (
            it.seconds("containerLogMonitorInterval", 10.0) < 3.0,
            &["containerLogMonitorInterval"],
            "must be at least 3s",
        ),
        (
            !(0.001..=1.0).contains(&it.seconds("cpuCFSQuotaPeriod", 0.1)),
            &["cpuCFSQuotaPeriod"],
            "must be from 1ms to 1s",
        ),
        (
            soft.any(|(signal, _)| it.0["evictionSoftGracePeriod"][signal].is_null()),
            &["evictionSoft", "evictionSoftGracePeriod"],
            "each signal in evictionSoft needs an entry in evictionSoftGracePeriod",
        ),
    ]
}

fn resources(it: &Config) -> Vec<Rule> {
    let enforced = it.enforced();
    let enforces = |what: &str| enforced.iter().filter(|it| it.starts_with(what)).count();
    let reserved = |resource| {
        let amounts = ["systemReserved", "kubeReserved"].map(|of| amount(&it.0[of][resource]));
        amounts.into_iter().flatten().sum::<f64>()
    };
    let percentages = |field: &str| {
        let values = it.0[field].as_object().into_iter().flatten();
        values.map(|(_, value)| value.as_str()?.strip_suffix('%'))
    };
    vec![
        (
            percentages("evictionMinimumReclaim")
                .flatten()
                .any(|it| it.parse() == Ok(0.0)),
            &["evictionMinimumReclaim"],
            "a percentage here must be above 0; leave the signal out instead",
        ),
        (
            percentages("qosReserved").any(|it| it.is_none_or(|it| it.parse::<u8>().is_err())),
            &["qosReserved"],
            "takes only a whole percentage, such as 50%",
        ),
        (
            !it.flag("cgroupsPerQOS", true) && enforced.len() > enforces("none"),
            &["cgroupsPerQOS", "enforceNodeAllocatable"],
            "cgroupsPerQOS: false needs enforceNodeAllocatable: []",
        ),
        (
            (enforces("none") > 0 && enforced.len() > 1)
                || ["pods", "system", "kube"].iter().any(|it| enforces(it) > 1),
            &["enforceNodeAllocatable"],
            "may hold none alone, or one entry each for pods, system and kube",
        ),
        (
            (enforces("system") > 0 && !it.has("systemReservedCgroup"))
                || (enforces("kube") > 0 && !it.has("kubeReservedCgroup")),
            &[
                "enforceNodeAllocatable",
                "systemReservedCgroup",
                "kubeReservedCgroup",
            ],
            "enforcing a reservation needs its systemReservedCgroup or kubeReservedCgroup",
        ),
        (
            it.has("reservedSystemCPUs")
                && (it.has("systemReservedCgroup") || it.has("kubeReservedCgroup")),
            &[
                "reservedSystemCPUs",
                "systemReservedCgroup",
                "kubeReservedCgroup",
            ],
            "reservedSystemCPUs excludes systemReservedCgroup and kubeReservedCgroup",
        ),
        (
            it.has("systemCgroups") && !it.has("cgroupRoot"),
            &["systemCgroups", "cgroupRoot"],
            "systemCgroups needs a cgroupRoot",
        ),
        (
            it.0["cpuManagerPolicy"] == "static"
                && !it.has("reservedSystemCPUs")
                && reserved("cpu") == 0.0,
            &["cpuManagerPolicy", "systemReserved", "kubeReserved"],
            "the static CPU manager needs some CPU to be reserved",
        ),
        (
            it.0["cpuManagerPolicy"] != "static" && it.has("cpuManagerPolicyOptions"),
            &["cpuManagerPolicyOptions", "cpuManagerPolicy"],
            "cpuManagerPolicyOptions needs cpuManagerPolicy: static",
        ),
        (
            it.0["memoryManagerPolicy"] == "Static" && !numa_adds_up(it, reserved("memory")),
            &[
                "reservedMemory",
                "memoryManagerPolicy",
                "systemReserved",
                "kubeReserved",
                "evictionHard",
            ],
            "the Static memory manager needs reservedMemory to add up to the memory in \
             systemReserved (1Gi unless set), kubeReserved and evictionHard (100Mi unless set)",
        ),
    ]
}

fn numa_adds_up(it: &Config, reserved: f64) -> bool {
    const USUAL_THRESHOLD: f64 = 100.0 * 1024.0 * 1024.0;
    let threshold = match &it.0["evictionHard"]["memory.available"] {
        Value::Null if it.0["evictionHard"].is_null() => Some(USUAL_THRESHOLD),
        Value::Null if it.flag("mergeDefaultEvictionSettings", false) => Some(USUAL_THRESHOLD),
        Value::Null => Some(0.0),
        set => amount(set),
    };
    let nodes = it.0["reservedMemory"].as_array().into_iter().flatten();
    let total: f64 = nodes.filter_map(|it| amount(&it["limits"]["memory"])).sum();
    // What a percentage comes to depends on the machine.
    total > 0.0 && threshold.is_none_or(|threshold| total == reserved + threshold)
}

fn gated(it: &Config) -> Vec<Rule> {
    let options = &it.0["cpuManagerPolicyOptions"];
    vec![
        (
            it.seconds("cpuCFSQuotaPeriod", 0.1) != 0.1 && !it.gate("CustomCPUCFSQuotaPeriod"),
            &["cpuCFSQuotaPeriod"],
            "needs the feature gate CustomCPUCFSQuotaPeriod",
        ),
        (
            it.has("crashLoopBackOff") && !it.gate("KubeletCrashLoopBackOffMax"),
            &["crashLoopBackOff"],
            "needs the feature gate KubeletCrashLoopBackOffMax",
        ),
        (
            it.flag("enableSystemLogQuery", false)
                && !(it.gate("NodeLogQuery") && it.flag("enableSystemLogHandler", true)),
            &["enableSystemLogQuery", "enableSystemLogHandler"],
            "enableSystemLogQuery needs enableSystemLogHandler and the feature gate NodeLogQuery",
        ),
        (
            (it.has("imagePullCredentialsVerificationPolicy")
                || it.has("preloadedImagesVerificationAllowlist"))
                && !it.gate("KubeletEnsureSecretPulledImages"),
            &[
                "imagePullCredentialsVerificationPolicy",
                "preloadedImagesVerificationAllowlist",
            ],
            "needs the feature gate KubeletEnsureSecretPulledImages",
        ),
        (
            ["align-by-socket", "distribute-cpus-across-cores"]
                .iter()
                .any(|it| !options[it].is_null())
                && !it.gate("CPUManagerPolicyAlphaOptions"),
            &["cpuManagerPolicyOptions"],
            "an alpha option needs the feature gate CPUManagerPolicyAlphaOptions",
        ),
    ]
}

fn service(it: &Config) -> Vec<Rule> {
    let mut taints = it.0["registerWithTaints"].as_array().into_iter().flatten();
    let logs = it.0["podLogsDir"].as_str().filter(|it| !it.is_empty());
    let is_clean = |path: &str| {
        path.split('/')
            .skip(1)
            .all(|it| !matches!(it, "" | "." | ".."))
    };
    let suites = it.0["tlsCipherSuites"].as_array().into_iter().flatten();
    let suites: Vec<_> = suites.filter_map(Value::as_str).collect();
    vec![
        (
            it.0["tlsMinVersion"] != "VersionTLS13"
                && !suites.is_empty()
                && !tls::allows_http2(&suites),
            &["tlsCipherSuites", "tlsMinVersion"],
            tls::HTTP2,
        ),
        (
            it.flag("runOnce", false),
            &["runOnce"],
            "would make the kubelet exit",
        ),
        (
            logs.is_some_and(|it| !(it.starts_with('/') && it.is_ascii() && is_clean(it))),
            &["podLogsDir"],
            "must be a clean absolute path, in ASCII",
        ),
        (
            taints.any(|it| it["key"].as_str().is_none_or(str::is_empty)),
            &["registerWithTaints"],
            "each taint needs a key",
        ),
        (
            it.has("tlsCertFile") != it.has("tlsPrivateKeyFile"),
            &["tlsCertFile", "tlsPrivateKeyFile"],
            "tlsCertFile and tlsPrivateKeyFile go together",
        ),
    ]
}
