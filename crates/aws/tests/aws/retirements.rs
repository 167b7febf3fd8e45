//! Scheduled events, from EC2's answer to the Machine's condition.

use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::Patch;
use millwright_api::machine::{Machine, keys};
use millwright_aws::Ec2;
use millwright_provider::Provider;
use serde_json::json;

use crate::cloud::with_cloud;
use crate::process::{api_server, command, create, create_secrets, join, log, start, until};
use crate::proxy::Fault;
use crate::samples::{NAMESPACE, access, machine};

#[test]
fn only_a_stop_or_a_retirement_that_is_still_to_come_counts() {
    with_cloud(async |cloud| {
        let events = [
            ("i-1", "instance-retirement", "Degraded hardware"),
            ("i-1", "system-reboot", "Scheduled reboot"),
            ("i-2", "system-maintenance", "Network maintenance"),
            ("i-3", "instance-stop", "[Completed] Degraded hardware"),
            ("i-4", "instance-stop", "[Canceled] Degraded hardware"),
            ("i-5", "instance-stop", "Old host"),
        ];
        cloud.proxy.rules().events = events.map(|it| (it.0.into(), it.1, it.2)).into();
        cloud.proxy.rules().page_size = Some(1);
        let found = Ec2::default().retirements(&access()).await.unwrap();
        let found = found
            .iter()
            .map(|it| format!("{} {} {}", it.instance, it.not_before.unwrap(), it.event));
        let expected = [
            "i-1 2030-01-15T04:00:00Z instance-retirement: Degraded hardware",
            "i-5 2030-01-15T04:00:00Z instance-stop: Old host",
        ];
        assert_eq!(Vec::from_iter(found), expected);
    });
}

#[test]
fn a_missing_right_is_logged_once_and_the_machine_gets_its_condition_once_it_is_granted() {
    with_cloud(async |cloud| {
        let cluster = api_server().await;
        create_secrets(&cluster).await;
        cluster.start_controller().await.unwrap();
        let refusal = Fault::Refuse(403, "UnauthorizedOperation");
        cloud.proxy.rules().faults = vec![("DescribeInstanceStatus", refusal); 2];
        let machines = Api::<Machine>::namespaced(cluster.client(), NAMESPACE);
        create(&machines, json!(machine("a", json!({})))).await;
        let mut command = command(&std::env::var("AWS_ENDPOINT_URL").unwrap());
        command.arg("--kubeconfig").arg(cluster.kubeconfig());
        let _process = start(&cluster, &mut command);
        let get = async || machines.get("a").await.unwrap();
        let is_in = async |phase| get().await.phase() == phase;
        until(&cluster, "the instance", || is_in("Provisioned")).await;
        let id = cloud.proxy.rules().launched.keys().next().unwrap().clone();
        cloud.proxy.rules().events = vec![(id, "instance-retirement", "Degraded hardware")];
        join(&cluster, &get().await).await;
        until(&cluster, "the Node", || is_in("Running")).await;

        // Each change of the Secret has the provider ask again.
        let secrets = Api::<Secret>::namespaced(cluster.client(), NAMESPACE);
        let is_shown = async || {
            let patch = json!({"stringData": {"changed": jiff::Timestamp::now().to_string()}});
            let (name, patch) = ("aws-cloud-credentials", Patch::Merge(patch));
            secrets
                .patch(name, &Default::default(), &patch)
                .await
                .unwrap();
            get().await.condition(keys::RETIREMENT_SCHEDULED).is_some()
        };
        until(&cluster, "the condition", is_shown).await;
        let got = get().await;
        let condition = got.condition(keys::RETIREMENT_SCHEDULED).unwrap();
        assert_eq!((got.phase(), &*condition.status), ("Running", "True"));
        let event = "2030-01-15T04:00:00Z: instance-retirement: Degraded hardware";
        assert!(condition.message.ends_with(event), "{condition:?}");
        let log = log(&cluster);
        assert_eq!(log.matches("UnauthorizedOperation").count(), 1, "{log}");
    });
}
