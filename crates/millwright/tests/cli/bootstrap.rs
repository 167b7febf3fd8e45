mod parity;
mod scripts;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use kube::ResourceExt;
use millwright_api::{MachineConfig, MachineConfigPool, keys};
use millwright_generate::Digests;
use millwright_yaml as yaml;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::folder::{Folder, Run};

const SETTINGS: &str = include_str!("../../../../examples/cluster-settings.yaml");
const PULL_SECRET: &str = r#"{"auths": {"r.example": {"auth": "bWU6aHVudGVyMg=="}}}"#;
const POOL: &str = "apiVersion: machineconfiguration.openshift.io/v1\nkind: MachineConfigPool\nspec: {}\nmetadata: ";

/// A working folder, with manifests in `in` and the pull secret in `pull.json`.
struct Site(Folder);

impl std::ops::Deref for Site {
    type Target = Folder;

    fn deref(&self) -> &Folder {
        &self.0
    }
}

impl Site {
    fn new(settings: &str) -> Self {
        let site = Self(Folder::new());
        site.write("in/settings.yaml", settings);
        site.write("pull.json", PULL_SECRET);
        site
    }

    /// What it printed and its warnings, or if it exits 1, its errors.
    fn run(&self, words: &str) -> Result<(String, String), String> {
        let Run { code, out, err } = self.0.run(words);
        match code {
            0 => Ok((out, err)),
            1 => Err(err),
            _ => panic!("{err}"),
        }
    }

    fn bootstrap(&self) -> Result<(String, String), String> {
        self.run("bootstrap --manifest-dir in --dest-dir out --pull-secret pull.json")
    }

    fn read<K: DeserializeOwned>(&self, name: &str) -> K {
        let documents = yaml::read(name, &fs::read(self.path(name)).unwrap()).unwrap();
        documents[0].decode().unwrap().object
    }

    fn rendered(&self, pool: &str) -> MachineConfig {
        let pool: MachineConfigPool = self.read(&format!("out/machine-pools/{pool}.yaml"));
        assert_eq!(pool.target(), pool.reached());
        self.read(&format!(
            "out/machine-configs/{}.yaml",
            pool.target().unwrap()
        ))
    }

    fn digests(&self) -> Digests {
        Digests::parse(&self.rendered("worker").annotations()[keys::INPUTS]).unwrap()
    }

    fn written(&self) -> Vec<String> {
        let walk = walkdir::WalkDir::new(self.path("out")).sort_by_file_name();
        let files = walk
            .into_iter()
            .map(Result::unwrap)
            .filter(|it| it.file_type().is_file());
        files
            .map(|it| {
                it.path()
                    .strip_prefix(self.path("out"))
                    .unwrap()
                    .display()
                    .to_string()
            })
            .collect()
    }
}

fn secret(json: &str) -> String {
    let metadata = json!({"name": "pull-secret", "namespace": "openshift-config"});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {".dockerconfigjson": json}}).to_string()
}

#[test]
fn the_folder_has_openshifts_layout_and_nothing_of_an_earlier_run() {
    let site = Site::new(&SETTINGS.replace("3128", "8080"));
    site.write("in/pool.yaml", format!("{POOL}{{name: infra}}"));
    site.bootstrap().unwrap();
    assert!(site.path("out/machine-pools/infra.yaml").exists());

    site.write("in/settings.yaml", SETTINGS);
    site.write("in/pool.yaml", "{apiVersion: config.openshift.io/v1, kind: APIServer, metadata: {name: cluster}, spec: {}}");
    site.write("out/machine-configs/mine.yaml", "");
    let printed = site.bootstrap().unwrap();
    let [master, worker] = ["master", "worker"].map(|it| site.rendered(it).name_any());
    assert_eq!(
        printed,
        (
            format!("master: {master}\nworker: {worker}\n"),
            String::new()
        )
    );
    let worker = format!("machine-configs/{worker}.yaml");
    assert_eq!(
        site.written(),
        [
            "api-server/api-server.yaml",
            "controller-config/machine-config-controller.yaml",
            "machine-configs/mine.yaml",
            &format!("machine-configs/{master}.yaml"),
            &worker,
            "machine-pools/master.yaml",
            "machine-pools/worker.yaml",
            "secrets/config-server-tokens.yaml",
        ]
    );
    assert_eq!(
        site.path("out")
            .join(worker)
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o077,
        0
    );
}

