//! Real apt and real dnf, each in a root of its own, with signed repositories on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use millwright_api::packages::{PackageManager, Repository};

use super::folder::Folder;
use crate::tools::{System, Tools};
use crate::{Error, Host};

pub(super) struct Repositories {
    folder: tempfile::TempDir,
    url: String,
}

impl Repositories {
    pub(super) fn serve() -> Self {
        let (folder, listener) = (
            tempfile::tempdir().unwrap(),
            TcpListener::bind("127.0.0.1:0").unwrap(),
        );
        let (public, url) = (
            folder.path().join("public"),
            format!("http://{}", listener.local_addr().unwrap()),
        );
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).concat();
                let file = std::fs::read(
                    public.join(
                        head.split(' ')
                            .nth(1)
                            .unwrap_or_default()
                            .trim_start_matches('/'),
                    ),
                );
                let (status, body) =
                    file.map_or(("404 Not Found", Vec::new()), |body| ("200 OK", body));
                let head = format!(
                    "HTTP/1.0 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
                    body.len()
                );
                let _ = stream.write_all(&[head.into_bytes(), body].concat());
            }
        });
        Self { folder, url }
    }

    /// Runs `repository.sh`.
    pub(super) fn run(&self, words: &[&str]) -> &Self {
        let mut script = Command::new("sh");
        script
            .args(["-c", include_str!("repository.sh"), "repository.sh"])
            .arg(self.folder.path());
        let output = script.args(words).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        self
    }

    pub(super) fn publish(
        &self,
        manager: PackageManager,
        name: &str,
        version: &str,
        needs: Option<&str>,
    ) -> &Self {
        let needs = |field: &str| {
            needs
                .map(|needs| format!("{field}: {needs}"))
                .unwrap_or_default()
        };
        match manager {
            PackageManager::Apt => self.run(&[
                "deb",
                "main",
                name,
                &format!("{version}-1"),
                &needs("Depends"),
            ]),
            PackageManager::Dnf => self.run(&["rpm", name, version, &needs("Requires")]),
        }
    }

    pub(super) fn public(&self, path: &str) -> PathBuf {
        self.folder.path().join("public").join(path)
    }

    pub(super) fn url(&self, path: &str) -> String {
        format!("{}/{path}", self.url)
    }

    pub(super) fn declared(&self, type_: PackageManager, name: &str) -> Repository {
        let key = std::fs::read_to_string(self.folder.path().join("key.asc")).unwrap();
        Repository {
            name: name.into(),
            type_,
            url: self.url(name),
            suite: None,
            components: Vec::new(),
            key,
        }
    }
}

/// The real programs, each told to keep to a root.
struct Within(PathBuf);

impl Tools for Within {
    fn run(&self, argv: &[&str], limit: Duration) -> Result<String, Error> {
        let root = self.0.display();
        let options = match argv[0] {
            "dnf" => vec![
                format!("--installroot={root}"),
                "--releasever=1".into(),
                "--noplugins".into(),
            ],
            "rpm" => vec![format!("--root={root}")],
            "dpkg" => vec![
                format!("--root={root}"),
                "--force-script-chrootless".into(),
                "--log=/dev/null".into(),
            ],
            "dpkg-query" => vec![format!("--root={root}")],
            _ => Vec::new(),
        };
        let variables = [
            format!("APT_CONFIG={root}/apt.conf"),
            format!("HOME={root}"),
            "no_proxy=*".into(),
        ];
        let words = ["env"]
            .into_iter()
            .chain(variables.iter().map(String::as_str))
            .chain([argv[0]]);
        let words = words
            .chain(options.iter().map(String::as_str))
            .chain(argv[1..].iter().copied());
        System.run(&Vec::from_iter(words), limit)
    }
}

impl Folder {
    /// A machine with no package and no repository.
    pub(super) fn with_manager(manager: PackageManager) -> (Self, Host) {
        let folder = Self::elsewhere();
        let root = folder.root().display().to_string();
        if manager == PackageManager::Dnf {
            folder.write("/usr/bin/dnf", "");
        } else {
            let dpkg =
                format!(r#""--root={root}"; "--force-script-chrootless"; "--log=/dev/null";"#);
            let config = format!(
                "Dir \"{root}/\";\nAPT::Sandbox::User \"root\";\nDPkg::Options {{{dpkg}}};\n"
            );
            folder
                .write("/usr/bin/apt-get", "")
                .write("/var/lib/dpkg/status", "")
                .write("/apt.conf", &config);
            let folders = "etc/apt/apt.conf.d etc/apt/preferences.d etc/apt/sources.list.d var/cache/apt/archives/partial var/lib/apt var/lib/dpkg/updates var/lib/dpkg/info var/log/apt";
            folders
                .split(' ')
                .for_each(|path| std::fs::create_dir_all(folder.at(path)).unwrap());
        }
        let mut host = folder.open();
        host.tools = Some(Box::new(Within(Path::new(&root).into())));
        (folder, host)
    }
}
