//! The Node's `cgroupMode`, as kernel arguments. With none chosen there is no config for it.

use millwright_api::MachineConfigPool;
use millwright_api::kinds::Kind;

use crate::builder::Builder;
use crate::{Inputs, ObjectName};

pub(super) fn add(inputs: &Inputs, builder: &mut Builder) {
    let node = ObjectName::setting(Kind::NodeSetting);
    let names =
        MachineConfigPool::BUILT_IN.map(|role| (role, format!("97-{role}-generated-kubelet")));
    // <https://github.com/openshift/machine-config-operator/blob/f313997e0ba83edd79b1d0091e85d6e25c793274/pkg/controller/kubelet-config/helpers.go#L157>
    let arguments = match inputs
        .node
        .as_ref()
        .and_then(|node| node.spec.cgroup_mode.as_deref())
    {
        None | Some("") => return,
        Some("v1") => [
            "systemd.unified_cgroup_hierarchy=0",
            "systemd.legacy_systemd_cgroup_controller=1",
        ],
        Some("v2") => ["systemd.unified_cgroup_hierarchy=1", "cgroup_no_v1=all"],
        Some(_) => {
            builder.problems.push(node.problem(
                "spec.cgroupMode",
                "invalid-value",
                "must be v1 or v2",
            ));
            return names.into_iter().for_each(|(_, name)| builder.keep(name));
        }
    };
    for (role, name) in names {
        let spec = &mut builder.config(&name, role, node.clone()).config.spec;
        spec.kernel_arguments = Some(arguments.map(String::from).into());
    }
}