#[test]
fn the_token_outlasts_another_run_and_a_rotation_reaches_the_user_data() {
    let site = Site::new(SETTINGS);
    assert!(
        site.run("token rotate --bootstrap-dir in")
            .unwrap_err()
            .contains("is no folder that")
    );
    let ca = rcgen::generate_simple_self_signed([]).unwrap().cert.pem();
    let metadata = json!({"name": "root-ca", "namespace": "kube-system"});
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"ca.crt": ca}});
    site.write("in/ca.json", map.to_string());
    let token = || {
        let token = site
            .run("token print --pool worker --bootstrap-dir out")
            .unwrap()
            .0
            .trim()
            .to_owned();
        let path = site.path("out/user-data/worker.ign");
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0);
        assert!(
            fs::read_to_string(path)
                .unwrap()
                .contains(&format!(r#""Bearer {token}""#))
        );
        token
    };
    let printed = site.bootstrap().unwrap();
    let first = token();
    site.bootstrap().unwrap();
    assert_eq!(token(), first);

    let said = site.run("token rotate --bootstrap-dir out").unwrap().0;
    assert_eq!(
        said,
        "Made a new token. The one before works for another 24h.\n"
    );
    assert!(token() != first && !format!("{printed:?}").contains(&first));

    assert!(
        !fs::read_to_string(site.path("out/user-data/master.ign"))
            .unwrap()
            .contains(&token())
    );

    // An earlier version put its one token into the user data of every pool.
    let (shared, file) = ("0".repeat(64), "out/secrets/config-server-tokens.yaml");
    let data = json!({"version": "1", "token": shared, "previous": ""});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "stringData": data});
    site.write(file, secret.to_string());
    let printed = || site.run("token print --bootstrap-dir out").unwrap().0;
    assert_eq!(printed().trim(), shared);
    site.bootstrap().unwrap();
    assert!(printed().trim() != shared && token() != shared);

    fs::remove_file(site.path("in/ca.json")).unwrap();
    site.bootstrap().unwrap();
    assert!(!site.path("out/user-data/worker.ign").exists());
}

#[test]
fn render_agrees_and_the_pull_secret_may_come_in_any_form() {
    let site = Site::new(SETTINGS);
    site.bootstrap().unwrap();
    let first = site.rendered("master");

    site.write("pull.json", secret(PULL_SECRET));
    site.bootstrap().unwrap();
    assert_eq!(site.rendered("master"), first);

    site.write("in/secret.json", secret(PULL_SECRET));
    site.run("bootstrap --manifest-dir in --dest-dir out")
        .unwrap();
    assert_eq!(site.rendered("master"), first);
    let (out, _) = site.run("render --pool master -o json in").unwrap();
    assert_eq!(serde_json::from_str::<MachineConfig>(&out).unwrap(), first);
}

#[test]
fn results_within_the_folder_of_manifests_are_not_read_back() {
    let site = Site::new(SETTINGS);
    let run = |dest: &str| site.run(&format!("bootstrap --manifest-dir in --dest-dir {dest}"));
    run("in/out").unwrap();
    site.write("in/settings.yaml", SETTINGS.rsplit_once("---").unwrap().0);
    assert_eq!(run("in/out").unwrap(), {
        fs::remove_dir_all(site.path("in/out")).unwrap();
        run("out").unwrap()
    });
    assert!(
        run("in/")
            .unwrap_err()
            .contains("must not be the folder of manifests")
    );
}

#[test]
fn the_digests_name_the_input_that_differs() {
    let extra = format!(
        "{SETTINGS}---\n{}",
        include_str!("../../../../examples/chrony.yaml")
    );
    let name = yaml::read("", extra.as_bytes()).unwrap()[3].value()["metadata"]["name"]
        .as_str()
        .unwrap()
        .to_owned();
    let site = Site::new(SETTINGS);
    site.bootstrap().unwrap();
    let before = site.digests();
    for (settings, expected) in [
        (SETTINGS.replace("3128", "8080"), vec!["Proxy cluster"]),
        (SETTINGS.replace("10.128", "10.64"), vec!["Network cluster"]),
        (
            SETTINGS.replace("api-int", "api"),
            vec!["Infrastructure cluster"],
        ),
        (
            SETTINGS.replace("  name: cluster", "  name: cluster\n  labels: {a: b}"),
            vec![],
        ),
        (
            format!("{SETTINGS}status: {{noProxy: '.svc,10.128.0.0/14'}}"),
            vec![],
        ),
        (extra, vec![&format!("MachineConfig {name}")]),
    ] {
        site.write("in/settings.yaml", settings);
        site.bootstrap().unwrap();
        assert_eq!(before.differing(&site.digests()), expected);
    }
}

