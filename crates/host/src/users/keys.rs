//! Authorized keys. A key that no config has named is never taken out of a file.

use std::collections::BTreeSet;

use millwright_api::text::shortened;
use millwright_render::ssh_key::Key;
use millwright_render::{Subject, redact};

use super::accounts::Account;
use super::sshd::{self, KeyFile};
use crate::builder::{Builder, lines};
use crate::error::Result;
use crate::inode::{Access, Inode};
use crate::ledger::AddedKeys;
use crate::overlay::Overlay;

pub(super) fn add(builder: &mut Builder<'_>, account: &Account, keys: &[String]) -> Result<()> {
    let mut keys = keys.to_vec();
    if keys.is_empty() {
        return Ok(());
    }
    let subject = Subject::User(account.name.clone());
    let KeyFile { name, is_ours } = sshd::key_file(&builder.overlay, account)?;
    let path = if is_ours {
        builder.overlay.locate(&name)?
    } else {
        builder.overlay.follow(&name)?
    };
    let mut access = Access::PUBLIC_FILE;
    if name.starts_with(&account.home) {
        builder.claim_private_parents(
            &path,
            &builder.overlay.follow(&account.home)?,
            account.ids,
        )?;
        access = account.ids.with_mode(0o600);
    }
    if is_ours {
        builder.claim(&subject, &name, Inode::file(text(&keys).as_bytes(), access))?;
    } else {
        builder.share(&path, access)?;
        let theirs = builder
            .overlay
            .read(&path)?
            .map(|file| file.contents)
            .unwrap_or_default();
        keys.retain(|key| !lines(&theirs).any(|line| line.trim_ascii() == key.as_bytes()));
        // At the top, they need no newline added to a last line that has none.
        builder.edit(&path, |lines| lines.insert(0, text(&keys).into_bytes()))?;
        builder.attribute(&path, &subject);
        builder.ledger.keys.insert(
            account.name.clone(),
            AddedKeys {
                file: path.clone(),
                keys,
            },
        );
    }
    builder.ignore_order(&path)
}

pub(super) fn withdraw(builder: &mut Builder<'_>, added: &AddedKeys) -> Result<()> {
    let is_ours = |line: &[u8]| {
        added
            .keys
            .iter()
            .any(|key| line.trim_ascii() == key.as_bytes())
    };
    builder.edit(&added.file, |lines| lines.retain(|line| !is_ours(line)))
}

/// Takes these keys out of every file that may let them in, whoever put them there.
pub(super) fn revoke(builder: &mut Builder<'_>, account: &Account, keys: &[String]) -> Result<()> {
    let revoked = BTreeSet::from_iter(keys.iter().filter_map(|key| identity(key.as_bytes())));
    if revoked.is_empty() {
        return Ok(());
    }
    let is_revoked = |line: &[u8]| identity(line).is_some_and(|key| revoked.contains(key));
    for name in sshd::all_key_files(&builder.overlay, account)? {
        let file = builder.overlay.read(&name)?;
        if file.is_some_and(|file| lines(&file.contents).any(is_revoked)) {
            let path = builder.overlay.follow(&name)?;
            builder.attribute(&path, &Subject::User(account.name.clone()));
            builder.edit(&path, |lines| lines.retain(|line| !is_revoked(line)))?;
        }
    }
    Ok(())
}

/// Names each key that lets the user in, other than these. With other options it is another key.
pub(super) fn others(
    overlay: &Overlay<'_>,
    account: &Account,
    keys: &[String],
) -> Result<Vec<String>> {
    let declared = keys.iter().filter_map(|line| Key::parse(line.trim()).ok());
    let declared = BTreeSet::from_iter(declared.map(|key| (key.options, key.fingerprint)));
    let mut found = Vec::new();
    for name in sshd::read_key_files(overlay, account)? {
        let file = overlay.read(&name)?.map(|file| file.contents);
        let text = String::from_utf8_lossy(file.as_deref().unwrap_or_default());
        for key in text.lines().filter_map(|line| Key::parse(line.trim()).ok()) {
            if !declared.contains(&(key.options, key.fingerprint.clone())) {
                let (user, comment) = (&account.name, redact::message(&shortened(key.comment, 80)));
                let named = [key.algorithm, &key.fingerprint, &comment].join(" ");
                found.push(format!(
                    "user {user}: {} in {}",
                    named.trim_end(),
                    name.display()
                ));
            }
        }
    }
    Ok(found)
}

/// The key on a line, without its options and comment. All of the line, if it has no such form.
fn identity(line: &[u8]) -> Option<&[u8]> {
    let line = line.trim_ascii();
    let (mut is_quoted, mut last) = (false, 0);
    let words = line.split(|byte| {
        is_quoted ^= std::mem::replace(&mut last, *byte) != b'\\' && *byte == b'"';
        !is_quoted && byte.is_ascii_whitespace()
    });
    // A key begins with the length of its type's name, whose first three bytes are zero.
    let key = words
        .filter(|word| !word.is_empty())
        .take(3)
        .find(|word| word.starts_with(b"AAAA"));
    (!line.is_empty() && !line.starts_with(b"#")).then(|| key.unwrap_or(line))
}

fn text(keys: &[String]) -> String {
    keys.iter().flat_map(|key| [key, "\n"]).collect()
}
