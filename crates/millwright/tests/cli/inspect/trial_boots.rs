//! What the commands say of trial boots, by what the nodes have reported.

use millwright_api::{keys, stored};
use serde_json::{Value, json};

use super::cluster::{healthy, worker};
use super::{Folder, config, files, object};

fn with_info(info: Value) -> Folder {
    let (folder, mut objects) = (Folder::new(), healthy());
    objects.pop();
    objects.push(worker(json!({keys::NODE_INFO: stored::encode(&info)})));
    folder.objects("now.yaml", &objects);
    folder
}

#[test]
fn a_plan_names_the_nodes_with_no_trial_boot_only_for_a_change_that_needs_one() {
    let folder = with_info(json!({"noTrialBoot": "it is a container"}));
    let package = |name: &str| {
        let spec = json!({"pools": ["worker"], "packages": [{"name": name}]});
        object(
            "millwright.dev/v1alpha1",
            "NodeConfig",
            "a",
            json!({"spec": spec}),
        )
    };
    for (change, needs_one) in [
        (
            config("60-a", "worker", json!({"kernelArguments": ["nosmt"]})),
            true,
        ),
        (config("60-a", "worker", files(&[("/etc/a", "a")])), false),
        (package("linux-image-amd64"), true),
        (package("jq"), false),
    ] {
        let run = folder
            .objects("change.yaml", &[change])
            .run("plan --from now.yaml change.yaml");
        assert!(run.out.contains("worker-2"), "{}{}", run.out, run.err);
        let note = "no trial boot on worker-2, as it is a container";
        assert_eq!(run.out.contains(note), needs_one, "{}", run.out);
    }
}

#[test]
fn status_and_doctor_name_a_kernel_that_is_held_back() {
    let folder = with_info(json!({"heldBackKernel": "6.1.0-10"}));
    for (command, word) in [
        ("status --from", "KernelHeldBack"),
        ("doctor", "kernel-held-back"),
    ] {
        let out = folder.run(&format!("{command} now.yaml")).out;
        assert!(
            out.contains(word) && out.contains("6.1.0-10 has failed"),
            "{out}"
        );
    }
}
