//! The Machine API's planners, against a model of an API server and a cloud.

mod crashes;
mod csr;
mod deletion;
mod drain;
mod fallbacks;
mod health;
mod launch;
mod link;
mod outages;
mod retirements;
mod sets;
mod strays;
mod tokens;
mod world;
