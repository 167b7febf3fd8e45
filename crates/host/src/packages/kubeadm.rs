//! One node's part of <https://kubernetes.io/docs/tasks/administer-cluster/kubeadm/kubeadm-upgrade/>.

use std::fs;
use std::path::{Path, PathBuf};

use millwright_api::packages::{Kubernetes, KubernetesVersion, Program};
use serde::{Deserialize, Serialize};

use super::manager::{INSTALL_TIMEOUT, in_its_words};
use super::{Circumstances, Transaction};
use crate::Host;
use crate::error::{During, Error, Result, refuse};
use crate::refusal::Reason;
use crate::tools::{SHORT_TIMEOUT, Tools};

const STATIC_PODS: [&str; 4] = [
    "etcd",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
];
/// kubeadm writes these anew for the new kubelet.
const KUBELET_FILES: [&str; 2] = [
    "/var/lib/kubelet/kubeadm-flags.env",
    "/var/lib/kubelet/config.yaml",
];
const PROGRAM_FOLDERS: [&str; 3] = ["/usr/local/bin", "/usr/bin", "/opt/bin"];
/// In our state, the folder with both sides of each [`Replacement`].
const COPIES: &str = "kubernetes";

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Upgrade {
    version: String,
    /// The command, with all its arguments.
    command: Vec<String>,
    pub(super) is_control_plane: bool,
    /// Whether this node takes the cluster to the version, and so the snapshot of etcd.
    is_first: bool,
    pub(super) is_done: bool,
}

/// A file that no package has, with a copy of it from before and from after, as far as we have one.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Replacement {
    pub(super) path: PathBuf,
    old: Option<PathBuf>,
    new: Option<PathBuf>,
}

impl Replacement {
    pub(super) fn reversed(&self) -> Self {
        Self {
            path: self.path.clone(),
            old: self.new.clone(),
            new: self.old.clone(),
        }
    }
}

/// One rename replaces `to`, so that a program that runs can be replaced.
fn copy(from: &Path, to: &Path) -> Result<()> {
    let staged = to.with_file_name(".millwright-staged");
    let copied = fs::copy(from, &staged).and_then(|_| fs::File::open(&staged)?.sync_all());
    copied
        .and_then(|()| fs::rename(&staged, to))
        .during("write", to)
}

impl Host {
    pub(super) fn programs(&self) -> Result<&dyn Tools> {
        self.tools
            .as_deref()
            .ok_or_else(|| Reason::NoPrograms.into())
    }

    /// The container of one of the control plane's static pods, if the machine has that.
    pub(super) fn static_pod(&self, name: &str) -> Option<serde_json::Value> {
        let manifest = millwright_yaml::read(
            "",
            self.text(&format!("/etc/kubernetes/manifests/{name}.yaml"))
                .as_bytes(),
        )
        .ok()?;
        Some(manifest.first()?.value()["spec"]["containers"][0].clone())
    }

    fn static_pod_tag(&self, name: &str) -> Option<String> {
        let container = self.static_pod(name)?;
        Some(
            container["image"]
                .as_str()?
                .split('@')
                .next()?
                .rsplit_once(':')?
                .1
                .into(),
        )
    }

    fn program_path(&self, name: &str) -> Option<String> {
        PROGRAM_FOLDERS
            .iter()
            .map(|folder| format!("{folder}/{name}"))
            .find(|path| self.has(path))
    }

    /// Adds to a transaction what takes the node to this Kubernetes, unless it is there.
    pub(super) fn prepare_upgrade(
        &self,
        wanted: &Kubernetes,
        circumstances: &Circumstances,
        next: &mut Transaction,
    ) -> Result<()> {
        let (Some(version), Some(cluster), true) = (
            wanted.release(),
            circumstances.cluster,
            self.has(KUBELET_FILES[0]),
        ) else {
            return refuse(Reason::NotKubeadm);
        };
        let api_server = self.static_pod_tag("kube-apiserver");
        let mut running = [&circumstances.info.kubelet.version]
            .into_iter()
            .chain(&api_server);
        if running.all(|own| KubernetesVersion::parse(own) == Some(version)) {
            return Ok(());
        }
        let is_control_plane = api_server.is_some();
        let obstacle = match is_control_plane {
            true => cluster.refusal(version),
            false => (cluster.minor < version.minor)
                .then(|| format!("the control plane runs {cluster}, and must get {version} first")),
        };
        obstacle.map_or(Ok(()), |why| Err(Error::Packages(why)))?;
        let is_first = is_control_plane && cluster != version;
        let kubeadm = self
            .program_path("kubeadm")
            .ok_or_else(|| Reason::NoProgram("kubeadm".into()))?;
        let mut command = vec![self.real(kubeadm).display().to_string(), "upgrade".into()];
        command.extend(if is_first {
            vec!["apply".into(), format!("v{version}"), "--yes".into()]
        } else {
            vec!["node".into()]
        });
        command.extend(
            wanted
                .patches
                .iter()
                .map(|folder| format!("--patches={folder}")),
        );
        command.extend(
            wanted
                .ignore_preflight_errors
                .iter()
                .map(|check| format!("--ignore-preflight-errors={check}")),
        );
        let upgrade = Upgrade {
            version: version.to_string(),
            command,
            is_control_plane,
            is_first,
            is_done: false,
        };
        if is_first {
            self.prepare_snapshot(&upgrade.version)?;
        }
        let own = wanted
            .programs
            .iter()
            .filter(|program| program.architecture == circumstances.info.architecture);
        if !wanted.programs.is_empty() && own.clone().next().is_none() {
            return Err(Error::Packages(format!(
                "spec.kubernetes.programs has none for {}",
                circumstances.info.architecture
            )));
        }
        let folder = self.state.shared.join(COPIES);
        self.make_directory(&folder)?;
        let keep = |path: &str, new| -> Result<Replacement> {
            let path = crate::overlay::Overlay::new(&self.disk).follow(path)?;
            let old = folder.join(format!(
                "{}-{}",
                next.to,
                path.file_name().unwrap_or_default().display()
            ));
            copy(&self.real(&path), &self.real(&old))?;
            Ok(Replacement {
                path,
                old: Some(old),
                new,
            })
        };
        let mut files = Vec::new();
        for program in own {
            match self.program_path(&program.name) {
                Some(path) => {
                    files.push(keep(&path, Some(self.download_program(program, &folder)?))?)
                }
                None if program.name == "kubectl" => {}
                None => return refuse(Reason::NoProgram(program.name.clone())),
            }
        }
        for path in KUBELET_FILES {
            files.push(keep(path, None)?);
        }
        (next.upgrade, next.files) = (Some(upgrade), files);
        Ok(())
    }

