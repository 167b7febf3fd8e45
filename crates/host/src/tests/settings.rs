//! Cluster settings on machines that an administrator has set up, each in another way.

use millwright_api::MachineConfig;
use millwright_api::node_info::NodeInfo;
use millwright_render::node_settings::{self as settings, encode, set_node_info};
use serde_json::{Value, json};

use super::folder::{Folder, Part, config, file};

const CONFIG: &str = "/etc/containerd/config.toml";
const HOSTS: &str = "/etc/containerd/certs.d/r.test/hosts.toml";
const LOGINS: &str = "/var/lib/kubelet/config.json";

fn on(runtime: &str, version: &str, parts: impl IntoIterator<Item = Part>) -> MachineConfig {
    let info = json!({
        "trustAnchors": "/etc/pki/ca-trust/source/anchors",
        "kubelet": {"unit": "kubelet.service", "version": "1.33.4", "rootDir": "/var/lib/kubelet", "configDir": "/etc/k.d"},
        "runtime": {"name": runtime, "unit": "runtime.service", "version": version, "config": CONFIG, "noProxy": "a.test, $b"},
    });
    let mut config = config(parts);
    set_node_info(&mut config, || {
        serde_json::from_value::<NodeInfo>(info).unwrap()
    });
    config
}

fn mirror(is_never_contacted: bool) -> Part {
    let urls = ["https://m.test", "https://r.test"].map(|url| json!([url, {}]));
    let host = json!({"endpoints": urls[..if is_never_contacted { 1 } else { 2 }], "isNeverContacted": is_never_contacted});
    file(
        settings::REGISTRIES,
        &encode(&json!({"hosts": {"r.test": host}})),
    )
}

fn runtime(field: &str, value: &str) -> Part {
    file(&format!("{}{field}", settings::RUNTIME), &encode(&value))
}

fn pull_secret() -> Part {
    file(
        settings::PULL_SECRET,
        r#"{"auths": {"m.test": {"auth": "YTpi"}}}"#,
    )
}

fn table(folder: &Folder, path: &str) -> Value {
    json!(folder.read(path).parse::<toml::Table>().unwrap())
}

/// Applies the config, and after `look` sees that its withdrawal leaves the machine as it was.
fn while_applied(folder: &Folder, applied: &MachineConfig, look: impl FnOnce()) {
    let before = folder.tree();
    folder.apply(applied);
    look();
    assert_eq!(folder.open().drift(applied).unwrap(), []);
    folder.apply(&config([]));
    assert_eq!(folder.tree(), before);
}

#[test]
fn containerd_is_told_in_the_format_and_the_file_that_it_reads() {
    let (old, images, pods) = (
        "io.containerd.grpc.v1.cri",
        "io.containerd.cri.v1.images",
        "io.containerd.cri.v1.runtime",
    );
    let import = "/etc/containerd/conf.d/gpu.toml";
    for (version, text, at, tables) in [
        ("1.7.24", None, CONFIG, [old, old]),
        (
            "1.7.24",
            Some("disabled_plugins = []"),
            CONFIG,
            ["cri", "cri"],
        ),
        (
            "1.7.24",
            Some("\u{feff}version = 2\r\n# note\r\n"),
            CONFIG,
            [old, old],
        ),
        (
            "1.7.24",
            Some("version = 2\nimports = ['conf.d/*.toml']\n"),
            import,
            [old, old],
        ),
        (
            "2.1.4",
            Some(
                "version = 3\n[plugins.'io.containerd.cri.v1.images'.registry]\nconfig_path = '/etc/containerd/certs.d:/b'\n",
            ),
            CONFIG,
            [images, pods],
        ),
    ] {
        let folder = Folder::new();
        folder.write("/usr/bin/crun", "");
        folder.write(
            import,
            &format!("version = 2\n[plugins.'{old}']\nsandbox_image = 'a'\n"),
        );
        text.map(|text| folder.write(CONFIG, text));
        let parts = [
            mirror(false),
            runtime("logLevel", "debug"),
            runtime("defaultRuntime", "crun"),
        ];
        while_applied(&folder, &on("containerd", version, parts), || {
            assert_eq!(table(&folder, CONFIG)["debug"]["level"], "debug");
            let plugins = &table(&folder, at)["plugins"];
            assert_eq!(
                plugins[tables[0]]["registry"]["config_path"],
                "/etc/containerd/certs.d"
            );
            assert_eq!(
                plugins[tables[1]]["containerd"]["runtimes"]["runc"]["options"]["BinaryName"],
                "crun"
            );
        });
    }
}

#[test]
fn the_administrator_may_edit_containerds_config_meanwhile() {
    let (folder, applied) = (Folder::new(), on("containerd", "1.7.24", [mirror(false)]));
    folder.write(CONFIG, "version = 2\n").apply(&applied);
    folder.write(CONFIG, &format!("oom_score = 1\n{}", folder.read(CONFIG)));
    assert_eq!(folder.open().drift(&applied).unwrap(), []);
    folder.apply(&config([]));
    assert_eq!(folder.read(CONFIG), "oom_score = 1\nversion = 2\n");
}