#[test]
fn bad_input_is_named_by_its_line_with_no_secret_and_nothing_is_written() {
    let proxy = |url| SETTINGS.replace("http://proxy.example.com:3128", url);
    for (file, text, expected) in [
        (
            "in/settings.yaml",
            proxy("me:hunter2@proxy"),
            "in/settings.yaml:27: spec.httpsProxy: is not a URL",
        ),
        (
            "in/settings.yaml",
            proxy("[hunter2]"),
            "in/settings.yaml:27: spec.httpsProxy: must be a string",
        ),
        (
            "in/settings.yaml",
            SETTINGS.replace("/16", ""),
            "in/settings.yaml:17: spec.serviceNetwork[0]: is not a CIDR",
        ),
        (
            "in/settings.yaml",
            SETTINGS.replace("io/v1", "io/v2"),
            "in/settings.yaml:2: apiVersion: must be config.openshift.io/v1",
        ),
        (
            "in/settings.yaml",
            String::new(),
            "in: holds no Infrastructure",
        ),
        (
            "in/twice.yaml",
            proxy("http://other"),
            "is also the name of a different object, at in/settings.yaml:25",
        ),
        (
            "in/pool.yaml",
            format!("{POOL}{{name: ../../up}}"),
            "in/pool.yaml:4: metadata.name: must be made of",
        ),
        (
            "pull.json",
            r#"{"auths": "hunter2"}"#.into(),
            "pull.json: has no object \"auths\"",
        ),
        (
            "pull.json",
            r#"{"auths": {"hunter2"#.into(),
            "pull.json:1: ",
        ),
        (
            "pull.json",
            secret("hunter2"),
            "pull.json:1: stringData..dockerconfigjson: is not JSON",
        ),
        (
            "pull.json",
            String::new(),
            "pull.json: must hold one pull secret",
        ),
    ] {
        let site = Site::new(SETTINGS);
        site.write(file, text);
        let error = site.bootstrap().unwrap_err();
        assert!(
            error.contains(expected) && !error.contains("hunter2"),
            "{expected}: {error}"
        );
        assert!(!site.path("out").exists());
    }
}

#[test]
fn a_setting_that_has_no_effect_is_warned_of() {
    let other_network = "{apiVersion: operator.openshift.io/v1, kind: Network, metadata: {name: cluster}, spec: {serviceNetwork: 1}}";
    for (settings, expected) in [
        (
            SETTINGS.replace("kind: Proxy", "kind: Novelty"),
            ":23: kind: is not a known kind",
        ),
        (
            SETTINGS.replace("noProxy", "noproxy"),
            "spec.noproxy: is not a known key",
        ),
        (
            SETTINGS.replace(
                "Proxy\nmetadata:\n  name: cluster",
                "Proxy\nmetadata:\n  name: mine",
            ),
            "is not cluster, so the object has no effect",
        ),
        (SETTINGS.rsplit_once("---").unwrap().1.into(), ""),
        (
            format!(
                "{SETTINGS}---\n{{apiVersion: v1, kind: Secret, metadata: {{name: pull-secret}}}}"
            ),
            "is not openshift-config",
        ),
        (format!("{SETTINGS}---\n{other_network}"), ""),
    ] {
        let (_, warnings) = Site::new(&settings).run("render --pool worker in").unwrap();
        assert!(
            warnings.contains(expected) && warnings.is_empty() == expected.is_empty(),
            "{expected}: {warnings}"
        );
    }
}

#[test]
fn a_stored_config_is_used_in_the_place_of_a_generated_one() {
    let site = Site::new(SETTINGS);
    let metadata = json!({"name": "00-worker", "labels": {keys::ROLE: "worker"}, "annotations": {keys::GENERATED_BY: "4.18"}});
    let stored = json!({"apiVersion": "machineconfiguration.openshift.io/v1", "kind": "MachineConfig", "metadata": metadata, "spec": {"kernelArguments": ["theirs"]}});
    site.write("in/stored.json", stored.to_string());
    let (out, warnings) = site.run("render --pool worker in").unwrap();
    assert!(
        out.contains("theirs") && !out.contains("path: /etc/mco/proxy.env"),
        "{warnings}"
    );
    assert!(
        site.run("render --pool master in")
            .unwrap()
            .0
            .contains("path: /etc/mco/proxy.env")
    );
}
