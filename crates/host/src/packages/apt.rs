//! apt and dpkg.

use std::collections::BTreeSet;
use std::time::Duration;

use millwright_api::packages::{PackageManager, Repository, Versions};

use super::PackageChange;
use super::manager::{
    Archive, Catalogue, INSTALL_TIMEOUT, Manager, QUERY_TIMEOUT, Workspace, catalogue,
};
use crate::error::{During, Error, Result};
use crate::tools::SHORT_TIMEOUT;

pub(super) const LOCKED: &[&str] = &["Could not get lock", "was locked by another process"];
const SHOW: [&str; 3] = [
    "dpkg-deb",
    "--show",
    "--showformat=${Package}:${Architecture} ${Version} ${Installed-Size}",
];
/// A file that the administrator or a config has changed stays as it is.
const KEEP_EDITS: [&str; 2] = ["--force-confdef", "--force-confold"];

pub(super) struct Apt<'a> {
    workspace: Workspace<'a>,
    /// `:amd64`, which apt leaves out of names.
    native: String,
}

impl<'a> Apt<'a> {
    pub(super) fn new(workspace: Workspace<'a>) -> Result<Self> {
        let native = format!(
            ":{}",
            workspace.ask(&["dpkg", "--print-architecture"], SHORT_TIMEOUT)?
        );
        Ok(Self { workspace, native })
    }

