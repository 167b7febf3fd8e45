//! What runs. Only the container that installs the agent has any privilege, and it ends at once.

use millwright_api::keys::{COMPONENT, NAMESPACE, node_role};
use millwright_api::kinds::Kind;
use millwright_api::machine::keys::INTERRUPTIBLE;
use millwright_api::{MachineConfigPool, lease};
use millwright_provider::Registration;
use serde_json::{Value, json};

use crate::certificates::{SERVER_SECRET, WEBHOOK_SECRET};
use crate::object::named;
use crate::roles::BOOTSTRAPPER;
use crate::{Facts, Options};

/// The port of the webhook's Service.
pub const WEBHOOK_PORT: u16 = 443;
const TLS: &str = "/etc/millwright/tls";
const TEMPLATES: &str = "/templates";
const INSTALLER: &str = "service";
pub(crate) const REMOVAL: [&str; 3] = ["agent-service", "remove", "--root=/host"];

pub(crate) fn all(options: &Options, facts: &Facts) -> Vec<Value> {
    let workloads = Workloads { options, facts };
    let mut all = [
        workloads.controller(),
        workloads.webhook(),
        workloads.agent(),
    ]
    .concat();
    if !options.no_config_server {
        all.extend(workloads.server());
    }
    if let Some(provider) = options.provider().filter(|provider| provider.runs_in_pods) {
        all.push(workloads.provider(provider));
        all.extend(workloads.spot_handler(provider));
    }
    all
}

/// A strategic merge patch by which the agent's DaemonSet takes the service off all nodes at once.
pub fn agent_removal() -> Value {
    json!({"spec": {
        "updateStrategy": {"rollingUpdate": {"maxUnavailable": "100%"}},
        "template": {"spec": {"initContainers": [{"name": INSTALLER, "args": REMOVAL}]}},
    }})
}

struct Workloads<'a> {
    options: &'a Options,
    facts: &'a Facts,
}

