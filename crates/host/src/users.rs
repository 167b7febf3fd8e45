//! SSH keys and passwords of users that the machine has. No account is ever made or removed.

mod accounts;
mod keys;
mod password;
mod sshd;

use std::collections::BTreeMap;
use std::path::PathBuf;

use millwright_render::Subject;
use millwright_render::effect::User;

pub(crate) use self::accounts::Accounts;
pub(crate) use self::password::attribute as attribute_passwords;
use crate::Host;
use crate::builder::Builder;
use crate::error::Result;
use crate::ledger::{AddedKeys, Ledger};
use crate::overlay::Overlay;

impl Host {
    /// Names each SSH key that lets one of these users in, and that is not among that user's.
    pub fn undeclared_keys(&self, users: &BTreeMap<String, User>) -> Result<Vec<String>> {
        let overlay = Overlay::new(&self.disk);
        let (accounts, mut found) = (Accounts::read(&overlay)?, Vec::new());
        for (name, user) in users {
            found.extend(keys::others(
                &overlay,
                &accounts.user(name)?,
                &user.ssh_keys,
            )?);
        }
        Ok(found)
    }
}

pub(crate) fn add(
    builder: &mut Builder<'_>,
    users: &BTreeMap<String, User>,
    accounts: &Accounts,
) -> Result<()> {
    for (name, user) in users {
        let subject = Subject::User(name.clone());
        builder.attempt(&subject, |builder| {
            keys::add(builder, &accounts.user(name)?, &user.ssh_keys)
        })?;
        if let Some(hash) = user.password() {
            builder.attempt(&subject, |builder| {
                password::add(builder, &accounts.user(name)?.name, hash)
            })?;
        }
        if accounts.is_empty() && name != "root" {
            builder.warn(&format!(
                "there is no /etc/passwd, so the home of {subject} is taken to be /home/{name}"
            ));
        }
    }
    Ok(())
}

/// Takes our lines out of the files that we share.
pub(crate) fn withdraw(builder: &mut Builder<'_>, ledger: &Ledger) -> Result<()> {
    for (name, added) in &ledger.keys {
        let subject = Subject::User(name.clone());
        builder.attribute(&added.file, &subject);
        builder.attempt(&subject, |builder| keys::withdraw(builder, added))?;
    }
    for (name, hash) in &ledger.passwords {
        builder.attempt(&Subject::User(name.clone()), |builder| {
            password::set(builder, name, hash.as_deref())
        })?;
    }
    Ok(())
}

/// Ends each key and password that leaves the config, even if the machine had it first.
pub(crate) fn revoke(
    builder: &mut Builder<'_>,
    old: &BTreeMap<String, User>,
    new: &BTreeMap<String, User>,
) -> Result<()> {
    let accounts = Accounts::read(&builder.overlay)?;
    for (name, user) in old {
        let Ok(account) = accounts.user(name) else {
            continue;
        };
        let next = new.get(name);
        let staying = next.map_or(&[][..], |user| &user.ssh_keys);
        let mut leaving = user.ssh_keys.clone();
        leaving.retain(|key| staying.binary_search(key).is_err());
        let hash = user.password_hash.as_ref();
        let hash =
            hash.filter(|hash| next.and_then(|next| next.password_hash.as_ref()) != Some(hash));
        builder.attempt(&Subject::User(name.clone()), |builder| {
            keys::revoke(builder, &account, &leaving)?;
            hash.map_or(Ok(()), |hash| password::revoke(builder, name, &hash.0))
        })?;
    }
    Ok(())
}

/// Lists what Ignition or OpenShift's daemon wrote for these users.
pub(crate) fn list_foreign_paths(
    overlay: &Overlay<'_>,
    users: &BTreeMap<String, User>,
    names: &mut Vec<(Subject, PathBuf)>,
    ledger: &mut Ledger,
) -> Result<()> {
    let accounts = Accounts::read(overlay)?;
    for (name, user) in users {
        let Ok(account) = accounts.user(name) else {
            continue;
        };
        if user.password_hash.is_some() {
            ledger
                .passwords
                .insert(name.clone(), Some(password::as_shipped(overlay, name)?));
        }
        if user.ssh_keys.is_empty() {
            continue;
        }
        let fragment = account.home.join(sshd::FRAGMENT);
        if overlay.read(&fragment)?.is_some() {
            names.push((Subject::User(name.clone()), fragment));
        } else {
            let file = overlay.follow(account.home.join(sshd::DEFAULT))?;
            ledger.keys.insert(
                name.clone(),
                AddedKeys {
                    file,
                    keys: user.ssh_keys.clone(),
                },
            );
        }
    }
    Ok(())
}
