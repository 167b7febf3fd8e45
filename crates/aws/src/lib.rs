//! The EC2 machine provider. It translates between Machines and AWS's calls, and decides nothing
//! about a Machine's life.

mod balancers;
mod cache;
mod convert;
mod credentials;
mod failure;
mod instances;
mod launch;
mod lookups;
mod provider;
mod retirements;
mod session;
mod tags;
mod transport;

use millwright_aws_spec as spec;
pub use provider::Ec2;
