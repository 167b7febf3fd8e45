//! Puts the agent's program and service on a machine, and takes them off.
//!
//! It changes no file but its own. A unit that is there already, such as a config's, stays, and a
//! drop-in points it at our program.

use std::path::Path;

use millwright_api::paths::{KUBELET_CONFIG, KUBELET_KUBECONFIG};

use crate::disk::Disk;
use crate::error::{Error, Result, refuse};
use crate::inode::{Access, FileKind, Ids, Inode};
use crate::overlay::Overlay;
use crate::refusal::Reason;
use crate::selinux::Policy;
use crate::standalone::put_labelled_as;
use crate::tools::{self, SHORT_TIMEOUT, Tools};

const NAME: &str = "millwright-agent.service";
/// Image-based systems can write neither `/usr` nor, with bootc, `/opt`.
const PROGRAM: &str = "/var/lib/millwright/bin/millwright";
/// Where 0.1.0 put it. Its guard, and the `/etc` of an earlier OS deployment, may still name that.
const FORMER_PROGRAM: &str = "/opt/millwright/bin/millwright";
/// SELinux lets systemd run nothing with the type that `/var` has: <https://github.com/coreos/rpm-ostree/issues/4819>.
const LABEL: &str = "system_u:object_r:bin_t:s0";
const UNIT: &str = "/etc/systemd/system/millwright-agent.service";
/// It sorts first, so that any drop-in of an administrator's wins.
const DROPIN: &str = "/etc/systemd/system/millwright-agent.service.d/00-installed.conf";
const LINK: &str = "/etc/systemd/system/multi-user.target.wants/millwright-agent.service";
const GUARD: &str = "/etc/systemd/system/millwright-guard.timer";
/// Exists from before the first change until the agent runs on it. A reboot does as well.
const RESTART_OWED: &str = "/run/millwright-agent.restart";
/// That of OpenShift and the managed clusters, then kubeadm's, k3s's and RKE2's. On OpenShift the
/// second is the kubelet's settings.
const KUBECONFIGS: [&str; 4] = [
    KUBELET_KUBECONFIG,
    KUBELET_CONFIG,
    "/var/lib/rancher/k3s/agent/kubelet.kubeconfig",
    "/var/lib/rancher/rke2/agent/kubelet.kubeconfig",
];

const MARK: &str = "# Written by `millwright install`.\n";
const UNIT_TEXT: &str = "[Unit]\nDescription=millwright node agent\nStartLimitIntervalSec=0\n\n\
    [Service]\nEnvironmentFile=-/etc/kubernetes/node.env\nRestart=always\nRestartSec=2\n\n\
    [Install]\nWantedBy=multi-user.target\n";

/// The agent's service on one machine. It takes no lock, since a running agent holds that.
pub struct AgentService {
    disk: Disk,
    /// A folder has none.
    tools: Option<Box<dyn Tools>>,
}

impl AgentService {
    /// The service of the machine at `root`. systemd is told only if that is `/`.
    pub fn open(root: &Path) -> Result<Self> {
        let disk = Disk::open(root)?;
        let tools = tools::of(&disk);
        Ok(Self { disk, tools })
    }

    /// Has the service run this program, with these further arguments. Returns whether that changed
    /// anything.
    pub fn install(
        &self,
        program: &[u8],
        kubeconfig: Option<&str>,
        args: &[String],
    ) -> Result<bool> {
        let overlay = Overlay::new(&self.disk);
        let has_selinux = Policy::find(&self.disk)?.is_some();
        let dropin = dropin(self.kubeconfig(kubeconfig)?, args, has_selinux)?;
        if overlay.follow(UNIT)? == Path::new("/dev/null") {
            return Err(Error::ServiceMasked(NAME));
        }
        // The agent keeps copies of configs in the directory above the program's.
        if !self.exists("/var/lib/millwright")? {
            self.put(
                "/var/lib/millwright",
                Inode::Directory(Access::PRIVATE_DIRECTORY),
            )?;
        }
        let executable = Ids::ROOT.with_mode(0o755);
        self.put(PROGRAM, Inode::file(program, executable))?;
        if self.exists(FORMER_PROGRAM)? {
            self.put(FORMER_PROGRAM, Inode::Symlink(PROGRAM.into(), Ids::ROOT))?;
        }
        self.put(DROPIN, Inode::file(dropin.as_bytes(), Access::PUBLIC_FILE))?;
        if self.unit_is_ours()? {
            let text = format!("{MARK}{UNIT_TEXT}");
            self.put(UNIT, Inode::file(text.as_bytes(), Access::PUBLIC_FILE))?;
        }
        if !self.exists(LINK)? {
            self.put(LINK, Inode::Symlink(UNIT.into(), Ids::ROOT))?;
        }
        let is_new = self.exists(RESTART_OWED)?;
        if is_new {
            self.systemctl(&["daemon-reload"])?;
        }
        self.systemctl(&[if is_new { "restart" } else { "start" }, NAME])?;
        self.disk.remove(&overlay.locate(RESTART_OWED)?)?;
        Ok(is_new)
    }