#[test]
fn our_mirror_goes_before_the_administrators_which_keep_their_order_and_their_cas() {
    let folder = Folder::new();
    folder.write(
        HOSTS,
        "# theirs\r\n[host.'https://z.test']\r\nca = 'z.crt'\r\n[host.'https://a.test']\r\n",
    );
    for (is_barred, last) in [(false, "https://r.test"), (true, "https://a.test")] {
        while_applied(
            &folder,
            &on("containerd", "1.7.24", [mirror(is_barred), pull_secret()]),
            || {
                let (text, hosts) = (folder.read(HOSTS), table(&folder, HOSTS));
                assert!(text.find("m.test") < text.find("z.test"), "{text}");
                assert_eq!(
                    (&hosts["server"], text.contains("//r.test")),
                    (&json!(last), !is_barred)
                );
                assert_eq!(
                    hosts["host"]["https://z.test"],
                    json!({"ca": "/etc/containerd/certs.d/r.test/z.crt"})
                );
                assert_eq!(
                    hosts["host"]["https://m.test"]["header"]["authorization"],
                    "Basic YTpi"
                );
                assert_eq!(folder.mode(HOSTS), 0o600);
            },
        );
    }
}

#[test]
fn crio_on_red_hat_gets_every_setting_beside_its_own() {
    let folder = Folder::new();
    folder
        .write(
            "/root/.docker/config.json",
            r#"{"auths": {"theirs.test": {}}}"#,
        )
        .write("/etc/containers/certs.d/r.test/ca.crt", "theirs");
    let parts = [
        mirror(false),
        pull_secret(),
        file(&format!("{}r.test.crt", settings::REGISTRY_CAS), "ours"),
        file(
            settings::TRUST_BUNDLE,
            "a-----END CERTIFICATE-----\nb-----END CERTIFICATE-----\n",
        ),
        file(
            settings::PROXY,
            "HTTP_PROXY=\"http://p.test\"\nNO_PROXY=\"localhost\"\n",
        ),
        file(settings::KUBELET, &encode(&json!({"maxPods": 9}))),
    ];
    while_applied(&folder, &on("cri-o", "1.33.1", parts), || {
        for (path, text) in [
            (LOGINS, r#""theirs.test":{}"#),
            (LOGINS, "m.test"),
            ("/etc/crio/crio.conf.d/00-millwright-logins", LOGINS),
            ("/etc/containers/certs.d/r.test/millwright.crt", "ours"),
            ("/etc/pki/ca-trust/source/anchors/millwright-1.crt", "b---"),
            (
                millwright_api::paths::PROXY,
                "NO_PROXY=\"a.test,localhost\"",
            ),
            (
                "/etc/systemd/system/runtime.service.d/90-millwright-proxy.conf",
                "EnvironmentFile",
            ),
            ("/etc/k.d/90-millwright.conf", "\"maxPods\": 9"),
        ] {
            assert!(
                folder.read(path).contains(text),
                "{path}: {}",
                folder.read(path)
            );
        }
        assert!(!folder.has("/etc/containerd"));
    });
}

#[test]
fn a_file_that_cannot_be_added_to_and_a_missing_runtime_are_refused_with_nothing_written() {
    for (path, text, part) in [
        (CONFIG, "[broken", mirror(false)),
        (HOSTS, "server =", mirror(false)),
        (LOGINS, "[]", pull_secret()),
        ("/usr/bin/runc", "", runtime("defaultRuntime", "crun")),
    ] {
        let folder = Folder::new();
        let said = folder
            .write(path, text)
            .refusals(&on("containerd", "1.7.24", [part]))
            .concat();
        assert!(
            said.contains(path) || said.contains("no program \"crun\""),
            "{said}"
        );
    }
}

#[test]
fn an_import_with_no_version_gets_the_key_if_it_has_the_table() {
    let (folder, import) = (Folder::new(), "/etc/containerd/gpu.toml");
    folder.write(CONFIG, "version = 2\nimports = ['gpu.toml']\n");
    folder.write(
        import,
        "[plugins.'io.containerd.grpc.v1.cri']\nsandbox_image = 'a'\n",
    );
    while_applied(
        &folder,
        &on("containerd", "1.7.24", [mirror(false)]),
        || {
            assert!(
                folder.read(import).contains("config_path")
                    && !folder.read(CONFIG).contains("config_path")
            );
        },
    );
}

#[test]
fn an_administrator_can_change_their_logins_beside_ours() {
    let (folder, applied) = (Folder::new(), on("containerd", "1.7.24", [pull_secret()]));
    folder.write(
        LOGINS,
        "{\r\n \"auths\": {\"m.test\": {}, \"theirs.test\": {\"auth\": \"old\"}}}",
    );
    while_applied(&folder, &applied, || assert_eq!(folder.mode(LOGINS), 0o600));

    folder.apply(&applied);
    folder.write(LOGINS, &folder.read(LOGINS).replace("\"old\"}", "\"new\"}"));
    folder.chmod(LOGINS, 0o600);
    assert_eq!(folder.open().drift(&applied).unwrap(), []);
    folder.apply(&config([]));
    let left: Value = serde_json::from_str(&folder.read(LOGINS)).unwrap();
    assert_eq!(
        left,
        json!({"auths": {"m.test": {}, "theirs.test": {"auth": "new"}}})
    );

    folder.apply(&applied);
    folder.write(LOGINS, r#"{"auths": {"other.test": {}}}"#);
    folder.apply(&applied);
    assert!(
        ["other.test", "YTpi"]
            .iter()
            .all(|text| folder.read(LOGINS).contains(text))
    );
}

#[test]
fn a_mirrors_login_stands_for_its_source_only_where_that_is_never_asked() {
    for (is_inline, expected) in [(false, true), (true, false)] {
        let (folder, mut applied) = (
            Folder::new(),
            on("containerd", "1.7.24", [mirror(true), pull_secret()]),
        );
        let mut info = settings::node_info(&applied).unwrap();
        info.runtime.has_inline_registries = is_inline;
        set_node_info(&mut applied, || info);
        while_applied(&folder, &applied, || {
            assert_eq!(folder.read(LOGINS).contains("r.test"), expected)
        });
    }
}
