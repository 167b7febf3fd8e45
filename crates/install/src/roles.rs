//! What each component may do. No rule has a wildcard, and only a Role names Secrets.
//!
//! A controller's rights to list and watch follow from its watch declarations, and are not written here.

mod watches;

use std::collections::BTreeMap;

use millwright_api::keys::NAMESPACE;
use millwright_api::kinds::Kind;
use millwright_api::node_config::NodeConfig;
use millwright_api::{ControllerConfig, MachineConfigPool, MachineConfiguration, lease};
use millwright_controllers::access::AccessController;
use millwright_controllers::machine::MachineController;
use millwright_controllers::machine_api::MachineApiController;
use millwright_controllers::node_history::NodeHistoryController;
use millwright_controllers::pool;
use millwright_controllers::settings::SettingsController;
use millwright_generate::{MERGED_REGISTRY_CAS, Tokens};
use millwright_provider::Registration;
use millwright_reconcile::Declaration;
use serde_json::{Value, json};

use crate::object::named;
use crate::renewal::{RenewalController, SECRETS, WEBHOOKS};
use crate::{Facts, MACHINE_NAMESPACE, Options};

const CONFIG: &str = "openshift-config";
const MANAGED: &str = "openshift-config-managed";
pub(crate) const SETTINGS_NAMESPACES: [&str; 3] = [CONFIG, MANAGED, NodeConfig::NAMESPACE];
pub(crate) const BOOTSTRAPPER: &str = "node-bootstrapper";

const JOIN: &str = "millwright-kubeadm-join";
const CORE: &str = "";
const CONFIGURATION: &str = "machineconfiguration.openshift.io";
const MACHINE: &str = "machine.openshift.io";
const OURS: &str = "millwright.dev";
const SETTINGS: &str = "config.openshift.io";
const OPERATOR: &str = "operator.openshift.io";
const CERTIFICATES: &str = "certificates.k8s.io";
const COORDINATION: &str = "coordination.k8s.io";
const RBAC: &str = "rbac.authorization.k8s.io";
const WATCH: &str = "list watch";

/// A rule, from lists with spaces between their words. With no names, it is for every object.
fn rule(group: &str, resources: &str, verbs: &str, names: &str) -> Value {
    let words = |text: &str| json!(Vec::from_iter(text.split_whitespace()));
    let mut rule =
        json!({"apiGroups": [group], "resources": words(resources), "verbs": words(verbs)});
    if !names.is_empty() {
        rule["resourceNames"] = words(names);
    }
    rule
}

/// To notice that a kind has appeared.
fn watch_crds() -> Value {
    rule(
        "apiextensions.k8s.io",
        "customresourcedefinitions",
        WATCH,
        "",
    )
}

/// OpenShift's counterpart of the namespace's Pod Security level. Elsewhere it grants nothing.
fn constraint(name: &str) -> Value {
    let group = "security.openshift.io";
    rule(group, "securitycontextconstraints", "use", name)
}

/// What every agent needs beyond the rights of its kubelet, as the rules of a ClusterRole. The
/// controller adds the right to its own pool's configs.
#[rustfmt::skip]
pub fn agent_rules() -> Vec<Value> {
    vec![
        rule(CONFIGURATION, "controllerconfigs", WATCH, ControllerConfig::NAME),
        // No `get`: it cannot be kept to a node's own, and these hold logs.
        rule(CONFIGURATION, "machineconfignodes", "create patch", ""),
        rule(CONFIGURATION, "machineconfignodes/status", "patch", ""),
        rule(OURS, "nodehistories", "create patch", ""),
        rule(OPERATOR, "machineconfigurations", "get", MachineConfiguration::NAME),
        rule(CONFIGURATION, "pinnedimagesets", "get", ""),
        // To confirm its kubelet's settings. Unlike `nodes/proxy`, this runs nothing.
        rule(CORE, "nodes/configz", "get", ""),
    ]
}

