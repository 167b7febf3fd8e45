//! Must-gathers made for the tests, and the benchmark on large ones.

use serde_json::{Value, json};

use super::cluster::{OLD, healthy, machine, node, rendered, with};
use super::{Folder, files};

pub(super) const LOG: &str = "g/image/namespaces/openshift-machine-config-operator/pods/machine-config-controller-1/machine-config-controller/machine-config-controller/logs/current.log";

/// Lays the objects out as a must-gather in the folder `g`. Of two for one file, the last stays.
pub(super) fn gather(objects: &[Value]) -> Folder {
    let folder = Folder::new();
    folder.write(
        "g/timestamp",
        "2026-03-05 12:58:00.5 +0100 CET m=+0.1\n2026-03-05 13:01:00.5 +0100 CET m=+180.1\n",
    );
    for object in objects {
        let text = |pointer| {
            object
                .pointer(pointer)
                .and_then(Value::as_str)
                .unwrap_or_default()
        };
        let group = text("/apiVersion")
            .split_once('/')
            .map_or("core", |it| it.0);
        let plural = format!("{}s", text("/kind").to_lowercase()).replace("xys", "xies");
        let name = match (text("/metadata/namespace"), group) {
            ("", _) => format!(
                "cluster-scoped-resources/{group}/{plural}/{}",
                text("/metadata/name")
            ),
            (namespace, "core") => format!("namespaces/{namespace}/core/{plural}"),
            (namespace, _) => format!(
                "namespaces/{namespace}/{group}/{plural}/{}",
                text("/metadata/name")
            ),
        };
        folder.objects(
            &format!("g/image/{name}.yaml"),
            std::slice::from_ref(object),
        );
    }
    folder
}

/// For each step of `scale`: 3,600 files and 80 MB, with 6 nodes, their machines and 20 rendered configs.
fn large(scale: usize) -> Folder {
    let image = json!({"names": ["registry.example.com/release@sha256:".to_owned() + &"0".repeat(64)], "sizeBytes": 1});
    let names = Vec::from_iter((0..50).map(|it| format!("/etc/file-{it}")));
    let text = "x".repeat(1300);
    let spec = files(&Vec::from_iter(names.iter().map(|it| (&**it, &*text))));
    let mut objects = healthy();
    for index in 0..6 * scale {
        objects.push(with(
            node(&format!("n{index}"), "worker", "a", OLD),
            json!({"status": {"images": vec![&image; 50]}}),
        ));
        objects.push(machine(&format!("n{index}"), "Running", json!({})));
    }
    objects.extend(
        (0..20 * scale).map(|it| rendered(&format!("rendered-worker-{it:032x}"), spec.clone())),
    );
    let folder = gather(&objects);
    folder.write(
        LOG,
        "I0305 09:00:00.100000       1 node_controller.go:1] Pool worker is at rest\n"
            .repeat(25_000 * scale),
    );
    let filler = "- key: value\n".repeat(1600);
    for index in 0..3570 * scale {
        let file = ["pod.yaml", "app/app/logs/current.log"][index % 2];
        folder.write(
            &format!(
                "g/image/namespaces/n{}/pods/p{}/{file}",
                index / 50,
                index / 2
            ),
            &filler,
        );
    }
    folder
}

#[test]
#[ignore = "a benchmark, which writes 880 MB"]
fn benchmark() {
    for scale in [1, 10] {
        let folder = large(scale);
        let time = |_| {
            let start = std::time::Instant::now();
            assert_eq!(folder.run("doctor g").code, 0);
            start.elapsed()
        };
        let best = (0..3).map(time).min().unwrap();
        let files = walkdir::WalkDir::new(folder.path(""))
            .into_iter()
            .map(|it| it.unwrap().metadata().unwrap());
        let sizes = Vec::from_iter(files.filter(|it| it.is_file()).map(|it| it.len()));
        println!(
            "{} files, {} MB: {best:.2?}",
            sizes.len(),
            sizes.iter().sum::<u64>() / 1_000_000
        );
    }
}
