//! Keeps the node's MachineConfigNode current. It only informs, so its failure stops no update.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams, PostParams};
use kube::{Api, Client};
use millwright_api::{MachineConfigNode, MachineConfigNodeStatus};
use millwright_controllers::agent::Report;
use millwright_runtime::client::{RequestError, request};
use serde_json::json;

const RETRY_DELAY: SignedDuration = SignedDuration::from_secs(30);

pub(crate) struct Reporter {
    client: Client,
    /// The report that was last tried, and when to try it again if that failed.
    last: Option<(Report, Option<Timestamp>)>,
    /// The object as the last reply had it, which spares a request while its spec stays the same.
    stored: Option<DynamicObject>,
}

impl Reporter {
    pub(crate) fn new(client: Client) -> Self {
        Self {
            client,
            last: None,
            stored: None,
        }
    }

    /// Stores a report that is new. Returns when to be called again, if that failed.
    pub(crate) async fn report(&mut self, report: Option<Report>) -> Option<Timestamp> {
        let report = report?;
        match &self.last {
            Some((last, retry))
                if *last == report && retry.is_none_or(|due| due > Timestamp::now()) =>
            {
                return *retry;
            }
            Some((last, _)) if last.phase != report.phase => {
                tracing::info!("{}: {:?}", report.spec.config_version.desired, report.phase);
            }
            _ => {}
        }
        let retry = self.store(&report).await.err().map(|error| {
            if !matches!(self.last, Some((_, Some(_)))) {
                tracing::warn!("cannot write the MachineConfigNode: {error}");
            }
            Timestamp::now() + RETRY_DELAY
        });
        self.last = Some((report, retry));
        retry
    }

    /// Uses the newest API version that the cluster serves. It may serve none.
    async fn store(&mut self, report: &Report) -> Result<(), RequestError> {
        let is_same = |(last, _): &(Report, _)| {
            (&last.spec, &last.node_uid) == (&report.spec, &report.node_uid)
        };
        let known = self
            .stored
            .take()
            .filter(|_| self.last.as_ref().is_some_and(is_same));
        for version in MachineConfigNode::VERSIONS {
            let mut resource = ApiResource::erase::<MachineConfigNode>(&());
            (resource.api_version, resource.version) =
                (format!("{}/{version}", resource.group), version.into());
            let is_of_it = |known: &DynamicObject| {
                known
                    .types
                    .iter()
                    .any(|types| types.api_version == resource.api_version)
            };
            let api = Api::<DynamicObject>::all_with(self.client.clone(), &resource);
            let mut result = match known.clone().filter(is_of_it) {
                Some(known) => store_status(&api, known, report).await,
                None => store_all(&api, &resource, report).await,
            };
            if known.iter().any(is_of_it) && result.as_ref().is_err_and(RequestError::is_not_found)
            {
                result = store_all(&api, &resource, report).await;
            }
            match result {
                Err(error) if error.is_not_found() => {}
                result => return result.map(|stored| self.stored = Some(stored)),
            }
        }
        Ok(())
    }
}

async fn store_all(
    api: &Api<DynamicObject>,
    resource: &ApiResource,
    report: &Report,
) -> Result<DynamicObject, RequestError> {
    let (name, params) = (&report.spec.node.name, PatchParams::default());
    let mut wanted = DynamicObject::new(name, resource).data(json!({"spec": report.spec}));
    wanted.metadata.owner_references = Some(vec![OwnerReference {
        api_version: "v1".into(),
        kind: "Node".into(),
        name: name.clone(),
        uid: report.node_uid.clone(),
        ..Default::default()
    }]);
    // Nodes may not read these, since one's log is not for another. The reply to a patch tells
    // a node of its own, and a patch that changes nothing stores nothing.
    let stored = match request(api.patch(name, &params, &Patch::Merge(&wanted))).await {
        Err(error) if error.is_not_found() => {
            request(api.create(&PostParams::default(), &wanted)).await?
        }
        stored => stored?,
    };
    store_status(api, stored, report).await
}

async fn store_status(
    api: &Api<DynamicObject>,
    stored: DynamicObject,
    report: &Report,
) -> Result<DynamicObject, RequestError> {
    let before: Option<MachineConfigNodeStatus> =
        serde_json::from_value(stored.data["status"].clone()).ok();
    let status = report.status(
        before.as_ref(),
        stored.metadata.generation.unwrap_or_default(),
        Timestamp::now(),
    );
    if before.as_ref() == Some(&status) {
        return Ok(stored);
    }
    let (name, patch) = (
        &report.spec.node.name,
        Patch::Merge(json!({"status": status})),
    );
    request(api.patch_status(name, &PatchParams::default(), &patch)).await
}
