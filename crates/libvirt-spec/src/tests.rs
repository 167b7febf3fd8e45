use millwright_provider::{Context, ProviderSpec};
use serde_json::json;

use super::*;

fn machine(fields: Value) -> Machine {
    let mut value = json!({"kind": KIND, "domainMemory": 2048, "domainVcpu": 2, "volume": {"baseVolumeID": "base"}});
    for (name, field) in fields.as_object().unwrap() {
        value[name] = field.clone();
    }
    let mut machine = Machine::default();
    machine.spec.provider_spec.value = value;
    machine
}

fn faults(machine: &Machine) -> Vec<String> {
    Vec::from_iter(Rules.validate(machine).into_iter().map(|error| error.field))
}

#[test]
fn a_spec_with_every_empty_field_that_go_writes_is_read() {
    let machine = machine(json!({
        "apiVersion": "libvirtproviderconfig.openshift.io/v1beta1",
        "ignKey": "", "cloudInit": null, "networkInterfaceHostname": "", "networkUUID": "",
        "ignition": {"userDataSecret": "boot"},
        "volume": {"poolName": "a", "baseVolumeID": "/images/b", "volumeName": "", "volumeSize": "40Gi"},
        "networkInterfaceName": "c", "networkInterfaceAddress": "192.168.126.0/24",
        "autostart": true, "uri": "qemu+tcp://192.168.122.1/system",
    }));
    let expected = Spec {
        memory_mib: 2048,
        cpus: 2,
        user_data_secret: "boot".into(),
        pool: "a".into(),
        base_volume: "/images/b".into(),
        volume_size: 40 << 30,
        network: "c".into(),
        addresses: "192.168.126.0/24".parse().ok(),
        autostart: true,
    };
    assert_eq!(Spec::of(&machine), Ok(expected));
}

#[test]
fn each_fault_is_refused_by_the_name_of_its_field() {
    for (fields, field) in [
        (json!({"domainMemory": null}), "domainMemory"),
        (json!({"domainMemory": "2Gi"}), "domainMemory"),
        (json!({"domainVcpu": 0}), "domainVcpu"),
        (json!({"autostart": "yes"}), "autostart"),
        (json!({"cloudInit": {"userDataSecret": "a"}}), "cloudInit"),
        (json!({"ignKey": "/worker.ign"}), "ignKey"),
        (json!({"ignition": "boot"}), "ignition"),
        (json!({"ignition": {"secret": "a"}}), "ignition.secret"),
        (json!({"volume": {}}), "volume.baseVolumeID"),
        (json!({"volume.poolName": "a"}), "volume.poolName"),
        (
            json!({"volume": {"baseVolumeID": "a", "volumeSize": "1GB"}}),
            "volume.volumeSize",
        ),
        (
            json!({"networkInterfaceName": "a'/><disk"}),
            "networkInterfaceName",
        ),
        (
            json!({"networkInterfaceAddress": "10.0.0.1"}),
            "networkInterfaceAddress",
        ),
        (json!({"uri": 1}), "uri"),
        (json!({"ami": {}}), "ami"),
    ] {
        assert_eq!(faults(&machine(fields.clone())), [field], "{fields}");
    }
}

#[test]
fn a_name_that_cannot_be_a_host_name_is_refused() {
    for (name, count) in [
        ("worker-0", 0),
        ("0-worker", 1),
        ("a.b", 1),
        (&"a".repeat(64), 1),
    ] {
        let mut machine = machine(json!({}));
        machine.metadata.name = Some(name.into());
        assert_eq!(faults(&machine).len(), count, "{name}");
    }
}

#[test]
fn a_uri_names_a_system_daemon_and_nothing_else() {
    for (uri, is_taken) in [
        ("", true),
        ("qemu:///system", true),
        ("qemu://host.test/system", true),
        ("qemu+tls://host.test:16514/system", true),
        ("qemu+tcp://[fd00::1]/system", true),
        ("qemu+tcp://[fd00::1]:1/system", true),
        ("qemu+tcp:///system", false),
        ("qemu+ext:///system", false),
        ("qemu+ssh://host.test/system", false),
        ("qemu+libssh2://host.test/system", false),
        ("qemu:///system?socket=/a/system", false),
        ("qemu+tls://host.test?pkipath=/system", false),
        ("qemu+tls://host.test#/system", false),
        ("qemu+tls://user@host.test/system", false),
        ("qemu+tls://host.test/embed?root=/system", false),
        ("qemu:///session", false),
        ("test:///system", false),
        ("an-alias", false),
    ] {
        let account = Rules.account(&machine(json!({"uri": uri})), Context::default());
        assert_eq!(account.is_ok(), is_taken, "{uri}");
    }
}

#[test]
fn only_a_uuid_names_an_instance() {
    let uuid = "0a1b2c3d-0000-8000-8000-00000000000f";
    for (id, expected) in [(uuid, Some(uuid)), ("1", None), ("database", None)] {
        let mut machine = machine(json!({}));
        machine.spec.provider_id = Some(format!("{SCHEME}{id}"));
        assert_eq!(Rules.instance_id(&machine).as_deref(), expected);
    }
}
