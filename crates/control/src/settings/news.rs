//! The watches of the settings loop. A Secret or a ConfigMap is only ever watched by its name.

use std::collections::{BTreeMap, BTreeSet};

use futures::StreamExt;
use futures::stream::{self, BoxStream, SelectAll};
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use kube::{Api, Client};
use millwright_api::config::{self, APIServer, DNS, FeatureGate, Image, Network, Proxy};
use millwright_api::lease;
use millwright_api::machine::Machine;
use millwright_api::{
    ClusterOperator, ContainerRuntimeConfig, ControllerConfig, ImageContentSourcePolicy,
    ImageDigestMirrorSet, ImageTagMirrorSet, Infrastructure, KubeletConfig, MachineConfig,
    MachineConfigPool,
};
use millwright_plan::Update;
use millwright_plan::settings::{Named, Observation};

use crate::election::rivalled;
use crate::watch::{self, Kind};

type Stream = BoxStream<'static, Observation>;

pub(super) struct News {
    client: Client,
    streams: SelectAll<Stream>,
    named: BTreeMap<Named, stream::AbortHandle>,
}

impl News {
    pub(super) fn new(client: Client) -> Self {
        let streams = stream::select_all([
            kind::<Infrastructure, _>(&client, Observation::Infrastructure),
            kind::<Network, _>(&client, Observation::Network),
            kind::<DNS, _>(&client, Observation::Dns),
            kind::<Proxy, _>(&client, Observation::Proxy),
            kind::<APIServer, _>(&client, Observation::ApiServer),
            kind::<config::Node, _>(&client, Observation::Node),
            kind::<Image, _>(&client, Observation::Image),
            kind::<FeatureGate, _>(&client, Observation::FeatureGate),
            kind::<ControllerConfig, _>(&client, Observation::Controller),
            kind::<KubeletConfig, _>(&client, Observation::Kubelet),
            kind::<ContainerRuntimeConfig, _>(&client, Observation::Runtime),
            kind::<ImageDigestMirrorSet, _>(&client, Observation::DigestMirrors),
            kind::<ImageTagMirrorSet, _>(&client, Observation::TagMirrors),
            kind::<ImageContentSourcePolicy, _>(&client, Observation::SourcePolicy),
            kind::<MachineConfigPool, _>(&client, Observation::Pool),
            kind::<MachineConfig, _>(&client, Observation::Config),
            kind::<ClusterOperator, _>(&client, Observation::Operator),
            kind::<Machine, _>(&client, Observation::Machine),
            rivalled(lease::FLEET).map(Observation::Rivalled).boxed(),
        ]);
        Self {
            client,
            streams,
            named: BTreeMap::new(),
        }
    }

    pub(super) async fn next(&mut self) -> Observation {
        match self.streams.next().await {
            Some(observation) => observation,
            None => std::future::pending().await,
        }
    }

    /// Starts and ends the watches of single objects.
    pub(super) fn watch_only(&mut self, wanted: &BTreeSet<Named>) {
        self.named
            .extract_if(.., |it, _| !wanted.contains(it))
            .for_each(|(_, watch)| watch.abort());
        for object in wanted {
            self.named.entry(object.clone()).or_insert_with(|| {
                let (stream, handle) =
                    stream::abortable(single(self.client.clone(), object.clone()));
                self.streams.push(stream.boxed());
                handle
            });
        }
    }
}

fn kind<K: Kind, T: From<K> + Send + 'static>(
    client: &Client,
    news: fn(Update<T>) -> Observation,
) -> Stream {
    let both = move |(update, is_served)| {
        let served = (!matches!(update, Update::Listing))
            .then(|| Observation::Served(K::kind(&()).into(), is_served));
        stream::iter(served.into_iter().chain([news(update)]))
    };
    watch::all_if_served::<K, T>(client).flat_map(both).boxed()
}

fn single(client: Client, object: Named) -> Stream {
    match object.clone() {
        Named::Secret(namespace, name) => {
            watch::lasting::<Secret, _>(Api::namespaced(client, namespace), &name)
                .map(move |it| Observation::Secret(object.clone(), it))
                .boxed()
        }
        Named::ConfigMap(namespace, name) => {
            watch::lasting::<ConfigMap, _>(Api::namespaced(client, namespace), &name)
                .map(move |it| Observation::ConfigMap(object.clone(), it))
                .boxed()
        }
        Named::Namespace(name) => watch::lasting::<Namespace, _>(Api::all(client), name)
            .map(move |it| Observation::Namespace(object.clone(), it))
            .boxed(),
    }
}
