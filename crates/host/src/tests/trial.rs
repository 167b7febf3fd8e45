//! Trial boots. The real GRUB runs the scripts, as `grub-emu` on a disk image, and loads no kernel.

mod machine;

use std::collections::BTreeSet;

use self::machine::{Kind, Machine, OLD, is_trial};
use super::os::os;

const NEW: &str = "6.1.0-10";

/// Prepares the reboot for new arguments. Returns the IDs of the old side and of the new.
fn start(machine: &Machine, from: &str, to: &str) -> (String, String) {
    let host = machine.open();
    let ids = host.stage("c", &os(from), &os(to)).unwrap().unwrap();
    (0..2).for_each(|_| host.start_trial(Some(&ids.1)).unwrap());
    ids
}

#[test]
fn new_arguments_boot_once_and_are_gone_after_the_fallback() {
    for kind in Kind::ALL {
        let machine = Machine::new(kind);
        let before = machine.own_entries();
        assert_eq!(machine.open().no_trial_boot(), None, "{kind:?}");
        let (old, new) = start(&machine, "", "arg:rdinit=/bin/false");
        let trial = machine.boot();
        assert!(
            is_trial(&trial) && trial.contains(" rdinit=/bin/false"),
            "{trial}"
        );
        assert!(machine.open().runs(&new).unwrap());
        assert_eq!(machine.open().trial_failure(), None);

        for _ in 0..2 {
            let line = machine.boot();
            assert!(
                !is_trial(&line) && !line.contains("rdinit"),
                "{kind:?}: {line}"
            );
        }
        let host = machine.open();
        let failure = host.trial_failure().unwrap();
        assert!(
            failure.starts_with("the trial boot of the kernel argument rdinit failed"),
            "{failure}"
        );
        host.boot_next(&old).unwrap();
        host.end_trial(true).unwrap();
        assert_eq!(
            (host.trial_failure(), host.held_back_kernel()),
            (None, None)
        );
        drop(host);
        assert_eq!(machine.own_entries(), before, "{kind:?}");
        assert_eq!(machine.traces(), [""; 0], "{kind:?}");
        assert!(!machine.boot().contains("rdinit"));
    }
}

#[test]
fn arguments_that_have_failed_never_become_the_default_though_the_menu_cannot_be_put_back() {
    for kind in [Kind::Debian, Kind::Grubby, Kind::SystemdBoot] {
        let machine = Machine::new(kind);
        start(&machine, "", "arg:rdinit=/bin/false");
        for _ in 0..2 {
            assert!(is_trial(&machine.boot()), "{kind:?}");
            assert!(!machine.boot().contains("rdinit"), "{kind:?}");
            (0..2).for_each(|_| machine.open().end_trial(true).unwrap());
        }
    }
}

#[test]
fn a_trial_that_passes_leaves_the_new_arguments_and_none_of_its_own() {
    for kind in Kind::ALL {
        let machine = Machine::new(kind);
        start(&machine, "", "arg:panic=30");
        machine.boot();
        machine.open().end_trial(false).unwrap();
        assert_eq!(
            machine.open().os_drift(&os("arg:panic=30")).unwrap(),
            [""; 0]
        );
        assert_eq!(machine.traces(), [""; 0], "{kind:?}");

        // The trial's own `panic` is still on the command line, and must not pass for the machine's.
        start(&machine, "arg:panic=30", "arg:panic=40");
        machine.boot();
        machine.open().end_trial(false).unwrap();
        let line = machine.boot();
        let panics = line.split(' ').filter(|word| word.starts_with("panic"));
        assert_eq!(Vec::from_iter(panics), ["panic=40"], "{kind:?}");
    }
}

