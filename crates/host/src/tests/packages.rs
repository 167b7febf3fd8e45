//! Packages, with real apt and real dnf.

use millwright_api::node_info::NodeInfo;
use millwright_api::packages::PackageManager::{self, Apt, Dnf};
use millwright_api::packages::{Package, PackageState, Versions};
use millwright_render::packages::Packages;

use super::folder::Folder;
use super::repository::Repositories;
use crate::{Circumstances, Error, Host, Prepared};

struct Machine {
    folder: Folder,
    host: Host,
    /// The packages of the config that it is on.
    current: Packages,
}

/// Each word is `NAME`, `NAME=VERSION` or `-NAME`.
fn declare(repositories: &Repositories, manager: PackageManager, words: &str) -> Packages {
    let package = |word: &str| {
        let (name, version) = word
            .split_once('=')
            .map_or((word, None), |(name, version)| (name, Some(version.into())));
        let state = if name.starts_with('-') {
            PackageState::Absent
        } else {
            PackageState::Present
        };
        let name = name.trim_start_matches('-').to_owned();
        (
            name.clone(),
            Package {
                name,
                version,
                state,
            },
        )
    };
    Packages {
        declared: words.split_whitespace().map(package).collect(),
        repositories: vec![
            repositories.declared(manager, if manager == Apt { "main" } else { "rpm" }),
        ],
        digest: words.into(),
        ..Packages::default()
    }
}

impl Machine {
    fn new(manager: PackageManager) -> Self {
        let (folder, host) = Folder::with_manager(manager);
        Self {
            folder,
            host,
            current: Packages::default(),
        }
    }

    fn resolved(&self, mut packages: Packages) -> Packages {
        let info = NodeInfo::default();
        packages.versions = [(
            info.platform(),
            self.host.resolve_packages(&packages, &info).unwrap(),
        )]
        .into();
        packages
    }

    fn prepare(&self, to: &Packages, is_undo: bool) -> Result<Prepared, Error> {
        let circumstances = Circumstances {
            info: &NodeInfo::default(),
            is_undo,
            is_new: false,
            cluster: None,
        };
        self.host
            .prepare_packages(&self.current, to, &circumstances)
    }

    fn update(&mut self, to: &Packages) -> Vec<String> {
        let prepared = self.prepare(to, false).unwrap();
        if !prepared.changes.is_empty() {
            self.host
                .install_packages(to)
                .unwrap_or_else(|error| panic!("{error:?}"));
        }
        self.current = to.clone();
        prepared.changes
    }

    /// The version in each package's file.
    fn has(&self, names: &str) -> String {
        let version = |name| {
            std::fs::read_to_string(self.folder.at(&format!("/usr/share/{name}")))
                .unwrap_or("none".into())
        };
        Vec::from_iter(names.split(' ').map(|name| version(name).trim().to_owned())).join(" ")
    }
}

fn a_pool_has_one_version_and_goes_back_with_no_network(manager: PackageManager) {
    let repositories = Repositories::serve();
    repositories
        .publish(manager, "lib", "1", None)
        .publish(manager, "web", "1", Some("lib"));
    let [mut canary, mut other] = [manager; 2].map(Machine::new);
    let first = canary.resolved(declare(&repositories, manager, "web"));
    assert_eq!(canary.update(&first), ["lib 1-1", "web 1-1"]);
    repositories
        .publish(manager, "lib", "2", None)
        .publish(manager, "web", "2", Some("lib"));
    other.update(&first);
    assert_eq!(
        [canary.has("web lib"), other.has("web lib")],
        ["1-1 1-1"; 2]
    );
    assert_eq!(other.update(&first), [""; 0]);

    let second = canary.resolved(declare(&repositories, manager, "web=2"));
    assert_eq!(other.update(&second), ["web 2-1 (was 1-1)"]);
    assert_eq!(canary.prepare(&second, false).unwrap().irreversible, None);
    std::fs::remove_dir_all(repositories.public("")).unwrap();
    for _ in 0..2 {
        canary.host.install_packages(&second).unwrap();
    }
    assert_eq!(canary.has("web lib"), "2-1 1-1");
    assert_eq!(
        canary
            .host
            .package_drift(&declare(&repositories, manager, "web=1 -lib gone"))
            .unwrap()
            .len(),
        3
    );
    assert_eq!(canary.host.restore_packages(&first).unwrap(), [""; 0]);
    assert_eq!(
        other.prepare(&first, true).unwrap().changes,
        ["web 1-1 (was 2-1)"]
    );
    other.host.install_packages(&first).unwrap();
    assert_eq!(
        [canary.has("web lib"), other.has("web lib")],
        ["1-1 1-1"; 2]
    );
    assert_eq!(canary.update(&Packages::default()), ["web removed"]);
    assert_eq!(canary.has("web lib"), "none 1-1");
}

