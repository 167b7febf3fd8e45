//! Which rendered config a new machine of each pool gets, and for which tokens. It is kept by
//! watches, so that a request costs the API server nothing.

use std::convert::Infallible;
use std::sync::{PoisonError, RwLock};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client, ResourceExt};
use millwright_api::kinds::Kind;
use millwright_api::targets::boot_configs;
use millwright_api::{ControllerConfig, MachineConfig, MachineConfigPool};
use millwright_controllers::Config;
use millwright_generate::{Problem, Tokens};
use millwright_reconcile::{Cached, Store};
use millwright_runtime::watch::{self, Need};

use super::folder::ReadError;
use super::payload::Certificates;

#[derive(Default)]
pub(crate) struct ClusterCache(RwLock<Stores>);

#[derive(Default)]
struct Stores {
    pools: Store<MachineConfigPool>,
    configs: Store<Config>,
    authorities: Store<Authorities>,
    tokens: Store<StoredTokens>,
}

struct StoredTokens {
    version: String,
    read: Result<Tokens, Problem>,
}

impl From<Secret> for StoredTokens {
    fn from(secret: Secret) -> Self {
        Self {
            version: secret.resource_version().unwrap_or_default(),
            read: Tokens::read(&secret),
        }
    }
}

impl Cached for StoredTokens {
    fn key(&self) -> String {
        format!("{}/{}", Tokens::NAMESPACE, Tokens::NAME)
    }

    fn version(&self) -> &str {
        &self.version
    }

    fn same(&self, other: &Self) -> bool {
        self.read == other.read
    }
}

/// What is served of a ControllerConfig.
struct Authorities {
    name: String,
    version: String,
    files: Certificates,
}

impl From<ControllerConfig> for Authorities {
    fn from(config: ControllerConfig) -> Self {
        Self {
            name: config.name_any(),
            version: config.resource_version().unwrap_or_default(),
            files: config.certificate_files(),
        }
    }
}

impl Cached for Authorities {
    fn key(&self) -> String {
        self.name.clone()
    }

    fn version(&self) -> &str {
        &self.version
    }

    fn same(&self, other: &Self) -> bool {
        self.files == other.files
    }
}

/// Why something that an answer needs is not at hand.
#[derive(Debug, thiserror::Error)]
pub(crate) enum LookupError {
    #[error("there is no such MachineConfigPool")]
    NoPool,
    /// Also while the cluster has yet to be read.
    #[error("the pool has no rendered config yet")]
    NoConfig,
    #[error("the ControllerConfig has not been read yet")]
    CertificatesNotLoaded,
    #[error("the tokens have not been read yet")]
    TokensNotLoaded,
    #[error("the {0} {1} does not decode")]
    Undecodable(Kind, String),
    #[error("{0}")]
    InvalidTokens(Box<Problem>),
    #[error(transparent)]
    File(#[from] ReadError),
}

impl ClusterCache {
    pub(crate) async fn watch(&self, client: &Client, with_tokens: bool) -> Infallible {
        let mut pools = watch::all::<MachineConfigPool, _>(client, Need::Required);
        let mut configs = watch::all::<MachineConfig, _>(client, Need::Required);
        let mut authorities = watch::all::<ControllerConfig, _>(client, Need::Optional);
        let secrets = Api::namespaced(client.clone(), Tokens::NAMESPACE);
        let mut tokens = watch::lasting::<Secret, _>(secrets, Tokens::NAME);
        let mut logged = None;
        let stores = || self.0.write().unwrap_or_else(PoisonError::into_inner);
        loop {
            tokio::select! {
                Some(update) = pools.next() => stores().pools.observe(update),
                Some(update) = configs.next() => stores().configs.observe(update),
                Some(update) = authorities.next() => stores().authorities.observe(update),
                Some(update) = tokens.next(), if with_tokens => {
                    stores().tokens.observe(update) && self.log_tokens(&mut logged)
                }
            };
        }
    }

