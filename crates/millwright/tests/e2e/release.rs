//! An OpenShift cluster under its release's templates: a takeover, its settings, and an upgrade.

mod daemons;
mod duties;
mod installed;

use std::path::Path;

use millwright_api::{keys, paths};
use millwright_local::Options;
use serde_json::{Value, json};

use self::daemons::roll_out;
use self::installed::{name_release, release_crds, unpack};
use crate::cluster::{BINARY, TestCluster, is_settled};
use crate::objects::{CONFIG_API, list, object, pull_secret};
use crate::shared::openshift_crds;

const VERSIONS: &str = "get co machine-config -o jsonpath={.status.versions[*].version}";

/// The controller is yet to start, and reads its templates from `folder/now`.
async fn start(mut options: Options, folder: &Path) -> TestCluster {
    options
        .controller_args
        .push(format!("--templates={}/now", folder.display()));
    TestCluster::start(options).await
}

async fn run_with(cluster: &TestCluster, folder: &Path, release: &str) {
    let _ = std::fs::remove_file(folder.join("now"));
    std::os::unix::fs::symlink(format!("{release}/templates"), folder.join("now")).unwrap();
    cluster.start_controller().await.unwrap();
}

async fn targets(cluster: &TestCluster) -> String {
    cluster
        .kubectl("get mcp master worker -o jsonpath={.items[*].spec.configuration.name}")
        .await
}

async fn shows(cluster: &TestCluster, words: &str, expected: &str) {
    let (args, last) = (
        Vec::from_iter(words.split(' ')),
        std::sync::Mutex::default(),
    );
    let passes = || async {
        let said = cluster
            .try_kubectl(&args, b"")
            .await
            .unwrap_or_else(|error| error);
        let has_it = said.contains(expected);
        *last.lock().unwrap() = said;
        Ok(has_it)
    };
    let outcome = cluster.wait(expected, passes).await;
    outcome.unwrap_or_else(|error| panic!("{error}: {}", last.into_inner().unwrap()));
}

#[tokio::test]
async fn a_takeover_settings_and_an_upgrade_with_small_templates() {
    let folder = tempfile::tempdir().unwrap();
    let cluster = start(Options::api_server(BINARY), folder.path()).await;
    installed::sample(&cluster, folder.path()).await;
    take_over(&cluster, folder.path(), "old").await;
    duties::are_done(&cluster).await;
    upgrade(&cluster, folder.path(), "new").await;

    cluster
        .millwright("install --no-wait --image registry.invalid/millwright:1")
        .await
        .unwrap();
    let pod = "get -n millwright-system deployment millwright-controller -o jsonpath={..initContainers[0].image}{..containers[0].args}";
    let pod = cluster.kubectl(pod).await;
    assert!(
        pod.starts_with("registry.invalid/operator:9.9.9") && pod.contains("--templates="),
        "{pod}"
    );
}

#[tokio::test]
#[ignore = "needs MILLWRIGHT_SHARED"]
async fn a_takeover_settings_and_an_upgrade_with_openshifts_releases() {
    let folder = tempfile::tempdir().unwrap();
    let options = Options {
        crds: openshift_crds(),
        ..Options::api_server(BINARY)
    };
    let cluster = start(options, folder.path()).await;
    ["4.18", "main"]
        .iter()
        .for_each(|release| unpack(release, folder.path()));
    installed::by_openshift(&cluster).await;
    take_over(&cluster, folder.path(), "4.18").await;
    let deletion = format!(
        "plan --templates {}/now --delete kubeletconfig/more-pods",
        folder.path().display()
    );
    assert!(
        cluster
            .millwright(&deletion)
            .await
            .unwrap()
            .contains("3 with a reboot")
    );
    let crds = Vec::from_iter(
        release_crds(&folder.path().join("main"))
            .iter()
            .map(|crd| json!(crd)),
    );
    cluster
        .try_apply(&list(&crds), "--server-side --force-conflicts")
        .await
        .unwrap();
    upgrade(&cluster, folder.path(), "main").await;
    duties::a_built_image_holds_its_pool_on_its_release(&cluster, folder.path()).await;
}

