//! The provider against moto, and the binary against moto and a real API server.
#![cfg(test)]

mod access;
mod balancers;
mod changes;
mod cloud;
mod contract;
mod crashes;
mod election;
mod fallbacks;
mod gate;
mod instances;
mod launches;
mod moto;
mod process;
mod proxy;
mod retirements;
mod samples;
mod termination;
mod xml;
