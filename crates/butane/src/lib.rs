//! Translates [Butane](https://coreos.github.io/butane/specs/) configs to MachineConfigs, and back.
//!
//! A config that Butane takes has the effect here that it has there. Butane only warns of an unknown
//! key, and this refuses it. What only OpenShift cannot apply, such as a link, is taken.

mod disks;
mod export;
mod keys;
mod local;
mod quadlets;
mod spec;
mod translate;
mod trees;
mod units;

pub use export::{Export, ExportError, LocalFile, export};
pub use local::{Entry, LocalFiles};
pub use translate::{is_butane, translate};