impl Workloads<'_> {
    fn controller(&self) -> Vec<Value> {
        let mut args = vec!["controller".into(), "--every-node".into()];
        if let Some(image) = &self.facts.templates_image {
            args.extend([
                format!("--templates={TEMPLATES}"),
                format!("--templates-image={image}"),
            ]);
        }
        let mut pod = self.pod("controller", self.daemon(args, 8797));
        if let Some(image) = &self.facts.templates_image {
            self.add_templates(image, &mut pod);
        }
        self.place_centrally("controller", &mut pod);
        // A drain leaves these pods. If the only node is cordoned, a new one must start there too.
        let cordon = toleration("node.kubernetes.io/unschedulable");
        push(&mut pod["tolerations"], cordon);
        let budget = json!({"spec": {
            "selector": {"matchLabels": labels("controller")},
            "maxUnavailable": 1,
            "unhealthyPodEvictionPolicy": "AlwaysAllow",
        }});
        vec![
            deployment("controller", pod),
            object(Kind::PodDisruptionBudget, "controller", budget),
        ]
    }

    /// The kubelet pulls the release's image, with the cluster's own mirrors, proxy and pull secret.
    fn add_templates(&self, image: &str, pod: &mut Value) {
        let mounts = json!([{"name": "templates", "mountPath": TEMPLATES}]);
        let mut copier = self.container(
            ["-RL", "/etc/mcc/templates/.", TEMPLATES]
                .map(String::from)
                .into(),
            "8Mi",
        );
        (copier["name"], copier["image"], copier["command"]) =
            (json!("templates"), json!(image), json!(["cp"]));
        copier["volumeMounts"] = mounts.clone();
        pod["initContainers"] = json!([copier]);
        pod["containers"][0]["volumeMounts"] = mounts;
        pod["volumes"] = json!([{"name": "templates", "emptyDir": {}}]);
    }

    fn webhook(&self) -> Vec<Value> {
        let mut args = vec!["webhook".into()];
        args.extend(self.ambient_credentials());
        let mut pod = self.serving("webhook", args, [9443, 8796], WEBHOOK_SECRET);
        self.place_centrally("webhook", &mut pod);
        let port = json!({"name": "https", "port": WEBHOOK_PORT, "targetPort": "https"});
        let service = json!({"spec": {"selector": labels("webhook"), "ports": [port]}});
        vec![
            deployment("webhook", pod),
            object(Kind::Service, "webhook", service),
        ]
    }

    /// User data names the API server's host, so this runs wherever that does.
    fn server(&self) -> Vec<Value> {
        let mut args = vec!["server".to_owned()];
        if let Some(url) = &self.facts.api_server {
            let namespace = self.facts.bootstrap_namespace();
            args.push(format!("--bootstrap-account={namespace}/{BOOTSTRAPPER}"));
            args.push(format!("--api-server={url}"));
        }
        args.extend(
            self.options
                .allow_anonymous
                .then(|| "--allow-anonymous".into()),
        );
        if self.facts.templates_image.is_some() {
            args.push(format!("--agent-image={}", self.options.image()));
        }
        let mut pod = self.serving(
            "server",
            args,
            [millwright_generate::UserData::PORT, 8798],
            SERVER_SECRET,
        );
        pod["hostNetwork"] = json!(true);
        pod["affinity"]["nodeAffinity"] = on_the_control_plane();
        pod["tolerations"] = json!([{"operator": "Exists"}]);
        vec![daemon_set("server", pod, json!(1))]
    }

    fn agent(&self) -> Vec<Value> {
        let options = self.options;
        let mut args = Vec::from(["agent-service", "install", "--root=/host"].map(String::from));
        let kubeconfig = options.kubelet_kubeconfig.iter();
        args.extend(kubeconfig.map(|path| format!("--kubelet-kubeconfig={path}")));
        let status = options.agent_status_listen.iter();
        args.extend(status.map(|address| format!("--status-listen={address}")));
        args.extend(options.json_logs.then(|| "--json-logs".into()));
        let mut installer = self.container(args, "16Mi");
        installer["name"] = json!(INSTALLER);
        installer["securityContext"] = json!({
            "privileged": true, "runAsNonRoot": false, "runAsUser": 0, "runAsGroup": 0,
            "readOnlyRootFilesystem": true,
        });
        // It runs the machine's own systemctl, from inside the machine's root.
        installer["env"] = json!([
            {"name": "PATH", "value": "/usr/sbin:/usr/bin:/sbin:/bin"},
            {"name": "SYSTEMD_IGNORE_CHROOT", "value": "1"},
        ]);
        installer["volumeMounts"] = json!([{"name": "host", "mountPath": "/host"}]);

        let idle = self.container(vec!["agent-service".into(), "idle".into()], "8Mi");
        let mut pod = on_every_node(self.pod("agent", idle));
        pod["initContainers"] = json!([installer]);
        pod["volumes"] = json!([{"name": "host", "hostPath": {"path": "/", "type": "Directory"}}]);
        pod["automountServiceAccountToken"] = json!(false);
        // systemctl does not talk to a systemd whose process it cannot see.
        pod["hostPID"] = json!(true);
        // Two agents must never work on one machine.
        pod["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] = json!([{
            "namespaces": [lease::CONFIGS.namespace],
            "labelSelector": {"matchLabels": {"k8s-app": "machine-config-daemon"}},
            "topologyKey": "kubernetes.io/hostname",
        }]);
        vec![daemon_set("agent", pod, json!("10%"))]
    }

    fn provider(&self, provider: &Registration) -> Value {
        let args = Vec::from_iter(self.ambient_credentials());
        let mut container = self.daemon(args, 8799);
        container["command"] = json!([format!("/usr/bin/{}", provider.binary)]);
        let env = provider.env_without_ambient_credentials;
        if !self.options.ambient_credentials && !env.is_empty() {
            container["env"] = env
                .iter()
                .map(|(name, value)| json!({"name": name, "value": value}))
                .collect();
        }
        // Credentials that OpenShift has made name this file, and their role wants this audience:
        // https://github.com/openshift/machine-api-operator/blob/951196122fe4f1115782da6c14660116905029c4/pkg/operator/sync.go#L662
        let folder = "/var/run/secrets/openshift/serviceaccount";
        let token = json!({"serviceAccountToken": {"audience": "openshift", "expirationSeconds": 3600, "path": "token"}});
        container["volumeMounts"] =
            json!([{"name": "web-identity", "mountPath": folder, "readOnly": true}]);
        let mut pod = self.pod(provider.name, container);
        pod["volumes"] = json!([{"name": "web-identity", "projected": {"sources": [token]}}]);
        self.place_centrally(provider.name, &mut pod);
        deployment(provider.name, pod)
    }

    fn spot_handler(&self, provider: &Registration) -> Vec<Value> {
        let Some(args) = provider.termination_handler else {
            return Vec::new();
        };
        let mut args = Vec::from_iter(args.iter().map(ToString::to_string));
        args.extend(self.log_format());
        let mut container = self.container(args, "16Mi");
        container["command"] = json!([format!("/usr/bin/{}", provider.binary)]);
        let node = json!({"fieldRef": {"apiVersion": "v1", "fieldPath": "spec.nodeName"}});
        container["env"] = json!([{"name": "NODE_NAME", "valueFrom": node}]);
        let mut pod = on_every_node(self.pod("spot-handler", container));
        pod["nodeSelector"][INTERRUPTIBLE] = json!("");
        let check = json!({"spec": {
            "selector": {"matchLabels": {INTERRUPTIBLE: ""}},
            "unhealthyConditions": [{"type": "Terminating", "status": "True", "timeout": "0s"}],
            "nodeStartupTimeout": "0",
        }});
        let name = "machine-api-termination-handler";
        let checks = self.options.all_machine_namespaces().into_iter();
        let checks = checks.map(|namespace| {
            named(
                Kind::MachineHealthCheck,
                Some(namespace),
                name,
                check.clone(),
            )
        });
        checks
            .chain([daemon_set("spot-handler", pod, json!("10%"))])
            .collect()
    }

    fn listen(&self, flag: &str, port: u16) -> String {
        let any = if self.facts.ipv6 { "[::]" } else { "0.0.0.0" };
        format!("--{flag}={any}:{port}")
    }

    fn ambient_credentials(&self) -> Option<String> {
        let is_chosen = self.options.ambient_credentials;
        is_chosen.then(|| "--ambient-credentials".into())
    }

    fn log_format(&self) -> Option<String> {
        self.options.json_logs.then(|| "--log-format=json".into())
    }

    /// It has no limits: memory grows with the cluster, and a throttled leader loses its lease.
    fn container(&self, args: Vec<String>, memory: &str) -> Value {
        // The kubelet would otherwise expand `$(NAME)`.
        let args = Vec::from_iter(args.iter().map(|argument| argument.replace('$', "$$")));
        json!({
            "name": "millwright",
            "image": self.options.image(),
            "args": args,
            "resources": {"requests": {"cpu": "5m", "memory": memory}},
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "capabilities": {"drop": ["ALL"]},
                "readOnlyRootFilesystem": true,
            },
        })
    }

    fn daemon(&self, mut args: Vec<String>, status: u16) -> Value {
        args.push(self.listen("status-listen", status));
        args.extend(self.log_format());
        let mut container = self.container(args, "64Mi");
        let probe = |path, period, failures| {
            json!({
                "httpGet": {"path": path, "port": "status"},
                "periodSeconds": period, "timeoutSeconds": 5, "failureThreshold": failures,
            })
        };
        container["ports"] = json!([{"name": "status", "containerPort": status}]);
        container["readinessProbe"] = probe("/readyz", 3, 3);
        container["livenessProbe"] = probe("/healthz", 10, 6);
        container
    }

    /// The pod of a part that serves TLS on the first port, and its status on the second.
    fn serving(&self, part: &str, mut args: Vec<String>, ports: [u16; 2], secret: &str) -> Value {
        args.push(self.listen("listen", ports[0]));
        args.push(format!("--tls-cert={TLS}/tls.crt"));
        args.push(format!("--tls-key={TLS}/tls.key"));
        let mut container = self.daemon(args, ports[1]);
        let port = json!({"name": "https", "containerPort": ports[0]});
        push(&mut container["ports"], port);
        container["volumeMounts"] = json!([{"name": "tls", "mountPath": TLS, "readOnly": true}]);
        let mut pod = self.pod(part, container);
        // With these named, the pod waits until the controller has filled in an empty Secret.
        let items = ["tls.crt", "tls.key"].map(|key| json!({"key": key, "path": key}));
        pod["volumes"] = json!([{"name": "tls", "secret": {"secretName": secret, "items": items}}]);
        pod
    }

    /// It names no user. The image has one, and OpenShift gives each namespace its own.
    fn pod(&self, part: &str, container: Value) -> Value {
        let mut pod = json!({
            "containers": [container],
            "serviceAccountName": format!("millwright-{part}"),
            "automountServiceAccountToken": true,
            "enableServiceLinks": false,
            "nodeSelector": {"kubernetes.io/os": "linux"},
            "priorityClassName": "system-cluster-critical",
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "terminationGracePeriodSeconds": 10,
        });
        if let Some(name) = &self.options.image_pull_secret {
            pod["imagePullSecrets"] = json!([{"name": name}]);
        }
        pod
    }

    /// Whoever has a node has the tokens of its pods, so these keep off the workers if they can.
    fn place_centrally(&self, part: &str, pod: &mut Value) {
        if !self.facts.hidden_control_plane {
            pod["affinity"]["nodeAffinity"] = on_the_control_plane();
        }
        pod["affinity"]["podAntiAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"] = json!([{
            "weight": 100,
            "podAffinityTerm": {
                "labelSelector": {"matchLabels": labels(part)},
                "topologyKey": "kubernetes.io/hostname",
            },
        }]);
        let lost = |why| {
            json!({
                "key": format!("node.kubernetes.io/{why}"), "operator": "Exists",
                "effect": "NoExecute", "tolerationSeconds": 120,
            })
        };
        pod["tolerations"] = json!([
            toleration(&node_role("control-plane")),
            toleration(&node_role("master")),
            lost("not-ready"),
            lost("unreachable"),
        ]);
    }
}