async fn take_over(cluster: &TestCluster, folder: &Path, release: &str) {
    daemons::add(cluster, "master").await;
    let before = targets(cluster).await;
    run_with(cluster, folder, release).await;
    shows(
        cluster,
        "get mc 00-worker 99-worker-generated-kubelet -o json",
        keys::FROM_TEMPLATES,
    )
    .await;
    cluster.probe().await;
    assert_eq!(targets(cluster).await, before);
    let degraded =
        r#"get co machine-config -o jsonpath={.status.conditions[?(@.type=="Degraded")]}"#;
    shows(cluster, degraded, "AsExpected").await;

    let mirrors = json!({"imageDigestMirrors": [{"source": "new.invalid/a", "mirrors": ["mirror.invalid/a"]}]});
    let kubelet = crate::objects::for_workers(
        "KubeletConfig",
        "more-pods",
        json!({"kubeletConfig": {"maxPods": 401}}),
    );
    let changes: [(Value, _, _); 3] = [
        (
            pull_secret(r#"{"auths": {"new.invalid": {"auth": "YTpi"}}}"#),
            6,
            format!("none: {}", paths::PULL_SECRET),
        ),
        (
            object(CONFIG_API, "ImageDigestMirrorSet", "new", mirrors),
            6,
            format!("reload the container runtime: {}", paths::REGISTRIES),
        ),
        (
            kubelet,
            3,
            format!("drain, reboot: {}", paths::KUBELET_CONFIG),
        ),
    ];
    for (mut change, nodes, expected) in changes {
        if change["kind"] == "Secret" {
            change["type"] = json!("kubernetes.io/dockerconfigjson");
        }
        cluster.apply(&change).await;
        assert_eq!(
            roll_out(cluster, nodes, async || {}).await,
            vec![expected; nodes]
        );
    }
}

async fn upgrade(cluster: &TestCluster, folder: &Path, release: &str) {
    let (before, maps) = (targets(cluster).await, name_release("9.9.9"));
    let file = folder.join("release.json");
    std::fs::write(&file, maps.to_string()).unwrap();
    let plan = format!(
        "plan --templates {}/{release}/templates {}",
        folder.display(),
        file.display()
    );
    let plan = cluster.millwright(&plan).await.unwrap();
    assert!(
        plan.contains("registry.invalid/os:9.9.9") && plan.contains("6 with a reboot"),
        "{plan}"
    );

    let blind = cluster
        .millwright(&format!("plan {}", file.display()))
        .await;
    assert!(blind.unwrap_err().contains("needs the release's templates"));

    cluster.apply(&maps).await;
    shows(
        cluster,
        "get co machine-config -o json",
        "lacks its templates",
    )
    .await;
    // The controller writes one object after another.
    let says_so = || async {
        let doctor = cluster.command("doctor").output().await.unwrap();
        Ok(String::from_utf8_lossy(&doctor.stdout).contains("lacks its templates"))
    };
    cluster.wait("doctor to say so", says_so).await.unwrap();
    cluster.probe().await;
    assert_eq!(targets(cluster).await, before);

    cluster.kill_controller().await.unwrap();
    run_with(cluster, folder, release).await;
    let is_unreported = async || assert!(!cluster.kubectl(VERSIONS).await.contains("9.9.9"));
    for update in roll_out(cluster, 6, is_unreported).await {
        assert!(
            update.starts_with("drain, reboot: osImageURL") && update.contains(" /etc/"),
            "{update}"
        );
    }
    shows(cluster, VERSIONS, "9.9.9 registry.invalid/operator:9.9.9").await;
    cluster.probe().await;
    for pool in ["master", "worker"] {
        assert!(is_settled(
            &cluster.pool_when(pool, "the pool", |_| true).await
        ));
    }
    cluster.assert_within_the_roles();
}
