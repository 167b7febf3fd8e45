//! The settings of a cluster with real nodes. Their base configs are generated from these alone.

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::Api;
use kube::api::Patch;
use millwright_api::config::{self, Network};
use millwright_api::{Infrastructure, keys};
use serde_json::{Value, json};

use crate::control_plane::SERVICE_NETWORK;
use crate::folder::read;
use crate::objects::{create, create_namespace};
use crate::{Cluster, MACHINE_NAMESPACE, Result};

const CONFIG: &str = "openshift-config";

impl Cluster {
    /// Gives a cluster that began without settings its own. A `root-ca` that it has stays.
    pub async fn create_settings(&self) -> Result<()> {
        let client = self.client();
        for namespace in [CONFIG, "openshift-config-managed", MACHINE_NAMESPACE] {
            create_namespace(&client, namespace).await?;
        }
        let infrastructures = Api::<Infrastructure>::all(client.clone());
        let infrastructure = self.infrastructure();
        let status = Patch::Merge(json!({"status": infrastructure["status"]}));
        if create(&infrastructures, infrastructure)
            .await?
            .status
            .is_none()
        {
            infrastructures
                .patch_status(config::NAME, &Default::default(), &status)
                .await?;
        }
        create(&Api::<Network>::all(client.clone()), network()).await?;
        let secrets = Api::<Secret>::namespaced(client.clone(), CONFIG);
        create(&secrets, pull_secret()).await?;

        let authority = read(&self.ca_certificate())?;
        for (namespace, name, key) in [
            ("kube-system", "root-ca", "ca.crt"),
            (CONFIG, "initial-kube-apiserver-server-ca", "ca-bundle.crt"),
        ] {
            let metadata = json!({"namespace": namespace, "name": name});
            let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {key: authority}});
            let maps = Api::<ConfigMap>::namespaced(client.clone(), namespace);
            if maps.get_opt(name).await?.is_none() {
                create(&maps, map).await?;
            }
        }
        Ok(())
    }

    fn infrastructure(&self) -> Value {
        json!({
            "apiVersion": "config.openshift.io/v1",
            "kind": "Infrastructure",
            "metadata": {"name": config::NAME, "annotations": {keys::CONTAINER_RUNTIME: "containerd"}},
            "spec": {},
            "status": {
                "infrastructureName": "local",
                "apiServerInternalURI": format!("https://{}", self.record.api_server()),
                "platformStatus": {"type": "None"},
            },
        })
    }
}

fn network() -> Value {
    json!({
        "apiVersion": "config.openshift.io/v1",
        "kind": "Network",
        "metadata": {"name": config::NAME},
        "spec": {"serviceNetwork": [SERVICE_NETWORK], "clusterNetwork": [{"cidr": "10.215.0.0/16", "hostPrefix": 24}]},
    })
}

/// It opens no registry: there is none to reach.
fn pull_secret() -> Value {
    let auths =
        json!({"auths": {"registry.example.com": {"auth": BASE64_STANDARD.encode("local:none")}}});
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"namespace": CONFIG, "name": "pull-secret"},
        "type": "kubernetes.io/dockerconfigjson",
        "data": {".dockerconfigjson": BASE64_STANDARD.encode(auths.to_string())},
    })
}
