//! Where the machine's sshd looks for a user's keys.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use glob::Pattern;

use super::accounts::Account;
use crate::error::{Result, refuse};
use crate::overlay::Overlay;
use crate::refusal::Reason;

/// Where Ignition puts keys, within a home:
/// <https://github.com/coreos/ignition/blob/v2.20.0/internal/exec/util/passwd.go#L234>.
pub(super) const FRAGMENT: &str = ".ssh/authorized_keys.d/ignition";
pub(super) const DEFAULT: &str = ".ssh/authorized_keys";
const SECOND: &str = ".ssh/authorized_keys2";
const FRAGMENTS: &str = ".ssh/authorized_keys.d/*";
const DIRECTORY: &str = "/etc/ssh";
/// openSUSE keeps the vendor's file under `/usr/etc`.
const CONFIGS: [&str; 2] = ["/etc/ssh/sshd_config", "/usr/etc/ssh/sshd_config"];

pub(super) struct KeyFile {
    pub(super) name: PathBuf,
    /// Whether nobody else writes to it.
    pub(super) is_ours: bool,
}

pub(super) fn key_file(overlay: &Overlay<'_>, account: &Account) -> Result<KeyFile> {
    let fragment = KeyFile {
        name: account.home.join(FRAGMENT),
        is_ours: true,
    };
    let Some(Settings { files, command, .. }) = Settings::read(overlay, account)? else {
        return Ok(fragment);
    };
    let is_read = |name: &Path| files.iter().any(|file| file == name || matches(file, name));
    if is_read(&fragment.name) || command.is_some_and(|command| command.ends_with("/ssh-key-dir")) {
        return Ok(fragment);
    }
    let default = Some(account.home.join(DEFAULT)).filter(|file| is_read(file));
    match default.or_else(|| files.first().cloned()) {
        Some(name) => Ok(KeyFile {
            name,
            is_ours: false,
        }),
        None => refuse(Reason::NoKeyFile),
    }
}

/// The files whose keys let the user in, for any connection. With no sshd, those that usually would.
pub(super) fn read_key_files(
    overlay: &Overlay<'_>,
    account: &Account,
) -> Result<BTreeSet<PathBuf>> {
    let Some(settings) = Settings::read(overlay, account)? else {
        return Ok(all_key_files(overlay, account)?.into_iter().collect());
    };
    let mut names = [settings.files, settings.possible_files].concat();
    // sshd's default has both.
    names.extend(settings.is_default.then(|| account.home.join(SECOND)));
    names.extend(settings.command.map(|_| account.home.join(FRAGMENTS)));
    let files = names.iter().map(|name| matching(overlay, name));
    Ok(files
        .collect::<Result<Vec<_>>>()?
        .into_iter()
        .flatten()
        .collect())
}

/// The files that sshd reads, and those that it would after a usual change of its settings.
pub(super) fn all_key_files(overlay: &Overlay<'_>, account: &Account) -> Result<Vec<PathBuf>> {
    let usual = [DEFAULT, SECOND, FRAGMENTS];
    let mut names = Vec::from(usual.map(|name| account.home.join(name)));
    names.extend(
        Settings::read(overlay, account)?
            .into_iter()
            .flat_map(|settings| settings.possible_files),
    );
    let mut files = Vec::new();
    for name in names {
        files.extend(matching(overlay, &name)?);
    }
    Ok(files)
}

/// What sshd's config says of one user's keys.
struct Settings {
    files: Vec<PathBuf>,
    /// Also those that it reads for some connections only.
    possible_files: Vec<PathBuf>,
    command: Option<String>,
    /// Whether no line names a file.
    is_default: bool,
}

impl Settings {
    /// `None` if sshd is not installed.
    fn read(overlay: &Overlay<'_>, account: &Account) -> Result<Option<Self>> {
        let config = CONFIGS
            .iter()
            .find_map(|config| overlay.text(config).transpose());
        let Some(config) = config.transpose()? else {
            return Ok(None);
        };
        let mut reader = Reader {
            overlay,
            account,
            seen: Vec::new(),
            lines: Vec::new(),
        };
        reader.read(&config, Scope::Global)?;
        let lines = |keyword| {
            reader
                .lines
                .iter()
                .filter(move |line| line.keyword == keyword)
        };
        // The first value wins, and one from a block that matches outranks the global one.
        let setting = |keyword| {
            let within = |scope| lines(keyword).find(|line| line.scope == scope);
            within(Scope::Always)
                .or(within(Scope::Global))
                .map(|line| &line.values)
        };
        let expanded = |files: &[String]| {
            let files = files.iter().filter(|file| *file != "none");
            Vec::from_iter(files.map(|file| expand(file, account)))
        };
        let possible = lines("authorizedkeysfile").filter(|line| line.scope != Scope::Never);
        Ok(Some(Self {
            files: expanded(setting("authorizedkeysfile").unwrap_or(&vec![DEFAULT.into()])),
            possible_files: possible.flat_map(|line| expanded(&line.values)).collect(),
            is_default: setting("authorizedkeysfile").is_none(),
            command: setting("authorizedkeyscommand").and_then(|values| values.first().cloned()),
        }))
    }
}

