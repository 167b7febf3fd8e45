//! Launching and terminating machines. Requests come one at a time, so no token is spent twice.

use std::fs;

use k8s_openapi::jiff::Timestamp;
use millwright_provider::{CLUSTER_TAG, MACHINE_TAG};

use super::{Supervisor, container, light};
use crate::error::At;
use crate::folder::{make_private, write};
use crate::instance::{Instance, OFF, Order};
use crate::{Error, Result};

pub(crate) const FULL: &str = "a local cluster has room for 240 nodes";

impl Supervisor {
    pub(super) fn launch(&mut self, name: String, user_data: String) -> Result<()> {
        let folder = &self.context.folder;
        check_name(&name)?;
        if folder.provider_id(&name).is_some() {
            return Err(Error::Refused(format!(
                "{name} is the name of a Machine's instance"
            )));
        }
        let slot = self
            .free_slot()
            .ok_or_else(|| Error::Refused(FULL.into()))?;
        make_private(&folder.node(&name))?;
        self.power_on(name, slot, user_data)
    }

    pub(super) fn provision(&mut self, order: Order, user_data: String) -> Result<()> {
        let (folder, record) = (&self.context.folder, &self.context.record);
        let is_spent = folder
            .instances()?
            .iter()
            .any(|it| it.order.token == order.token);
        let is_unused =
            |name: &String| folder.provider_id(name).is_none() && !folder.node(name).exists();
        let name = (0..u32::MAX)
            .map(|number| format!("{}-{number}", order.prefix))
            .find(is_unused);
        let (false, Some(slot), Some(name)) = (is_spent, self.free_slot(), name) else {
            return Ok(());
        };
        check_name(&name)?;
        // A record without the machine's folder would read as terminated.
        make_private(&folder.node(&name))?;
        folder.save_instance(&Instance {
            name: name.clone(),
            order,
            launched: Timestamp::now(),
            address: record
                .containers
                .as_ref()
                .map(|_| container::address(record, slot)),
        })?;
        self.power_on(name, slot, user_data)
    }

    pub(super) async fn terminate(&mut self, name: &str) -> Result<()> {
        self.stop(&part_of(name)).await?;
        fs::remove_dir_all(self.context.folder.node(name)).at("remove the folder of", name)
    }

    pub(super) fn release(&self, id: &str) -> Result<()> {
        let folder = &self.context.folder;
        let Some(mut instance) = folder.instances()?.into_iter().find(|it| it.name == id) else {
            return Ok(());
        };
        for tag in [CLUSTER_TAG, MACHINE_TAG] {
            instance.order.tags.remove(tag);
        }
        folder.save_instance(&instance)
    }

    fn free_slot(&self) -> Option<u8> {
        (container::FIRST_SLOT..250)
            .find(|slot| self.tasks.values().all(|task| task.slot != Some(*slot)))
    }

    fn power_on(&mut self, name: String, slot: u8, user_data: String) -> Result<()> {
        let context = self.context.clone();
        self.spawn(part_of(&name), Some(slot), |stop| async move {
            let outcome = match &context.record.containers {
                Some(containers) => {
                    container::run(&context, containers, &name, slot, &user_data, stop).await
                }
                None => light::run(&context, &name, &user_data, stop).await,
            };
            outcome.and(write(&context.folder.node(&name).join(OFF), ""))
        })
    }
}

fn check_name(name: &str) -> Result<()> {
    if !is_host_name(name) {
        let rule = "use up to 63 lower-case letters, digits and inner hyphens";
        return Err(Error::Refused(format!(
            "{name:?} cannot name a node: {rule}"
        )));
    }
    Ok(())
}

/// The name of a machine's task and log.
pub(super) fn part_of(node: &str) -> String {
    format!("node-{node}")
}

/// Such a name is also safe as a file's name and as an argument.
pub(crate) fn is_host_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    (1..=63).contains(&name.len()) && name.chars().all(is_plain) && name.trim_matches('-') == name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_host_name_can_name_a_node() {
        for name in ["worker-0", "a", "0", &"x".repeat(63)] {
            assert!(is_host_name(name), "{name}");
        }
        for name in [
            "",
            "..",
            "a/b",
            "-a",
            "a-",
            "A",
            "a b",
            "a\n",
            "é",
            &"x".repeat(64),
        ] {
            assert!(!is_host_name(name), "{name}");
        }
    }
}