    fn download_program(&self, program: &Program, folder: &Path) -> Result<PathBuf> {
        let (tools, path) = (self.programs()?, folder.join(&program.sha256));
        let file = self.real(&path).display().to_string();
        let digest = || {
            Ok::<_, Error>(
                tools
                    .run(&["sha256sum", &file], INSTALL_TIMEOUT)?
                    .chars()
                    .take(64)
                    .collect::<String>(),
            )
        };
        if digest().is_ok_and(|found| found == program.sha256) {
            return Ok(path);
        }
        let curl = [
            "curl",
            "--fail",
            "--silent",
            "--show-error",
            "--location",
            "--globoff",
            "--max-filesize",
            "1000M",
            "--output",
            &file,
            &program.url,
        ];
        tools.run(&curl, INSTALL_TIMEOUT).map_err(in_its_words)?;
        match digest()? {
            found if found == program.sha256 => Ok(path),
            found => Err(Error::Packages(format!(
                "{} has the SHA-256 {found}, and not the declared one",
                program.url
            ))),
        }
    }

    /// A replaced file keeps its mode.
    pub(super) fn replace_files<'a>(
        &self,
        files: impl Iterator<Item = &'a Replacement>,
    ) -> Result<()> {
        for (path, new) in
            files.filter_map(|file| Some((self.real(&file.path), self.real(file.new.as_ref()?))))
        {
            if let Ok(present) = fs::metadata(&path) {
                fs::set_permissions(&new, present.permissions()).during("write", &new)?;
            }
            copy(&new, &path)?;
            if self.has("/usr/sbin/restorecon") {
                self.programs()?
                    .run(&["restorecon", &path.display().to_string()], SHORT_TIMEOUT)?;
            }
        }
        Ok(())
    }

    pub(super) fn tidy_replacements<'a>(
        &self,
        kept: impl Iterator<Item = &'a Replacement>,
    ) -> Result<()> {
        let (folder, kept) = (
            self.state.shared.join(COPIES),
            Vec::from_iter(kept.flat_map(|file| file.old.iter().chain(&file.new))),
        );
        if !self.disk.exists(&folder)? {
            return Ok(());
        }
        self.disk
            .children(&folder)?
            .iter()
            .filter(|path| !kept.contains(path))
            .try_for_each(|path| self.disk.remove(path))
    }

    pub(super) fn run_upgrade(&self, upgrade: &Upgrade) -> Result<()> {
        if upgrade.is_first {
            self.take_snapshot(&upgrade.version)?;
        }
        self.programs()?
            .run(
                &Vec::from_iter(upgrade.command.iter().map(String::as_str)),
                INSTALL_TIMEOUT,
            )
            .map(drop)
    }

    /// How a control plane node stands after an upgrade that was given up, and what to do.
    pub(super) fn control_plane_state(&self, upgrade: &Upgrade) -> Option<String> {
        let pods = STATIC_PODS
            .iter()
            .filter_map(|name| Some(format!("{name} {}", self.static_pod_tag(name)?)));
        let what = if upgrade.is_done {
            "has upgraded this node, and cannot undo that"
        } else {
            "has put back what it could"
        };
        let snapshot = self.snapshot(&upgrade.version);
        let snapshot = self
            .disk
            .exists(&snapshot)
            .is_ok_and(|is| is)
            .then(|| format!(", and etcd's snapshot is {}", snapshot.display()));
        upgrade.is_control_plane.then(|| {
            format!(
                "kubeadm {what}: the manifests now have {}. The kubelet is the old one{}. Mend the cause, which `millwright doctor` shows, and run `millwright rollout retry` for this pool",
                Vec::from_iter(pods).join(", "),
                snapshot.unwrap_or_default()
            )
        })
    }
}
