//! Serves each pool's Ignition config to booting machines.
