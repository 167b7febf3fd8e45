use millwright_ignition::parse;
use serde_json::{Value, json};

use crate::{document, places, stored};

fn errors(version: &str, body: Value) -> Vec<String> {
    parse(&document(version, body)).map_or_else(|issues| places(&issues), |_| Vec::new())
}

/// Checks rows of an entry's JSON, `=>`, and its one error; none if nothing follows the arrow.
fn check(section: &str, list: &str, rows: &str) {
    for row in rows.lines().map(str::trim).filter(|it| !it.is_empty()) {
        let (entries, expected) = row.split_once("=>").unwrap();
        let entries: Value = serde_json::from_str(&format!("[{entries}]")).unwrap();
        let expected = Some(expected.trim())
            .filter(|it| !it.is_empty())
            .map(|it| format!("{section}.{list}{it}"));
        assert_eq!(
            errors("3.5.0", json!({section: {list: entries}})),
            Vec::from_iter(expected),
            "{row}"
        );
    }
}

#[test]
fn only_released_specs_that_openshift_takes_are_read() {
    for version in ["2.0.0", "2.1.0", "2.2.0", "3.0.0", "3.3.0", "3.6.0"] {
        assert!(errors(version, json!({})).is_empty(), "{version}");
    }
    for version in ["", "2.3.0", "3.2", "3.2.1", "3.7.0", "3.5.0-experimental"] {
        assert_eq!(
            errors(version, json!({})),
            ["ignition.version invalid-version"],
            "{version}"
        );
    }
    for value in [
        json!({}),
        json!([]),
        json!({"ignition": null}),
        json!({"ignition": {"version": 3.2}}),
    ] {
        assert_eq!(
            places(&parse(&value).unwrap_err()),
            ["ignition.version invalid-version"]
        );
    }
}

#[test]
fn files_and_links_follow_ignitions_rules() {
    check(
        "storage",
        "files",
        r#"
        {"path": "/a", "mode": 420.0, "user": null, "contents": {"source": "", "compression": ""}} =>
        {"path": "a"}                                       => [0].path invalid-path
        {"path": "/a/../b"}                                 => [0].path invalid-path
        {"path": "/a/"}                                     => [0].path invalid-path
        {"path": "/a\u0000"}                                => [0].path invalid-path
        {"path": "/"}                                       => [0].path conflict
        {"path": 1}                                         => [0].path wrong-type
        "/a"                                                => [0] wrong-type
        null                                                => [0].path missing
        {"path": "/a"}, {"path": "/a"}                      => [1] duplicate
        {"path": "/a"}, {"path": "/a/b"}                    => [1].path conflict
        {"path": "/a", "mode": "0644"}                      => [0].mode wrong-type
        {"path": "/a", "mode": 4096}                        => [0].mode invalid-mode
        {"path": "/a", "overwrite": true}                   => [0].overwrite conflict
        {"path": "/a", "user": {"id": 1, "name": "a"}}      => [0].user conflict
        {"path": "/a", "group": {"id": -1}}                 => [0].group.id invalid-value
        {"path": "/a", "contents": {"source": "hello"}}     => [0].contents.source invalid-source
        {"path": "/a", "append": [{"source": "data:,a b"}]} => [0].append[0].source invalid-source
        {"path": "/a", "contents": {"source": "https://${HOST}/a"}}    => [0].contents.source invalid-source
        {"path": "/a", "contents": {"source": "s3://b/a?versionId="}}  => [0].contents.source invalid-source
        {"path": "/a", "contents": {"source": "arn:aws:s3:::bucket"}}  => [0].contents.source invalid-source
        {"path": "/a", "contents": {"source": "arn:aws:s3:::bucket/a"}} =>
        {"path": "/a", "contents": {"source": "http://a", "httpHeaders": [{"name": "a", "value": ""}]}} => [0].contents.httpHeaders[0].value invalid-value
        {"path": "/a", "contents": {"compression": "xz"}}              => [0].contents.compression invalid-value
        {"path": "/a", "contents": {"httpHeaders": [{"name": "a"}]}}   => [0].contents.httpHeaders conflict
        {"path": "/a", "contents": {"source": "data:,", "verification": {"hash": "sha512-00"}}} => [0].contents.verification.hash invalid-hash
    "#,
    );
    check(
        "storage",
        "links",
        r#"
        {"path": "/a"}                                                   => [0].target missing
        {"path": "/a", "target": "b"}, {"path": "/a/c", "target": "b"}   => [1].path conflict
        {"path": "/a", "target": "b"}, {"path": "/ab", "target": "b"}    =>
    "#,
    );
}

