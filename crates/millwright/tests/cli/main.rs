//! The binary, run as a user runs it.
#![cfg(test)]

mod apply;
mod bootstrap;
mod inspect;
mod registries;
mod render;
