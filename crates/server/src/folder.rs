//! The folder that `millwright bootstrap` writes, in OpenShift's layout.
//!
//! It is read anew for each request, so it may be written or replaced while the server runs.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use k8s_openapi::api::core::v1::Secret;
use millwright_api::{ControllerConfig, MachineConfig, MachineConfigPool, manifest};
use millwright_generate::Tokens;
use serde::de::DeserializeOwned;

use crate::Error;
use crate::catalog::Missing;
use crate::payload::Certificates;

/// Where each object is in a bootstrap folder.
#[derive(Clone, Debug)]
pub struct Layout(PathBuf);

impl Layout {
    /// The layout of this folder.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self(folder.into())
    }

    /// Whether an object may have this name. No such name leads out of the folder.
    pub fn is_name(name: &str) -> bool {
        let is_plain = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit();
        name.starts_with(is_plain)
            && name
                .chars()
                .all(|it| is_plain(it) || it == '-' || it == '.')
    }

    /// The file of a pool.
    pub fn pool(&self, name: &str) -> PathBuf {
        self.0.join(format!("machine-pools/{name}.yaml"))
    }

    /// The folder of the rendered configs.
    pub fn configs(&self) -> PathBuf {
        self.0.join("machine-configs")
    }

    /// The file of a rendered config.
    pub fn config(&self, name: &str) -> PathBuf {
        self.configs().join(format!("{name}.yaml"))
    }

    /// The file of the ControllerConfig.
    pub fn controller_config(&self) -> PathBuf {
        self.0
            .join(format!("controller-config/{}.yaml", ControllerConfig::NAME))
    }

    /// The file of the APIServer.
    pub fn api_server(&self) -> PathBuf {
        self.0.join("api-server/api-server.yaml")
    }

    /// The file of the Secret with the tokens.
    pub fn tokens(&self) -> PathBuf {
        self.0.join(format!("secrets/{}.yaml", Tokens::NAME))
    }

    /// The folder of the pools' user data.
    pub fn all_user_data(&self) -> PathBuf {
        self.0.join("user-data")
    }

    /// The file of a pool's user data.
    pub fn user_data(&self, pool: &str) -> PathBuf {
        self.all_user_data().join(format!("{pool}.ign"))
    }

    /// The tokens, if the folder has any.
    pub fn read_tokens(&self) -> Result<Option<Tokens>, Error> {
        self.stored_tokens().map_err(Error::of("read the tokens"))
    }

    pub(crate) fn stored_tokens(&self) -> Result<Option<Tokens>, String> {
        let path = self.tokens();
        let tokens = read::<Secret>(&path)?.map(|it| Tokens::read(&it));
        tokens
            .transpose()
            .map_err(|it| format!("{}: {}: {}", path.display(), it.key, it.message))
    }

    pub(crate) fn certificates(&self) -> Result<Certificates, Missing> {
        let config = read::<ControllerConfig>(&self.controller_config())?;
        Ok(config.map(|it| it.certificate_files()).unwrap_or_default())
    }

    pub(crate) fn config_for(&self, pool: &str) -> Result<MachineConfig, Missing> {
        if !Self::is_name(pool) {
            return Err(Missing::Pool);
        }
        let pool: MachineConfigPool = read(&self.pool(pool))?.ok_or(Missing::Pool)?;
        let name = pool
            .reached()
            .or(pool.target())
            .filter(|it| Self::is_name(it));
        read(&self.config(name.ok_or(Missing::Config)?))?.ok_or(Missing::Config)
    }
}

/// `None` if there is no such file.
fn read<K: kube::Resource<DynamicType = ()> + DeserializeOwned>(
    path: &Path,
) -> Result<Option<K>, String> {
    let name = path.to_string_lossy();
    let bytes = match std::fs::read(path) {
        Ok(bytes) => bytes,
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(format!("{name}: {error}")),
    };
    let unreadable = |error: manifest::Error| error.to_string();
    let kind = K::kind(&());
    match &manifest::read(&name, &bytes).map_err(unreadable)?[..] {
        [only] if only.kind() == Some(&kind) => Ok(Some(only.decode().map_err(unreadable)?.object)),
        _ => Err(format!("{name}: must hold one {kind}")),
    }
}
