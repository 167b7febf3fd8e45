//! Machines on which Ignition, or OpenShift's daemon, applied the present config.

use millwright_api::MachineConfig;
use serde_json::json;

use super::machine::*;

const PRESET: &str = "/etc/systemd/system-preset/20-ignition.preset";
const WANTS: &str = "/etc/systemd/system/multi-user.target.wants";

/// A machine as Ignition and systemd's first boot leave it, with its config.
fn ignited() -> (Machine, MachineConfig) {
    let first = config([
        file("/etc/motd", "ours"),
        file("/etc/app/new", "new"),
        unit("new.service", json!({"contents": WANTED, "enabled": true})),
        unit(
            "off.service",
            json!({"enabled": true, "dropins": [{"name": "a.conf", "contents": ""}]}),
        ),
        unit("on.service", json!({"enabled": false})),
        user(
            "core",
            json!({"sshAuthorizedKeys": ["z", "a"], "passwordHash": "$6$old"}),
        ),
    ]);
    let (machine, keys) = (Machine::new(), "/home/core/.ssh/authorized_keys.d/ignition");
    std::fs::remove_file(machine.at(&format!("{WANTS}/on.service"))).unwrap();
    machine
        .link("/lib", "usr/lib")
        .write("/usr/etc/motd", "shipped")
        .write("/usr/etc/systemd/system-preset/50-default.preset", "")
        .link(
            &format!("/usr{WANTS}/on.service"),
            "/usr/lib/systemd/system/on.service",
        )
        .write(
            "/etc/systemd/system-preset/50-default.preset",
            "disable *\n",
        )
        .write(
            "/etc/mcs-machine-config-content.json",
            &serde_json::to_string(&first).unwrap(),
        )
        .write("/etc/motd", "ours")
        .write("/etc/app/new", "new")
        .write("/etc/systemd/system/off.service.d/a.conf", "")
        .write("/etc/systemd/system/new.service", WANTED)
        .write(
            PRESET,
            "enable agent.service\nenable new.service\nenable off.service\ndisable on.service\n",
        )
        .link(
            &format!("{WANTS}/new.service"),
            "/etc/systemd/system/new.service",
        )
        .link(
            &format!("{WANTS}/off.service"),
            "/lib/systemd/system/off.service",
        )
        .write(keys, "z\na\n")
        .chmod(keys, 0o600);
    if is_root() {
        std::os::unix::fs::chown(machine.at(keys), Some(1000), Some(1000)).unwrap();
    }
    (machine, first)
}

#[test]
fn ignitions_config_is_adopted_with_no_rewrite() {
    let (machine, first) = ignited();
    let before = machine.tree();
    assert_eq!(machine.open().current().unwrap().as_ref(), Some(&first));
    assert_eq!(machine.apply(&first), [""; 0]);
    assert_eq!(machine.tree(), before);
}

#[test]
fn what_ignition_wrote_goes_back_to_how_the_image_has_it() {
    for is_adopted_first in [false, true] {
        let (machine, first) = ignited();
        if is_adopted_first {
            machine.apply(&first);
        }
        machine.apply(&config([]));
        assert_eq!(machine.read("/etc/motd"), "shipped");
        assert_eq!(machine.read(PRESET), "enable agent.service\n");
        assert!(machine.read("/etc/shadow").contains("core:*:19000"));
        let wanted = ["new", "off", "on"].map(|it| machine.has(&format!("{WANTS}/{it}.service")));
        assert_eq!(wanted, [false, false, true]);
        for gone in [
            "/etc/app",
            "/etc/systemd/system/new.service",
            "/home/core/.ssh/authorized_keys.d/ignition",
        ] {
            assert!(!machine.has(gone), "{gone}");
        }
    }
}

#[test]
fn a_withdrawn_unit_that_the_vendor_presets_stays_enabled() {
    let (machine, _) = ignited();
    machine.write(
        "/usr/lib/systemd/system-preset/10-vendor.preset",
        "enable off.*\n",
    );
    machine.apply(&config([]));
    assert!(machine.has(&format!("{WANTS}/off.service")));
}

#[test]
fn a_withdrawn_instance_does_not_stay_enabled_by_default() {
    let machine = Machine::new();
    let first = config([unit("t@a.service", json!({"enabled": true}))]);
    machine
        .write(
            "/etc/mcs-machine-config-content.json",
            &serde_json::to_string(&first).unwrap(),
        )
        .write("/usr/lib/systemd/system/t@.service", WANTED)
        .write(PRESET, "enable t@.service a b\n")
        .link(
            &format!("{WANTS}/t@a.service"),
            "/usr/lib/systemd/system/t@.service",
        );
    machine.apply(&config([]));
    assert!(!machine.has(&format!("{WANTS}/t@a.service")));
    assert_eq!(machine.read(PRESET), "enable t@.service b\n");
}

#[test]
fn openshifts_originals_are_honoured_even_beside_an_old_ledger_of_ours() {
    let machine = Machine::new();
    machine.apply(&config([]));
    let mut theirs = config([file("/etc/motd", "theirs"), file("/etc/new", "theirs")]);
    theirs.metadata.name = Some("by-openshift".into());
    machine
        .write("/etc/motd", "theirs")
        .write("/etc/new", "theirs")
        .write(
            "/etc/machine-config-daemon/currentconfig",
            &serde_json::to_string(&theirs).unwrap(),
        )
        .write(
            "/etc/machine-config-daemon/orig/etc/motd.mcdorig",
            "from the package",
        )
        .write("/etc/machine-config-daemon/noorig/etc/new.mcdnoorig", "");
    assert_eq!(machine.apply(&theirs), [""; 0]);
    assert_eq!(
        machine.apply(&config([])),
        ["restore /etc/motd", "remove /etc/new"]
    );
    assert_eq!(machine.read("/etc/motd"), "from the package");
}
