//! What users do. An object is chosen by its position in its kind's list, modulo how many there are, so
//! an edit means something in any state.

use millwright_api::history::{self, Pin};
use millwright_api::targets::Targets;
use millwright_api::{MachineConfigPool, keys, stored};
use serde_json::{Value, json};

use crate::api::{GUARDED, Kind, Request, merge};
use crate::manifests::{self, provider_spec};
use crate::{Actor, Alert, CONTROL_PLANE, World};

/// What no field of its kind can be, for each kind that can be made not to decode.
const CORRUPTED: &str = "garbled";
pub(crate) const CORRUPTIBLE: [(Kind, &str); 6] = [
    (Kind::MachineConfig, "fips"),
    (Kind::MachineConfigPool, "paused"),
    (Kind::RolloutPolicy, "settle"),
    (Kind::KubeletConfig, "logLevel"),
    (Kind::Machine, "taints"),
    (Kind::MachineSet, "minReadySeconds"),
];
/// The contents of a config that a user has overwritten.
const TAMPERED: &str = "tampered";

/// The file whose change costs only a reload.
pub(crate) const RELOADED: &str = "/etc/containers/policy.json";

pub(crate) const NODE_CONFIG_FILE: &str = "/etc/n";

/// What a MachineConfig asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    /// A file with these contents, at the cost of a drain and a reboot.
    File(&'static str),
    /// The same, marked as urgent.
    Urgent(&'static str),
    /// One that costs only the reload of a unit.
    Reload(&'static str),
    /// A new OS image, and a file.
    Os(&'static str),
    /// An SSH key, which costs nothing, and a file with these contents unless there are none.
    Key(&'static str, &'static str),
    /// A file system with this label, which only a new machine can get.
    Disk(&'static str),
    /// Something that cannot be rendered.
    Invalid,
}

/// Something that a user does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Edit {
    /// Applies the worker MachineConfig of this name.
    Config(&'static str, Change),
    /// Deletes an object.
    Delete(Kind, usize),
    /// Deletes the worker pool's target.
    DeleteTarget,
    /// Overwrites the spec of a MachineConfig, whoever made it.
    Tamper(usize),
    /// Stores something that does not decode, as a lax CRD allows.
    Corrupt(Kind, usize),
    /// Mends all that does not decode.
    Uncorrupt,
    /// Patches the worker pool's spec with this JSON.
    Pool(&'static str),
    /// Gives the worker pool a RolloutPolicy with this spec, as JSON.
    Policy(&'static str),
    /// `millwright rollout undo worker`.
    Undo,
    /// `millwright node retry`.
    Retry(usize),
    /// `millwright rollout retry worker`.
    RetryTarget,
    /// `millwright rollout restart worker`, with this value. 0 is `--cancel`.
    RestartPool(u8),
    /// `millwright node restart`, likewise.
    RestartNode(usize, u8),
    /// A machine's OS asks for a reboot.
    RequireReboot(usize),
    /// Cordons or uncordons a node.
    Cordon(usize, bool),
    /// `millwright node hold`, or `release`.
    Hold(usize, bool),
    /// `millwright node maintenance start`, or `end`.
    Maintenance(usize, bool),
    /// The cluster autoscaler sets about removing a node, or thinks better of it.
    ScaleDown(usize, bool),
    /// kured, which is installed if need be, takes its lock if that is free, or gives it back.
    Kured(bool),
    /// Removes an annotation from a node.
    Erase(usize, &'static str),
    /// Moves a node to the pool `infra`, which is created if need be, or back.
    Infra(usize, bool),
    /// Makes every node one of the control plane, in the pool that it is in.
    ControlPlane,
    /// Puts a pod under a disruption budget that lets none go.
    Guard(usize),
    /// Frees every pod from its budget.
    Unguard,
    /// Edits a managed file on a machine.
    Drift(usize),
    /// Adds a machine. If so marked, it was installed with a config that the cluster does not have.
    Join(bool),
    /// Applies a KubeletConfig with this `maxPods`.
    MaxPods(u16),
    /// Applies a NodeConfig whose one file has this number in it.
    NodeConfig(u8),
    /// Applies a pull secret with this text.
    PullSecret(&'static str),
    /// The cluster version operator names this release, if the cluster has any.
    Release(u8),
    /// Applies a PinnedImageSet whose one image has this number.
    Pin(u8),
    /// Applies a NodeConfig with a package at this version, or with 0 at any. No repository has 9.
    Package(u8),
    /// Applies one with this version of Kubernetes.
    Kubernetes(&'static str),
    /// The repositories gain a newer package, a security update and an image for every tag.
    Publish,
    /// Prometheus answers like this from now on.
    Alert(Alert),
    /// Patches the worker pool's RolloutPolicy with this spec, and creates the CronJob of its gates.
    Amend(&'static str),
    /// Applies the MachineSet with this size.
    Scale(usize),
    /// Has the MachineSet replace its outdated Machines with this surge, or with 0 not at all.
    Rolling(u8),
    /// Gives the MachineSet's template this image. The machines of `broken` never join.
    Template(&'static str),
    /// Creates a Machine that belongs to no set.
    AddMachine,
    /// Patches a Machine's provider spec with this JSON.
    Respec(usize, &'static str),
    /// Gives the set and every Machine this list of fallbacks, and the set a size that is never to be had.
    Fallbacks(&'static str),
    /// Gives a Machine the lifecycle hook of this name.
    Hook(usize, &'static str),
    /// Removes every hook.
    Unhook,
    /// Removes a Machine's finalizer.
    Abandon(usize),
    /// Creates the Secrets that Machines need.
    Secrets,
    /// Applies a health check with this `maxUnhealthy`. 100 stands for the default, `100%`.
    HealthCheck(u8),
}

impl Edit {
    fn group(self) -> &'static str {
        match self {
            Self::Config(..) => "MachineConfig",
            Self::Delete(..) | Self::DeleteTarget => "deletion of any object",
            Self::Tamper(_) | Self::Erase(..) | Self::Abandon(_) | Self::Drift(_) => {
                "change of what is millwright's"
            }
            Self::Corrupt(..) | Self::Uncorrupt => "object that does not decode",
            Self::Pool(_) | Self::Policy(_) | Self::Undo | Self::Retry(_) | Self::RetryTarget => {
                "pool, policy, undo or retry"
            }
            Self::Cordon(..) | Self::Infra(..) | Self::ControlPlane | Self::Join(_) => "node",
            Self::Hold(..) | Self::Maintenance(..) => "hold or maintenance",
            Self::ScaleDown(..) | Self::Kured(_) => "autoscaler or kured",
            Self::Release(_) | Self::Pin(_) => "release or pinned image",
            Self::RestartPool(_) | Self::RestartNode(..) | Self::RequireReboot(_) => "restart",
            Self::Package(_) | Self::Kubernetes(_) | Self::Publish => "package, Kubernetes or tag",
            Self::Alert(_) | Self::Amend(_) => "gate or update policy",
            Self::Guard(_) | Self::Unguard => "disruption budget",
            Self::MaxPods(_) | Self::NodeConfig(_) | Self::PullSecret(_) => "cluster setting",
            Self::Rolling(_) | Self::Template(_) => "replacement",
            _ => "Machine API",
        }
    }
}

fn parsed(json: &str) -> Value {
    serde_json::from_str(json).unwrap_or_default()
}

fn annotations(annotations: Value) -> Value {
    json!({"metadata": {"annotations": annotations}})
}

fn config(name: &str, change: Change) -> Value {
    match change {
        Change::File(contents) => manifests::config(name, "worker", contents),
        Change::Urgent(contents) => {
            let mut config = manifests::config(name, "worker", contents);
            config["metadata"]["annotations"] = json!({keys::URGENT: "true"});
            config
        }
        Change::Reload(contents) => manifests::with_file(name, "worker", RELOADED, contents),
        Change::Disk(label) => {
            let file_systems = json!([{"device": "/dev/vdb", "format": "xfs", "label": label}]);
            manifests::with_storage(name, "worker", json!({"filesystems": file_systems}))
        }
        Change::Invalid => manifests::with_file(name, "worker", "relative", ""),
        Change::Key(key, contents) => {
            let mut config = match contents {
                "" => manifests::with_storage(name, "worker", json!({})),
                _ => manifests::config(name, "worker", contents),
            };
            let user = json!({"name": "core", "sshAuthorizedKeys": [key]});
            config["spec"]["config"]["passwd"] = json!({"users": [user]});
            config
        }
        Change::Os(contents) => {
            let mut config = manifests::config(name, "worker", contents);
            config["spec"]["osImageURL"] = json!(format!("example.com/{contents}"));
            config
        }
    }
}

impl World {
    fn nth(&self, kind: Kind, position: usize) -> Option<String> {
        let mut all = self.api.list(kind);
        Some(all.nth(position.checked_rem(all.len())?)?.name().into())
    }

    fn patch_nth(&mut self, kind: Kind, position: usize, patch: Value) -> Option<()> {
        self.patch(kind, &self.nth(kind, position)?, patch)
            .ok()
            .map(drop)
    }

    fn patch_each(&mut self, kind: Kind, pointer: &str, test: fn(&Value) -> bool, patch: &Value) {
        let found = self
            .api
            .list(kind)
            .filter(|object| object.json.pointer(pointer).is_some_and(test));
        for name in Vec::from_iter(found.map(|object| object.name().to_owned())) {
            let _ = self.patch(kind, &name, patch.clone());
        }
    }

    /// Creates an object or, if it exists, patches it, as `kubectl apply` does.
    pub(crate) fn upsert(&mut self, kind: Kind, object: Value) -> Option<()> {
        let name = crate::api::text(&object["metadata"]["name"]).to_owned();
        let answer = match self.api.get(kind, &name) {
            Some(_) => self.patch(kind, &name, object),
            None => self.ask(Request::Create(kind, object)),
        };
        answer.ok().map(drop)
    }

    /// Makes an edit. One that has no object to act on does nothing.
    pub fn edit(&mut self, edit: Edit) {
        let is_on_disk = matches!(
            edit,
            Edit::Drift(_)
                | Edit::Join(_)
                | Edit::RequireReboot(_)
                | Edit::Publish
                | Edit::Alert(_)
        );
        let writes = self.api.changes();
        if self.try_edit(edit).is_some() && (is_on_disk || writes != self.api.changes()) {
            self.counters.count("edits", edit.group());
        }
    }

    fn try_edit(&mut self, edit: Edit) -> Option<()> {
        let worker = |world: &Self| {
            world
                .api
                .get(Kind::MachineConfigPool, "worker")?
                .decoded::<MachineConfigPool>()
        };
        match edit {
            Edit::Config(name, change) => {
                drop(self.apply(Kind::MachineConfig, config(name, change)))
            }
            Edit::Delete(kind, position) => drop(self.delete(kind, &self.nth(kind, position)?)),
            Edit::DeleteTarget => drop(self.delete(Kind::MachineConfig, worker(self)?.target()?)),
            Edit::Tamper(position) => {
                let spec = manifests::config(TAMPERED, "", TAMPERED)["spec"].take();
                self.patch_nth(Kind::MachineConfig, position, json!({"spec": spec}))?;
            }
            Edit::Corrupt(kind, position) => {
                let field = CORRUPTIBLE.iter().find(|entry| entry.0 == kind)?.1;
                self.patch_nth(kind, position, json!({"spec": {field: CORRUPTED}}))?;
            }
            Edit::Uncorrupt => {
                for (kind, field) in CORRUPTIBLE {
                    self.patch_each(
                        kind,
                        &format!("/spec/{field}"),
                        |value| value == CORRUPTED,
                        &json!({"spec": {field: null}}),
                    );
                }
            }
            Edit::Pool(spec) => drop(self.patch(
                Kind::MachineConfigPool,
                "worker",
                json!({"spec": parsed(spec)}),
            )),
            Edit::Policy(spec) => drop(self.apply(
                Kind::RolloutPolicy,
                json!({"metadata": {"name": "worker"}, "spec": parsed(spec)}),
            )),
            Edit::Undo => {
                let pin = Pin {
                    config: history::previous(&*worker(self)?)?,
                    instead_of: None,
                };
                let _ = self.patch(
                    Kind::MachineConfigPool,
                    "worker",
                    annotations(json!({keys::PIN: pin.annotation()})),
                );
            }
            Edit::Retry(node) => self.patch_nth(
                Kind::Node,
                node,
                annotations(json!({keys::RETRY: self.now})),
            )?,
            Edit::RetryTarget => {
                let pool = worker(self)?;
                let mut targets = Targets::of(&pool);
                let configs = Some(targets.retry(&pool)).filter(|configs| !configs.is_empty())?;
                configs.iter().for_each(|config| self.audit_retry(config));
                let record = annotations(json!({keys::TARGETS: stored::encode(&targets)}));
                let _ = self.patch(Kind::MachineConfigPool, "worker", record);
                self.patch_each(
                    Kind::Node,
                    "/metadata/annotations/millwright.dev~1rolled-back-from",
                    |_| true,
                    &annotations(json!({keys::RETRY: self.now})),
                );
            }
            Edit::RestartPool(number) => {
                self.ask_for_restart(Kind::MachineConfigPool, "worker", number)?
            }
            Edit::RestartNode(node, number) => {
                self.ask_for_restart(Kind::Node, &self.nth(Kind::Node, node)?, number)?
            }
            Edit::RequireReboot(host) => {
                self.patch(
                    Kind::RolloutPolicy,
                    "worker",
                    json!({"spec": {"rebootWhenRequired": true}}),
                )
                .ok();
                self.require_reboot(host)?;
            }
            Edit::Cordon(node, is) => {
                self.patch_nth(Kind::Node, node, json!({"spec": {"unschedulable": is}}))?
            }
            Edit::Hold(node, is) => self.patch_nth(
                Kind::Node,
                node,
                annotations(json!({keys::HOLD: is.then_some("true")})),
            )?,
            Edit::Maintenance(node, is) => self.patch_nth(
                Kind::Node,
                node,
                annotations(json!({keys::MAINTENANCE: is.then_some("true")})),
            )?,
            Edit::ScaleDown(node, is) => self.scale_down(&self.nth(Kind::Node, node)?, is)?,
            Edit::Kured(is) => self.run_kured(is)?,
            Edit::Erase(node, key) => {
                self.patch_nth(Kind::Node, node, annotations(json!({key: null})))?
            }
            Edit::Infra(node, is) => {
                if is && self.api.get(Kind::MachineConfigPool, "infra").is_none() {
                    self.upsert(
                        Kind::MachineConfigPool,
                        json!(MachineConfigPool::built_in("infra")),
                    );
                }
                let labels = json!({keys::node_role("infra"): is.then_some("")});
                self.patch_nth(Kind::Node, node, json!({"metadata": {"labels": labels}}))?;
            }
            Edit::ControlPlane => self.patch_each(
                Kind::Node,
                "/metadata",
                |_| true,
                &json!({"metadata": {"labels": {CONTROL_PLANE: ""}}}),
            ),
            Edit::Guard(pod) => self.patch_nth(
                Kind::Pod,
                pod,
                json!({"metadata": {"labels": {GUARDED: ""}}}),
            )?,
            Edit::Unguard => self.patch_each(
                Kind::Pod,
                "/metadata/labels",
                |_| true,
                &json!({"metadata": {"labels": null}}),
            ),
            Edit::Drift(host) => {
                let index = host.checked_rem(self.hosts.len())?;
                self.trace_action(Actor::User, || format!("edits a file on host {index}"));
                self.host_mut(index).edit_by_hand("/etc/a");
            }
            Edit::Join(is_stranger) => self.join(is_stranger),
            Edit::MaxPods(count) => {
                let pools = json!({"matchLabels": {"pools.operator.machineconfiguration.openshift.io/worker": ""}});
                let spec = json!({"machineConfigPoolSelector": pools, "kubeletConfig": {"maxPods": count}});
                self.upsert(
                    Kind::KubeletConfig,
                    json!({"metadata": {"name": "pods"}, "spec": spec}),
                )?;
            }
            Edit::NodeConfig(number) => {
                let file = json!({"path": NODE_CONFIG_FILE, "contents": number.to_string()});
                let spec = json!({"pools": ["worker"], "files": [file]});
                self.upsert(
                    Kind::NodeConfig,
                    json!({"metadata": {"name": "n"}, "spec": spec}),
                )?;
            }
            Edit::PullSecret(text) => self.upsert(Kind::Secret, manifests::pull_secret(text))?,
            Edit::Release(number) => self.name_release(number)?,
            Edit::Pin(number) => self.pin_image(number)?,
            Edit::Package(version) => self.declare_package(version)?,
            Edit::Kubernetes(version) => self.declare_kubernetes(version)?,
            Edit::Publish => self.behaviour.published += 1,
            Edit::Alert(alert) => self.set_alert(alert),
            Edit::Amend(spec) => {
                self.add_cron_job();
                self.upsert(
                    Kind::RolloutPolicy,
                    json!({"metadata": {"name": "worker"}, "spec": parsed(spec)}),
                )?;
            }
            Edit::Scale(size) => self.upsert(Kind::MachineSet, manifests::set(size))?,
            Edit::Rolling(surge) => self.set_surge(surge)?,
            Edit::Template(image) => self.set_template(image)?,
            Edit::AddMachine => {
                drop(self.ask(Request::Create(Kind::Machine, manifests::machine("m"))))
            }
            Edit::Respec(machine, spec) => {
                self.patch_nth(Kind::Machine, machine, provider_spec(parsed(spec)))?
            }
            Edit::Fallbacks(list) => self.offer_fallbacks(list)?,
            Edit::Hook(machine, hook) => {
                let hooks = json!({hook: [{"name": "quorum", "owner": "etcd"}]});
                self.patch_nth(
                    Kind::Machine,
                    machine,
                    json!({"spec": {"lifecycleHooks": hooks}}),
                )?;
            }
            Edit::Unhook => self.patch_each(
                Kind::Machine,
                "/spec/lifecycleHooks",
                |_| true,
                &json!({"spec": {"lifecycleHooks": null}}),
            ),
            Edit::Abandon(machine) => self.patch_nth(
                Kind::Machine,
                machine,
                json!({"metadata": {"finalizers": null}}),
            )?,
            Edit::Secrets => {
                for name in ["credentials", "user-data"] {
                    if self.api.get(Kind::Secret, name).is_none() {
                        self.upsert(Kind::Secret, manifests::secret(name));
                    }
                }
            }
            Edit::HealthCheck(limit) => {
                let mut check = manifests::health_check();
                if limit != 100 {
                    merge(&mut check, &json!({"spec": {"maxUnhealthy": limit}}));
                }
                self.upsert(Kind::MachineHealthCheck, check)?;
            }
        }
        Some(())
    }

    fn join(&mut self, is_stranger: bool) {
        let index = self.hosts.len();
        self.trace_action(Actor::User, || format!("installs n{index}"));
        self.add_host(&format!("n{index}"));
        if is_stranger {
            let config = format!("rendered-worker-{}", "0".repeat(32));
            self.hosts[index].install(&config, Default::default());
        }
    }
}
