//! Authorized keys. A key that we did not put in a file is never taken out of it.

use super::accounts::Account;
use super::sshd::{self, KeyFile};
use crate::change::Subject;
use crate::draft::{Draft, lines};
use crate::error::{Result, refuse};
use crate::ledger::AddedKeys;
use crate::node::{Access, Node};

/// A config's keys, a line each. Like Ignition, we take an entry of several lines for several keys.
pub(super) fn each(keys: &[String]) -> Vec<String> {
    let mut keys: Vec<_> = keys
        .iter()
        .flat_map(|it| it.lines())
        .map(|it| it.trim().to_owned())
        .collect();
    keys.retain(|it| !it.is_empty());
    keys.sort();
    keys.dedup();
    keys
}

pub(super) fn lay(draft: &mut Draft<'_>, account: &Account, keys: &[String]) -> Result<()> {
    let mut keys = each(keys);
    if keys.is_empty() {
        return Ok(());
    }
    if keys
        .iter()
        .any(|key| key.contains(|it: char| it.is_control() && it != '\t'))
    {
        return refuse("an SSH key holds a control character");
    }
    let subject = Subject::User(account.name.clone());
    let KeyFile { name, is_ours } = sshd::key_file(&draft.view, account)?;
    let place = if is_ours {
        draft.view.locate(&name)?
    } else {
        draft.view.follow(&name)?
    };
    let mut access = Access::PUBLIC_FILE;
    if name.starts_with(&account.home) {
        draft.claim_private_parents(&place, &draft.view.follow(&account.home)?, account.ids)?;
        access = account.ids.with_mode(0o600);
    }
    if is_ours {
        draft.claim(&subject, &name, Node::file(text(&keys).as_bytes(), access))?;
    } else {
        draft.share(&place, access)?;
        let theirs = draft
            .view
            .read(&place)?
            .map(|it| it.contents)
            .unwrap_or_default();
        keys.retain(|key| !lines(&theirs).any(|it| it.trim_ascii() == key.as_bytes()));
        // At the top, they need no newline added to a last line that has none.
        draft.edit(&place, |lines| lines.insert(0, text(&keys).into_bytes()))?;
        draft.attribute(&place, &subject);
        draft.ledger.keys.insert(
            account.name.clone(),
            AddedKeys {
                file: place.clone(),
                keys,
            },
        );
    }
    draft.ignore_order(&place)
}

pub(super) fn withdraw(draft: &mut Draft<'_>, added: &AddedKeys) -> Result<()> {
    let is_ours = |line: &[u8]| {
        added
            .keys
            .iter()
            .any(|key| line.trim_ascii() == key.as_bytes())
    };
    draft.edit(&added.file, |lines| lines.retain(|it| !is_ours(it)))
}

fn text(keys: &[String]) -> String {
    keys.iter().flat_map(|key| [key, "\n"]).collect()
}
