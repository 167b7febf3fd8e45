use millwright_render::effect::{Contents, Entry, Kind, Owner};
use millwright_render::{Effect, irreconcilable};
use serde_json::{Value, json};

use crate::{config, file, ignition, stored};

fn effect(spec: Value) -> Effect {
    Effect::of(&config("a", "worker", spec)).unwrap()
}

fn users(user: Value) -> Value {
    ignition(json!({"passwd": {"users": [user]}}))
}

#[test]
fn defaults_are_filled_in_and_known_parts_are_joined() {
    let entry = json!({"path": "/a", "contents": {"source": "data:,a"}, "append": [{"source": "data:,b"}], "group": {"name": "wheel"}});
    let effect = effect(stored("files", json!([entry])));
    let kind = Kind::File {
        contents: Contents(b"ab".into()),
        mode: 0o644,
    };
    assert_eq!(
        effect.paths["/a"],
        Entry {
            kind,
            user: Owner::Id(0),
            group: Owner::Name("wheel".into())
        }
    );
    assert!(effect.first_boot.is_empty());
}

#[test]
fn what_says_nothing_has_no_effect() {
    let scaffolding = json!({
        "ignition": {"config": {"replace": {"source": null, "verification": {}}}, "security": {"tls": {}}, "timeouts": {"httpTotal": 5}},
        "kernelArguments": {}, "passwd": {}, "storage": {"files": null}, "systemd": {},
    });
    let zeros = json!({"fips": false, "kernelType": "default", "osImageURL": "", "extensions": [], "kernelArguments": [" "]});
    for spec in [
        json!({}),
        json!({"config": null}),
        ignition(scaffolding),
        zeros,
    ] {
        assert_eq!(effect(spec), Effect::default());
    }
}

#[test]
fn each_change_that_the_agent_cannot_make_is_named() {
    let remote = json!({"source": "https://config.example/a"});
    let mut proxied = stored("files", json!([{"path": "/a", "contents": remote}]));
    proxied["config"]["ignition"]["proxy"] = json!({"httpProxy": "http://proxy.example"});
    for (spec, expected) in [
        (stored("directories", json!([{"path": "/a"}])), ""),
        (stored("links", json!([{"path": "/a", "target": "b"}])), ""),
        (
            users(
                json!({"name": "a", "passwordHash": "x", "sshAuthorizedKeys": ["k"], "system": false, "shouldExist": true}),
            ),
            "",
        ),
        (json!({"fips": true}), "fips"),
        (
            users(json!({"name": "a", "shell": "/bin/sh", "uid": 0})),
            "passwd.users[a].shell passwd.users[a].uid",
        ),
        (
            users(json!({"name": "a", "shouldExist": false})),
            "passwd.users[a].shouldExist",
        ),
        (
            ignition(json!({"passwd": {"groups": [{"name": "a"}]}})),
            "passwd.groups",
        ),
        (
            ignition(json!({"kernelArguments": {"shouldNotExist": ["a"]}})),
            "kernelArguments",
        ),
        (
            ignition(json!({"ignition": {"config": {"merge": [remote], "replace": remote}}})),
            "ignition.config.merge ignition.config.replace",
        ),
        (stored("disks", json!([{"device": "/d"}])), "storage.disks"),
        (
            stored("luks", json!([{"name": "a", "device": "/d"}])),
            "storage.luks",
        ),
        (
            stored(
                "files",
                json!([{"path": "/a", "append": [{"source": "data:,a"}]}]),
            ),
            "storage.files[/a].append",
        ),
        (
            stored(
                "files",
                json!([{"path": "/a", "overwrite": false, "mode": 1}]),
            ),
            "storage.files[/a].contents",
        ),
        (proxied, "ignition.proxy storage.files[/a].contents"),
    ] {
        let (none, changed) = (Effect::default(), effect(spec));
        assert_eq!(irreconcilable(&none, &changed).join(" "), expected);
        assert_eq!(irreconcilable(&changed, &none).join(" "), expected);
        assert!(irreconcilable(&changed, &changed).is_empty());
        assert!(expected.is_empty() || changed.paths.is_empty());
    }
}

#[test]
fn no_config_may_take_over_the_force_file() {
    let forced = effect(stored(
        "files",
        json!([file("/run/machine-config-daemon-force", "data:,")]),
    ));
    assert_eq!(
        irreconcilable(&Effect::default(), &forced),
        ["storage.files[/run/machine-config-daemon-force]"]
    );
    assert!(irreconcilable(&forced, &Effect::default()).is_empty());
}

#[test]
fn an_effect_prints_no_secret() {
    let remote = json!({"source": "https://a.example/?hunter2", "httpHeaders": [{"name": "Authorization", "value": "hunter2"}]});
    let effect = effect(ignition(json!({
        "ignition": {"proxy": {"httpsProxy": "http://a:hunter2@proxy.example"}},
        "passwd": {"users": [{"name": "a", "passwordHash": "hunter2"}], "groups": [{"name": "a", "passwordHash": "hunter2"}]},
        "storage": {
            "files": [file("/a", "data:,hunter2"), {"path": "/b", "contents": remote, "append": [{"source": "data:,hunter2"}]}],
            "luks": [{"name": "a", "device": "/d", "keyFile": {"source": "data:,hunter2"}}],
        },
    })));
    assert!(!format!("{effect:?}").contains("hunter2"));
}