fn what_is_wrong_stops_before_any_change(manager: PackageManager, [unknown, unsigned]: [&str; 2]) {
    let (repositories, stranger) = (Repositories::serve(), Repositories::serve());
    repositories
        .publish(manager, "lib", "1", None)
        .publish(manager, "web", "1", Some("lib"));
    stranger.publish(manager, "lib", "1", None);
    let mut machine = Machine::new(manager);
    let refusal = |machine: &Machine, packages: &Packages| {
        machine.prepare(packages, false).unwrap_err().to_string()
    };
    let mut forged = declare(&repositories, manager, "web");
    forged.repositories[0].key = declare(&stranger, manager, "").repositories.remove(0).key;
    let mut dropped = declare(&repositories, manager, "web");
    dropped.versions = [(
        NodeInfo::default().platform(),
        Versions::from([("web".into(), "0-1".into())]),
    )]
    .into();
    let [name, version] = ["w.b", "web=7"].map(|words| declare(&repositories, manager, words));
    for (packages, words) in [
        (forged, unsigned),
        (name, unknown),
        (version, "7"),
        (dropped, "rollout refresh"),
    ] {
        let said = refusal(&machine, &packages);
        assert!(said.contains(words), "{said}");
    }
    assert_eq!(machine.has("web lib"), "none none");
    machine.update(&declare(&repositories, manager, "web"));
    let said = refusal(&machine, &declare(&repositories, manager, "web -lib"));
    assert!(said.contains("web"), "{said}");
    machine.update(&declare(&repositories, manager, "-web -lib"));
    assert_eq!(machine.has("web lib"), "none none");
}

fn security_updates_leave_the_kubelet_and_what_is_pinned(manager: PackageManager) {
    let (repositories, mut machine) = (Repositories::serve(), Machine::new(manager));
    for name in ["tls", "web", "kubelet", "pinned"] {
        repositories.publish(manager, name, "1", None);
    }
    let mut packages = declare(&repositories, manager, "tls web kubelet pinned=1");
    machine.update(&packages);
    repositories.publish(manager, "web", "2", None);
    let (info, mut found) = (NodeInfo::default(), Versions::new());
    packages
        .repositories
        .extend((manager == Apt).then(|| repositories.declared(Apt, "security")));
    for name in ["kubelet", "pinned", "tls"] {
        match manager {
            Apt => repositories.run(&["deb", "security", name, "2-1"]),
            Dnf => repositories
                .publish(Dnf, name, "2", None)
                .run(&["advisory", name, "2"]),
        };
        found.extend(machine.host.security_updates(&packages, &info).unwrap());
    }
    assert_eq!(found, [("tls".into(), "2-1".into())].into());
    found.insert("kubelet".into(), "2-1".into());
    (packages.updates, packages.digest) = ([(info.platform(), found)].into(), "updated".into());
    assert_eq!(machine.update(&packages), ["tls 2-1 (was 1-1)"]);
    assert_eq!(machine.has("tls web kubelet pinned"), "2-1 1-1 1-1 1-1");
}

#[test]
fn root_apt_gives_a_pool_one_version_and_goes_back_with_no_network() {
    a_pool_has_one_version_and_goes_back_with_no_network(Apt);
}

#[test]
fn root_dnf_gives_a_pool_one_version_and_goes_back_with_no_network() {
    a_pool_has_one_version_and_goes_back_with_no_network(Dnf);
}

#[test]
fn root_apt_says_what_is_wrong_before_any_change() {
    what_is_wrong_stops_before_any_change(Apt, ["Unable to locate package", "is not signed"]);
}

#[test]
fn root_dnf_says_what_is_wrong_before_any_change() {
    what_is_wrong_stops_before_any_change(Dnf, ["Unable to find a match", "GPG"]);
}

#[test]
fn root_apts_security_updates_leave_the_kubelet_and_what_is_pinned() {
    security_updates_leave_the_kubelet_and_what_is_pinned(Apt);
}

#[test]
fn root_dnfs_security_updates_leave_the_kubelet_and_what_is_pinned() {
    security_updates_leave_the_kubelet_and_what_is_pinned(Dnf);
}

