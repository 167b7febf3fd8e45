//! The MachineSet that supplies a cluster's workers. Only its own controllers act on what is here.

use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use millwright_api::keys::node_role;
use millwright_api::machine::{MachineSet, keys};
use serde_json::json;

use crate::objects::{create, create_namespace};
use crate::{Cluster, Result, provider};

/// The namespace of the MachineSet `worker`, of its Machines and of their user data.
pub const MACHINE_NAMESPACE: &str = millwright_install::MACHINE_NAMESPACE;

const NAME: &str = "worker";

impl Cluster {
    /// Creates the set, and waits until it has this many ready Nodes.
    pub(crate) async fn start_machine_set(&self, replicas: usize) -> Result<()> {
        let user_data = self.user_data_secret().await?;
        let labels =
            json!({keys::CLUSTER: "local", "machine.openshift.io/cluster-api-machineset": NAME});
        let machine = json!({
            // A kubelet may not give itself a role.
            "metadata": {"labels": {node_role("worker"): ""}},
            "providerSpec": {"value": {
                "kind": provider::KIND,
                "namePrefix": NAME,
                "userDataSecret": {"name": user_data},
            }},
        });
        let spec = json!({
            "replicas": replicas,
            "deletePolicy": "Newest",
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": machine},
        });
        let sets = Api::<MachineSet>::namespaced(self.client(), MACHINE_NAMESPACE);
        let set = json!({
            "apiVersion": "machine.openshift.io/v1beta1",
            "kind": "MachineSet",
            "metadata": {"name": NAME},
            "spec": spec,
        });
        create(&sets, set).await?;
        let is_ready = || async {
            let status = sets.get(NAME).await?.status;
            Ok(status.is_some_and(|it| usize::try_from(it.ready_replicas) == Ok(replicas)))
        };
        self.wait("the MachineSet's nodes to be ready", is_ready)
            .await
    }

    /// The controller keeps one where it has the cluster's settings, as it does with real nodes.
    async fn user_data_secret(&self) -> Result<&'static str> {
        if self.has_real_nodes() {
            return Ok("worker-user-data-managed");
        }
        let (name, data) = (
            "worker-user-data",
            json!({"userData": self.user_data("worker")?}),
        );
        create_namespace(&self.client(), MACHINE_NAMESPACE).await?;
        let secrets = Api::<Secret>::namespaced(self.client(), MACHINE_NAMESPACE);
        create(
            &secrets,
            json!({"metadata": {"name": name}, "stringData": data}),
        )
        .await?;
        Ok(name)
    }
}
