//! What is found while one object is read.
//!
//! An object counts whole or not at all. A refused one holds back only the stored configs that it
//! went into, so that they stay as they were, and a new one that is wrong stops nothing.

use crate::draft::Draft;
use crate::{Inputs, ObjectName, Problem};

pub(crate) struct Remarks {
    pub(crate) object: ObjectName,
    problems: Vec<Problem>,
    warnings: Vec<Problem>,
}

impl Remarks {
    pub(crate) fn on(object: ObjectName) -> Self {
        Self {
            object,
            problems: Vec::new(),
            warnings: Vec::new(),
        }
    }

    pub(crate) fn refuse(&mut self, key: impl Into<String>, message: impl Into<String>) {
        self.problems
            .push(self.object.problem(key, "invalid-value", message));
    }

    /// Refuses what is sound, but cannot be done on this cluster.
    pub(crate) fn unsupported(&mut self, key: impl Into<String>, message: impl Into<String>) {
        self.problems
            .push(self.object.problem(key, "unsupported", message));
    }

    pub(crate) fn warn(&mut self, key: impl Into<String>, message: impl Into<String>) {
        self.warnings
            .push(self.object.problem(key, "doubtful", message));
    }

    /// Records the remarks, and returns whether the object may be used.
    pub(crate) fn accept(self, inputs: &Inputs, draft: &mut Draft) -> bool {
        let is_sound = self.problems.is_empty();
        if !is_sound {
            inputs
                .configs_made_from(&self.object)
                .for_each(|it| draft.keep(it));
        }
        for (found, all) in [
            (self.problems, &mut draft.problems),
            (self.warnings, &mut draft.warnings),
        ] {
            for remark in found {
                if !all.contains(&remark) {
                    all.push(remark);
                }
            }
        }
        is_sound
    }
}