#[test]
fn a_kernel_that_does_not_boot_is_held_back_until_a_retry_or_another_kernel() {
    for kind in [Kind::Debian, Kind::Grubby, Kind::SystemdBoot] {
        let machine = Machine::new(kind);
        let boots = |kernel: &str, on_trial| {
            let line = machine.boot();
            assert_eq!(
                (&*machine.kernel(), is_trial(&line)),
                (kernel, on_trial),
                "{kind:?}"
            );
            line
        };
        let install = |kernel| {
            machine.open().hold_kernel().unwrap();
            machine.install(kernel);
        };
        install(NEW);
        boots(OLD, false);
        // The agent takes the install up again after the power cut.
        install(NEW);
        machine.open().end_trial(false).unwrap();
        machine.open().start_trial(None).unwrap();
        boots(NEW, true);
        boots(OLD, false);
        let failure = machine.open().trial_failure().unwrap();
        assert!(
            failure.contains("of the kernel 6.1.0-10 failed"),
            "{failure}"
        );
        machine.open().end_trial(true).unwrap();
        assert_eq!(machine.open().node_info().0.held_back_kernel, NEW);

        start(&machine, "", "arg:nosmt");
        boots(OLD, true);
        machine.open().end_trial(false).unwrap();
        assert!(boots(OLD, false).contains("nosmt"));

        machine.open().retry_kernel().unwrap();
        machine.open().start_trial(None).unwrap();
        boots(NEW, true);
        // This time it boots, and the node is not healthy on it.
        machine.open().end_trial(true).unwrap();
        assert!(machine.open().runs_failed_kernel());
        boots(OLD, false);
        assert!(!machine.open().runs_failed_kernel());

        install("6.1.0-11");
        machine.open().end_trial(false).unwrap();
        boots("6.1.0-11", true);
        machine.open().end_trial(false).unwrap();
        assert_eq!(machine.traces(), [""; 0], "{kind:?}");
        assert!(boots("6.1.0-11", false).contains("nosmt"));
    }
}

#[test]
fn after_a_power_cut_at_any_step_the_new_boots_only_on_trial() {
    for kind in Kind::ALL {
        let mut seen = BTreeSet::new();
        for step in 0.. {
            let machine = Machine::new(kind);
            let (old, new) = machine
                .open()
                .stage("c", &os(""), &os("arg:bad"))
                .unwrap()
                .unwrap();
            let is_done = machine.open_failing(step).start_trial(Some(&new)).is_ok();
            if seen.insert(machine.boot_files()) {
                let line = machine.boot();
                assert_eq!(
                    line.contains(" bad"),
                    is_trial(&line),
                    "{kind:?} {step}: {line}"
                );
                assert!(!machine.boot().contains(" bad"), "{kind:?} {step}");
                machine.open().boot_next(&old).unwrap();
                machine.open().end_trial(true).unwrap();
                assert_eq!(machine.open().no_trial_boot(), None, "{kind:?} {step}");
                assert!(!machine.own_entries().contains(" bad"), "{kind:?} {step}");
                assert_eq!(machine.traces(), [""; 0], "{kind:?} {step}");
            }
            if is_done {
                break;
            }
        }
        assert!(seen.len() > 3, "{kind:?}");
    }
}

#[test]
fn the_copies_of_ostrees_entries_do_not_outlive_them() {
    let machine = Machine::new(Kind::Ostree);
    let (old, _) = start(&machine, "", "arg:bad");
    machine.boot();
    // The links that the copies name are gone after this, and the power fails before the copies are.
    machine.open().boot_next(&old).unwrap();
    assert!(!machine.boot().contains(" bad"));
    assert!(machine.open().runs(&old).unwrap());
}

#[test]
fn a_grub_that_cannot_write_boots_the_old_and_the_next_attempt_goes_without_a_trial() {
    let machine = Machine::new(Kind::Debian);
    let (old, _) = start(&machine, "", "arg:nosmt");
    assert!(!machine.boot_read_only().contains("nosmt"));
    let host = machine.open();
    assert!(
        host.trial_failure()
            .unwrap()
            .contains("did not start the trial")
    );
    host.boot_next(&old).unwrap();
    host.end_trial(true).unwrap();
    assert!(host.no_trial_boot().unwrap().contains("passed over"));
    drop(host);
    start(&machine, "", "arg:nosmt");
    assert!(machine.boot_read_only().ends_with("nosmt"));
}

