//! The node access controller: lets each node read its own pool's rendered configs and the
//! Secrets that they name, and no others.
//!
//! A pool has a ClusterRole that names its configs, a Role for any Secrets, and bindings that name its
//! nodes. So a new config costs one write, however many nodes there are. Of a Node only the name and the labels are
//! read, since it writes its own annotations.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use millwright_api::kinds::Kind;
use millwright_api::node_config::NodeConfig;
use millwright_api::selector::Selector;
use millwright_api::{MachineConfig, MachineConfigPool, keys, rendered_for};
use millwright_reconcile::{
    Controller, ObjectRef, Plan, PlanBuilder, Request, RetryTracker, Scope, Store, Verb, Watch,
    cached, key,
};
use serde_json::{Value, json};

use crate::pool::pool_for;

const GRANTS: &str = MachineConfigPool::GRANTS;
const RBAC: &str = "rbac.authorization.k8s.io";
/// The bindings of a pool. With 5,000 nodes, each then has tens of kilobytes.
const SHARDS: usize = 16;

/// An object's name and labels.
struct Labelled {
    metadata: ObjectMeta,
    /// The Secrets that a config names, with commas between them.
    secrets: Option<String>,
}

/// Whom a pool selects, and which configs it points at.
struct Pool {
    metadata: ObjectMeta,
    selector: Option<LabelSelector>,
    config_selector: Option<LabelSelector>,
    configs: Vec<String>,
}

/// A ClusterRole's rules, or a binding's role and subjects.
struct Grant {
    metadata: ObjectMeta,
    body: Value,
}

cached!(Labelled, |object| (
    &object.metadata.labels,
    &object.secrets
));
cached!(Pool, |pool| (
    &pool.selector,
    &pool.config_selector,
    &pool.configs
));
cached!(Grant, |grant| &grant.body);

fn essentials(metadata: ObjectMeta) -> ObjectMeta {
    ObjectMeta {
        name: metadata.name,
        namespace: metadata.namespace,
        resource_version: metadata.resource_version,
        labels: metadata.labels,
        ..ObjectMeta::default()
    }
}

impl From<ObjectMeta> for Labelled {
    fn from(mut metadata: ObjectMeta) -> Self {
        let secrets = metadata
            .annotations
            .as_mut()
            .and_then(|all| all.remove(keys::SECRETS));
        let metadata = essentials(metadata);
        Self { metadata, secrets }
    }
}

impl From<MachineConfigPool> for Pool {
    fn from(pool: MachineConfigPool) -> Self {
        let configs = pool.target().into_iter().chain(pool.reached());
        Self {
            configs: configs.map(String::from).collect(),
            selector: pool.spec.node_selector,
            config_selector: pool.spec.machine_config_selector,
            metadata: essentials(pool.metadata),
        }
    }
}

macro_rules! grants {
    ($($role:ty, $binding:ty;)*) => {$(
        impl From<$role> for Grant {
            fn from(role: $role) -> Self {
                let body = json!({"rules": role.rules});
                Self { body, metadata: essentials(role.metadata) }
            }
        }

        impl From<$binding> for Grant {
            fn from(binding: $binding) -> Self {
                let body = json!({"roleRef": binding.role_ref, "subjects": binding.subjects});
                Self { body, metadata: essentials(binding.metadata) }
            }
        }
    )*};
}

grants! {
    ClusterRole, ClusterRoleBinding;
    Role, RoleBinding;
}

/// Keeps the roles and bindings by which nodes read their configs and Secrets.
#[derive(Default)]
pub struct AccessController {
    pools: Store<Pool>,
    configs: Store<Labelled>,
    nodes: Store<Labelled>,
    roles: Store<Grant>,
    bindings: Store<Grant>,
    secret_roles: Store<Grant>,
    secret_bindings: Store<Grant>,
    retries: RetryTracker,
}

impl Controller for AccessController {
    const NAME: &'static str = "access";
    type Call = Infallible;

