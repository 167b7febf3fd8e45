//! Collects the errors and warnings of one object.
//!
//! An object counts whole or not at all. A refused one holds back only the stored configs that it
//! went into, so that they stay as they were, and a new one that is wrong stops nothing.

use crate::builder::Builder;
use crate::{Inputs, ObjectName, Problem};

pub(crate) struct Validator {
    pub(crate) object: ObjectName,
    problems: Vec<Problem>,
    warnings: Vec<Problem>,
}

impl Validator {
    pub(crate) fn new(object: ObjectName) -> Self {
        Self {
            object,
            problems: Vec::new(),
            warnings: Vec::new(),
        }
    }

    pub(crate) fn fail(
        &mut self,
        field: impl Into<String>,
        code: &'static str,
        message: impl Into<String>,
    ) {
        self.problems
            .push(self.object.problem(field, code, message));
    }

    pub(crate) fn refuse(&mut self, field: impl Into<String>, message: impl Into<String>) {
        self.fail(field, "invalid-value", message);
    }

    /// Refuses what is valid, but cannot be done on this cluster.
    pub(crate) fn unsupported(&mut self, field: impl Into<String>, message: impl Into<String>) {
        self.fail(field, "unsupported", message);
    }

    /// Refuses what is valid, but needs the base configs that a plain cluster lacks.
    pub(crate) fn needs_base(&mut self, field: impl Into<String>, message: impl Into<String>) {
        self.fail(field, Problem::NO_BASE, message);
    }

    pub(crate) fn warn(&mut self, field: impl Into<String>, message: impl Into<String>) {
        self.warnings
            .push(self.object.problem(field, "doubtful", message));
    }

    /// Records what was found, and returns whether the object may be used.
    pub(crate) fn accept(self, inputs: &Inputs, builder: &mut Builder) -> bool {
        if !self.problems.is_empty() {
            inputs
                .configs_made_from(&self.object)
                .for_each(|name| builder.keep(name));
        }
        self.report(builder)
    }

    /// The same, and holds nothing back.
    pub(crate) fn report(self, builder: &mut Builder) -> bool {
        let is_valid = self.problems.is_empty();
        for problem in self.problems {
            builder.fail(problem);
        }
        for warning in self.warnings {
            builder.warn(warning);
        }
        is_valid
    }
}
