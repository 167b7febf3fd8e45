//! A folder that boots, with stand-ins for the programs that keep each kind of machine's menu.

use std::fs;
use std::ops::Deref;
use std::os::unix::fs::MetadataExt;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::node_info::LOADER_INFO;
use crate::tests::boot_loader::grubby;
use crate::tests::folder::{BOOT_ID, Folder};
use crate::tools::Tools;
use crate::{Error, Host};

pub(super) const OLD: &str = "6.1.0-9";
const OWN: &str = "root=/dev/sda1 ro";
const HOOK: &str = "if [ -f $prefix/custom.cfg ]; then\n  source $prefix/custom.cfg\nfi\n";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Debian,
    Grubby,
    Ostree,
    SystemdBoot,
}

impl Kind {
    pub(super) const ALL: [Self; 4] = [Self::Debian, Self::Grubby, Self::Ostree, Self::SystemdBoot];
}

#[derive(Default)]
struct State {
    boots: usize,
    /// The newest first.
    kernels: Vec<String>,
    /// Each one's ID and arguments, the default first.
    deployments: Vec<(String, String)>,
    /// The same, and whether it is locked.
    staged: Option<((String, String), bool)>,
    booted: String,
    version: u8,
    mounts: Vec<String>,
}

#[derive(Clone)]
pub(super) struct Machine(Kind, Arc<Folder>, Arc<Mutex<State>>);

impl Deref for Machine {
    type Target = Folder;

    fn deref(&self) -> &Folder {
        &self.1
    }
}

pub(super) fn is_trial(line: &str) -> bool {
    line.contains(" millwright.trial systemd.mask=systemd-bless-boot.service panic=10 rd.shell=0 rd.emergency=reboot")
}

fn value<'a>(entry: &'a str, key: &str) -> &'a str {
    let mut lines = entry.lines();
    let value = lines.find_map(|line| line.strip_prefix(key)?.strip_prefix(' '));
    value.unwrap_or_default()
}

/// Its output. Debian keeps some of these programs off an ordinary user's path.
fn run(argv: &[&str]) -> String {
    let mut command = Command::new("timeout");
    command.arg("60").args(argv).stdin(Stdio::null());
    let output = command.env("PATH", "/usr/sbin:/usr/bin").output().unwrap();
    assert!(output.status.success(), "{argv:?}: {output:?}");
    String::from_utf8_lossy(&output.stdout).into()
}

impl Machine {
    pub(super) fn new(kind: Kind) -> Self {
        let machine = Self(kind, Folder::new().into(), Arc::default());
        machine
            .write(
                "/proc/self/mountinfo",
                "30 1 8:1 / / rw - ext4 /dev/sda1 rw\n",
            )
            .write("/proc/cmdline", &format!("BOOT_IMAGE=/vmlinuz-{OLD} {OWN}"))
            .write("/proc/sys/kernel/osrelease", OLD)
            .link("/sys/dev/block/253:0", "../../devices/virtual/block/dm-0");
        let menu = format!("set timeout=0\nblscfg\n{HOOK}");
        match kind {
            Kind::Debian => machine.write("/usr/sbin/update-grub", ""),
            Kind::Grubby => {
                (machine.write("/usr/sbin/grubby", "")).write("/boot/grub2/grub.cfg", &menu)
            }
            Kind::Ostree => {
                (machine.write("/run/ostree-booted", "")).write("/boot/grub2/grub.cfg", &menu)
            }
            Kind::SystemdBoot => machine.write(LOADER_INFO, "systemd-boot 252.39"),
        };
        if kind == Kind::Ostree {
            let mut state = machine.2.lock().unwrap();
            state.deployments = vec![("aa.0".into(), OWN.into())];
            state.booted = "aa.0".into();
            machine.write_deployments(&mut state);
        } else {
            machine.install(OLD);
        }
        machine
    }

    pub(super) fn open(&self) -> Host {
        self.open_failing(usize::MAX)
    }