#[test]
fn disks_and_volumes_follow_ignitions_rules() {
    check(
        "storage",
        "disks",
        r#"
        {"device": "/d", "partitions": [{"number": 1, "sizeMiB": -1}]}    => [0].partitions[0].sizeMiB invalid-value
        {"device": "sda"}                                                 => [0].device invalid-path
        {"device": "/d", "partitions": [{}]}                              => [0].partitions[0] missing
        {"device": "/d", "partitions": [{"label": "a:b"}]}                => [0].partitions[0].label invalid-value
        {"device": "/d", "partitions": [{"number": 1, "guid": "0-1"}]}    => [0].partitions[0].guid invalid-value
        {"device": "/d", "partitions": [{"label": "a"}, {"label": "a"}]}  => [0].partitions[1] duplicate
        {"device": "/d", "partitions": [{"number": 1, "shouldExist": false}, {"label": "a"}]} => [0].partitions[1].number conflict
        {"device": "/d", "partitions": [{"number": 1, "startMiB": 1, "sizeMiB": 5}, {"number": 2, "startMiB": 5, "sizeMiB": 0}]} => [0].partitions[1] conflict
        {"device": "/d", "partitions": [{"number": 1, "startMiB": 1, "sizeMiB": 5}, {"number": 2, "startMiB": 6, "sizeMiB": 0}]} =>
    "#,
    );
    check(
        "storage",
        "filesystems",
        r#"
        {"device": "/d", "path": "/var"}                              => [0].format missing
        {"device": "/d", "format": "zfs"}                             => [0].format invalid-value
        {"device": "/d", "format": "xfs", "label": "thirteenbytes"}   => [0].label invalid-value
        {"device": "/d", "format": "xfs", "options": ["-m", "-m"]}    =>
    "#,
    );
    check(
        "storage",
        "raid",
        r#"
        {"name": "a", "level": "1"}                                    => [0].devices missing
        {"name": "a", "level": "0", "spares": 1, "devices": ["/d"]}    => [0].spares conflict
    "#,
    );
    check(
        "storage",
        "luks",
        r#"
        {"name": "a"}                                                                    => [0].device missing
        {"name": "a", "device": "/d", "clevis": {"tang": [{"url": "http://tang"}]}}      => [0].clevis.tang[0].thumbprint missing
        {"name": "a", "device": "/d", "clevis": {"tpm2": true}, "cex": {"enabled": true}} => [0].cex conflict
    "#,
    );
}

#[test]
fn units_and_users_follow_ignitions_rules() {
    check(
        "systemd",
        "units",
        r#"
        {"name": "a"}                                                  => [0].name invalid-name
        {"name": "../a.service"}                                       => [0].name invalid-name
        {"name": "a.service", "dropins": [{"name": "a"}]}              => [0].dropins[0].name invalid-name
        {"name": "a.service", "contents": "stray\n[A]\n; c\nb=c\\\nd"} =>
        {"name": "a.service", "contents": "[A]\r\nb=c\r\n"}            =>
        {"name": "a.service", "contents": "[A]\nstray\n"}              => [0].contents invalid-unit
        {"name": "a.service", "contents": "[A] # c\n"}                 => [0].contents invalid-unit
        {"name": "a.service", "contents": "[A]\nb=c\\ \nd\n"}          => [0].contents invalid-unit
        {"name": "a.service", "contents": "[A]\r\nb=c\\\r\nd\r\n"}     => [0].contents invalid-unit
    "#,
    );
    check(
        "passwd",
        "users",
        r#"
        {}                                              => [0].name missing
        {"name": "a:0"}                                 => [0].name invalid-name
        {"name": "a", "sshAuthorizedKeys": ["k", "k"]}  => [0].sshAuthorizedKeys[1] duplicate
    "#,
    );
    let line = |length: usize| json!({"systemd": {"units": [{"name": "a.path", "contents": "#".repeat(length)}]}});
    assert_eq!(
        [2047, 2048].map(|length| errors("3.5.0", line(length)).len()),
        [0, 1]
    );
}

#[test]
fn a_file_cannot_be_where_a_unit_is_written() {
    let mut body = stored("files", json!({"path": "/etc/systemd/system/a.service"}));
    body["systemd"] = json!({"units": [{"name": "a.service", "enabled": true}]});
    assert!(errors("3.0.0", body.clone()).is_empty());
    body["systemd"]["units"][0]["contents"] = "[Unit]".into();
    assert_eq!(errors("3.0.0", body), ["storage.files[0].path conflict"]);
}

#[test]
fn every_error_is_found_in_one_run() {
    let body = json!({"storage": {"files": [{"path": "a", "mode": true}]}, "systemd": {"units": [{"name": "a"}]}});
    let expected = [
        "storage.files[0].mode wrong-type",
        "storage.files[0].path invalid-path",
        "systemd.units[0].name invalid-name",
    ];
    assert_eq!(errors("3.2.0", body), expected);
}

#[test]
fn keys_that_the_spec_lacks_are_dropped_with_a_warning() {
    let body = json!({
        "ignition": {"config": {"merge": [{"source": "data:,", "compression": "gzip"}]}},
        "kernelArguments": {"shouldExist": ["quiet"]},
        "storage": {"files": [{"Path": "/a", "filesystem": "root"}]},
    });
    let parsed = parse(&document("3.0.0", body)).unwrap();
    let kept = json!({"ignition": {"config": {"merge": [{"source": "data:,"}]}}, "storage": {"files": [{"path": "/a"}]}});
    assert_eq!(parsed.config.fields(), kept);
    let expected = [
        "kernelArguments unknown-key",
        "storage.files[0].Path key-case",
        "storage.files[0].filesystem unknown-key",
        "ignition.config.merge[0].compression unknown-key",
    ];
    assert_eq!(places(&parsed.warnings), expected);
}