#[test]
fn root_a_kill_a_lock_and_a_failed_script_need_no_person_and_what_stays_is_named() {
    let (repositories, mut machine) = (Repositories::serve(), Machine::new(Apt));
    let once = r#"[ -e "$DPKG_ROOT/killed" ] || { touch "$DPKG_ROOT/killed"; kill -9 $PPID; }"#;
    repositories
        .run(&["deb", "main", "web", "1-1", "", once])
        .run(&["deb", "main", "web", "2-1", "", "exit 1"]);
    let [first, broken, third] =
        ["web=1", "web=2", "web=3"].map(|words| declare(&repositories, Apt, words));
    machine.prepare(&first, false).unwrap();
    assert!(machine.host.install_packages(&first).is_err());
    let lock = std::fs::File::create(machine.folder.at("/var/lib/dpkg/lock-frontend")).unwrap();
    rustix::fs::fcntl_lock(&lock, rustix::fs::FlockOperation::LockExclusive).unwrap();
    let locked = machine.host.install_packages(&first);
    assert!(
        matches!(locked, Err(Error::PackagesLocked(_))),
        "{locked:?}"
    );
    drop(lock);
    machine.host.install_packages(&first).unwrap();
    machine.current = first.clone();

    machine.prepare(&broken, false).unwrap();
    assert!(machine.host.install_packages(&broken).is_err());
    assert_eq!(machine.host.restore_packages(&first).unwrap(), [""; 0]);
    assert_eq!(
        machine.host.installed_versions(&first).unwrap()["web"],
        "1-1"
    );

    std::fs::remove_file(repositories.public("main/web_1-1_all.deb")).unwrap();
    std::fs::remove_dir_all(machine.folder.at("/var/lib/millwright-packages/archives")).unwrap();
    repositories.publish(Apt, "web", "3", None).run(&[
        "deb",
        "main",
        "huge",
        "1-1",
        "Installed-Size: 999999999999",
    ]);
    let full = machine
        .prepare(&declare(&repositories, Apt, "web=1 huge"), false)
        .unwrap_err()
        .to_string();
    assert!(full.contains("MiB free"), "{full}");
    let note = machine
        .prepare(&third, false)
        .unwrap()
        .irreversible
        .unwrap();
    machine.host.install_packages(&third).unwrap();
    assert!(note.starts_with("web 1-1 cannot be put back"), "{note}");
    assert_eq!(machine.host.restore_packages(&first).unwrap(), [note]);
}

#[test]
fn root_programs_come_from_a_url_only_with_their_checksum_and_go_back() {
    use millwright_api::packages::{Kubernetes, KubernetesVersion, Program};
    use sha2::Digest;

    let (server, machine) = (Repositories::serve(), Machine::new(Apt));
    let text = "#!/bin/sh\necho \"$*\" >\"$0.log\"; echo new >\"${0%/usr/*}/var/lib/kubelet/config.yaml\"\n";
    std::fs::create_dir_all(server.public("")).unwrap();
    std::fs::write(server.public("program"), text).unwrap();
    let files = [
        "/usr/local/bin/kubeadm",
        "/usr/bin/kubelet",
        "/var/lib/kubelet/config.yaml",
        "/var/lib/kubelet/kubeadm-flags.env",
    ];
    files
        .iter()
        .for_each(|path| _ = machine.folder.write(path, "old").chmod(path, 0o755));
    let prepare = |sha256: String, cluster: &str| {
        let program = |name: &str| Program {
            name: name.into(),
            architecture: String::new(),
            url: server.url("program"),
            sha256: sha256.clone(),
        };
        let kubernetes = Kubernetes {
            version: "1.34.3".into(),
            programs: ["kubeadm", "kubelet"].map(program).into(),
            patches: Some("/p".into()),
            ..Kubernetes::default()
        };
        let to = Packages {
            kubernetes: Some(kubernetes),
            digest: "new".into(),
            ..Packages::default()
        };
        let circumstances = Circumstances {
            info: &NodeInfo::default(),
            is_undo: false,
            is_new: false,
            cluster: KubernetesVersion::parse(cluster),
        };
        machine
            .host
            .prepare_packages(&Packages::default(), &to, &circumstances)
            .map(|_| to)
            .map_err(|error| error.to_string())
    };
    let sha256 = String::from_iter(
        sha2::Sha256::digest(text)
            .iter()
            .map(|byte| format!("{byte:02x}")),
    );
    assert!(
        prepare(sha256.clone(), "v1.33.4")
            .unwrap_err()
            .contains("must get 1.34.3 first")
    );
    assert!(
        prepare("0".repeat(64), "v1.34.3")
            .unwrap_err()
            .contains("not the declared one")
    );
    machine
        .host
        .install_packages(&prepare(sha256, "v1.34.3").unwrap())
        .unwrap();
    assert_eq!(
        machine.folder.read("/usr/local/bin/kubeadm.log"),
        "upgrade node --patches=/p\n"
    );
    assert_eq!(
        files.map(|path| machine.folder.read(path)),
        [text, text, "new\n", "old"]
    );
    machine.host.restore_packages(&Packages::default()).unwrap();
    assert_eq!(
        files.map(|path| (machine.folder.read(path), machine.folder.mode(path))),
        [0; 4].map(|_| ("old".into(), 0o755))
    );
}