/// If the agents' stored ClusterRole lets every node read every config, the objects that go on
/// letting them. The new controller deletes those once it has given each node its own pool's.
pub fn interim_grant(stored: &Value) -> Vec<Value> {
    let broad = rule(CONFIGURATION, "machineconfigs", "get", "");
    if !stored["rules"]
        .as_array()
        .is_some_and(|rules| rules.contains(&broad))
    {
        return Vec::new();
    }
    let name = MachineConfigPool::GRANTS;
    let mut objects = vec![
        named(Kind::ClusterRole, None, name, json!({"rules": [broad]})),
        binding(None, name, name, nodes()),
    ];
    for object in &mut objects {
        for (key, value) in MachineConfigPool::GRANT_LABELS {
            object["metadata"]["labels"][key] = json!(value);
        }
    }
    objects
}

fn nodes() -> Value {
    json!({"apiGroup": RBAC, "kind": "Group", "name": "system:nodes"})
}

#[rustfmt::skip]
fn controller() -> Vec<Value> {
    let watches = [
        watches::of::<SettingsController>(),
        watches::of::<pool::Snapshot>(),
        watches::of::<MachineApiController>(),
        watches::of::<AccessController>(),
        watches::of::<RenewalController>(),
        watches::of::<NodeHistoryController>(),
    ];
    let statuses = "controllerconfigs/status kubeletconfigs/status containerruntimeconfigs/status";
    let signers = "kubernetes.io/kube-apiserver-client-kubelet kubernetes.io/kubelet-serving";
    let openshifts = [lease::CONFIGS.leases, lease::MACHINE_API.leases].concat().join(" ");
    let operators = "machine-config machine-api";
    let webhooks = "mutatingwebhookconfigurations validatingwebhookconfigurations";
    let renewed = [&SECRETS[..], &[Tokens::NAME]].concat().join(" ");
    let cluster = vec![
        rule(CONFIGURATION, "machineconfigpools", "create patch", ""),
        rule(CONFIGURATION, "machineconfigpools/status", "patch", ""),
        // Some API servers ask for this from whoever makes an object block its owner's deletion.
        rule(CONFIGURATION, "machineconfigpools/finalizers", "update", ""),
        rule(CONFIGURATION, "machineconfigs", "get create update delete", ""),
        // It passes `get` on to each pool's nodes. An admission policy keeps it to that.
        rule(RBAC, "clusterroles clusterrolebindings", "create patch delete", ""),
        // It renews the CA in them. An admission policy keeps it to that.
        rule("admissionregistration.k8s.io", webhooks, "update", WEBHOOKS),
        rule(CONFIGURATION, "controllerconfigs", "create update", ""),
        // It takes OpenShift's finalizers off those that are deleted.
        rule(CONFIGURATION, "kubeletconfigs containerruntimeconfigs", "update", ""),
        rule(CONFIGURATION, statuses, "update", ""),
        rule(OPERATOR, "machineconfigurations/status", "patch", ""),
        rule(OURS, "nodeconfigs/status", "update", ""),
        rule(OURS, "nodehistories", "patch delete", ""),
        // For the commit that a MachineConfig came from.
        rule("argoproj.io", "applications", "get", ""),
        rule("kustomize.toolkit.fluxcd.io", "kustomizations", "get", ""),
        rule(SETTINGS, "clusterimagepolicies/status imagepolicies/status", "update", ""),
        rule(SETTINGS, "clusteroperators", "create", ""),
        rule(SETTINGS, "clusteroperators/status", "update", operators),
        rule(CORE, "nodes", "patch", ""),
        // For kured's lock. An admission policy keeps it to that.
        rule("apps", "daemonsets", "patch", ""),
        rule(CORE, "pods", "delete", ""),
        rule(CORE, "pods/eviction", "create", ""),
        rule(CORE, "persistentvolumeclaims", "get", ""),
        rule(MACHINE, "machines", "create patch delete", ""),
        rule(MACHINE, "machinesets", "patch", ""),
        rule(MACHINE, "machines/status machinesets/status machinehealthchecks/status", "patch", ""),
        rule(MACHINE, "machinesets/finalizers", "update", ""),
        rule(CERTIFICATES, "certificatesigningrequests", "patch", ""),
        rule(CERTIFICATES, "certificatesigningrequests/approval", "patch", ""),
        rule(CERTIFICATES, "signers", "approve", signers),
        rule(COORDINATION, "leases", WATCH, &openshifts),
        rule("events.k8s.io", "events", "create", ""),
    ];
    let system = vec![
        rule(CORE, "configmaps", "update", "root-ca"),
        rule(CORE, "configmaps", "create patch", "millwright-pools"),
        rule(COORDINATION, "leases", "list watch create update", lease::CONTROLLER),
    ];
    // It makes the salt, and passes `get` on to each pool's nodes.
    let contents = vec![
        rule(CORE, "secrets", "get create", ""),
        rule(RBAC, "roles rolebindings", "create patch delete", ""),
    ];
    let component = Component("millwright-controller");
    let mut objects = component.with_roles(&watches.concat(), vec![
        (None, cluster),
        (Some("kube-system"), system),
        (Some(NodeConfig::NAMESPACE), contents),
        (Some(MANAGED), vec![rule(CORE, "configmaps", "create", ""), rule(CORE, "configmaps", "update", MERGED_REGISTRY_CAS.name)]),
        // Each pool has a Secret of user data, and pools may have any name.
        (Some(MACHINE_NAMESPACE), vec![rule(CORE, "secrets", "create update", "")]),
        (Some(NAMESPACE), vec![rule(CORE, "secrets", "update", &renewed)]),
    ]);
    objects.extend(remediation(&component));
    // An administrator binds it in each namespace that has a gate's CronJob.
    let gates = [rule("batch", "cronjobs", WATCH, ""), rule("batch", "jobs", "list watch create", "")];
    objects.push(named(Kind::ClusterRole, None, millwright_api::gate::JobGate::ROLE, json!({"rules": gates})));
    objects
}