    /// Fails unless the agent is running.
    pub fn check(&self) -> Result<()> {
        self.systemctl(&["is-active", NAME])
    }

    /// Stops the agent for good. Returns `false`, with the agent running, while an update is being
    /// verified: nothing would be left to roll it back.
    pub fn remove(&self) -> Result<bool> {
        if !self.exists(DROPIN)? && !self.exists(PROGRAM)? {
            return Ok(true);
        }
        let is_installed = self.exists(PROGRAM)? || self.exists(FORMER_PROGRAM)?;
        let is_verifying = || Ok::<_, Error>(is_installed && self.exists(GUARD)?);
        if is_verifying()? {
            return Ok(false);
        }
        if self.exists(UNIT)? {
            self.systemctl(&["stop", NAME])?;
        }
        if is_verifying()? {
            return self.systemctl(&["start", NAME]).map(|()| false);
        }
        let mut gone = vec![PROGRAM, "/var/lib/millwright/bin", RESTART_OWED];
        if self.exists(FORMER_PROGRAM)? {
            gone.extend([FORMER_PROGRAM, "/opt/millwright/bin", "/opt/millwright"]);
        }
        // A config's unit stays, and so does the drop-in, whose condition keeps it from starting.
        if self.unit_is_ours()? {
            gone.extend([
                LINK,
                UNIT,
                DROPIN,
                "/etc/systemd/system/millwright-agent.service.d",
            ]);
        }
        for name in gone {
            let path = Overlay::new(&self.disk).locate(name)?;
            self.disk.remove(&path)?;
            self.disk.sync(path.parent().unwrap_or(&path))?;
        }
        self.systemctl(&["daemon-reload"]).map(|()| true)
    }

    fn kubeconfig<'a>(&self, given: Option<&'a str>) -> Result<&'a str> {
        let paths = given.map_or(KUBECONFIGS.into(), |path| vec![path]);
        let overlay = Overlay::new(&self.disk);
        for path in &paths {
            if overlay.kind_at(&overlay.follow(path)?)? == FileKind::File {
                return Ok(path);
            }
        }
        Err(Error::NoKubeconfig(
            paths.into_iter().map(String::from).collect(),
        ))
    }

    fn exists(&self, name: &str) -> Result<bool> {
        self.disk.exists(&Overlay::new(&self.disk).locate(name)?)
    }

    fn unit_is_ours(&self) -> Result<bool> {
        let text = Overlay::new(&self.disk).text(UNIT)?;
        Ok(!self.exists(UNIT)? || text.is_some_and(|text| text.starts_with(MARK)))
    }

    fn put(&self, name: &str, inode: Inode) -> Result<()> {
        let overlay = Overlay::new(&self.disk);
        if !self.disk.holds(&overlay.locate(name)?, &inode)? {
            self.replace(RESTART_OWED, &Inode::file(b"", Access::PUBLIC_FILE))?;
            self.replace(name, &inode)?;
        }
        Ok(())
    }

    fn replace(&self, name: &str, inode: &Inode) -> Result<()> {
        let path = Overlay::new(&self.disk).locate(name)?;
        let label = (name == PROGRAM).then_some(LABEL);
        put_labelled_as(&self.disk, &path, ".millwright-service", inode, label)
    }

    fn systemctl(&self, args: &[&str]) -> Result<()> {
        match &self.tools {
            Some(tools) => tools
                .run(&[&["systemctl"], args].concat(), 4 * SHORT_TIMEOUT)
                .map(drop),
            None => Ok(()),
        }
    }
}

