//! Renders a pool's MachineConfigs into one, and compares configs by their effect.

mod blame;
pub mod credentials;
pub mod deferred;
pub mod disruption;
pub mod effect;
mod irreconcilable;
pub mod node_settings;
mod overlay;
pub mod packages;
mod problem;
pub mod redact;
pub mod refusal;
mod release;
mod render;
pub mod reserved;
pub mod resolved;
mod size;
mod source;
pub mod ssh_key;
pub mod template;
pub mod unit;
mod urgent;

pub use disruption::{Disruption, Job, disruption};
pub use effect::{Effect, Subject};
pub use irreconcilable::irreconcilable;
pub use millwright_ignition::Field;
pub use overlay::{overlay, way_back};
pub use problem::{Problem, Problems};
pub use release::Release;
pub use render::{Rendered, check, render, render_on};
pub use size::{MAX_OBJECT_BYTES, TooLarge, stored_size};
pub use source::MAX_CONTENTS;
pub use urgent::with_urgent;
