//! Certificates that are kept outside of any config.

use std::collections::BTreeMap;

use super::machine::Machine;
use crate::certificates::keep;
use crate::disk::Disk;
use crate::keep_certificates;

const KUBELET: &str = "/etc/kubernetes/kubelet-ca.crt";
const REGISTRY: &str = "/etc/docker/certs.d/registry.example:5000/ca.crt";

fn files(paths: &[&str], text: &str) -> BTreeMap<String, Vec<u8>> {
    paths
        .iter()
        .map(|it| (it.to_string(), text.into()))
        .collect()
}

#[test]
fn only_what_differs_is_written_and_only_our_own_is_removed() {
    let machine = Machine::bare();
    let theirs = "/etc/docker/certs.d/theirs.example/ca.crt";
    machine.write(theirs, "theirs");
    let keep = |paths, text| {
        keep_certificates(machine.root(), &files(paths, text))
            .unwrap()
            .len()
    };
    assert_eq!(keep(&[KUBELET, REGISTRY], "one"), 2);
    assert_eq!(keep(&[KUBELET, REGISTRY], "one"), 0);
    assert_eq!(
        (machine.read(REGISTRY), machine.mode(REGISTRY)),
        ("one".into(), 0o644)
    );
    assert_eq!(keep(&[], ""), 1);
    assert!(!machine.has("/etc/docker/certs.d/registry.example:5000"));
    assert_eq!(
        [machine.read(KUBELET), machine.read(theirs)],
        ["one", "theirs"]
    );
}

#[test]
fn a_link_is_followed_inside_the_root() {
    let (machine, outside) = (Machine::bare(), Machine::bare());
    machine.link("/etc/kubernetes", outside.root());
    keep_certificates(machine.root(), &files(&[KUBELET], "one")).unwrap();
    assert!(!outside.has("/kubelet-ca.crt"));
    let inside = format!("{}/kubelet-ca.crt", outside.root().display());
    assert_eq!(machine.read(&inside), "one");
}

#[test]
fn a_crash_at_any_step_leaves_a_whole_certificate_and_the_next_run_finishes() {
    let (before, after) = (files(&[KUBELET, REGISTRY], "old"), files(&[KUBELET], "new"));
    for step in 0.. {
        let machine = Machine::bare();
        keep_certificates(machine.root(), &before).unwrap();
        let mut disk = Disk::open(machine.root()).unwrap();
        disk.fault.failing = step..usize::MAX;
        let survived = keep(&disk, &after).is_ok();
        assert!(
            ["old", "new"].contains(&&*machine.read(KUBELET)),
            "step {step}"
        );
        keep_certificates(machine.root(), &after).unwrap();
        assert_eq!(machine.read(KUBELET), "new");
        assert!(!machine.has(REGISTRY), "step {step}");
        if survived {
            break;
        }
    }
}