    /// Logs at once what would stop the next machine. Returns whether the tokens have changed.
    fn log_tokens(&self, logged: &mut Option<Result<Option<Tokens>, Box<Problem>>>) -> bool {
        let current = match self.tokens() {
            Ok(tokens) => Ok(tokens),
            Err(LookupError::InvalidTokens(problem)) => Err(problem),
            Err(_) => return false,
        };
        if logged.as_ref() == Some(&current) {
            return false;
        }
        match logged.insert(current) {
            Ok(Some(_)) => tracing::info!("loaded the tokens"),
            Ok(None) => tracing::warn!(
                "every client is refused, as there is no Secret {}/{}; `millwright token rotate` makes it",
                Tokens::NAMESPACE,
                Tokens::NAME
            ),
            Err(problem) => tracing::warn!("every client is refused: {problem}"),
        }
        true
    }

    /// `None` if the cluster has none.
    pub(crate) fn tokens(&self) -> Result<Option<Tokens>, LookupError> {
        let stores = self.0.read().unwrap_or_else(PoisonError::into_inner);
        match stores.tokens.iter().next() {
            Some(stored) => stored
                .read
                .clone()
                .map(Some)
                .map_err(|problem| LookupError::InvalidTokens(problem.into())),
            None if stores.tokens.is_complete() => Ok(None),
            None => Err(LookupError::TokensNotLoaded),
        }
    }

    /// A machine that booted without them could not start its kubelet, and so never fetch them.
    pub(crate) fn certificates(&self) -> Result<Certificates, LookupError> {
        let stores = self.0.read().unwrap_or_else(PoisonError::into_inner);
        match stores.authorities.get(ControllerConfig::NAME) {
            Some(found) => Ok(found.files.clone()),
            None if stores.authorities.contains(ControllerConfig::NAME) => Err(
                LookupError::Undecodable(Kind::ControllerConfig, ControllerConfig::NAME.into()),
            ),
            None if stores.authorities.is_complete() => Ok(Certificates::new()),
            None => Err(LookupError::CertificatesNotLoaded),
        }
    }

    pub(crate) fn config_for(&self, pool: &str) -> Result<Config, LookupError> {
        let stores = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let unreadable = |kind, name: &str| LookupError::Undecodable(kind, name.into());
        let choices = match stores.pools.get(pool) {
            Some(found) => boot_configs(found),
            None if stores.pools.contains(pool) => {
                return Err(unreadable(Kind::MachineConfigPool, pool));
            }
            None if stores.pools.is_complete() => return Err(LookupError::NoPool),
            None => return Err(LookupError::NoConfig),
        };
        if let Some(config) = choices.iter().find_map(|name| stores.configs.get(name)) {
            return Ok(config.clone());
        }
        let stored = choices.iter().find(|name| stores.configs.contains(name));
        Err(stored.map_or(LookupError::NoConfig, |name| {
            unreadable(Kind::MachineConfig, name)
        }))
    }
}

#[cfg(test)]
mod tests {
    use millwright_reconcile::{Unreadable, WatchEvent};
    use serde_json::json;

    use super::*;

    #[test]
    fn what_does_not_decode_is_named_and_not_taken_for_absent() {
        fn unreadable<T>(name: &str) -> WatchEvent<T> {
            WatchEvent::Unreadable(Box::new(Unreadable {
                key: name.into(),
                metadata: Default::default(),
                error: String::new(),
            }))
        }
        let pool =
            json!({"metadata": {"name": "worker"}, "spec": {"configuration": {"name": "new"}}});
        let mut stores = Stores::default();
        stores
            .pools
            .observe(WatchEvent::Put(serde_json::from_value(pool).unwrap()));
        stores.pools.observe(unreadable("infra"));
        stores.pools.observe(WatchEvent::Listed);
        stores.configs.observe(unreadable("new"));
        let cache = ClusterCache(stores.into());
        let damaged = |what| format!("the {what} does not decode");
        for (pool, expected) in [
            ("other", LookupError::NoPool.to_string()),
            ("infra", damaged("MachineConfigPool infra")),
            ("worker", damaged("MachineConfig new")),
        ] {
            assert_eq!(
                cache.config_for(pool).err().map(|error| error.to_string()),
                Some(expected)
            );
        }
    }
}