/// On each node that a pool can take, and on the host's network, so that it needs no pod network.
fn on_every_node(mut pod: Value) -> Value {
    let terms = MachineConfigPool::UNMANAGEABLE
        .map(|(key, value)| json!({"key": key, "operator": "NotIn", "values": [value]}));
    pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
        json!({"nodeSelectorTerms": [{"matchExpressions": terms}]});
    pod["hostNetwork"] = json!(true);
    pod["priorityClassName"] = json!("system-node-critical");
    pod["tolerations"] = json!([{"operator": "Exists"}]);
    pod
}

fn on_the_control_plane() -> Value {
    let terms = ["control-plane", "master"]
        .map(|role| json!({"matchExpressions": [{"key": node_role(role), "operator": "Exists"}]}));
    json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}})
}

fn toleration(key: &str) -> Value {
    json!({"key": key, "operator": "Exists", "effect": "NoSchedule"})
}

fn push(list: &mut Value, item: Value) {
    if let Value::Array(items) = list {
        items.push(item);
    }
}

fn labels(part: &str) -> Value {
    json!({"app.kubernetes.io/name": "millwright", COMPONENT: part})
}

fn object(kind: Kind, part: &str, mut body: Value) -> Value {
    body["metadata"]["labels"] = labels(part);
    named(kind, Some(NAMESPACE), &format!("millwright-{part}"), body)
}

