//! The scheduled events after which an instance no longer runs. A reboot or maintenance is not one.
//! <https://docs.aws.amazon.com/AWSEC2/latest/UserGuide/monitoring-instances-status-check_sched.html>

use aws_sdk_ec2::Client;
use aws_sdk_ec2::types::InstanceStatusEvent;
use jiff::Timestamp;
use millwright_provider::{Error, Retirement};

use crate::failure::During;
use crate::instances::PAGE_SIZE;
use crate::lookups::to_ec2;
use crate::spec::Filter;

const CODES: [&str; 2] = ["instance-retirement", "instance-stop"];
/// EC2 goes on describing an event that is over, and begins its description with one of these.
const OVER: [&str; 2] = ["[Completed]", "[Canceled]"];

/// The call has no filter for tags, so this is for the whole region of the account.
pub(crate) async fn scheduled(ec2: &Client) -> Result<Vec<Retirement>, Error> {
    let filter = Filter {
        name: "event.code".into(),
        values: CODES.map(String::from).into(),
    };
    let request = ec2
        .describe_instance_status()
        .include_all_instances(true)
        .set_filters(to_ec2(&[filter]))
        .max_results(PAGE_SIZE);
    let all = request.into_paginator().items().send().try_collect().await;
    let all = all.during("DescribeInstanceStatus")?;
    let events = all.iter().flat_map(|status| {
        let events = status.events().iter();
        events.filter_map(|event| retirement(status.instance_id()?, event))
    });
    Ok(events.collect())
}

/// The filter selects instances, each of which comes with all its events.
fn retirement(instance: &str, event: &InstanceStatusEvent) -> Option<Retirement> {
    let (code, description) = (event.code()?.as_str(), event.description());
    let is_over = description.is_some_and(|text| OVER.iter().any(|mark| text.starts_with(mark)));
    (CODES.contains(&code) && !is_over).then(|| Retirement {
        instance: instance.into(),
        event: description.map_or(code.into(), |text| format!("{code}: {text}")),
        not_before: event
            .not_before()
            .and_then(|time| Timestamp::from_second(time.secs()).ok()),
    })
}
