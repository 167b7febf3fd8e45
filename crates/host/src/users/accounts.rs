//! Users and groups, from the root's own files and never from those of the running system.

use std::path::{Path, PathBuf};

use millwright_render::effect::Owner;

use crate::draft::Draft;
use crate::error::{Result, refuse};
use crate::node::Ids;
use crate::view::View;

/// ostree systems keep the image's accounts in `/usr/lib`.
const DIRECTORIES: [&str; 2] = ["/etc", "/usr/lib"];

pub(crate) struct Accounts {
    passwd: String,
    group: String,
}

pub(super) struct Account {
    pub(super) name: String,
    pub(super) ids: Ids,
    pub(super) home: PathBuf,
}

impl Accounts {
    pub(crate) fn read(view: &View<'_>) -> Result<Self> {
        let table = |name: &str| -> Result<String> {
            let texts = DIRECTORIES
                .iter()
                .filter_map(|it| view.text(Path::new(it).join(name)).transpose());
            Ok(texts.collect::<Result<Vec<_>>>()?.join("\n"))
        };
        Ok(Self {
            passwd: table("passwd")?,
            group: table("group")?,
        })
    }

    /// Whether this is a folder with no accounts at all, where any name passes for root.
    pub(super) fn is_bare(&self) -> bool {
        self.passwd.is_empty()
    }

    pub(crate) fn owner(&self, draft: &mut Draft<'_>, user: &Owner, group: &Owner) -> Result<Ids> {
        let mut id = |kind, table, owner: &Owner| match owner {
            // To the kernel, this one means "leave it as it is".
            Owner::Id(u32::MAX) => refuse(format!("{} is not a {kind} ID", u32::MAX)),
            Owner::Id(id) => Ok(*id),
            Owner::Name(name) => match fields(table, name).and_then(|it| number(&it, 2)) {
                Some(id) => Ok(id),
                None if name == "root" => Ok(0),
                None if self.is_bare() => {
                    draft.caveat(&format!(
                        "there is no /etc/passwd, so {kind} {name} is not set as an owner"
                    ));
                    Ok(0)
                }
                None => refuse(format!("the machine has no {kind} {name:?}")),
            },
        };
        Ok(Ids {
            uid: id("user", &self.passwd, user)?,
            gid: id("group", &self.group, group)?,
        })
    }

    pub(super) fn user(&self, name: &str) -> Result<Account> {
        let is_unfit = |it: char| it.is_control() || it == ':' || it == '/';
        if matches!(name, "" | "." | "..") || name.contains(is_unfit) {
            return refuse("this is not a user name");
        }
        if self.is_bare() {
            let home = if name == "root" {
                "/root".into()
            } else {
                Path::new("/home").join(name)
            };
            return Ok(Account {
                name: name.into(),
                ids: Ids::ROOT,
                home,
            });
        }
        let account = fields(&self.passwd, name).and_then(|it| {
            let ids = Ids {
                uid: number(&it, 2)?,
                gid: number(&it, 3)?,
            };
            Some(Account {
                name: name.into(),
                ids,
                home: Path::new("/").join(it.get(5)?),
            })
        });
        account.map_or_else(|| refuse("the machine has no such user"), Ok)
    }
}

/// The entry for a name in a file of the form of `passwd`, `group` or `shadow`.
pub(super) fn fields<'a>(table: &'a str, name: &str) -> Option<Vec<&'a str>> {
    table
        .lines()
        .map(|it| Vec::from_iter(it.split(':')))
        .find(|it| it.first() == Some(&name))
}

fn number(fields: &[&str], index: usize) -> Option<u32> {
    fields.get(index)?.parse().ok().filter(|it| *it != u32::MAX)
}
