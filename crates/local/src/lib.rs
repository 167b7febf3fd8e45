//! A local cluster of real Kubernetes parts.
//!
//! A cluster is a folder and a supervisor process that owns all its other processes. A [`Cluster`]
//! is a handle on the two, and any process may [`open`](Cluster::open) one. Clusters share nothing
//! but the cache, so any number can run at once.
//!
//! ```no_run
//! # async fn example() -> Result<(), millwright_local::Error> {
//! use millwright_local::{Cluster, Nodes, Options};
//!
//! let cluster = Cluster::start(Options::new("target/debug/millwright", Nodes::Real(2))).await?;
//! cluster.start_workload(2, 1).await?;
//! println!("{}", cluster.node("worker-0").exec(&["systemctl", "is-active", "kubelet"]).await?);
//! # Ok(()) }
//! ```

mod access;
mod cache;
mod cgroup;
mod cluster;
mod containers;
mod control_plane;
mod error;
mod folder;
mod image;
mod instance;
mod kubeadm;
mod machine_set;
mod mirror;
mod node;
mod objects;
mod options;
mod owner;
mod pki;
mod plain;
mod process;
mod progress;
mod protocol;
mod provider;
mod settings;
mod start;
mod supervisor;
mod tokens;
mod tools;
mod workload;

pub use cache::cache_dir;
pub use cluster::Cluster;
pub use error::Error;
pub use folder::default_dir;
pub use image::debian_root;
pub use machine_set::MACHINE_NAMESPACE;
pub use node::{Node, is_ready};
pub use options::{Nodes, Options};
pub use owner::down;
pub use provider::LocalProvider;
pub use supervisor::supervise;
pub use tools::Peer;
pub use workload::{WORKLOAD, is_serving};

type Result<T, E = Error> = std::result::Result<T, E>;
