//! End-to-end tests, on local clusters.
#![cfg(test)]

mod local;
mod safety;
