//! Parses, validates, converts and merges Ignition configs.
//!
//! Every spec version is read into the one type [`Config`], and written from it.
//!
//! ```
//! use millwright_ignition::{File, Version, parse};
//!
//! let mut config = parse(&serde_json::json!({"ignition": {"version": "3.4.0"}}))?.config;
//! config.storage.files.push(File::inline("/etc/motd", "hello\n", 0o644));
//! assert_eq!(config.to_spec(Version::V2_2)?["storage"]["files"][0]["filesystem"], "root");
//! # Ok::<(), millwright_ignition::Issues>(())
//! ```

mod config;
pub mod data_url;
mod issue;
mod json;
mod merge;
mod resource;
mod spec;
mod storage;
mod v2;
mod validate;
mod version;

pub use config::*;
pub use issue::{Field, Issue, Issues};
pub use resource::{Budget, ContentError, gunzip};
pub use spec::{Parsed, parse, salvage, warnings};
pub use storage::*;
pub use version::Version;