    /// The machine loses its power at this step.
    pub(super) fn open_failing(&self, step: usize) -> Host {
        let mut host = self.1.open_failing(step..usize::MAX).0.unwrap();
        host.tools = Some(Box::new(self.clone()));
        host
    }

    pub(super) fn kernel(&self) -> String {
        self.read("/proc/sys/kernel/osrelease")
    }

    pub(super) fn mounts(&self) -> Vec<String> {
        self.2.lock().unwrap().mounts.clone()
    }

    fn entries_folder(&self) -> &'static str {
        match self.0 {
            Kind::SystemdBoot => "/efi/loader/entries",
            _ => "/boot/loader/entries",
        }
    }

    /// Each file's path and text, the newest first.
    fn entries(&self) -> Vec<(String, String)> {
        let names = fs::read_dir(self.at(self.entries_folder()))
            .into_iter()
            .flatten();
        let paths = names.map(|name| {
            format!(
                "{}/{}",
                self.entries_folder(),
                name.unwrap().file_name().display()
            )
        });
        let paths = paths.filter(|path| path.ends_with(".conf"));
        let mut entries = Vec::from_iter(paths.map(|path| (path.clone(), self.read(&path))));
        entries.sort_by_key(|(_, text)| {
            (
                value(text, "version").len(),
                value(text, "version").to_owned(),
            )
        });
        entries.reverse();
        entries
    }

    /// The arguments of each of the machine's own entries.
    pub(super) fn own_entries(&self) -> String {
        if self.0 == Kind::Debian {
            return self.read("/boot/grub/grub.cfg");
        }
        let entries = self.entries();
        let words = entries
            .iter()
            .flat_map(|(_, text)| value(text, "options").split(' '));
        Vec::from_iter(words.filter(|word| !word.starts_with("ostree="))).join(" ")
    }

    /// What the boot loader can see.
    pub(super) fn boot_files(&self) -> String {
        let mut tree = self.tree();
        tree.retain(|path, _| {
            (path.starts_with("/boot") || path.starts_with("/efi")) && !path.contains("/.")
        });
        format!("{tree:?}")
    }

    /// The files of a trial.
    pub(super) fn traces(&self) -> Vec<String> {
        let marks = [
            "-millwright-",
            "/millwright-",
            "millwright.env",
            "custom.cfg",
            "/boot.json",
        ];
        let paths = self.tree().into_keys();
        paths
            .filter(|path| marks.iter().any(|mark| path.contains(mark)))
            .collect()
    }

    /// What a kernel's package does.
    pub(super) fn install(&self, kernel: &str) {
        let mut state = self.2.lock().unwrap();
        state.kernels.retain(|other| other != kernel);
        state.kernels.insert(0, kernel.into());
        if self.0 == Kind::Debian {
            self.write("/boot/grub/grub.cfg", &self.menu(&state));
            return;
        }
        let options = fs::read_to_string(self.at("/etc/kernel/cmdline")).unwrap_or(OWN.into());
        let entry = format!(
            "version {kernel}\nsort-key os\nmachine-id ab\nlinux /vmlinuz-{kernel}\ninitrd /initrd\noptions {}\n",
            options.trim()
        );
        self.write(
            &format!("{}/ab-{kernel}.conf", self.entries_folder()),
            &entry,
        );
    }

    /// As `grub-mkconfig` lays it out.
    fn menu(&self, state: &State) -> String {
        let ours = fs::read_to_string(self.at("/etc/default/grub.d/zz-millwright.cfg"));
        let ours = ours.unwrap_or_default();
        let ours = ours
            .rsplit("_DEFAULT ")
            .next()
            .unwrap()
            .trim_end_matches("\"\n");
        let entry = |kernel: &String| {
            format!(
                "menuentry 'Linux {kernel}' {{\n\tinsmod gzio\n\tlinux\t/boot/vmlinuz-{kernel} {OWN} {ours}\n\tinitrd\t/boot/initrd\n}}\n"
            )
        };
        let (first, all) = (
            entry(&state.kernels[0]),
            String::from_iter(state.kernels.iter().map(entry)),
        );
        format!("set default=\"0\"\nset timeout=0\n{first}submenu 'Advanced' {{\n{all}}}\n{HOOK}")
    }

    /// ostree writes all entries and their links anew under the other number, and then removes the old.
    fn write_deployments(&self, state: &mut State) {
        let (old, new) = (state.version, 1 - state.version);
        for (index, (id, arguments)) in state.deployments.iter().enumerate() {
            let (link, version) = (
                format!("/ostree/boot.{new}/os/k/{index}"),
                state.deployments.len() - index,
            );
            let entry = format!(
                "version {version}\nlinux /vmlinuz-{OLD}\ninitrd /initrd\noptions ostree={link} {arguments}\n"
            );
            self.link(&link, format!("../../../deploy/os/deploy/{id}"))
                .write(
                    &format!("/boot/loader.{new}/entries/ostree-{version}.conf"),
                    &entry,
                );
        }
        for path in [
            "/boot/loader".into(),
            format!("/boot/loader.{old}"),
            format!("/ostree/boot.{old}"),
        ] {
            let _ = fs::remove_dir_all(self.at(&path));
        }
        self.link("/boot/loader", format!("loader.{new}"));
        state.version = new;
    }

    /// Boots with no shutdown before it. Returns the kernel's command line.
    pub(super) fn boot(&self) -> String {
        self.boot_with(true)
    }

    pub(super) fn boot_read_only(&self) -> String {
        self.boot_with(false)
    }

    fn boot_with(&self, can_write: bool) -> String {
        let line = match self.0 {
            Kind::SystemdBoot => self.systemd_boot(),
            _ => self.grub(can_write),
        };
        let mut state = self.2.lock().unwrap();
        (state.boots, state.staged) = (state.boots + 1, None);
        let mut words = line.split(' ');
        let kernel = words.next().unwrap().split_once("vmlinuz-").unwrap().1;
        if let Some(link) = words.find_map(|word| word.strip_prefix("ostree=")) {
            let root = fs::read_link(self.at(link)).expect("the initramfs finds no deployment");
            state.booted = root.file_name().unwrap().display().to_string();
        }
        self.write(BOOT_ID, &state.boots.to_string())
            .write("/proc/sys/kernel/osrelease", kernel)
            .write("/proc/cmdline", &format!("BOOT_IMAGE={line}"));
        line
    }

    /// Entries with no try left come last, and the rest go by their sort keys and then their versions.
    fn systemd_boot(&self) -> String {
        let order = |(path, text): &(String, String)| {
            (path.contains("+0"), value(text, "sort-key").to_owned())
        };
        let (path, text) = self.entries().into_iter().min_by_key(order).unwrap();
        fs::rename(self.at(&path), self.at(&path.replace("+1.", "+0-1."))).unwrap();
        format!("{} {}", value(&text, "linux"), value(&text, "options"))
    }

    /// In its copy of `/boot`, `linux` prints its words, `initrd` ends the run, and `blscfg` is spelt out.
    fn grub(&self, can_write: bool) -> String {
        let (scratch, name) = (
            Folder::bare(),
            if self.0 == Kind::Debian {
                "/boot/grub"
            } else {
                "/boot/grub2"
            },
        );
        let at = |folder: &Folder, path: &str| folder.at(path).display().to_string();
        fs::create_dir(scratch.at("/tree")).unwrap();
        run(&["cp", "-a", &at(self, "/boot"), &at(&scratch, "/tree")]);
        let entries = String::from_iter(self.entries().iter().map(|(_, text)| {
            format!(
                "menuentry a {{\nlinux {} {}\ninitrd\n}}\n",
                value(text, "linux"),
                value(text, "options")
            )
        }));
        for file in ["grub.cfg", "custom.cfg"].map(|file| format!("{name}/{file}")) {
            let text = fs::read_to_string(self.at(&file)).unwrap_or_default();
            let text = text.replace("blscfg\n", &entries);
            let lines = text
                .lines()
                .map(|line| match line.split_whitespace().next() {
                    Some("linux") => format!(
                        "for word in {}; do echo \"<<$word>>\"; done",
                        &line.trim()[5..]
                    ),
                    Some("initrd") => "halt".into(),
                    Some("load_video" | "insmod") => String::new(),
                    Some("save_env") if !can_write => "false".into(),
                    _ => line.into(),
                });
            scratch.write(
                &format!("/tree{file}"),
                &(Vec::from_iter(lines).join("\n") + "\n"),
            );
        }
        let (image, map) = (at(&scratch, "/disk"), at(&scratch, "/map"));
        scratch.write("/map", &format!("(hd0) {image}\n"));
        run(&[
            "mke2fs",
            "-q",
            "-t",
            "ext2",
            "-d",
            &at(&scratch, "/tree"),
            &image,
            "1M",
        ]);
        let printed = run(&["grub-emu", "-m", &map, "-r", "hd0", "-d", name]);
        let note = format!("{name}/millwright.env");
        if fs::metadata(self.at(&note)).is_ok_and(|file| file.size() > 0) {
            self.write(
                &note,
                &run(&["debugfs", "-R", &format!("cat {note}"), &image]),
            );
        }
        let words = printed.split("<<").filter_map(|rest| rest.split_once(">>"));
        let line = Vec::from_iter(words.map(|word| word.0)).join(" ");
        assert!(!line.is_empty(), "{printed}");
        line
    }
}