    fn short<'n>(&self, name: &'n str) -> &'n str {
        name.trim_end_matches(&*self.native)
            .trim_end_matches(":all")
    }

    /// The command line of one of apt's programs. With no `sources`, it knows only the files that it is given.
    fn command(&self, program: &str, has_sources: bool, words: &[&str]) -> Result<Vec<String>> {
        let (lists, empty) = (
            self.workspace.folder("apt/lists")?,
            self.workspace.folder("apt/empty")?,
        );
        let mut options = vec![
            "Dir::Cache::pkgcache=".into(),
            "Dir::Cache::srcpkgcache=".into(),
            "Acquire::Languages=none".into(),
            "APT::Cmd::Pattern-Only=true".into(),
            "APT::Update::Error-Mode=any".into(),
            "APT::Install-Recommends=false".into(),
            "APT::Get::AutomaticRemove=false".into(),
            // Ubuntu holds updates back from some machines, by chance.
            "APT::Get::Always-Include-Phased-Updates=true".into(),
            "Dpkg::Use-Pty=false".into(),
        ];
        options.extend(KEEP_EDITS.map(|option| format!("Dpkg::Options::={option}")));
        match has_sources {
            true => options.extend([
                format!("Dir::State::lists={lists}"),
                format!("Dir::Etc::sourcelist={lists}.list"),
            ]),
            false => options.extend([
                format!("Dir::State::lists={empty}"),
                format!("Dir::Etc::sourcelist={empty}/none"),
                format!("Dir::Etc::sourceparts={empty}"),
            ]),
        }
        let (verb, rest) = words.split_at(1);
        let options = options
            .into_iter()
            .map(|option| format!("--option={option}"));
        Ok([program, verb[0]]
            .map(String::from)
            .into_iter()
            .chain(options)
            .chain(rest.iter().map(|word| (*word).into()))
            .collect())
    }

    fn ask(&self, program: &str, words: &[&str], limit: Duration) -> Result<String> {
        let argv = self.command(program, true, words)?;
        self.workspace
            .ask(&Vec::from_iter(argv.iter().map(String::as_str)), limit)
    }

    fn simulate(
        &self,
        install: &[String],
        remove: &[&str],
        has_sources: bool,
    ) -> Result<(Versions, Vec<String>)> {
        let removals = Vec::from_iter(remove.iter().map(|name| format!("{name}-")));
        let words = ["install", "--simulate"]
            .into_iter()
            .chain(ANY_CHANGE)
            .chain(install.iter().chain(&removals).map(String::as_str));
        let argv = self.command("apt-get", has_sources, &Vec::from_iter(words))?;
        Ok(simulated(&self.workspace.ask(
            &Vec::from_iter(argv.iter().map(String::as_str)),
            QUERY_TIMEOUT,
        )?))
    }

    /// Each package that dpkg knows: its name, version, selection and state.
    fn states(&self) -> Result<Vec<[String; 4]>> {
        let format = "--showformat=${Package}:${Architecture} ${Version} ${db:Status-Want} ${db:Status-Status}\\n";
        let printed = self
            .workspace
            .ask(&["dpkg-query", "--show", format], SHORT_TIMEOUT)?;
        let rows = printed
            .lines()
            .filter_map(|line| <[&str; 4]>::try_from(Vec::from_iter(line.split(' '))).ok());
        Ok(rows
            .map(|[name, version, want, state]| {
                [self.short(name), version, want, state].map(String::from)
            })
            .collect())
    }

    /// The versions that some sources have. A line is `NAME | VERSION | SOURCE`.
    fn madison(&self, names: &[&str], is_wanted: fn(&str) -> bool) -> Result<Catalogue> {
        if names.is_empty() {
            return Ok(Catalogue::new());
        }
        let printed = self.ask("apt-cache", &[&["madison"], names].concat(), QUERY_TIMEOUT)?;
        let rows = printed
            .lines()
            .filter_map(|line| <[&str; 3]>::try_from(Vec::from_iter(line.split(" | "))).ok());
        Ok(catalogue(
            rows.filter(|[.., source]| source.ends_with("Packages") && is_wanted(source))
                .map(|[name, version, _]| (name, version)),
        ))
    }

    /// Whether the machine's own sources name the repository. apt refuses one that has two keys.
    fn has_source(&self, repository: &Repository) -> bool {
        let (host, folder) = (self.workspace.host, "/etc/apt/sources.list.d");
        let others = host
            .disk
            .children(folder.as_ref())
            .unwrap_or_default()
            .into_iter();
        let others = others.filter(|path| {
            path.extension()
                .is_some_and(|end| end == "list" || end == "sources")
        });
        let wanted = [
            &*repository.url,
            repository.suite.as_deref().unwrap_or("./"),
        ];
        others.chain(["/etc/apt/sources.list".into()]).any(|path| {
            let text = host.text(&path.display().to_string());
            let words = text
                .lines()
                .filter_map(|line| line.split('#').next())
                .flat_map(str::split_whitespace);
            wanted.iter().all(|wanted| {
                words
                    .clone()
                    .any(|word| word.trim_end_matches('/') == wanted.trim_end_matches('/'))
            })
        })
    }

    fn read(&self, folder: &str) -> Result<Vec<Archive>> {
        let mut archives = self.workspace.archives(folder, ".deb", &SHOW, 1024)?;
        for archive in &mut archives {
            archive.name = self.short(&archive.name).into();
        }
        Ok(archives)
    }
}

/// A simulation prints `Inst NAME [OLD] (NEW …)` and `Remv NAME [OLD]`.
fn simulated(printed: &str) -> (Versions, Vec<String>) {
    let name = |rest: &str| rest.split(' ').next().unwrap_or_default().to_owned();
    let installed = printed
        .lines()
        .filter_map(|line| line.strip_prefix("Inst "));
    let removed = printed
        .lines()
        .filter_map(|line| line.strip_prefix("Remv ").or(line.strip_prefix("Purg ")));
    (
        installed
            .filter_map(|rest| Some((name(rest), name(rest.split_once('(')?.1))))
            .collect(),
        removed.map(name).collect(),
    )
}

const ANY_CHANGE: [&str; 3] = [
    "--yes",
    "--allow-downgrades",
    "--allow-change-held-packages",
];

