//! The agent's machine, on a folder.

use std::fs;

use millwright_api::keys;
use millwright_controllers::agent::{Action, Verification};
use serde_json::json;

use super::*;

const STATE: &str = "etc/machine-config-daemon";

struct Folder(tempfile::TempDir);

impl Folder {
    fn on(config: &MachineConfig) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("proc/sys/kernel/random/boot_id", "first");
        Host::open(folder.0.path())
            .unwrap()
            .apply(config, false)
            .unwrap();
        folder
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.0.path().join(path.trim_start_matches('/'))).unwrap()
    }

    fn open(&self) -> HostExecutor {
        HostExecutor::open(&Options::new(self.0.path().into(), Default::default())).unwrap()
    }
}

/// A config as the controller renders it.
fn rendered(text: &str) -> MachineConfig {
    let file = json!({"path": "/etc/a", "contents": {"source": format!("data:,{text}")}});
    let ignition = json!({"ignition": {"version": "3.2.0"}, "storage": {"files": [file]}});
    let metadata = json!({"annotations": {keys::GENERATED_BY: "millwright-0.1.0"}});
    let config = json!({"metadata": metadata, "spec": {"config": ignition}});
    let mut config: MachineConfig = serde_json::from_value(config).unwrap();
    let digest = Effect::of(&config).unwrap().digest();
    config.metadata.name = Some(format!("rendered-worker-{digest}"));
    config
}

fn overwritten() -> MachineConfig {
    let mut config = rendered("meant");
    config.spec = rendered("other").spec;
    config
}

fn check(executor: &mut HostExecutor, config: MachineConfig, meant: Option<&str>) -> Outcome {
    let desired = digest::Desired {
        is_undo: false,
        name: config.name_any(),
        digest: meant.map(Into::into),
    };
    verify(&config, &desired).unwrap_or_else(|| {
        executor.check(config, &DisruptionPolicies::built_in(), Default::default())
    })
}

#[test]
fn one_damaged_state_file_changes_nothing_that_the_agent_reports() {
    for path in [
        "etc/machine-config-daemon/currentconfig",
        "etc/machine-config-daemon/millwright/config.json",
        "etc/machine-config-daemon/millwright/ledger.json",
        "etc/machine-config-daemon/millwright/reboot.json",
        "etc/machine-config-daemon/millwright/spare.json",
        "etc/mcs-machine-config-content.json",
        "var/lib/millwright/update.json",
        "var/lib/millwright/previous.json",
        "var/lib/millwright/os.json",
    ] {
        for damage in ["", "{\"version\": 1, \"con", "\0\0\0\0", "null"] {
            let folder = Folder::on(&rendered("a"));
            let running = folder.open();
            let before = running.observe().unwrap();
            folder.write(path, damage);
            assert_eq!(running.observe().unwrap(), before, "{path}: {damage}");
            drop(running);
            folder.write(path, damage);
            assert_eq!(folder.open().observe().unwrap(), before, "{path}: {damage}");
        }
    }
}

#[test]
fn a_machine_whose_config_is_lost_says_so_and_takes_a_whole_update() {
    let folder = Folder::on(&rendered("a"));
    folder.write(&format!("{STATE}/currentconfig"), "{");
    folder.write(&format!("{STATE}/millwright/config.json"), "{");
    let mut executor = folder.open();
    let seen = executor.observe().unwrap();
    assert!(
        seen.config.is_none()
            && matches!(seen.drift, Drift::Stuck(reason) if reason.contains("damaged"))
    );

    let outcome = check(&mut executor, rendered("b"), None);
    assert!(matches!(outcome, Outcome::Checked(cost) if cost.drain && cost.activation.reboot));
    executor.take(&Action::Apply {
        config: rendered("b").name_any(),
        reboot: true,
        record: Box::default(),
    });
    let seen = executor.observe().unwrap();
    assert_eq!(
        (seen.config, seen.drift),
        (rendered("b").metadata.name, Drift::default())
    );
}

#[test]
fn a_damaged_note_of_a_reboot_costs_an_update_that_may_owe_one_a_single_reboot() {
    let folder = Folder::on(&rendered("a"));
    let mut executor = folder.open();
    executor
        .record
        .verification
        .insert(Verification::default())
        .undo
        .reboot = true;
    folder.write(&format!("{STATE}/millwright/reboot.json"), "");
    assert!(executor.observe().unwrap().reboot_owed);
    folder.write("proc/sys/kernel/random/boot_id", "second");
    assert!(!executor.observe().unwrap().reboot_owed);
}

#[test]
fn an_overwritten_config_fails_the_check_by_its_name_or_by_the_controllers_digest() {
    let folder = Folder::on(&rendered("a"));
    let mut executor = folder.open();
    let mut openshifts = overwritten();
    openshifts
        .annotations_mut()
        .insert(keys::GENERATED_BY.into(), "f313997e0".into());
    let digest = |text| Effect::of(&rendered(text)).unwrap().digest();
    for (config, meant, passes) in [
        (rendered("meant"), None, true),
        (overwritten(), None, false),
        (openshifts.clone(), None, true),
        (openshifts.clone(), Some(digest("other")), true),
        (openshifts, Some(digest("meant")), false),
    ] {
        let outcome = check(&mut executor, config, meant.as_deref());
        assert_eq!(
            matches!(outcome, Outcome::Checked(_)),
            passes,
            "{outcome:?}"
        );
    }
}

#[test]
fn a_machine_that_has_an_overwritten_config_does_not_claim_its_name() {
    let seen = Folder::on(&overwritten()).open().observe().unwrap();
    assert_eq!(seen.config, rendered("other").metadata.name);
}

#[test]
fn a_repair_says_where_the_copy_is_and_how_to_stop_the_next() {
    let folder = Folder::on(&rendered("a"));
    folder.write("etc/a", "fix");
    let (mut executor, paths) = (folder.open(), vec![PathBuf::from("/etc/a")]);
    let repair = Action::Repair {
        paths: paths.clone(),
        spared: Vec::new(),
    };
    let Outcome::Repaired(copies) = executor.take(&repair) else {
        panic!("not repaired")
    };
    let note = super::repair("config", &paths, copies.as_deref()).to_string();
    let after = |words| {
        note.split_once(words)
            .unwrap()
            .1
            .split([';', '`'])
            .next()
            .unwrap()
    };
    assert_eq!(folder.read(&format!("{}/etc/a", after(" is in "))), "fix");
    assert!(!executor.observe().unwrap().forbids_repair);
    folder.write(after("touch /"), "");
    assert!(executor.observe().unwrap().forbids_repair);
}
