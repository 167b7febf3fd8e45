//! Kustomizations, built by a real kubectl.

use millwright_local::Peer;

use crate::folder::Folder;

fn config(name: &str) -> String {
    format!(
        "apiVersion: machineconfiguration.openshift.io/v1\nkind: MachineConfig\nmetadata:\n  name: {name}\n  labels: {{machineconfiguration.openshift.io/role: worker}}\nspec: {{kernelArguments: [{name}]}}\n"
    )
}

#[tokio::test]
async fn a_kustomization_is_built_once_and_never_read_as_loose_files() {
    let (folder, tools) = (Folder::new(), Peer::Kubectl.fetch().await.unwrap());
    folder
        .write("all/base/kustomization.yaml", "resources: [a.yaml]")
        .write("all/base/a.yaml", config("a"))
        .write(
            "all/site/Kustomization",
            "resources: [../base, namespace.yaml]\npatches: [{path: patch.yaml}]",
        )
        .write(
            "all/site/namespace.yaml",
            "{apiVersion: v1, kind: Namespace, metadata: {name: other}}",
        )
        .write(
            "all/site/patch.yaml",
            config("a").replace("[a]", "[patched]"),
        )
        .write("all/site/unlisted.yaml", config("unlisted"))
        .write("all/loose.yaml", config("loose"));
    for (path, expected) in [
        ("all/site", &["patched"][..]),
        ("all/site/Kustomization", &["patched"]),
        ("all", &["patched", "loose"]),
    ] {
        let run = folder.run_with_path(&format!("render --pool worker -o json {path}"), &tools);
        assert_eq!(
            run.json()["spec"]["kernelArguments"],
            serde_json::json!(expected)
        );
    }
    let built = folder.run_with_path("build all", &tools).out;
    assert!(built.find("kind: Namespace").unwrap() < built.find("kind: MachineConfig").unwrap());

    folder.write("all/base/a.bu", "variant: fcos\nversion: 1.5.0");
    let run = folder.run_with_path("build all", &tools);
    assert!(
        run.out == built && run.err.contains("a.yaml:4: metadata.name: is out of date"),
        "{}",
        run.err
    );

    let run = folder.run_with_path("build all/site", "");
    assert!(
        run.code == 1 && run.err.contains("needs kustomize or kubectl"),
        "{}",
        run.err
    );
    folder.write("all/base/kustomization.yaml", "resources: [gone.yaml]");
    let run = folder.run_with_path("build all", &tools);
    assert!(
        run.out.is_empty() && run.err.contains("gone.yaml"),
        "{}",
        run.err
    );
    let run = folder
        .write("stdin", "kind: Kustomization")
        .run("validate -");
    assert!(
        run.code == 1 && run.out.contains("only as a folder"),
        "{}",
        run.out
    );
}
