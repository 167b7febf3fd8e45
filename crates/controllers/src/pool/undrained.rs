//! A node that skips the drain asks for nothing before it reboots. So what a drain would wait for
//! must hold before such a node is started.

use super::builder::Builder;
use super::policy::Policy;
use super::{kured, pinned_images};
use crate::Node;

/// Whether it may be started on a config that takes it down. If not, its wait is noted.
pub(super) fn may_start(node: &Node, config: &str, policy: &Policy, builder: &mut Builder) -> bool {
    let wait = match pinned_images::lack(node, config, policy, builder) {
        Some(why) => (pinned_images::PINNING_IMAGES, why),
        None => match kured::require(builder) {
            Some(why) => (kured::WAITING_FOR_KURED, format!("{}{why}", kured::WAITS)),
            None => return true,
        },
    };
    builder.unstarted.insert(node.name().into(), wait);
    false
}