#[test]
fn root_apt_removes_nothing_on_the_way_back_that_a_package_which_stays_needs() {
    let (repositories, mut machine) = (Repositories::serve(), Machine::new(Apt));
    repositories
        .publish(Apt, "meta", "1", None)
        .publish(Apt, "app", "1", Some("meta"));
    let first = declare(&repositories, Apt, "app meta=1");
    machine.update(&first);
    std::fs::remove_file(repositories.public("main/meta_1-1_all.deb")).unwrap();
    std::fs::remove_dir_all(machine.folder.at("/var/lib/millwright-packages/archives")).unwrap();
    repositories
        .publish(Apt, "image", "2", None)
        .publish(Apt, "meta", "2", Some("image"));
    // The machine now has the repository too, with another path to its key.
    let (key, url) = (machine.folder.at("/key.asc"), repositories.url("main"));
    machine.folder.write("/key.asc", &first.repositories[0].key);
    machine.folder.write(
        "/etc/apt/sources.list.d/own.list",
        &format!("deb [signed-by={}] {url}/ ./\n", key.display()),
    );
    machine.update(&declare(&repositories, Apt, "app meta=2"));
    let marks = machine.folder.read("/var/lib/apt/extended_states");
    assert!(
        marks.contains("Package: image") && !marks.contains("Package: app"),
        "{marks}"
    );
    assert_eq!(machine.host.restore_packages(&first).unwrap().len(), 1);
    assert_eq!(machine.has("app meta image"), "1-1 2-1 2-1");
}

#[test]
fn root_apt_leaves_out_a_security_update_that_would_move_a_pinned_package() {
    let (repositories, mut machine) = (Repositories::serve(), Machine::new(Apt));
    for name in ["lib", "bin", "tls"] {
        repositories.publish(Apt, name, "1", None);
    }
    let mut packages = declare(&repositories, Apt, "lib=1 bin tls");
    machine.update(&packages);
    packages
        .repositories
        .push(repositories.declared(Apt, "security"));
    for (name, control) in [("lib", ""), ("bin", "Depends: lib (>= 2)"), ("tls", "")] {
        repositories.run(&["deb", "security", name, "2-1", control]);
    }
    let found = machine
        .host
        .security_updates(&packages, &NodeInfo::default());
    assert_eq!(found.unwrap(), [("tls".into(), "2-1".into())].into());
}

#[test]
fn root_dnf_removes_only_what_is_declared_absent_and_puts_it_back() {
    let (repositories, mut machine) = (Repositories::serve(), Machine::new(Dnf));
    repositories
        .publish(Dnf, "old", "1", None)
        .publish(Dnf, "spare", "1", None);
    let first = declare(&repositories, Dnf, "old spare");
    machine.update(&first);
    for (name, tags, expected) in [
        ("rival", "Conflicts: old", "conflict"),
        (
            "new",
            "Obsoletes: old < 2\nObsoletes: spare < 1",
            "remove old",
        ),
    ] {
        repositories.run(&["rpm", name, "1", tags]);
        let words = &format!("spare old=1 {name}");
        let said = machine
            .prepare(&declare(&repositories, Dnf, words), false)
            .unwrap_err()
            .to_string();
        assert!(said.contains(expected), "{said}");
    }
    machine.update(&declare(&repositories, Dnf, "spare -old new"));
    assert_eq!(machine.has("old new spare"), "none 1-1 1-1");
    assert_eq!(machine.host.restore_packages(&first).unwrap(), [""; 0]);
    assert_eq!(machine.has("old new spare"), "1-1 none 1-1");
}