#[test]
fn an_administrators_own_additions_stay_and_a_password_stops_no_boot() {
    let machine = Machine::new(Kind::Debian);
    let own = "set superusers=root\npassword root secret";
    machine.write("/boot/grub/custom.cfg", own);
    let (old, _) = start(&machine, "", "arg:nosmt");
    assert!(is_trial(&machine.boot()) && !is_trial(&machine.boot()));
    machine.open().boot_next(&old).unwrap();
    machine.open().end_trial(true).unwrap();
    assert_eq!(machine.read("/boot/grub/custom.cfg"), own);
}

#[test]
fn an_argument_on_ostree_is_text_to_grub_or_is_refused() {
    let machine = Machine::new(Kind::Ostree);
    for argument in [
        "a;halt",
        "a=$root",
        "a=\"$root\"",
        "a='b",
        "a=}",
        "#a",
        "a=b\\",
        "a&b",
    ] {
        let wanted = os(&format!("arg:{argument}"));
        let error = machine.open().check_os(&os(""), &wanted).unwrap_err();
        assert!(error.to_string().contains("GRUB would take"), "{argument}");
    }
    start(
        &machine,
        "",
        r#"arg:memmap=2G\$1G arg:a="b;halt" arg:c='}' arg:-- arg:single"#,
    );
    let line = machine.boot();
    assert!(
        line.contains(" memmap=2G$1G a=b;halt c=} millwright.trial "),
        "{line}"
    );
    assert!(line.ends_with("rd.timeout=300 -- single"), "{line}");
}

#[test]
fn where_support_is_uncertain_the_node_says_why_and_nothing_is_added() {
    let btrfs = "30 1 0:31 / / rw - btrfs /dev/vda1 rw\n";
    let lvm = "30 1 253:0 / / rw - ext4 /dev/mapper/root rw\n";
    let fixed = "menuentry 'a' {\nlinux /vmlinuz-6.1.0-9\n}\nset default=\"2\"\nsource $prefix/custom.cfg\n";
    for (kind, path, text, why) in [
        (Kind::Debian, "/proc/self/mountinfo", btrfs, "is on btrfs"),
        (Kind::Debian, "/proc/self/mountinfo", lvm, "is on LVM"),
        (Kind::Debian, "/run/systemd/container", "", "container"),
        (Kind::Debian, "/proc/cmdline", "ro", "neither GRUB"),
        (
            Kind::Debian,
            "/boot/grub/grub.cfg",
            "# source $prefix/custom.cfg",
            "does not read",
        ),
        (Kind::Debian, "/boot/grub/grub.cfg", fixed, "fixed default"),
        (Kind::Debian, "/boot/grub/grub.cfg.sig", "", "is signed"),
        (
            Kind::Debian,
            "/proc/sys/kernel/osrelease",
            "5",
            "no boot entry",
        ),
        (Kind::Ostree, "/proc/cmdline", "ro", "not started by GRUB"),
        (
            Kind::SystemdBoot,
            "/efi/loader/loader.conf",
            "default @saved",
            "fixed default",
        ),
    ] {
        let machine = Machine::new(kind);
        machine.write(path, text);
        let found = machine.open().node_info().0.no_trial_boot;
        assert!(found.contains(why), "{path}: {found}");
        start(&machine, "", "arg:nosmt");
        assert_eq!(machine.traces(), [""; 0], "{why}");
    }
}

#[test]
fn a_boot_partition_that_was_read_only_is_so_again() {
    let machine = Machine::new(Kind::Ostree);
    machine.write(
        "/proc/self/mountinfo",
        "31 1 8:1 / /boot ro - ext4 /dev/sda1 ro\n",
    );
    start(&machine, "", "arg:nosmt");
    let both = [
        "mount -o remount,rw /boot",
        "mount -o remount,bind,ro /boot",
    ];
    assert_eq!(machine.mounts(), [both, both].concat());
}