fn dropin(kubeconfig: &str, args: &[String], has_selinux: bool) -> Result<String> {
    let mut command = format!("{PROGRAM} agent");
    for arg in [&format!("--kubeconfig={kubeconfig}")]
        .into_iter()
        .chain(args)
    {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "/._-+=:[]@".contains(c);
        if !arg.chars().all(is_plain) {
            return refuse(Reason::UnitArgument(arg.clone()));
        }
        command = format!("{command} {arg}");
    }
    // `restorecon` would take the label away.
    let relabel = has_selinux.then(|| format!("ExecStartPre=-/usr/bin/chcon {LABEL} {PROGRAM}\n"));
    let relabel = relabel.unwrap_or_default();
    Ok(format!(
        "{MARK}[Unit]\nConditionFileIsExecutable={PROGRAM}\n\n\
         [Service]\n{relabel}ExecStart=\nExecStart={command} $MILLWRIGHT_AGENT_ARGS\n"
    ))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    struct Machine(tempfile::TempDir);

    impl Machine {
        fn with(files: &[&str]) -> Self {
            let machine = Self(tempfile::tempdir().unwrap());
            files.iter().for_each(|file| machine.write(file));
            machine
        }

        fn write(&self, name: &str) {
            let path = self.0.path().join(&name[1..]);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "theirs").unwrap();
        }

        fn read(&self, name: &str) -> Option<String> {
            fs::read_to_string(self.0.path().join(&name[1..])).ok()
        }

        fn service(&self) -> AgentService {
            AgentService::open(self.0.path()).unwrap()
        }
    }

    #[test]
    fn the_agent_is_restarted_only_for_a_change_even_one_that_was_interrupted() {
        let machine = Machine::with(&[KUBECONFIGS[1]]);
        let install = |program: &[u8]| machine.service().install(program, None, &[]);
        assert!(install(b"one").unwrap());
        assert!(machine.read(DROPIN).unwrap().contains(KUBECONFIGS[1]));
        assert!(!install(b"one").unwrap());
        for step in 0.. {
            install(b"one").unwrap();
            let mut dying = machine.service();
            dying.disk.fault.failing = step..usize::MAX;
            if dying.install(b"two", None, &[]).is_ok() {
                break;
            }
            assert!(install(b"two").unwrap(), "after step {step}");
        }
        assert!(machine.service().remove().unwrap());
        for name in [PROGRAM, UNIT, DROPIN, LINK] {
            assert!(!machine.service().exists(name).unwrap(), "{name}");
        }
    }

    #[test]
    fn a_configs_unit_stays_and_an_unverified_update_keeps_its_agent() {
        let machine = Machine::with(&[KUBECONFIGS[0], KUBECONFIGS[1], UNIT, GUARD]);
        machine.service().install(b"one", None, &[]).unwrap();
        assert!(machine.read(DROPIN).unwrap().contains(KUBECONFIGS[0]));
        assert!(!machine.service().remove().unwrap());
        assert!(machine.read(PROGRAM).is_some());

        fs::remove_file(machine.0.path().join(&GUARD[1..])).unwrap();
        assert!(machine.service().remove().unwrap());
        assert_eq!(machine.read(PROGRAM), None);
        assert_eq!(machine.read(UNIT).unwrap(), "theirs");
        assert!(machine.read(DROPIN).unwrap().contains("Condition"));
    }

    #[test]
    fn a_program_in_the_former_place_gives_way_to_a_link_that_its_guard_can_run() {
        let machine = Machine::with(&[KUBECONFIGS[0], FORMER_PROGRAM]);
        machine.service().install(b"one", None, &[]).unwrap();
        let at = |name: &str| machine.0.path().join(&name[1..]);
        assert_eq!(
            fs::read_link(at(FORMER_PROGRAM)).unwrap(),
            Path::new(PROGRAM)
        );
        assert_eq!(machine.read(PROGRAM).unwrap(), "one");
        assert!(machine.service().remove().unwrap());
        assert!(!at("/opt/millwright").exists());
    }

    #[test]
    fn root_selinux_lets_systemd_run_the_program_and_nothing_goes_in_opt() {
        use std::os::unix::fs::PermissionsExt;
        let rules = "/etc/selinux/targeted/contexts/files/file_contexts";
        let machine = Machine::with(&[KUBECONFIGS[0], "/etc/selinux/config", rules]);
        let at = |name: &str| machine.0.path().join(&name[1..]);
        fs::write(at("/etc/selinux/config"), "SELINUX=enforcing\n").unwrap();
        fs::write(at(rules), "/var(/.*)? system_u:object_r:var_t:s0\n").unwrap();
        machine.service().install(b"one", None, &[]).unwrap();
        let mut label = [0; 64];
        let length = rustix::fs::getxattr(at(PROGRAM), "security.selinux", &mut label[..]);
        let label = String::from_utf8_lossy(&label[..length.expect("labels need root")]);
        assert!(label.contains(":bin_t:"), "{label}");
        assert!(machine.read(DROPIN).unwrap().contains("chcon"));
        assert!(!at("/opt").exists());
        let mode = fs::metadata(at("/var/lib/millwright"))
            .unwrap()
            .permissions()
            .mode();
        assert_eq!(mode & 0o777, 0o700);
    }

    #[test]
    fn what_cannot_work_is_refused_before_any_write() {
        let odd = "/etc/a b\nExecStartPre=%h";
        let machine = Machine::with(&[odd]);
        for (kubeconfig, complaint) in [(None, "no kubeconfig"), (Some(odd), "cannot")] {
            let error = machine.service().install(b"", kubeconfig, &[]).unwrap_err();
            assert!(error.to_string().contains(complaint), "{error}");
            assert_eq!(machine.read(PROGRAM), None);
        }
    }
}
