//! One machine's files, units, users, OS and reboots, changed through a journal.
//!
//! A [`Host`] is always wholly on one config. An update is first planned in memory, where all that
//! cannot be done is refused by name; what then differs from the disk is one transaction.

mod builder;
mod certificates;
mod change;
mod copies;
mod disk;
mod drift;
mod error;
mod host;
mod inode;
mod journal;
mod ledger;
mod node_info;
mod os;
mod overlay;
mod packages;
mod paths;
mod pinned_images;
mod proxy;
mod reboot_required;
mod refusal;
mod rollback;
mod selinux;
mod service;
mod settings;
mod standalone;
mod state;
mod stored;
mod systemd;
#[cfg(test)]
mod tests;
mod tools;
mod unit_exit;
mod units;
mod update;
mod users;

pub use certificates::keep_certificates;
pub use change::{Action, Change};
pub use error::{Damage, Error, Exit};
pub use host::Host;
pub use os::{FirstBoot, NoTrialBoot};
pub use packages::{Circumstances, Prepared};
pub use pinned_images::pin_for_crio;
pub use refusal::{Reason, Refusal};
pub use service::AgentService;
pub use systemd::{UnitState, UnitStatus};
