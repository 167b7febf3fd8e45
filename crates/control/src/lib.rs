//! Watches the cluster, runs the planners and applies their plans.
