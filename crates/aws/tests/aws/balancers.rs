//! Load balancers in moto.

use crate::cloud::Cloud;
use crate::xml;

/// Makes the balancers `old` and `new`, and returns the latter's groups of instances and addresses.
pub(crate) async fn balancers(cloud: &Cloud) -> Vec<String> {
    let (moto, subnet, listener) = (&cloud.proxy.moto, &cloud.subnets[0], "Listeners.member.1");
    moto.classic(&format!(
        "CreateLoadBalancer&LoadBalancerName=old&Subnets.member.1={subnet}&{listener}.Protocol=TCP\
         &{listener}.LoadBalancerPort=80&{listener}.InstancePort=80"
    ))
    .await;
    let made = moto
        .network(&format!(
            "CreateLoadBalancer&Name=new&Type=network&Subnets.member.1={subnet}"
        ))
        .await;
    let (balancer, mut groups) = (xml::first(&made, "LoadBalancerArn"), Vec::new());
    for (kind, port) in [("instance", 80), ("ip", 81)] {
        let query = format!(
            "CreateTargetGroup&Name={kind}&TargetType={kind}&Protocol=TCP&Port={port}&VpcId={}",
            cloud.vpc
        );
        let group = xml::first(&moto.network(&query).await, "TargetGroupArn").to_owned();
        moto.network(&format!(
            "CreateListener&LoadBalancerArn={balancer}&Protocol=TCP&Port={port}\
             &DefaultActions.member.1.Type=forward&DefaultActions.member.1.TargetGroupArn={group}"
        ))
        .await;
        groups.push(group);
    }
    groups
}

pub(crate) async fn targets(cloud: &Cloud, groups: &[String]) -> Vec<String> {
    let mut targets = Vec::new();
    for group in groups {
        let health = cloud
            .proxy
            .moto
            .network(&format!("DescribeTargetHealth&TargetGroupArn={group}"))
            .await;
        targets.extend(xml::all(&health, "Id").into_iter().map(String::from));
    }
    targets
}
