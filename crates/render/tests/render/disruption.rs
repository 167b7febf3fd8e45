//! What each kind of change costs.

use millwright_api::MachineConfiguration;
use millwright_render::effect::{Contents, Entry, Kind, Owner, Unit, User};
use millwright_render::{Disruption, Effect, Job, disruption};
use serde_json::{Value, json};

const REGISTRIES: &str = "/etc/containers/registries.conf";

fn file(text: &str) -> Entry {
    Entry {
        kind: Kind::File {
            contents: Contents(text.into()),
            mode: 0o644,
        },
        user: Owner::Id(0),
        group: Owner::Id(0),
    }
}

/// An effect with these paths and units, and with `keys` and `kargs` for what they say.
fn having(parts: &str) -> Effect {
    let mut effect = Effect::default();
    for part in parts.split_whitespace() {
        match part {
            "keys" => drop(effect.users.insert("core".into(), User::default())),
            "kargs" => effect.os.kernel_arguments.push("quiet".into()),
            _ if part.starts_with('/') => drop(effect.paths.insert(part.into(), file(""))),
            _ => drop(effect.units.insert(part.into(), Unit::default())),
        }
    }
    effect
}

fn under(policy: &Value, from: &Effect, to: &Effect) -> Disruption {
    let object = json!({"metadata": {}, "spec": {"nodeDisruptionPolicy": policy}});
    let object: MachineConfiguration = serde_json::from_value(object).unwrap();
    disruption(from, to, &object.policies())
}

fn actions(disruption: &Disruption) -> String {
    let steps = disruption.steps.iter().map(|step| step.action.to_string());
    steps.collect::<Vec<_>>().join(", ")
}

#[test]
fn each_change_takes_its_policy_whether_it_adds_or_removes() {
    let restart = |unit| json!({"type": "Restart", "restart": {"serviceName": unit}});
    let policy = json!({
        "files": [
            {"path": "/etc/app/", "actions": [restart("app.service")]},
            {"path": "/etc/app/static", "actions": [{"type": "None"}]},
            {"path": "/etc/net", "actions": [restart("net.service"), {"type": "Drain"}]},
            {"path": "/etc/crio/policies", "actions": [restart("crio.service")]},
            {"path": "/etc/empty", "actions": []},
            {"path": "", "actions": [{"type": "None"}]},
        ],
        "units": [{"name": "app.service", "actions": [restart("app.service")]}],
    });
    for (parts, expected) in [
        ("", ""),
        ("/etc/other", "reboot"),
        ("/etc/application", "reboot"),
        ("/etc/empty", "reboot"),
        ("other.service", "reboot"),
        ("kargs /etc/app/a", "reboot"),
        ("keys", "none"),
        ("/var/lib/kubelet/config.json", "none"),
        ("/etc/containerd/certs.d/quay.io/hosts.toml", "none"),
        (
            "/etc/containers/registries.conf.d/99-millwright.conf",
            "drain, reload the container runtime",
        ),
        (
            "/etc/containers/registries.conf.d/zz-millwright-search.conf",
            "reload the container runtime",
        ),
        (
            "/etc/containers/policy.json",
            "reload the container runtime",
        ),
        ("/etc/crio/policies/a", "restart crio.service"),
        ("/etc/app/static/logo", "none"),
        ("/etc/app/a /etc/app/b keys", "restart app.service"),
        (
            "/etc/app/a app.service",
            "daemon-reload, restart app.service",
        ),
        (
            "/etc/app/a /etc/net",
            "drain, restart app.service, restart net.service",
        ),
    ] {
        let (none, some) = (Effect::default(), having(parts));
        let added = under(&policy, &none, &some);
        assert_eq!(actions(&added), expected, "{parts}");
        assert_eq!(under(&policy, &some, &none), added, "{parts}");
        let disruptive = expected == "reboot" || expected.starts_with("drain");
        assert_eq!(added.drain, disruptive, "{parts}");
    }
}

#[test]
fn new_cas_update_the_trust_store_and_a_removed_unit_is_stopped() {
    let none = Effect::default();
    let trust = under(
        &json!({}),
        &none,
        &having(millwright_api::paths::TRUST_BUNDLE),
    );
    assert_eq!(trust.jobs, [Job::UpdateTrust, Job::RestartRuntime]);

    let restart = json!({"type": "Restart", "restart": {"serviceName": "a.service"}});
    let policy = json!({"units": [{"name": "a.service", "actions": [restart]}]});
    let mut with_unit = having("a.service");
    with_unit.units.get_mut("a.service").unwrap().contents = Some(Contents("[Unit]".into()));
    let jobs = under(&policy, &with_unit, &none).jobs;
    assert_eq!(jobs, [Job::DaemonReload, Job::Stop("a.service".into())]);
}

#[test]
fn a_job_is_stored_as_the_first_release_stored_it() {
    for (job, stored) in [
        (Job::DaemonReload, json!("daemonReload")),
        (Job::Stop("a".into()), json!({"stop": "a"})),
        (
            Job::Reload("crio.service".into()),
            json!({"reload": ["crio.service", false]}),
        ),
        (Job::Restart("a".into()), json!({"restart": ["a", false]})),
        (
            Job::ReloadRuntime,
            json!({"reload": ["crio.service", true]}),
        ),
        (
            Job::RestartRuntime,
            json!({"restart": ["crio.service", true]}),
        ),
        (
            Job::UpdateTrust,
            json!({"restart": ["coreos-update-ca-trust.service", true]}),
        ),
    ] {
        assert_eq!(json!(job), stored);
        assert_eq!(serde_json::from_value::<Job>(stored).unwrap(), job);
    }
}

#[test]
fn a_reboot_names_only_the_changes_that_need_it() {
    let to = having("kargs keys /etc/a /var/lib/kubelet/config.json b.service");
    let steps = under(&json!({}), &Effect::default(), &to).steps;
    let causes: Vec<_> = steps[0].causes.iter().map(ToString::to_string).collect();
    assert_eq!(causes, ["kernelArguments", "/etc/a", "unit b.service"]);
}

#[test]
fn registries_drain_unless_only_digest_mirrors_and_search_registries_are_added() {
    let search = "unqualified-search-registries = ['a.example']\n";
    let registry = "[[registry]]\nlocation = 'a.example'\n";
    let other = "[[registry]]\nlocation = 'b.example'\n";
    let tags = "[[registry.mirror]]\nlocation = 'm.example'\n";
    let digests = &format!("{tags}pull-from-mirror = 'digest-only'\n");
    for (from, to, drains) in [
        (vec![""], vec![search], false),
        (vec![search], vec![""], true),
        (vec![registry], vec![registry, digests], false),
        (vec![registry], vec![registry, other, digests], false),
        (
            vec![registry],
            vec![registry, "mirror-by-digest-only = true\n", tags],
            false,
        ),
        (vec![registry], vec![registry, tags], true),
        (vec![registry], vec![registry, "blocked = true"], true),
        (
            vec![registry],
            vec![registry, other, "insecure = true"],
            true,
        ),
        (vec![registry], vec![other], true),
        (vec![registry, digests], vec![registry], true),
        (vec![registry, digests], vec![registry, tags], true),
        (vec![registry], vec!["not toml"], true),
    ] {
        let [from, to] = [from, to].map(|parts| Effect {
            paths: [(REGISTRIES.into(), file(&parts.concat()))].into(),
            ..Effect::default()
        });
        let drain = if drains { "drain, " } else { "" };
        assert_eq!(
            actions(&under(&json!({}), &from, &to)),
            format!("{drain}reload the container runtime")
        );
    }
}