impl Manager for Apt<'_> {
    fn installed(&self) -> Result<Catalogue> {
        let states = self.states()?;
        let installed = states
            .iter()
            .filter(|[.., state]| state == "installed" || state.starts_with("triggers"));
        Ok(catalogue(
            installed.map(|[name, version, ..]| (&**name, &**version)),
        ))
    }

    fn held(&self) -> Result<BTreeSet<String>> {
        Ok(self
            .states()?
            .into_iter()
            .filter(|[_, _, want, _]| want == "hold")
            .map(|[name, ..]| name)
            .collect())
    }

    fn automatic(&self) -> Result<BTreeSet<String>> {
        let printed = self
            .workspace
            .ask(&["apt-mark", "showauto"], QUERY_TIMEOUT)?;
        Ok(printed
            .lines()
            .map(|name| self.short(name).into())
            .collect())
    }

    fn is_older(&self, version: &str, than: &str) -> bool {
        version != than
            && self
                .workspace
                .ask(
                    &["dpkg", "--compare-versions", version, "lt", than],
                    SHORT_TIMEOUT,
                )
                .is_ok()
    }

    fn refresh(&self, repositories: &[Repository]) -> Result<()> {
        // Ours stands in for this file, and the folder beside it is read as always.
        let mut sources = self.workspace.host.text("/etc/apt/sources.list") + "\n";
        for repository in repositories.iter().filter(|repository| {
            repository.type_ == PackageManager::Apt && !self.has_source(repository)
        }) {
            let key = self.workspace.write(
                "keys",
                &format!("{}.asc", repository.name),
                &repository.key,
                0o644,
            )?;
            let suite = repository.suite.as_deref().unwrap_or("./");
            sources += &format!(
                "deb [signed-by={key}] {} {suite} {}\n",
                repository.url,
                repository.components.join(" ")
            );
        }
        self.workspace.write("apt", "lists.list", &sources, 0o600)?;
        self.workspace.folder("apt/lists/partial")?;
        self.ask("apt-get", &["update"], QUERY_TIMEOUT).map(drop)
    }

    fn offered(&self, names: &[&str]) -> Result<Catalogue> {
        self.madison(names, |_| true)
    }

    /// Debian's and Ubuntu's have a suite of their own, such as `trixie-security`.
    fn security_updates(&self) -> Result<Catalogue> {
        let (newer, _) =
            simulated(&self.ask("apt-get", &["dist-upgrade", "--simulate"], QUERY_TIMEOUT)?);
        self.madison(
            &Vec::from_iter(newer.keys().map(String::as_str)),
            |source| source.contains("security"),
        )
    }

    fn argument(&self, name: &str, version: &str) -> String {
        format!("{name}={version}")
    }

    fn solve(&self, install: &[String], remove: &[&str]) -> Result<(Versions, Vec<String>)> {
        self.simulate(install, remove, !install.is_empty())
    }

    fn download(&self, packages: &[(&str, &str)]) -> Result<()> {
        if packages.is_empty() {
            return Ok(());
        }
        let folder = self.workspace.downloads()?;
        let arguments = Vec::from_iter(
            packages
                .iter()
                .map(|(name, version)| self.argument(name, version)),
        );
        let words = Vec::from_iter(
            ["download"]
                .into_iter()
                .chain(arguments.iter().map(String::as_str)),
        );
        let mut argv = self.command("apt-get", true, &words)?;
        // It writes into the working directory, where its own user must be let in.
        argv.splice(..0, ["env".into(), format!("--chdir={folder}")]);
        let _ = self
            .workspace
            .ask(&["chown", "_apt", &folder], SHORT_TIMEOUT);
        self.workspace.ask(
            &Vec::from_iter(argv.iter().map(String::as_str)),
            INSTALL_TIMEOUT,
        )?;
        self.workspace
            .ask(
                &["chown", "--recursive", "--reference=/", &folder],
                SHORT_TIMEOUT,
            )
            .ok();
        self.workspace.keep(&self.read(&folder)?)
    }

    fn download_installed(&self, packages: &[(&str, &str)]) -> Result<()> {
        let offered = self.offered(&Vec::from_iter(packages.iter().map(|package| package.0)))?;
        let is_offered = |(name, version): &(&str, &str)| {
            offered
                .get(*name)
                .is_some_and(|all| all.iter().any(|other| other == version))
        };
        let (offered, others): (Vec<_>, Vec<_>) = packages.iter().copied().partition(is_offered);
        self.download(&offered)?;
        let (cache, folder) = (
            self.workspace.host.real("/var/cache/apt/archives"),
            self.workspace.downloads()?,
        );
        for (name, version) in others {
            let stem = format!("{name}_{}_", version.replace(':', "%3a"));
            for entry in std::fs::read_dir(&cache).into_iter().flatten().flatten() {
                if let Some(file) = entry
                    .file_name()
                    .to_str()
                    .filter(|file| file.starts_with(&stem))
                {
                    std::fs::copy(entry.path(), format!("{folder}/{file}"))
                        .during("copy", &entry.path())?;
                }
            }
        }
        self.workspace.keep(&self.read(&folder)?)
    }

    fn archives(&self) -> Result<Vec<Archive>> {
        self.read(&self.workspace.folder("archives")?)
    }

    fn check(&self) -> Result<()> {
        let argv = self.command("apt-get", false, &["check"])?;
        self.workspace
            .ask(
                &Vec::from_iter(argv.iter().map(String::as_str)),
                QUERY_TIMEOUT,
            )
            .map(drop)
    }

    /// apt does nothing until dpkg has finished what it began. A step that fails here may be mended by the next.
    fn recover(&self, install: &[&Archive], remove: &[&str]) -> Result<()> {
        let states = self.states()?;
        let is_half_done = |name: &str| {
            states.iter().any(|[other, .., state]| {
                other == name && !["installed", "config-files", "not-installed"].contains(&&**state)
            })
        };
        let removed = Vec::from_iter(remove.iter().copied().filter(|name| is_half_done(name)));
        let files = Vec::from_iter(
            install
                .iter()
                .filter(|archive| is_half_done(&archive.name))
                .map(|archive| &*archive.path),
        );
        let steps = [
            (["--remove", "--force-remove-reinstreq"], removed),
            (["--install", "--force-hold"], files),
            (["--configure", "--force-hold"], vec!["--pending"]),
        ];
        for (options, operands) in steps.into_iter().filter(|step| !step.1.is_empty()) {
            if let Err(error @ Error::PackagesLocked(_)) = self
                .workspace
                .change(&[&["dpkg"][..], &KEEP_EDITS, &options, &operands].concat())
            {
                return Err(error);
            }
        }
        Ok(())
    }

    fn commit(&self, install: &[&Archive], remove: &[&str]) -> Result<()> {
        let removals = Vec::from_iter(remove.iter().map(|name| format!("{name}-")));
        if !remove.is_empty() {
            // Something may have come to need one of them since the change was prepared.
            let files = Vec::from_iter(install.iter().map(|archive| archive.path.clone()));
            let (_, gone) = self.simulate(&files, remove, false)?;
            if let Some(name) = gone.iter().find(|name| !remove.contains(&name.as_str())) {
                return Err(Error::Packages(format!(
                    "the change would remove {name} too"
                )));
            }
        }
        let operands = install
            .iter()
            .map(|archive| &archive.path)
            .chain(&removals)
            .map(String::as_str);
        let words = ["install"]
            .into_iter()
            .chain(ANY_CHANGE)
            .chain(remove.is_empty().then_some("--no-remove"))
            .chain(operands);
        let argv = self.command("apt-get", false, &Vec::from_iter(words))?;
        self.workspace
            .change(&Vec::from_iter(argv.iter().map(String::as_str)))
            .map(drop)
    }

    /// apt takes each file that it is given for the administrator's own choice, and lifts its hold.
    fn finish(
        &self,
        changes: &[PackageChange],
        held: &[String],
        automatic: &[String],
    ) -> Result<()> {
        for (mark, names) in [("hold", held), ("auto", automatic)] {
            let marked = changes
                .iter()
                .filter(|change| change.new.is_some() && names.contains(&change.name));
            let names = Vec::from_iter(marked.map(|change| &*change.name));
            if !names.is_empty() {
                self.workspace
                    .change(&[&["apt-mark", mark], &names[..]].concat())?;
            }
        }
        Ok(())
    }
}