/// The kinds of external remediation are other people's, who bring the rights to them.
fn remediation(component: &Component) -> Vec<Value> {
    let name = "millwright-remediation";
    let label = json!({"rbac.ext-remediation/aggregate-to-ext-remediation": "true"});
    let role = json!({"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": label}]}});
    vec![
        named(Kind::ClusterRole, None, name, role),
        binding(None, name, name, component.subject()),
    ]
}

#[rustfmt::skip]
fn server(facts: &Facts) -> Vec<Value> {
    let (component, bootstrapper) = (Component("millwright-server"), Component(BOOTSTRAPPER));
    let cluster = vec![
        rule(CONFIGURATION, "machineconfigpools machineconfigs controllerconfigs", WATCH, ""),
        watch_crds(),
    ];
    let mut own = vec![rule(CORE, "secrets", WATCH, Tokens::NAME), constraint("hostnetwork-v2")];
    let minting = rule(CORE, "serviceaccounts/token", "create", BOOTSTRAPPER);
    if facts.openshifts_bootstrapper {
        let theirs = component.grant(Some(facts.bootstrap_namespace()), vec![minting]);
        let own = component.grant(Some(NAMESPACE), own);
        return [vec![component.account()], component.grant(None, cluster), own, theirs].concat();
    }
    own.push(minting);
    let name = "millwright-node-bootstrapper";
    let joining = binding(None, name, "system:node-bootstrapper", bootstrapper.subject());
    // kubeadm and OpenShift have such a binding. Without one, Kubernetes renews no kubelet's certificate:
    // <https://github.com/kubernetes/kubernetes/blob/v1.34.0/pkg/controller/certificates/approver/sarapprove.go>
    let renewal = "system:certificates.k8s.io:certificatesigningrequests:selfnodeclient";
    let staying = binding(None, "millwright-node-renewal", renewal, nodes());
    [
        vec![component.account(), bootstrapper.account(), joining, staying],
        component.grant(None, cluster),
        component.grant(Some(NAMESPACE), own),
        // What `kubeadm join` reads, and what kubeadm gives its own tokens.
        bootstrapper.grant_as(JOIN, None, vec![rule(CORE, "nodes", "get", "")]),
        bootstrapper.grant_as(JOIN, Some("kube-system"), vec![rule(CORE, "configmaps", "get", "kubeadm-config kubelet-config")]),
    ]
    .concat()
}

fn webhook() -> Vec<Value> {
    let component = Component("millwright-webhook");
    let cluster = vec![
        rule(
            CONFIGURATION,
            "machineconfigpools kubeletconfigs",
            WATCH,
            "",
        ),
        rule(SETTINGS, "infrastructures", WATCH, ""),
        watch_crds(),
    ];
    [vec![component.account()], component.grant(None, cluster)].concat()
}

