use millwright_ignition::{Version, parse};
use serde_json::json;

use crate::{config, document, places, stored};

#[test]
fn spec_2_is_upgraded_and_its_repeats_are_settled() {
    let file = |path: &str, source: &str| json!({"filesystem": "root", "path": path, "contents": {"source": source}});
    let dropin = |name: &str, contents: &str| json!({"name": name, "contents": contents});
    let old = json!({
        "passwd": {"users": [{"name": "core", "sshAuthorizedKeys": ["a", "b"]}, {"name": "core", "shell": "", "sshAuthorizedKeys": ["b"]}]},
        "storage": {"files": [
            file("/a", "data:,1"),
            file("//a", "data:,2"),
            {"filesystem": "root", "path": "/b", "append": true, "contents": {"source": "data:,3"}},
        ]},
        "systemd": {"units": [
            {"name": "a.service", "contents": "#", "dropins": [dropin("1.conf", "#1"), dropin("2.conf", "#1")]},
            {"name": "a.service", "enable": true, "mask": false, "dropins": [dropin("2.conf", "#2")]},
        ]},
    });
    let new = json!({
        "passwd": {"users": [{"name": "core", "sshAuthorizedKeys": ["b", "a"]}]},
        "storage": {"files": [
            {"path": "/a", "overwrite": true, "contents": {"source": "data:,2"}},
            {"path": "/b", "overwrite": false, "append": [{"source": "data:,3"}]},
        ]},
        "systemd": {"units": [{"name": "a.service", "enabled": true, "dropins": [dropin("2.conf", "#2"), dropin("1.conf", "#1")]}]},
    });
    assert_eq!(parse(&document("2.2.0", old)).unwrap().config.fields(), new);
}

#[test]
fn what_spec_3_cannot_say_is_refused() {
    for (body, expected) in [
        (
            json!({"networkd": {"units": [{"name": "a.network"}]}}),
            "networkd.units unsupported",
        ),
        (
            json!({"passwd": {"users": [{"name": "admin"}]}}),
            "passwd.users[0].name unsupported",
        ),
        (
            json!({"passwd": {"users": [{"name": "core", "create": {}}]}}),
            "passwd.users[0].create unsupported",
        ),
        (
            stored("files", json!({"path": "/a"})),
            "storage.files[0].filesystem missing",
        ),
        (
            stored("filesystems", json!({"name": "data"})),
            "storage.filesystems[0] unsupported",
        ),
        (
            stored(
                "disks",
                json!({"device": "/d", "partitions": [{"number": 1, "size": 8}]}),
            ),
            "storage.disks[0].partitions[0] unsupported",
        ),
    ] {
        assert_eq!(
            places(&parse(&document("2.2.0", body)).unwrap_err()),
            [expected]
        );
    }
}

#[test]
fn a_feature_is_written_from_the_spec_that_brought_it_and_named_before() {
    use Version::*;
    let contents = |contents| stored("files", json!({"path": "/a", "contents": contents}));
    let hash =
        json!({"source": "data:,", "verification": {"hash": format!("sha256-{}", "0".repeat(64))}});
    let luks = |key: &str, value| stored("luks", json!({"name": "a", "device": "/d", key: value}));
    let sized = json!({"device": "/d", "partitions": [{"number": 1, "sizeMiB": 1}]});
    for (body, since, field) in [
        (
            stored("disks", sized),
            V3_0,
            "storage.disks[0].partitions[0].sizeMiB",
        ),
        (
            stored("files", json!({"path": "/a"})),
            V3_0,
            "storage.files[0].contents",
        ),
        (
            contents(hash),
            V3_1,
            "storage.files[0].contents.verification.hash",
        ),
        (
            json!({"ignition": {"proxy": {"noProxy": ["a"]}}}),
            V3_1,
            "ignition.proxy",
        ),
        (
            contents(json!({"source": "gs://b/a"})),
            V3_2,
            "storage.files[0].contents.source",
        ),
        (luks("label", json!("a")), V3_2, "storage.luks"),
        (
            json!({"kernelArguments": {"shouldExist": ["a"]}}),
            V3_3,
            "kernelArguments",
        ),
        (
            stored("filesystems", json!({"device": "/d", "format": "none"})),
            V3_3,
            "storage.filesystems[0].format",
        ),
        (
            luks("discard", json!(true)),
            V3_4,
            "storage.luks[0].discard",
        ),
        (
            luks("cex", json!({"enabled": true})),
            V3_5,
            "storage.luks[0].cex",
        ),
    ] {
        for version in Version::ALL {
            match config(body.clone()).to_spec(version) {
                Ok(written) => {
                    assert!(version >= since, "{field} in {version}");
                    assert_eq!(written, document(&version.to_string(), body.clone()));
                }
                Err(issues) => assert!(
                    version < since
                        && places(&issues).contains(&format!("{field} needs-later-spec")),
                    "{issues}"
                ),
            }
        }
    }
}

#[test]
fn spec_2_gets_its_defaults_spelled_out_and_its_files_on_their_file_systems() {
    let source = json!({"source": "data:,a"});
    let new = json!({"storage": {
        "filesystems": [{"device": "/d", "format": "xfs", "path": "/var"}],
        "directories": [{"path": "/various"}],
        "files": [{"path": "/var/a", "contents": source, "append": [source]}],
    }});
    let old = json!({"storage": {
        "filesystems": [{"name": "/d", "mount": {"device": "/d", "format": "xfs"}}],
        "directories": [{"filesystem": "root", "path": "/various", "mode": 0o755}],
        "files": [
            {"filesystem": "/d", "path": "/a", "contents": source, "mode": 0o644, "overwrite": false},
            {"filesystem": "/d", "path": "/a", "contents": source, "mode": 0o644, "append": true},
        ],
    }});
    assert_eq!(
        config(new).to_spec(Version::V2_2).unwrap(),
        document("2.2.0", old)
    );
}
