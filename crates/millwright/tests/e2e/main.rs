//! End-to-end tests, on local clusters.

mod local;
