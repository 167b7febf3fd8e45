//! Renders a pool's MachineConfigs into one, and compares configs by their effect.

pub mod effect;

pub use effect::Effect;
