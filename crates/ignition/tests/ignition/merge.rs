use serde_json::{Value, json};

use crate::{config, stored};

fn merged(parent: Value, child: Value) -> Value {
    config(parent).merge(config(child)).fields()
}

#[test]
fn a_file_inherits_what_still_applies() {
    let hash = format!("sha256-{}", "0".repeat(64));
    let old = json!({"source": "data:,old", "compression": "gzip", "verification": {"hash": hash}});
    let web = |headers: Value| json!({"contents": {"source": "https://a", "httpHeaders": headers}});
    let header = |name: &str| json!({"name": name, "value": "v"});
    let new = json!({"contents": {"source": "data:,new"}});
    for (parent, child, expected) in [
        (
            json!({"mode": 1, "overwrite": false}),
            json!({"mode": 0}),
            json!({"mode": 0, "overwrite": false}),
        ),
        (
            json!({"contents": old}),
            json!({"mode": 1}),
            json!({"contents": old, "mode": 1}),
        ),
        (json!({"contents": old}), new.clone(), new.clone()),
        (web(json!([header("a")])), new.clone(), new.clone()),
        (
            web(json!([header("a"), header("b")])),
            web(json!([{"name": "a"}, header("c")])),
            web(json!([header("b"), header("c")])),
        ),
        (
            json!({"user": {"id": 1}}),
            json!({"user": {"name": "a"}}),
            json!({"user": {"name": "a"}}),
        ),
        (
            json!({"append": [old]}),
            json!({"append": [old]}),
            json!({"append": [old, old]}),
        ),
    ] {
        let file = |mut fields: Value| {
            fields["path"] = "/a".into();
            stored("files", fields)
        };
        assert_eq!(merged(file(parent), file(child)), file(expected));
    }
}

#[test]
fn a_child_evicts_from_the_sibling_list() {
    let link = stored("links", json!({"path": "/a", "target": "b"}));
    assert_eq!(
        merged(
            stored("files", json!({"path": "/a", "mode": 1})),
            link.clone()
        ),
        link
    );
    let arguments = |wanted: &[&str], unwanted: &[&str]| json!({"kernelArguments": {"shouldExist": wanted, "shouldNotExist": unwanted}});
    assert_eq!(
        merged(arguments(&["a", "b"], &["c"]), arguments(&["c"], &["a"])),
        arguments(&["b", "c"], &["a"])
    );
}

#[test]
fn partitions_match_by_number_or_else_by_label() {
    let disk =
        |partitions: Value| stored("disks", json!({"device": "/d", "partitions": partitions}));
    let parent = disk(json!([{"number": 1, "label": "a"}, {"label": "b", "sizeMiB": 1}]));
    let child =
        disk(json!([{"label": "1"}, {"label": "b", "sizeMiB": 0}, {"number": 1, "label": "c"}]));
    assert_eq!(
        merged(parent, child),
        disk(json!([{"number": 1, "label": "c"}, {"label": "b", "sizeMiB": 0}, {"label": "1"}]))
    );
}