impl Tools for Machine {
    fn run(&self, argv: &[&str], _: Duration) -> Result<String, Error> {
        let state = &mut *self.2.lock().unwrap();
        match argv {
            ["grub-mkconfig", "-o", path] => _ = self.write(path, &self.menu(state)),
            ["grubby", "--default-kernel"] => {
                return Ok(format!("/boot/vmlinuz-{}", state.kernels[0]));
            }
            ["grubby", "--update-kernel=ALL", remove, add] => {
                let [remove, add] = [remove, add].map(|flag| flag.split_once('=').unwrap().1);
                for (path, text) in self.entries() {
                    let options = value(&text, "options");
                    self.write(&path, &text.replace(options, &grubby(options, remove, add)));
                }
            }
            ["ostree", "--version"] => return Ok("Version: '2025.2'".into()),
            ["ostree", "admin", "status"] => {
                let staged = state
                    .staged
                    .iter()
                    .map(|((id, _), _)| format!("  os {id} (staged)\n"));
                let mark = |id: &String| if *id == state.booted { '*' } else { ' ' };
                let all = state
                    .deployments
                    .iter()
                    .map(|(id, _)| format!("{} os {id}\n", mark(id)));
                return Ok(staged.chain(all).collect());
            }
            ["ostree", "admin", "deploy", options @ ..] => {
                let arguments = options
                    .iter()
                    .filter_map(|word| word.strip_prefix("--karg-append="));
                let id = format!("aa.{}", state.boots + 1);
                state.staged = Some(((id, Vec::from_iter(arguments).join(" ")), true));
            }
            ["ostree", "admin", "lock-finalization", "--unlock"] => {
                state.staged.as_mut().expect("nothing is staged").1 = false
            }
            ["systemctl", "stop", "ostree-finalize-staged.service"] => {
                if let Some((new, _)) = state.staged.take_if(|staged| !staged.1) {
                    state.deployments.retain(|(id, _)| *id == state.booted);
                    state.deployments.insert(0, new);
                    self.write_deployments(state);
                }
            }
            [
                "ostree",
                "admin",
                verb @ ("set-default" | "undeploy"),
                index,
            ] => {
                let taken = state.deployments.remove(index.parse().unwrap());
                match *verb {
                    "undeploy" => assert_ne!(taken.0, state.booted),
                    _ => state.deployments.insert(0, taken),
                }
                self.write_deployments(state);
            }
            ["mount", ..] => state.mounts.push(argv.join(" ")),
            _ => {}
        }
        Ok(String::new())
    }
}
