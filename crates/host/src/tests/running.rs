//! A machine between updates and during a verification: drift, the record, and systemd.

use std::path::PathBuf;
use std::time::Duration;

use millwright_render::Job;
use serde_json::{Value, json};

use super::folder::{Folder, config, file};
use crate::UnitState;

#[test]
fn a_repair_spares_what_it_is_told_to_and_the_certificates() {
    let (folder, ca) = (Folder::new(), "/etc/kubernetes/kubelet-ca.crt");
    let config = config(["/etc/a", "/etc/b", ca].map(|path| file(path, "ours")));
    folder.apply(&config);
    folder
        .write("/etc/a", "theirs")
        .chmod("/etc/b", 0o600)
        .write(ca, "rotated");
    let host = folder.open();
    let drifted: Vec<_> = host
        .drift(&config)
        .unwrap()
        .into_iter()
        .map(|change| change.path)
        .collect();
    assert_eq!(drifted, ["/etc/a", "/etc/b"].map(PathBuf::from));
    assert!(
        drifted
            .iter()
            .all(|path| host.watched().unwrap().contains(path))
    );

    host.repair(&config, ["/etc/a".into()]).unwrap();
    assert_eq!(folder.mode("/etc/b"), 0o644);
    assert_eq!(
        [folder.read("/etc/a"), folder.read(ca)],
        ["theirs", "rotated"]
    );
}

#[test]
fn the_last_twenty_copies_are_kept_in_private() {
    let folder = Folder::new();
    let host = folder.open();
    assert_eq!(host.keep_copies(&["/etc/absent".into()]).unwrap(), None);
    for count in 1..=22 {
        folder
            .write("/etc/a", &count.to_string())
            .chmod("/etc/a", 0o4755);
        host.keep_copies(&["/etc/a".into()]).unwrap();
    }
    let copy = |number| format!("/var/lib/millwright/drift/{number}/etc/a");
    assert!(!folder.has("/var/lib/millwright/drift/2"));
    assert_eq!(
        (folder.read(&copy(3)), folder.mode(&copy(22))),
        ("3".into(), 0o600)
    );
    assert_eq!(folder.mode("/var/lib/millwright"), 0o700);
}

#[test]
fn a_step_that_is_tried_again_pushes_out_no_copy() {
    let folder = Folder::new();
    let keep = || folder.open().keep_copies(&["/etc/motd".into()]).unwrap();
    assert_eq!(keep(), keep());
}

#[test]
fn the_record_and_the_files_change_together_wherever_the_process_stops() {
    for stop in 0.. {
        let folder = Folder::new();
        let commit = |host: crate::Host, text: &str| {
            host.commit(&config([file("/etc/a", text)]), true, &json!({"a": text}))
        };
        commit(folder.open(), "old").unwrap();
        let outcome = commit(folder.open_failing(stop..usize::MAX).0.unwrap(), "new");
        let record: Value = folder.open().record().unwrap().unwrap();
        assert_eq!(record, json!({"version": 1, "a": folder.read("/etc/a")}));
        if outcome.is_ok() {
            assert!(stop > 5);
            break;
        }
    }
}

/// A systemd that has these units, each with its `ActiveState`.
fn systemd(
    units: &'static str,
) -> impl Fn(&str, &[String]) -> Option<Result<String, &'static str>> {
    move |command, _| {
        let unit = command.strip_prefix("systemctl show")?.rsplit(' ').next()?;
        let mut known = units.split(' ').filter_map(|pair| pair.split_once('='));
        let (load, state) = match known.find(|pair| unit.starts_with(pair.0)) {
            Some((_, state)) => ("loaded", state),
            None => ("not-found", "inactive"),
        };
        Some(Ok(format!(
            "Id={unit}\nLoadState={load}\nActiveState={state}"
        )))
    }
}

#[test]
fn a_default_policy_uses_what_the_machine_has_in_the_place_of_a_missing_unit() {
    let crio = || "crio.service".to_owned();
    for (units, job, expected) in [
        (
            "crio=active",
            Job::ReloadRuntime,
            "systemctl reload -- crio.service",
        ),
        ("containerd=active", Job::ReloadRuntime, ""),
        (
            "containerd=active",
            Job::Reload(crio()),
            "systemctl reload -- crio.service",
        ),
        (
            "containerd=active crio=inactive",
            Job::RestartRuntime,
            "systemctl restart -- containerd.service",
        ),
        ("", Job::RestartRuntime, ""),
        (
            "crio=failed",
            Job::Restart(crio()),
            "systemctl reset-failed -- crio.service, systemctl restart -- crio.service",
        ),
        (
            "crio=active",
            Job::Stop(crio()),
            "systemctl stop -- crio.service",
        ),
        ("", Job::Stop(crio()), ""),
        (
            "coreos=inactive",
            Job::UpdateTrust,
            "/usr/sbin/update-ca-certificates --fresh",
        ),
        (
            "millwright-trust=active",
            Job::UpdateTrust,
            "systemctl restart -- millwright-trust.service",
        ),
        (
            "",
            Job::UpdateTrust,
            "/usr/sbin/update-ca-certificates --fresh",
        ),
    ] {
        let folder = Folder::new();
        folder
            .write("/run/systemd/system/x", "")
            .write("/usr/sbin/update-ca-certificates", "");
        let (host, calls) = folder.open_with(systemd(units));
        host.run_job(&job, Duration::ZERO).unwrap();
        assert_eq!(calls.all().join(", "), expected, "{units}: {job:?}");
    }
}

#[test]
fn a_unit_that_waits_to_be_restarted_has_failed_only_if_its_last_run_did() {
    for (shown, expected) in [
        (
            "ActiveState=activating SubState=auto-restart Result=exit-code",
            UnitState::Failed,
        ),
        (
            "ActiveState=activating SubState=auto-restart Result=success",
            UnitState::Inactive,
        ),
        ("ActiveState=activating SubState=start", UnitState::Starting),
        ("ActiveState=inactive Job=7", UnitState::Starting),
        ("ActiveState=inactive Job=", UnitState::Inactive),
        (
            "ActiveState=inactive LoadState=bad-setting",
            UnitState::Failed,
        ),
        ("ActiveState=failed LoadState=not-found", UnitState::Missing),
    ] {
        let folder = Folder::new();
        folder.write("/run/systemd/system/x", "");
        let (host, _) = folder
            .open_with(move |_, _| Some(Ok(format!("Id=a.service {shown}").replace(' ', "\n"))));
        assert_eq!(host.unit_state("a.service").unwrap(), expected, "{shown}");
    }
}

#[test]
fn a_reboot_that_fails_says_why() {
    let folder = Folder::new();
    let (host, _) =
        folder.open_with(|command, _| (command == "systemctl reboot").then_some(Err("denied")));
    let error = host.reboot().unwrap_err();
    assert_eq!(
        (error.to_string().as_str(), error.output()),
        ("`systemctl reboot` failed: exit status 1", "denied")
    );
}

#[test]
fn a_health_command_is_a_program_in_its_directory_and_nothing_else() {
    let folder = Folder::new();
    assert!(
        folder
            .open()
            .run_health_command("disk")
            .unwrap_err()
            .is_refusal()
    );
    let (host, calls) = folder.open_with(|_, _| None);
    for name in ["../../../bin/true", "/bin/true", ".."] {
        assert!(host.run_health_command(name).unwrap_err().is_refusal());
    }
    host.run_health_command("disk").unwrap();
    assert_eq!(calls.all(), ["/etc/millwright/health.d/disk"]);
}
