//! Finds instances by their cluster, ID or address. A name never finds one.

use aws_sdk_ec2::{Client, types};
use millwright_provider::{CLUSTER_TAG, Error, Instance, Query, State};

use crate::convert::{convert, has_ended, state_of};
use crate::failure::During;
use crate::lookups::{Lookups, only, to_ec2};
use crate::session::Session;
use crate::spec::Filter;

/// EC2's limits for one call.
const MAX_FILTER_VALUES: usize = 200;
pub(crate) const PAGE_SIZE: i32 = 1000;

pub(crate) async fn find(session: &Session, query: &Query) -> Result<Vec<Instance>, Error> {
    let filters = match query {
        Query::Cluster(uid) => vec![only(&format!("tag:{CLUSTER_TAG}"), uid)],
        // As a parameter, one unknown ID would fail the call for all.
        Query::Ids(ids) => ids
            .chunks(MAX_FILTER_VALUES)
            .map(|ids| Filter {
                name: "instance-id".into(),
                values: ids.to_vec(),
            })
            .collect(),
    };
    let mut found = Vec::new();
    for filter in filters {
        for instance in describe(&session.ec2, &[filter]).await? {
            found.push(convert(
                &instance,
                &domains_of(&session.lookups, &instance).await?,
            )?);
        }
    }
    // To a filter, `*` and `?` are wildcards.
    found.retain(|instance| match query {
        Query::Cluster(uid) => instance.tags.get(CLUSTER_TAG) == Some(uid),
        Query::Ids(ids) => ids.contains(&instance.id),
    });
    // Pages can overlap while instances come and go.
    found.sort_by(|a, b| a.id.cmp(&b.id));
    found.dedup_by(|a, b| a.id == b.id);
    Ok(found)
}

/// Whether an instance that has not ended has this private address in this VPC.
pub(crate) async fn address_is_taken(
    ec2: &Client,
    vpc: &str,
    address: &str,
) -> Result<bool, Error> {
    let holders = describe(
        ec2,
        &[only("vpc-id", vpc), only("private-ip-address", address)],
    )
    .await?;
    Ok(holders.iter().any(|holder| !has_ended(state_of(holder))))
}

async fn describe(ec2: &Client, filters: &[Filter]) -> Result<Vec<types::Instance>, Error> {
    let request = ec2
        .describe_instances()
        .set_filters(to_ec2(filters))
        .max_results(PAGE_SIZE);
    let all = request.into_paginator().items().send().try_collect().await;
    let reservations = all.during("DescribeInstances")?;
    Ok(reservations
        .into_iter()
        .flat_map(|reservation| reservation.instances)
        .flatten()
        .collect())
}

pub(crate) async fn domains_of(
    lookups: &Lookups,
    instance: &types::Instance,
) -> Result<Vec<String>, Error> {
    match instance.vpc_id() {
        Some(vpc) if state_of(instance) != State::Terminated => lookups.domains(vpc).await,
        _ => Ok(Vec::new()),
    }
}