/// When a line applies to the user. Of two conditions that must both hold, the later variant tells.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Scope {
    Global,
    Always,
    /// That depends on more than the user's name, such as the client's address.
    Sometimes,
    Never,
}

impl Scope {
    /// By the criteria of a `Match` line. See <https://man.openbsd.org/sshd_config#Match>.
    fn of(criteria: &[String], user: &str) -> Self {
        let criterion = |words: &[String]| match words {
            [all] if all.eq_ignore_ascii_case("all") => Self::Always,
            [kind, patterns] if kind.eq_ignore_ascii_case("user") => {
                let fits = |pattern: &str| matches(Path::new(pattern), Path::new(user));
                let mut excluded = patterns
                    .split(',')
                    .filter_map(|pattern| pattern.strip_prefix('!'));
                if patterns.split(',').any(fits) && !excluded.any(fits) {
                    Self::Always
                } else {
                    Self::Never
                }
            }
            _ => Self::Sometimes,
        };
        criteria
            .chunks(2)
            .map(criterion)
            .max()
            .unwrap_or(Self::Never)
    }
}

struct Line {
    scope: Scope,
    keyword: String,
    values: Vec<String>,
}

/// Collects the settings in the order in which sshd reads them.
struct Reader<'a> {
    overlay: &'a Overlay<'a>,
    account: &'a Account,
    seen: Vec<PathBuf>,
    lines: Vec<Line>,
}

impl Reader<'_> {
    /// A block ends with its file, and holds for what it includes.
    fn read(&mut self, config: &str, outer: Scope) -> Result<()> {
        let mut scope = outer;
        for line in config.lines() {
            let words = line
                .split([' ', '\t', '=', '"'])
                .filter(|word| !word.is_empty());
            let mut words = words.take_while(|word| !word.starts_with('#'));
            let keyword = words.next().unwrap_or_default().to_ascii_lowercase();
            let values = Vec::from_iter(words.map(str::to_owned));
            match keyword.as_str() {
                "match" => scope = outer.max(Scope::of(&values, &self.account.name)),
                "include" => values
                    .iter()
                    .try_for_each(|pattern| self.include(pattern, scope))?,
                _ => self.lines.push(Line {
                    scope,
                    keyword,
                    values,
                }),
            }
        }
        Ok(())
    }

    fn include(&mut self, pattern: &str, scope: Scope) -> Result<()> {
        for file in matching(self.overlay, &Path::new(DIRECTORY).join(pattern))? {
            if !self.seen.contains(&file) {
                let text = self.overlay.text(&file)?.unwrap_or_default();
                self.seen.push(file);
                self.read(&text, scope)?;
            }
        }
        Ok(())
    }
}

/// The paths that a name leads to, whose last part may be a pattern.
fn matching(overlay: &Overlay<'_>, name: &Path) -> Result<BTreeSet<PathBuf>> {
    let pattern = overlay.locate(name)?;
    let mut beside = overlay.children(pattern.parent().unwrap_or(&pattern))?;
    beside.retain(|file| *file == pattern || matches(&pattern, file));
    Ok(beside)
}

fn matches(pattern: &Path, name: &Path) -> bool {
    Pattern::new(&pattern.to_string_lossy()).is_ok_and(|glob| glob.matches_path(name))
}

fn expand(file: &str, account: &Account) -> PathBuf {
    let (home, uid) = (account.home.to_string_lossy(), account.ids.uid.to_string());
    let tokens = |part: &str| {
        part.replace("%h", &home)
            .replace("%U", &uid)
            .replace("%u", &account.name)
    };
    let file = file.strip_prefix("~/").unwrap_or(file);
    account
        .home
        .join(Vec::from_iter(file.split("%%").map(tokens)).join("%"))
}
