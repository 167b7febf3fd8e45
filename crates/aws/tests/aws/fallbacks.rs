//! The real process launches a fallback when EC2 has no capacity.

use kube::{Api, ResourceExt};
use millwright_api::machine::{Machine, keys};
use serde_json::json;

use crate::cloud::with_cloud;
use crate::process::{api_server, command, create, create_secrets, start, until};
use crate::samples::{NAMESPACE, SOLD_OUT, fallbacks, machine};

#[test]
fn spot_machines_without_capacity_get_another_type_and_zone_on_demand() {
    with_cloud(async |cloud| {
        let cluster = api_server().await;
        create_secrets(&cluster).await;
        cloud.proxy.rules().sold_out = SOLD_OUT;
        let machines = Api::<Machine>::namespaced(cluster.client(), NAMESPACE);
        let mut command = command(&std::env::var("AWS_ENDPOINT_URL").unwrap());
        command.arg("--kubeconfig").arg(cluster.kubeconfig());
        let _process = start(&cluster, &mut command);
        for (name, asked) in [
            (
                "first",
                &["m5.large spot", "m5a.large spot", "m5.xlarge"][..],
            ),
            ("second", &["m5.xlarge"]),
        ] {
            let mut wanted = machine(name, json!({"spotMarketOptions": {}}));
            wanted.metadata.annotations = Some(fallbacks(cloud));
            create(&machines, json!(wanted)).await;
            let get = async || machines.get(name).await.unwrap();
            let says_so = async || get().await.condition(keys::FALLBACK).is_some();
            until(&cluster, "the fallback", says_so).await;

            let sent = cloud.take("RunInstances").into_iter().map(|it| {
                let market = it.get("InstanceMarketOptions.MarketType");
                let market = market.map(|it| format!(" {it}")).unwrap_or_default();
                format!("{}{market}", it["InstanceType"])
            });
            assert_eq!(Vec::from_iter(sent), asked);
            let got = get().await;
            let labels = [keys::INSTANCE_TYPE, keys::ZONE, keys::INTERRUPTIBLE];
            assert_eq!(
                labels.map(|key| got.labels().get(key).map(String::as_str)),
                [Some("m5.xlarge"), Some("us-east-1b"), None]
            );
            assert_eq!(got.spec.provider_spec, wanted.spec.provider_spec);
            let said = &got.condition(keys::FALLBACK).unwrap().message;
            let why = "fallback 1: RunInstances: InsufficientInstanceCapacity";
            assert!(said.contains(why), "{said}");
        }
        assert_eq!(cloud.proxy.rules().launched.len(), 2);
    });
}