/// The agent has its kubelet's identity. The pod that installs it has no access to the API.
fn agent() -> Vec<Value> {
    let component = Component("millwright-agent");
    let role = named(
        Kind::ClusterRole,
        None,
        component.0,
        json!({"rules": agent_rules()}),
    );
    [
        vec![
            component.account(),
            role,
            binding(None, component.0, component.0, nodes()),
        ],
        component.grant(Some(NAMESPACE), vec![constraint("privileged")]),
    ]
    .concat()
}

#[rustfmt::skip]
fn provider(provider: &Registration, options: &Options) -> Vec<Value> {
    let component = Component(provider.binary);
    let mut cluster = vec![
        rule(MACHINE, "machines machinesets", "patch", ""),
        rule(MACHINE, "machines/status machinesets/status", "patch", ""),
        rule(CORE, "nodes", "patch delete", ""),
        rule(CORE, "pods/eviction", "create", ""),
        rule(CORE, "persistentvolumeclaims", "get", ""),
        rule("events.k8s.io", "events", "create", ""),
    ];
    // A rule with no names would be for every lease.
    let openshifts = provider.work.leases.join(" ");
    cluster.extend((!openshifts.is_empty()).then(|| rule(COORDINATION, "leases", WATCH, &openshifts)));
    cluster.extend(provider.extra_rules.iter().map(|extra| rule(extra.group, extra.resources, extra.verbs, "")));
    let own = rule(COORDINATION, "leases", "list watch create update", provider.binary);
    // Secrets are granted by namespace, and the drain for a deletion reads no disruption budget.
    let mut watches = watches::of::<MachineController>();
    watches.retain(|watch| ![Kind::Secret, Kind::PodDisruptionBudget].contains(&watch.kind));
    // A Machine may name any Secret of its namespace.
    let secrets = |namespace| (Some(namespace), vec![rule(CORE, "secrets", WATCH, "")]);
    let mut further = vec![(None, cluster), (Some(lease::NAMESPACE), vec![own])];
    further.extend(options.all_machine_namespaces().into_iter().map(secrets));
    component.with_roles(&watches, further)
}

/// An admission policy keeps each of its pods to the Node that it runs on.
fn spot_handler() -> Vec<Value> {
    let component = Component("millwright-spot-handler");
    let cluster = vec![
        rule(CORE, "nodes", "get", ""),
        rule(CORE, "nodes/status", "patch", ""),
    ];
    [
        vec![component.account()],
        component.grant(None, cluster),
        component.grant(Some(NAMESPACE), vec![constraint("hostnetwork-v2")]),
    ]
    .concat()
}

pub(crate) fn all(options: &Options, facts: &Facts) -> Vec<Value> {
    let mut all = [controller(), webhook(), agent()].concat();
    if !options.no_config_server {
        all.extend(server(facts));
    }
    if let Some(chosen) = options.provider() {
        all.extend(provider(chosen, options));
        if chosen.termination_handler.is_some() {
            all.extend(spot_handler());
        }
    }
    all
}

