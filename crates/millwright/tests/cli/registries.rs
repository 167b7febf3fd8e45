//! The kubelet's and the runtime's settings, judged by skopeo and tried on other people's manifests.

use std::path::PathBuf;
use std::process::Command;

use millwright_yaml as yaml;
use serde_json::{Value, json};

use crate::folder::Folder;
use crate::setting;

/// Runs millwright on an Infrastructure and these objects. Gives its success and its standard error.
pub(crate) fn millwright(folder: &Folder, arguments: &str, objects: &[Value]) -> (bool, String) {
    let network = setting("Network", json!({"serviceNetwork": ["172.30.0.0/16"]}));
    let all = [setting("Infrastructure", json!({})), network]
        .into_iter()
        .chain(objects.to_vec());
    folder.write("in.json", String::from_iter(all.map(|it| it.to_string())));
    let run = folder.run(&format!("{arguments} in.json"));
    assert!(matches!(run.code, 0..=2), "{}", run.err);
    (run.code == 0, run.err)
}

/// What skopeo logs when it copies the image on a machine with these settings. Every registry is a
/// port of this test's own on which nothing listens, so the log shows what was tried.
fn pull(objects: &[Value], image: &str) -> String {
    let folder = Folder::new();
    std::fs::create_dir(folder.path("root")).unwrap();
    let (is_applied, complaint) = millwright(&folder, "apply --root root --pool worker", objects);
    assert!(is_applied, "{complaint}");
    let mut skopeo = Command::new("skopeo");
    skopeo
        .current_dir(folder.path(""))
        .env_clear()
        .env("HOME", folder.path(""));
    skopeo.args(["--debug", "--policy", "root/etc/containers/policy.json"]);
    skopeo.args(["--registries-conf", "root/etc/containers/registries.conf"]);
    skopeo.args(["copy", &format!("docker://{image}"), "dir:copy"]);
    let output = skopeo.output().expect("this test needs skopeo");
    assert!(matches!(output.status.code(), Some(0..=2)), "{skopeo:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn skopeo_accepts_the_registries_and_the_policy_and_does_as_they_say() {
    let port = tokio::net::TcpSocket::new_v4().unwrap();
    port.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let host = port.local_addr().unwrap().to_string();
    let mirrors = |list: &[&str]| {
        let mirrors = Vec::from_iter(list.iter().map(|it| format!("{host}/{it}")));
        json!([{"source": format!("{host}/source"), "mirrors": mirrors, "mirrorSourcePolicy": "NeverContactSource"}])
    };
    let lists = json!({
        "insecureRegistries": [format!("{host}/source/app"), "*.lab.invalid"],
        "blockedRegistries": [format!("{host}/bad"), "*.bad.invalid"],
        "containerRuntimeSearchRegistries": [host],
    });
    let objects = [
        setting(
            "ImageDigestMirrorSet",
            json!({"imageDigestMirrors": mirrors(&["first", "alternate"])}),
        ),
        setting(
            "ImageTagMirrorSet",
            json!({"imageTagMirrors": mirrors(&["tags"])}),
        ),
        setting("Image", json!({"registrySources": lists})),
    ];
    let digest = format!("@sha256:{}", "0".repeat(64));
    for (image, expected) in [
        (
            format!("source/app{digest}"),
            &["first", "alternate", "source"][..],
        ),
        ("source/app:1".into(), &["tags", "source"]),
        ("bad/app:1".into(), &["bad"]),
    ] {
        let log = pull(&objects, &format!("{host}/{image}"));
        let attempts = log.lines().filter(|it| it.contains("Trying to access"));
        assert_eq!(
            Vec::from_iter(attempts.filter_map(|it| it.split('/').nth(1))),
            expected,
            "{log}"
        );
        assert!(log.contains("is blocked in"), "{log}");
    }
    let allowed = json!({"registrySources": {"allowedRegistries": [host, "*.lab.invalid", "lab.invalid/app:1"]}});
    let log = pull(&[setting("Image", allowed)], &format!("{host}/app:1"));
    assert!(log.contains("connection refused"), "{log}");
}

#[test]
#[ignore = "needs MILLWRIGHT_SHARED"]
fn each_public_manifest_renders_or_is_refused_at_a_field() {
    const KINDS: [&str; 5] = [
        "KubeletConfig",
        "ContainerRuntimeConfig",
        "ImageDigestMirrorSet",
        "ImageTagMirrorSet",
        "ImageContentSourcePolicy",
    ];
    let shared =
        PathBuf::from(std::env::var_os("MILLWRIGHT_SHARED").expect("MILLWRIGHT_SHARED is not set"));
    let (folder, mut verdicts) = (Folder::new(), [0, 0]);
    let entries = walkdir::WalkDir::new(shared.join("conformance/manifests")).sort_by_file_name();
    for path in entries
        .into_iter()
        .map(|it| it.unwrap().into_path())
        .filter(|it| it.is_file())
    {
        let documents = yaml::read("manifest", &std::fs::read(&path).unwrap()).unwrap_or_default();
        for document in documents
            .iter()
            .filter(|it| KINDS.contains(&it.kind().unwrap_or_default()))
        {
            let mut object = document.value().clone();
            // Some are templates, whose metadata is filled in before an API server sees them.
            object["metadata"]["name"] = json!("example");
            object["metadata"]["ownerReferences"] = json!([]);
            // The pools that they were written for are not among them.
            if let Some(selector) = object.pointer_mut("/spec/machineConfigPoolSelector") {
                *selector = json!({"matchLabels": {millwright_api::keys::BUILT_IN: ""}});
            }
            let (is_rendered, said) = millwright(&folder, "render --pool worker", &[object]);
            print!("{}: {is_rendered}\n{said}", path.display());
            assert!(
                is_rendered || said.contains("spec") || said.contains("metadata"),
                "{said}"
            );
            verdicts[usize::from(is_rendered)] += 1;
        }
    }
    println!("{} refused and {} rendered", verdicts[0], verdicts[1]);
    assert!(verdicts[1] > 5 * verdicts[0]);
}
