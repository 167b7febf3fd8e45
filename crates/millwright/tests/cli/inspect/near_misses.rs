//! Objects that were meant to be of our kinds, and those of other projects that look alike.

use serde_json::json;

use super::{Folder, config, object};

const MCO: &str = "machineconfiguration.openshift.io/v1";
const CONFIG: &str = "config.openshift.io/v1";
const MACHINE: &str = "machine.openshift.io/v1beta1";

fn folder(version: &str, kind: &str) -> Folder {
    let folder = Folder::new();
    let objects = [
        config("a", "worker", json!({})),
        object(version, kind, "cluster", json!({})),
    ];
    folder.objects("in/a.yaml", &objects).write("now.yaml", "");
    folder
}

#[test]
fn a_near_miss_of_any_of_our_kinds_fails_every_command() {
    for (version, kind, expected) in [
        (MCO, "KUBELETCONFIG", "kind: must be KubeletConfig"),
        (MCO, "KubeletConfiguration", "kind: must be KubeletConfig"),
        (MCO, "MachineConfig.", "kind: must be MachineConfig"),
        (
            MCO,
            "ＭａｃｈｉｎｅＣｏｎｆｉｇ",
            "but has the character U+FF2D",
        ),
        (MCO, "MachinConfig", "kind: must be MachineConfig"),
        (
            MCO,
            "machine-config-pools",
            "kind: must be MachineConfigPool",
        ),
        (MCO, "Ma\u{441}hineConfig", "but has the character U+0441"),
        (MCO, "MachineConfig\u{a0}", "U+00A0 (a non-breaking space)"),
        (
            MCO,
            "RolloutPolicy",
            "apiVersion: must be millwright.dev/v1alpha1",
        ),
        ("millwright.dev/v1", "RolloutPolicy", "apiVersion: must be"),
        (
            "milwright.dev/v1alpha1",
            "RolloutPolicy",
            "apiVersion: must be",
        ),
        ("v1", "ContainerRuntimeConfig", "apiVersion: must be"),
        (CONFIG, "proxy", "kind: must be Proxy"),
        (CONFIG, "ImageContentSourcePolicy", "apiVersion: must be"),
        ("v1", "Proxy", "apiVersion: must be config.openshift.io/v1"),
        ("config.openshift.com/v1", "Image", "apiVersion: must be"),
        (MACHINE, "Machineset", "kind: must be MachineSet"),
        (
            "machine.openshift.io/v1",
            "MachineHealthCheck",
            "apiVersion: must be",
        ),
    ] {
        let folder = folder(version, kind);
        for command in [
            "validate in",
            "render --pool worker in",
            "plan --from now.yaml in",
        ] {
            let run = folder.run(command);
            let all = run.out + &run.err;
            assert!(
                run.code == 1 && all.contains(expected),
                "{command} of {kind}: {all}"
            );
        }
    }
}

#[test]
fn the_kinds_of_others_are_skipped_in_silence() {
    for (version, kind) in [
        ("cluster.x-k8s.io/v1beta1", "MachineSet"),
        ("kubelet.config.k8s.io/v1beta1", "KubeletConfiguration"),
        ("operator.openshift.io/v1", "Network"),
        ("image.openshift.io/v1", "Image"),
        ("machine.openshift.io/v1", "ControlPlaneMachineSet"),
        (MCO, "MachineOSBuild"),
        (MCO, "MachineConfigList"),
        (CONFIG, "ImageContentPolicy"),
    ] {
        let run = folder(version, kind).run("validate --strict in");
        assert!(
            run.code == 0 && run.out.contains("skipped 1"),
            "{}",
            run.out
        );
    }
}

#[test]
fn the_empty_output_of_a_build_that_failed_does_not_pass() {
    let run = Folder::new().write("stdin", "").run("validate -");
    assert!(
        run.code == 1 && run.out.contains("the input holds no manifest"),
        "{}",
        run.out
    );
}