/// A ServiceAccount in our namespace. Its roles and bindings have its name.
struct Component(&'static str);

impl Component {
    fn account(&self) -> Value {
        // A pod that needs a token asks for one.
        let body = json!({"automountServiceAccountToken": false});
        named(Kind::ServiceAccount, Some(NAMESPACE), self.0, body)
    }

    fn subject(&self) -> Value {
        json!({"kind": "ServiceAccount", "namespace": NAMESPACE, "name": self.0})
    }

    fn grant(&self, namespace: Option<&str>, rules: Vec<Value>) -> Vec<Value> {
        self.grant_as(self.0, namespace, rules)
    }

    fn grant_as(&self, name: &str, namespace: Option<&str>, rules: Vec<Value>) -> Vec<Value> {
        let kind = namespace.map_or(Kind::ClusterRole, |_| Kind::Role);
        vec![
            named(kind, namespace, name, json!({"rules": rules})),
            binding(namespace, name, name, self.subject()),
        ]
    }

    /// Its account, and its roles for these watches and these further rules, by namespace.
    fn with_roles<'a>(
        &self,
        watches: &'a [Declaration],
        further: Vec<(Option<&'a str>, Vec<Value>)>,
    ) -> Vec<Value> {
        let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
        let watches = watches::rules(watches).into_iter();
        for (namespace, rules) in watches
            .map(|(namespace, rule)| (namespace, vec![rule]))
            .chain(further)
        {
            for rule in rules {
                add(by_namespace.entry(namespace).or_default(), rule);
            }
        }
        let roles = by_namespace
            .into_iter()
            .flat_map(|(namespace, rules)| self.grant(namespace, rules));
        [self.account()].into_iter().chain(roles).collect()
    }
}

/// Adds a rule, or only its verbs if there is one for the same objects.
fn add(rules: &mut Vec<Value>, rule: Value) {
    let is_same = |other: &&mut Value| {
        ["apiGroups", "resources", "resourceNames"]
            .iter()
            .all(|field| other[field] == rule[field])
    };
    match rules
        .iter_mut()
        .find(is_same)
        .and_then(|same| same["verbs"].as_array_mut())
    {
        Some(verbs) => verbs.extend(rule["verbs"].as_array().cloned().unwrap_or_default()),
        None => rules.push(rule),
    }
}

fn binding(namespace: Option<&str>, name: &str, role: &str, subject: Value) -> Value {
    let (role_kind, kind) = match namespace {
        Some(_) => (Kind::Role, Kind::RoleBinding),
        None => (Kind::ClusterRole, Kind::ClusterRoleBinding),
    };
    let role = json!({"apiGroup": RBAC, "kind": role_kind.name(), "name": role});
    named(
        kind,
        namespace,
        name,
        json!({"roleRef": role, "subjects": [subject]}),
    )
}

#[cfg(test)]
mod tests {
    use millwright_api::kinds::Kind;

    use crate::object::identify;

    #[test]
    fn new_kubelets_get_the_account_that_openshifts_approver_accepts() {
        let facts = crate::Facts {
            openshifts_bootstrapper: true,
            api_server: Some("https://a".into()),
            ..Default::default()
        };
        let parts = crate::parts(&Default::default(), &facts);
        let naming = |text| {
            Vec::from_iter(
                parts
                    .iter()
                    .filter(|object| object.to_string().contains(text))
                    .map(|object| identify(object).to_string()),
            )
        };
        assert_eq!(
            naming("serviceaccounts/token"),
            ["Role openshift-machine-config-operator/millwright-server"]
        );
        assert_eq!(
            naming("=openshift-machine-config-operator/node-bootstrapper"),
            ["DaemonSet millwright-system/millwright-server"]
        );
    }

    #[test]
    fn a_provider_gets_its_extra_rules_and_no_lease_that_it_does_not_name() {
        let aws = millwright_provider_registry::by_name("aws").unwrap();
        let other = super::Registration {
            work: super::lease::Work {
                leases: &[],
                ..aws.work
            },
            extra_rules: &[millwright_provider::Rule {
                group: "example.com",
                resources: "hosts",
                verbs: "list",
            }],
            ..*aws
        };
        let objects = super::provider(&other, &Default::default());
        let role = objects
            .iter()
            .find(|object| object["kind"] == "ClusterRole");
        let rules = role.unwrap()["rules"].as_array().unwrap();
        assert!(rules.contains(&super::rule("example.com", "hosts", "list", "")));
        assert!(!rules.iter().any(|rule| rule["resources"][0] == "leases"));
    }

    #[test]
    fn no_rule_has_a_wildcard_or_reaches_secrets_across_the_cluster() {
        let mut open_to_secrets = Vec::new();
        for role in crate::fullest() {
            let id = identify(&role);
            for rule in role["rules"].as_array().into_iter().flatten() {
                let has = |field: &str, word: &str| {
                    rule[field]
                        .as_array()
                        .unwrap()
                        .iter()
                        .any(|item| item == word)
                };
                assert!(!rule.to_string().contains('*'), "{id}: {rule}");
                for verb in ["escalate", "bind", "impersonate", "deletecollection"] {
                    assert!(!has("verbs", verb), "{id}: {rule}");
                }
                if has("resources", "secrets") || has("resources", "serviceaccounts/token") {
                    assert_eq!(id.kind, Kind::Role, "{id}: {rule}");
                    if rule["resourceNames"].is_null() {
                        open_to_secrets.push(id.to_string());
                    }
                }
            }
        }
        assert_eq!(
            open_to_secrets,
            [
                "Role millwright-config/millwright-controller",
                "Role openshift-machine-api/millwright-controller",
                "Role openshift-machine-api/millwright-aws",
                "Role team-a/millwright-aws",
            ]
        );
    }
}
