//! Targets on which nodes have failed, revocations that are undone, and objects with no effect.

use kube::ResourceExt;
use millwright_api::targets::Failures;
use millwright_api::text::first_few;
use millwright_controllers::pool::PoolView;

use super::{Finding, word};
use crate::NoEffect;
use crate::Severity::{Error, Warning};

pub(super) fn findings(pool: &PoolView) -> Vec<Finding> {
    let name = pool.pool.name_any();
    let mut found = Vec::from_iter(pool.failures().iter().map(|known| failure(known, &name)));
    found.extend(pool.undone_revocation().map(|which| {
        let summary = format!("revoked credentials are valid again in the pool {name}");
        Finding::new(Warning, "revocation-undone", summary)
            .evidence([which])
            .because("The change that revoked them was itself undone or rolled back.")
            .fix("# mend that change; or, to end an undo:")
            .fix(format!("millwright rollout undo --cancel {}", word(&name)))
    }));
    found.extend(pool.pool.is_pinned().then(|| {
        Finding::new(Warning, "pool-pinned", format!("the pool {name} is held by an undo"))
            .evidence([crate::status::PINNED.into()])
            .evidence(pool.nodes.first().map(|_| {
                format!("its nodes are {}", first_few(pool.nodes.iter().map(|node| node.name()), 10, ", "))
            }))
            .because("The next change of any MachineConfig or setting ends the undo, and then what was undone goes out too.")
            .fix("# mend or delete the MachineConfig whose change was undone")
    }));
    found
}

fn failure(failures: &Failures, pool: &str) -> Finding {
    let config = &failures.config;
    let finding = if failures.failed {
        let summary = format!("{config} has failed in the pool {pool}, and no other node gets it");
        Finding::new(Error, "target-failed", summary)
    } else {
        let summary = format!("a node of the pool {pool} has failed soon after it took {config}");
        Finding::new(Warning, "target-suspect", summary)
    };
    let cause = match &failures.changed[..] {
        [] => "The nodes ran another config before.".into(),
        names => format!(
            "It came from a change of the MachineConfig {}.",
            names.join(", ")
        ),
    };
    let nodes = failures
        .counted()
        .map(|node| format!("node {} {}", node.name, node.why));
    if failures.restart {
        return Finding {
            summary: format!("a node of the pool {pool} has failed after a restart"),
            ..finding
        }
        .evidence(nodes)
        .because("Its config was as before, so there is none to go back to.")
        .fix("# mend the node, and then:")
        .fix(format!("millwright rollout retry {}", word(pool)));
    }
    finding
        .evidence(nodes)
        .because(cause)
        .fix(format!("millwright rollout undo {}", word(pool)))
        .fix("# or, if the cause lay elsewhere:")
        .fix(format!("millwright rollout retry {}", word(pool)))
}

pub(super) fn no_effect(found: NoEffect) -> Finding {
    let NoEffect {
        object,
        why,
        refused,
    } = found;
    if object == crate::no_effect::RELEASE {
        let fix = if why.contains("`millwright install`") {
            "millwright install"
        } else {
            "# mend what the evidence names"
        };
        return Finding::new(Error, "release-held", "the release's configs are held back".into())
            .evidence([why])
            .because("A release takes effect whole or not at all, so the pools keep the configs that they have.")
            .fix(fix);
    }
    let finding = if refused {
        Finding::new(Error, "setting-refused", format!("{object} is refused"))
            .because("What was generated before stays, and no node gets the setting.")
    } else {
        Finding::new(Warning, "no-effect", format!("{object} has no effect"))
            .because("The API server stores it, and nothing acts on it.")
    };
    finding.evidence([why]).fix("# correct it, or delete it")
}