    fn watches() -> Vec<Watch<Self>> {
        let grants = MachineConfigPool::GRANT_LABELS.map(|(key, value)| (key.into(), value.into()));
        let grants = Scope::Labelled(grants.into());
        let of_secrets = Scope::Namespace(NodeConfig::NAMESPACE.into());
        vec![
            Watch::<Self>::new::<MachineConfigPool, _>(|this| &mut this.pools).optional(),
            Watch::<Self>::metadata::<MachineConfig, _>(|this| &mut this.configs).optional(),
            Watch::<Self>::metadata::<Node, _>(|this| &mut this.nodes),
            Watch::<Self>::new::<ClusterRole, _>(|this| &mut this.roles).scope(grants.clone()),
            Watch::<Self>::new::<ClusterRoleBinding, _>(|this| &mut this.bindings).scope(grants),
            Watch::<Self>::new::<Role, _>(|this| &mut this.secret_roles).scope(of_secrets.clone()),
            Watch::<Self>::new::<RoleBinding, _>(|this| &mut this.secret_bindings)
                .scope(of_secrets),
        ]
    }

    fn retries(&mut self) -> &mut RetryTracker {
        &mut self.retries
    }

    fn plan(&mut self, now: Timestamp) -> Plan {
        let mut builder = PlanBuilder::new(&self.retries, now);
        builder.plan.is_partial = !(self.pools.is_complete()
            && self.configs.is_complete()
            && self.nodes.is_complete()
            && self.roles.is_complete()
            && self.bindings.is_complete());
        if builder.plan.is_partial {
            return builder.plan;
        }
        for request in self.requests() {
            if let Some(error) = builder.error(&request.subject()) {
                builder.report(format!("cannot {request}: {error}"));
            }
            builder.send(request);
        }
        builder.plan
    }
}

impl AccessController {
    fn grants(&self, kind: Kind) -> &Store<Grant> {
        match kind {
            Kind::ClusterRole => &self.roles,
            Kind::Role => &self.secret_roles,
            Kind::RoleBinding => &self.secret_bindings,
            _ => &self.bindings,
        }
    }

    fn requests(&self) -> Vec<Request> {
        let (wanted, unknown) = self.wanted();
        let mut requests = Vec::new();
        for ((kind, name), body) in &wanted {
            let namespace = kind.is_namespaced().then_some(NodeConfig::NAMESPACE);
            let key = |name: &str| Vec::from_iter(namespace.into_iter().chain([name])).join("/");
            let stored = self.grants(*kind).get(&key(name));
            // The API server checks a binding against its role, which must exist by then.
            let roles = self.grants(namespace.map_or(Kind::ClusterRole, |_| Kind::Role));
            let role = body["roleRef"]["name"].as_str();
            if role.is_none_or(|role| roles.contains(&key(role)))
                && self.grants(*kind).is_complete()
                && stored.is_none_or(|stored| stored.body != *body)
            {
                let object = match stored {
                    Some(stored) => ObjectRef::new(*kind, &stored.metadata),
                    None => ObjectRef::named(*kind, namespace, name),
                };
                let mut body = body.clone();
                body["apiVersion"] = json!(kind.api_version());
                body["kind"] = json!(kind.name());
                body["metadata"] = json!({"name": name, "labels": BTreeMap::from(MachineConfigPool::GRANT_LABELS)});
                requests.push(Request::new(Verb::Apply { force: true }, object, body));
            }
        }
        let is_granted = requests.is_empty();
        for kind in [
            Kind::ClusterRoleBinding,
            Kind::ClusterRole,
            Kind::RoleBinding,
            Kind::Role,
        ] {
            for grant in self.grants(kind).iter() {
                let object = ObjectRef::new(kind, &grant.metadata);
                let stays = match object.name.split(':').nth(1) {
                    _ if kind.is_namespaced() && !object.name.starts_with(GRANTS) => true,
                    Some(pool) => unknown.contains(pool),
                    // The right of all nodes to all configs goes once each has its own.
                    None => !is_granted,
                };
                if !stays && !wanted.contains_key(&(kind, object.name.clone())) {
                    requests.push(Request::delete(object));
                }
            }
        }
        requests
    }

