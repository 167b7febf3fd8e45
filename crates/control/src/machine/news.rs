//! The watches of a loop. Secrets are watched one by one, and only those that a Machine names.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::stream::{self, AbortHandle, BoxStream, SelectAll};
use futures::{Stream, StreamExt, future};
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use k8s_openapi::api::core::v1 as core;
use kube::runtime::watcher;
use kube::{Api, Client};
use millwright_api::Infrastructure;
use millwright_api::machine::{Machine, MachineHealthCheck, MachineSet};
use millwright_plan::cloud::Sensitive;
use millwright_plan::machine::{Observation, Secret, Watch};

use crate::watch::{self, Kind, Need};

const RETRY_DELAY: Duration = Duration::from_secs(2);

type Observations = BoxStream<'static, Observation>;

pub(super) struct News {
    client: Client,
    streams: SelectAll<Observations>,
    extra: BTreeMap<Watch, AbortHandle>,
}

pub(super) fn for_provider(client: &Client) -> News {
    let cluster = one(Api::<core::Namespace>::all(client.clone()), "kube-system")
        .inspect(|it| complain("namespace kube-system", it))
        .filter_map(|it| future::ready(it.ok().flatten().and_then(|it| it.metadata.uid)));
    // Without its certificate authority, a call to the cloud fails and says so.
    let config = one(
        Api::<core::ConfigMap>::namespaced(client.clone(), "openshift-config-managed"),
        "kube-cloud-config",
    )
    .inspect(|it| complain("ConfigMap openshift-config-managed/kube-cloud-config", it))
    .map(|it| it.ok().flatten().and_then(|it| it.data).unwrap_or_default());
    let infrastructure = watch::all::<Infrastructure, _>(client, Need::Optional);
    let mut news = News::new(client, Need::Required);
    news.streams.extend([
        cluster.map(Observation::ClusterUid).boxed(),
        config.map(Observation::CloudConfig).boxed(),
        infrastructure
            .map(|it| Observation::Infrastructure(it.into()))
            .boxed(),
        news.open(&Watch::Nodes),
    ]);
    news
}

pub(super) fn for_fleet(client: &Client) -> News {
    let checks = watch::all::<MachineHealthCheck, _>(client, Need::Optional);
    let mut news = News::new(client, Need::Optional);
    news.streams
        .push(checks.map(|it| Observation::HealthCheck(it.into())).boxed());
    news
}

impl News {
    fn new(client: &Client, machines: Need) -> Self {
        let machines =
            watch::all::<Machine, _>(client, machines).map(|it| Observation::Machine(it.into()));
        let sets = watch::all::<MachineSet, _>(client, Need::Optional)
            .map(|it| Observation::Set(it.into()));
        Self {
            client: client.clone(),
            streams: stream::select_all([machines.boxed(), sets.boxed()]),
            extra: BTreeMap::new(),
        }
    }

    pub(super) async fn next(&mut self) -> Observation {
        match self.streams.next().await {
            Some(observation) => observation,
            None => future::pending().await,
        }
    }

    /// Watches just these, beyond the usual. Returns the news that the others are no longer known.
    pub(super) fn watch(&mut self, wanted: &BTreeSet<Watch>) -> Vec<Observation> {
        for watch in wanted {
            if !self.extra.contains_key(watch) {
                let (stream, handle) = stream::abortable(self.open(watch));
                self.streams.push(stream.boxed());
                self.extra.insert(watch.clone(), handle);
            }
        }
        let unwanted = self
            .extra
            .extract_if(.., |watch, _| !wanted.contains(watch));
        let forget = |(watch, handle): (Watch, AbortHandle)| {
            handle.abort();
            match watch {
                Watch::Secret(namespace, name) => {
                    Some(Observation::Secret(namespace, name, Secret::Unknown))
                }
                Watch::Nodes | Watch::Csrs => None,
            }
        };
        unwanted.filter_map(forget).collect()
    }

    fn open(&self, watch: &Watch) -> Observations {
        let client = &self.client;
        match watch.clone() {
            Watch::Nodes => watch::all::<core::Node, _>(client, Need::Required)
                .map(|it| Observation::Node(it.into()))
                .boxed(),
            Watch::Csrs => watch::all::<CertificateSigningRequest, _>(client, Need::Required)
                .map(|it| Observation::Csr(it.into()))
                .boxed(),
            Watch::Secret(namespace, name) => {
                one(Api::namespaced(client.clone(), &namespace), &name)
                    .map(move |it| Observation::Secret(namespace.clone(), name.clone(), secret(it)))
                    .boxed()
            }
        }
    }
}

fn secret(news: Result<Option<core::Secret>, String>) -> Secret {
    match news {
        Ok(Some(secret)) => {
            let data = secret.data.into_iter().flatten();
            Secret::Present(data.map(|(key, value)| (key, Sensitive(value.0))).collect())
        }
        Ok(None) => Secret::Absent,
        Err(error) => Secret::Unreadable(error),
    }
}

fn complain<T>(what: &str, news: &Result<T, String>) {
    if let Err(error) = news {
        tracing::warn!("cannot read {what}: {error}");
    }
}

/// Each state of one object. An error is passed on once, and only while no state is known: after
/// that, the last one stands until the watch is back.
fn one<K: Kind>(
    api: Api<K>,
    name: &str,
) -> impl Stream<Item = Result<Option<K>, String>> + Send + use<K> {
    let (mut known, mut told) = (false, None);
    watcher::watch_object(api, name).filter_map(move |news| {
        let failed = news.is_err();
        let news = match news.map_err(|it| watch::explained(it).to_string()) {
            Err(error) if known || told.replace(error.clone()).as_ref() == Some(&error) => None,
            news => Some(news),
        };
        known |= !failed;
        async move {
            if failed && news.is_none() {
                tokio::time::sleep(RETRY_DELAY).await;
            }
            news
        }
    })
}
