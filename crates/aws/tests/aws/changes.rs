//! The real process follows what changes around a Machine that waits for its launch.

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::Patch;
use millwright_api::ControllerConfig;
use millwright_api::machine::Machine;
use serde_json::json;

use crate::cloud::with_cloud;
use crate::process::{api_server, command, create, create_secrets, start, until};
use crate::samples::{NAMESPACE, machine};

#[test]
fn a_machine_that_found_no_capacity_launches_once_its_type_and_user_data_have_changed() {
    with_cloud(async |cloud| {
        let cluster = api_server().await;
        create_secrets(&cluster).await;
        let release = json!({"releaseImage": "registry.example.com/release:4.21"});
        let controller = json!({"metadata": {"name": ControllerConfig::NAME}, "spec": release});
        let controller: ControllerConfig = serde_json::from_value(controller).unwrap();
        let mut controller = json!(controller);
        for field in ["rootCAData", "kubeAPIServerServingCAData"] {
            controller["spec"][field] = json!("Cg==");
        }
        create(&Api::<ControllerConfig>::all(cluster.client()), controller).await;
        cloud.proxy.rules().sold_out = &["m5.large"];
        let machines = Api::<Machine>::namespaced(cluster.client(), NAMESPACE);
        create(&machines, json!(machine("a", json!({})))).await;
        let mut command = command(&std::env::var("AWS_ENDPOINT_URL").unwrap());
        let _process = start(
            &cluster,
            command.arg("--kubeconfig").arg(cluster.kubeconfig()),
        );
        let says = async |text: &'static str| {
            json!(machines.get("a").await.unwrap().status)
                .to_string()
                .contains(text)
        };
        until(&cluster, "the refusal", || says("InsufficientCapacity")).await;

        let secrets = Api::<Secret>::namespaced(cluster.client(), NAMESPACE);
        let managed = json!({"metadata": {"name": "worker-user-data-managed"}, "stringData": {"userData": "[]"}});
        create(&secrets, managed).await;
        let is_sent = async || {
            let sent = cloud.take("RunInstances");
            // On OpenShift, which the ControllerConfig tells, these are left to the image.
            assert!(
                sent.iter()
                    .all(|it| !it.contains_key("MetadataOptions.HttpTokens"))
            );
            sent.iter()
                .any(|it| it["UserData"] == BASE64_STANDARD.encode("[]"))
        };
        until(&cluster, "the new user data", is_sent).await;
        let larger = json!({"spec": {"providerSpec": {"value": {"instanceType": "m5.xlarge"}}}});
        machines
            .patch("a", &Default::default(), &Patch::Merge(larger))
            .await
            .unwrap();
        until(&cluster, "the instance", || says("instanceId")).await;
        assert_eq!(cloud.proxy.rules().launched.len(), 1);
    });
}
