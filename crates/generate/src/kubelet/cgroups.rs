//! The Node's `cgroupMode`, as kernel arguments. With none chosen there is no config for it.

use millwright_api::MachineConfigPool;
use millwright_api::kinds::Kind;

use crate::builder::Builder;
use crate::{Inputs, ObjectName};

/// <https://github.com/openshift/machine-config-operator/blob/f313997e0ba83edd79b1d0091e85d6e25c793274/pkg/controller/kubelet-config/helpers.go#L157>
const V1: [&str; 2] = [
    "systemd.unified_cgroup_hierarchy=0",
    "systemd.legacy_systemd_cgroup_controller=1",
];
const V2: &str = "systemd.unified_cgroup_hierarchy=1";

fn mode(inputs: &Inputs) -> &str {
    let node = inputs.node.as_ref();
    node.and_then(|node| node.spec.cgroup_mode.as_deref())
        .unwrap_or_default()
}

fn refuse(builder: &mut Builder) {
    let node = ObjectName::setting(Kind::NodeSetting);
    builder.fail(node.problem("spec.cgroupMode", "invalid-value", "must be v1 or v2"));
}

/// OpenShift's default is v2. Its releases differ in what they add to that, so what is stored stays.
pub(super) fn of_release(name: &str, role: &str, inputs: &Inputs, builder: &mut Builder) {
    let wanted = match mode(inputs) {
        "v1" => V1,
        "" | "v2" => [V2, "cgroup_no_v1=\"all\""],
        _ => {
            builder.keep(name);
            return refuse(builder);
        }
    };
    let stored = inputs
        .release_configs
        .get(name)
        .and_then(|config| config.spec.kernel_arguments.clone());
    let stored = stored.filter(|arguments| arguments.iter().any(|argument| argument == wanted[0]));
    let spec = &mut builder.of_release(name, role, &[]).config.spec;
    spec.kernel_arguments = stored.or(Some(wanted.map(String::from).into()));
}

pub(super) fn add(inputs: &Inputs, builder: &mut Builder) {
    let node = ObjectName::setting(Kind::NodeSetting);
    let names =
        MachineConfigPool::BUILT_IN.map(|role| (role, format!("97-{role}-generated-kubelet")));
    let arguments = match mode(inputs) {
        "" => return,
        "v1" => V1,
        "v2" => [V2, "cgroup_no_v1=all"],
        _ => {
            refuse(builder);
            return names.into_iter().for_each(|(_, name)| builder.keep(name));
        }
    };
    for (role, name) in names {
        let spec = &mut builder.config(&name, role, node.clone()).config.spec;
        spec.kernel_arguments = Some(arguments.map(String::from).into());
    }
}
