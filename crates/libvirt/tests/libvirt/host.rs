//! A private libvirt, with the storage pool and the network `default`. It ends with the test.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use jiff::SignedDuration;
use millwright_libvirt::Libvirt;
use tempfile::TempDir;
use tokio::process::{Child, Command};

pub(crate) const URI: &str = "qemu:///system";

const PACKAGES: &str = "qemu-system-x86 qemu-utils libvirt-daemon libvirt-daemon-driver-qemu \
    libvirt-daemon-driver-network libvirt-daemon-driver-storage libvirt-clients dnsmasq-base \
    nftables iproute2 mount";
/// `open` gives guests a gateway, and sets no firewall rule.
const NETWORK: &str = "<network><name>default</name><forward mode='open'/><dns enable='no'/>\
    <bridge name='guests' stp='off'/><ip address='10.216.0.1' prefix='24'>\
    <dhcp><range start='10.216.0.2' end='10.216.0.99'/></dhcp></ip></network>";

pub(crate) struct Host {
    daemon: Child,
    dir: TempDir,
}

pub(crate) async fn debian(packages: &str) -> PathBuf {
    let packages = Vec::from_iter(packages.split_whitespace());
    millwright_local::debian_root(&packages).await.unwrap()
}

/// A command that is killed when it is dropped, or when the test dies.
pub(crate) fn command(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new("setpriv");
    command.args(["--pdeathsig", "KILL", "--"]).arg(program);
    command.stdin(Stdio::null()).kill_on_drop(true);
    command
}

/// What a command prints, or else what it says of its failure.
pub(crate) async fn output(command: &mut Command) -> Result<String, String> {
    let output = command.output().await.unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    match output.status.success() {
        true => Ok(text(&output.stdout)),
        false => Err(format!("{}: {}", output.status, text(&output.stderr))),
    }
}

/// Waits for an answer. The limit allows for an emulated processor on a busy machine.
pub(crate) async fn until<T>(what: &str, answer: impl AsyncFn() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(answer) = answer().await {
            eprintln!("waited {:.0?} for {what}", start.elapsed());
            return answer;
        }
        assert!(
            start.elapsed() < Duration::from_mins(30),
            "gave up waiting for {what}"
        );
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

impl Host {
    /// It joins this network namespace, or else has a new one.
    pub(crate) async fn start(network: Option<&Path>) -> Self {
        let root = debian(PACKAGES).await;
        let dir = tempfile::Builder::new()
            .prefix("millwright-libvirt-")
            .tempdir()
            .unwrap();
        let path = |name| dir.path().join(name);
        for folder in ["bin", "logs", "pool"] {
            fs::create_dir(path(folder)).unwrap();
        }
        fs::write(path("bin/virsh"), include_str!("virsh.sh")).unwrap();
        for name in ["bin/virsh", "pool"] {
            fs::set_permissions(path(name), PermissionsExt::from_mode(0o755)).unwrap();
        }
        let mut daemon = command(network.map_or("unshare", |_| "nsenter"));
        match network {
            Some(network) => daemon
                .arg(format!("--net={}", network.display()))
                .arg("unshare"),
            None => daemon.arg("--net"),
        };
        daemon.args([
            "--mount",
            "--pid",
            "--ipc",
            "--uts",
            "--fork",
            "--kill-child",
        ]);
        daemon
            .args(["sh", "-c", include_str!("host.sh"), "host.sh"])
            .arg(root)
            .arg(dir.path());
        let log = File::create(path("logs/libvirtd.log")).unwrap();
        let daemon = daemon.stderr(log).spawn().unwrap();
        fs::write(path("pid"), daemon.id().unwrap().to_string()).unwrap();

        let host = Self { daemon, dir };
        let process = PathBuf::from(format!("/proc/{}", host.daemon.id().unwrap()));
        until("libvirtd to start", async || {
            assert!(process.join("root").exists(), "libvirtd has ended");
            host.try_virsh("version").await.ok()
        })
        .await;
        host.virsh("pool-define-as default dir --target /var/lib/libvirt/images")
            .await;
        host.virsh("pool-start default").await;
        fs::write(host.path("logs/network.xml"), NETWORK).unwrap();
        host.virsh("net-define /var/log/libvirt/network.xml").await;
        host.virsh("net-start default").await;
        host
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub(crate) fn provider(&self, abandon_after: SignedDuration) -> Libvirt {
        Libvirt::new(self.path("bin/virsh"), abandon_after)
    }

    /// Loses the reply to the change with this number, counted from now. 0 loses none.
    pub(crate) fn lose_reply(&self, change: usize) {
        fs::write(self.path("changes"), change.to_string()).unwrap();
    }

    async fn try_virsh(&self, words: &str) -> Result<String, String> {
        let mut virsh = command(self.path("bin/virsh"));
        output(
            virsh
                .args(["--quiet", "--connect", URI])
                .args(words.split(' ')),
        )
        .await
    }

    pub(crate) async fn virsh(&self, words: &str) -> String {
        self.try_virsh(words).await.unwrap()
    }

    /// Adds what a domain writes to its console to `logs/console.log`, until the domain stops.
    pub(crate) async fn record_console(&self, domain: &str) -> Child {
        let terminal = self.virsh(&format!("ttyconsole {domain}")).await;
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.path("logs/console.log"));
        let mut cat = command("nsenter");
        cat.arg(format!(
            "--mount=/proc/{}/ns/mnt",
            self.daemon.id().unwrap()
        ));
        cat.arg("cat").arg(self.path(&format!("root{terminal}")));
        cat.stdout(log.unwrap())
            .stderr(Stdio::null())
            .spawn()
            .unwrap()
    }

    pub(crate) fn console(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.path("logs/console.log")).unwrap()).into()
    }

    /// The files in the pool, but for the image `base`.
    pub(crate) fn volumes(&self) -> Vec<PathBuf> {
        let files = fs::read_dir(self.path("pool")).unwrap();
        let files = files.map(|entry| entry.unwrap().path());
        Vec::from_iter(files.filter(|path| !path.ends_with("base")))
    }

    /// How many domains, volumes, live reservations and stored reservations there are.
    pub(crate) async fn census(&self) -> [usize; 4] {
        let hosts = async |dump| self.virsh(dump).await.matches("<host ").count();
        [
            self.virsh("list --all --name").await.lines().count(),
            self.volumes().len(),
            hosts("net-dumpxml default").await,
            hosts("net-dumpxml default --inactive").await,
        ]
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.dir.disable_cleanup(true);
            eprintln!("libvirt's logs are in {}", self.path("logs").display());
        }
    }
}
