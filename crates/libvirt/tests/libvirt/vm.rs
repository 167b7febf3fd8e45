//! A real kernel under millwright: Ignition, GRUB, ostree and a kubelet, on an emulated processor.

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use millwright_api::keys;
use millwright_api::machine::Machine;
use serde_json::{Value, json};

use crate::host::until;
use crate::vm_cluster::VmCluster;

const FILES: usize = 20;

/// Files that hold a version, and a kernel argument that names it.
fn config(version: &str, more: &[&str]) -> Value {
    let file = |index| json!({"path": format!("/etc/test/{index}"), "contents": {"source": format!("data:,{version}%0A")}});
    let files = Vec::from_iter((0..FILES).map(file));
    let argument = format!("test.version={version}");
    json!({
        "config": {"ignition": {"version": "3.4.0"}, "storage": {"files": files}},
        "kernelArguments": ([&[&*argument], more].concat()),
    })
}

fn annotation<'a>(node: &'a Node, key: &str) -> &'a str {
    node.annotations().get(key).map_or("", String::as_str)
}

/// Waits until the node serves again after a rollout of this target, and returns its config.
async fn outcome(vm: &VmCluster, target: &str) -> String {
    until("the node to serve", async || {
        let node = vm.serving().await?;
        let current = annotation(&node, keys::CURRENT_CONFIG);
        let is_updated = current == target && annotation(&node, keys::STATE) == "Done";
        (is_updated || annotation(&node, keys::ROLLED_BACK_FROM) == target).then(|| current.into())
    })
    .await
}

/// The running kernel, the next boot and every file have this version, and nothing else is left.
async fn assert_wholly(vm: &VmCluster, version: &str) {
    let ask = async |script| until("the guest's answer", async || vm.shell(script).await).await;
    let expected = format!("test.version={version}");
    assert_eq!(
        ask("grep -o 'test.version=[^ ]*' /proc/cmdline").await,
        expected
    );
    let next_boot = "cat $(ls /boot/loader/entries/* | tail -1) | grep -o 'test.version=[^ ]*'";
    assert_eq!(ask(next_boot).await, expected);
    let files = ask("find /etc/test -type f -exec cat {} +").await;
    assert_eq!(Vec::from_iter(files.lines()), [version; FILES]);
}

#[tokio::test]
#[ignore = "slow"]
async fn slow_a_virtual_machine_joins_updates_and_survives_a_panic_and_power_cuts() {
    let mut vm = VmCluster::start().await;
    let first = vm.pool().await.target().unwrap().to_owned();
    assert_eq!(outcome(&vm, &first).await, first);
    let machines = vm.api::<Machine>().list(&Default::default()).await.unwrap();
    assert_eq!(machines.items[0].node_name(), Some(&*vm.name));
    assert!(vm.host.console().contains("Ignition (files)"));

    let good = vm.configure(config("good", &[])).await;
    assert_eq!(outcome(&vm, &good).await, good);
    assert_wholly(&vm, "good").await;

    let bad = vm.configure(config("bad", &["rdinit=/bin/false"])).await;
    assert_eq!(outcome(&vm, &bad).await, good);
    assert!(vm.host.console().contains("Kernel panic"));
    assert_wholly(&vm, "good").await;
    let status = until("the pool to name the cause", async || {
        let status = json!(vm.pool().await.status).to_string();
        status
            .contains("the trial boot of the kernel argument")
            .then_some(status)
    })
    .await;
    assert!(status.contains("rdinit"), "{status}");

    // The power fails as the files change, and then as the new kernel starts.
    let (mut current, mut version) = (good, "good");
    for next in ["files", "kernel"] {
        let target = vm.configure(config(next, &[])).await;
        if next == "files" {
            let watch = "until read -r line </etc/test/0 && [ $line = files ]; do :; done";
            vm.shell(watch).await.unwrap();
        } else {
            let has_started = async || {
                vm.host
                    .console()
                    .contains("test.version=kernel")
                    .then_some(())
            };
            until("the new kernel", has_started).await;
        }
        vm.cut_power().await;
        let reached = outcome(&vm, &target).await;
        if reached != current {
            assert_eq!(reached, target);
            (current, version) = (reached, next);
        }
        eprintln!("after the cut at the {next}, the node has the version {version}");
        assert_wholly(&vm, version).await;
    }

    vm.scale_to_zero().await;
    until("the Machine to go", async || {
        let machines = vm.api::<Machine>().list(&Default::default()).await.ok()?;
        machines.items.is_empty().then_some(())
    })
    .await;
    assert_eq!(vm.host.census().await, [0; 4]);
    assert_eq!(vm.api::<Node>().get_opt(&vm.name).await.unwrap(), None);
}