fn workload(kind: Kind, part: &str, pod: Value, mut spec: Value) -> Value {
    spec["selector"] = json!({"matchLabels": labels(part)});
    spec["template"] = json!({"metadata": {"labels": labels(part)}, "spec": pod});
    object(kind, part, json!({"spec": spec}))
}

/// An old pod goes first, which frees its node for a new one. The other old pod serves meanwhile.
fn deployment(part: &str, pod: Value) -> Value {
    let strategy = json!({"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}});
    let spec = json!({"replicas": 2, "strategy": strategy});
    workload(Kind::Deployment, part, pod, spec)
}

fn daemon_set(part: &str, pod: Value, max_unavailable: Value) -> Value {
    let spec = json!({"updateStrategy": {"rollingUpdate": {"maxUnavailable": max_unavailable}}});
    workload(Kind::DaemonSet, part, pod, spec)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_agents_installer_has_any_privilege() {
        let objects = crate::fullest();
        let pods = objects
            .iter()
            .map(|object| &object["spec"]["template"]["spec"]);
        let pods: Vec<_> = pods.filter(|pod| pod.is_object()).collect();
        assert_eq!(pods.len(), 6);
        for pod in pods {
            assert_eq!(pod["securityContext"]["runAsNonRoot"], true);
            let [container] = &pod["containers"].as_array().unwrap()[..] else {
                panic!("{pod}")
            };
            let confined = json!({
                "allowPrivilegeEscalation": false,
                "capabilities": {"drop": ["ALL"]},
                "readOnlyRootFilesystem": true,
            });
            assert_eq!(container["securityContext"], confined);
            assert!(!container["volumeMounts"].to_string().contains("host"));
            let installs = pod["serviceAccountName"] == "millwright-agent";
            assert_eq!(pod["initContainers"].is_array(), installs);
            assert_eq!(pod["automountServiceAccountToken"], !installs);
        }
    }

    #[test]
    fn the_agents_pod_keeps_off_fargate_and_virtual_kubelets() {
        let all = all(&Options::default(), &Facts::default());
        let is_wanted = |object: &&Value| object["metadata"]["name"] == "millwright-agent";
        let affinity = &all.iter().find(is_wanted).unwrap()["spec"]["template"]["spec"]["affinity"];
        let required = &affinity["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
        let term = serde_json::from_value(required["nodeSelectorTerms"][0].clone()).unwrap();
        let term = millwright_api::selector::Selector::new(Some(&term)).unwrap();
        for (key, value, runs) in [
            ("eks.amazonaws.com/compute-type", "fargate", false),
            ("eks.amazonaws.com/compute-type", "hybrid", true),
            ("type", "virtual-kubelet", false),
            ("kubernetes.io/os", "linux", true),
        ] {
            assert_eq!(term.matches(&[(key.into(), value.into())].into()), runs);
        }
    }

    #[test]
    fn the_provider_has_a_web_identity_token_where_openshifts_credentials_name_one() {
        let objects = crate::fullest();
        let is_wanted = |object: &&Value| {
            object["kind"] == "Deployment" && object["metadata"]["name"] == "millwright-aws"
        };
        let pod = &objects.iter().find(is_wanted).unwrap()["spec"]["template"]["spec"];
        let (mount, volume) = (&pod["containers"][0]["volumeMounts"][0], &pod["volumes"][0]);
        assert_eq!(
            mount["mountPath"],
            "/var/run/secrets/openshift/serviceaccount"
        );
        assert_eq!(mount["name"], volume["name"]);
        let token = &volume["projected"]["sources"][0]["serviceAccountToken"];
        assert_eq!([&token["audience"], &token["path"]], ["openshift", "token"]);
    }

    #[test]
    fn parts_with_great_rights_run_on_workers_only_if_there_is_nothing_else() {
        for hidden_control_plane in [false, true] {
            let facts = Facts {
                hidden_control_plane,
                ..Facts::default()
            };
            let all = all(&Options::default(), &facts);
            for deployment in all.iter().filter(|object| object["kind"] == "Deployment") {
                let affinity = &deployment["spec"]["template"]["spec"]["affinity"];
                assert_eq!(affinity["nodeAffinity"].is_null(), hidden_control_plane);
            }
        }
    }
}