    /// The grants, and the pools whose nodes are not known. Those keep the grants that they have.
    fn wanted(&self) -> (BTreeMap<(Kind, String), Value>, BTreeSet<String>) {
        let mut unknown = BTreeSet::from_iter(self.pools.unreadable().map(|pool| pool.key.clone()));
        let (mut wanted, mut selectors) = (BTreeMap::new(), Vec::new());
        for pool in self.pools.iter() {
            let name = key(&pool.metadata);
            let Ok(selector) = Selector::new(pool.selector.as_ref()) else {
                unknown.insert(name);
                continue;
            };
            let mut configs = self.rendered(&name);
            configs.extend(pool.configs.iter().cloned());
            // A rule with no names would be for every config.
            if !configs.is_empty() {
                let rule = json!({
                    "apiGroups": ["machineconfiguration.openshift.io"],
                    "resources": ["machineconfigs"], "verbs": ["get"], "resourceNames": configs,
                });
                let role = (Kind::ClusterRole, format!("{GRANTS}:{name}"));
                wanted.insert(role, json!({"rules": [rule]}));
            }
            let secrets = self.secrets(pool);
            if !secrets.is_empty() {
                let rule = json!({"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"], "resourceNames": secrets});
                wanted.insert(
                    (Kind::Role, format!("{GRANTS}:{name}")),
                    json!({"rules": [rule]}),
                );
            }
            selectors.push((name, selector));
        }
        let (mut shards, none) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
        for node in self.nodes.iter().map(|node| &node.metadata) {
            if let Ok(Some(pool)) = pool_for(node.labels.as_ref().unwrap_or(&none), &selectors) {
                let user = format!("system:node:{}", key(node));
                let shard = user.bytes().map(usize::from).sum::<usize>() % SHARDS;
                let subject = json!({"apiGroup": RBAC, "kind": "User", "name": user});
                shards.entry((pool, shard)).or_default().push(subject);
            }
        }
        for ((pool, shard), subjects) in shards {
            let role = format!("{GRANTS}:{pool}");
            let mut kinds = vec![(Kind::ClusterRoleBinding, Kind::ClusterRole)];
            if wanted.contains_key(&(Kind::Role, role.clone())) {
                kinds.push((Kind::RoleBinding, Kind::Role));
            }
            for (kind, of_role) in kinds {
                let reference = json!({"apiGroup": RBAC, "kind": of_role.name(), "name": role});
                let body = json!({"roleRef": reference, "subjects": subjects});
                wanted.insert((kind, format!("{role}:{shard}")), body);
            }
        }
        (wanted, unknown)
    }

    /// Those that the pool's configs name now. A node keeps what it needs to go back.
    fn secrets(&self, pool: &Pool) -> BTreeSet<&str> {
        let Ok(selector) = Selector::new(pool.config_selector.as_ref()) else {
            return BTreeSet::new();
        };
        let lists = self.configs.iter().filter_map(|config| {
            let is_selected = |_: &_| {
                config
                    .metadata
                    .labels
                    .iter()
                    .any(|labels| selector.matches(labels))
            };
            config.secrets.as_deref().filter(is_selected)
        });
        let names = lists.flat_map(|list| list.split(','));
        names
            .filter(|name| !["", NodeConfig::SALT].contains(name))
            .collect()
    }

    fn rendered(&self, pool: &str) -> BTreeSet<String> {
        let is_input = |config: &ObjectMeta| {
            config
                .labels
                .iter()
                .any(|labels| labels.contains_key(keys::ROLE))
        };
        let configs = self.configs.iter().map(|config| &config.metadata);
        let names = configs.filter(|config| !is_input(config)).map(key);
        names
            .filter(|name| rendered_for(name) == Some(pool))
            .collect()
    }
}
