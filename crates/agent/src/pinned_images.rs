//! Pulls and pins the images of the node's PinnedImageSets, beside the agent's loop and holding up none of it.

mod cri;
mod grpc;

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::path::Path;
use std::time::Duration;

use k8s_openapi::api::core::v1 as core;
use kube::Api;
use kube::api::{Patch, PatchParams};
use millwright_api::node_info::{NodeInfo, RuntimeName};
use millwright_api::pinned_images::{PinnedImageSet, Report, Versions};
use millwright_api::text::shortened;
use millwright_api::{keys, stored};
use millwright_controllers::Node;
use millwright_render::redact;
use millwright_runtime::client::RequestError;
use serde_json::{Value, json};
use tokio::sync::watch::Receiver;

use self::cri::Runtime;
use crate::session::{Session, briefly};

/// The kubelet evicts pods once 15% is left, and collects images from there on too.
const FREE_PERCENT: u64 = 18;
const FIRST_DELAY: Duration = Duration::from_secs(1);
const LONGEST_DELAY: Duration = Duration::from_secs(300);
const PULL_TIMEOUT: Duration = Duration::from_secs(3600);

/// What the node is to have, as its Node says.
#[derive(Clone)]
pub(crate) struct Order {
    session: Session,
    /// A Node that registers anew has no report.
    node_uid: String,
    sets: Versions,
    reported: Report,
    node: NodeInfo,
}

impl Order {
    /// `None` if there is nothing to pin or to let go.
    pub(crate) fn of(session: &Session, node: &Node) -> Option<Self> {
        let is_concerned = [keys::PINNED_SETS, keys::PINNED_REPORT]
            .iter()
            .any(|key| !node.get(key).is_empty());
        is_concerned.then(|| Self {
            session: session.clone(),
            node_uid: node.version.uid.clone(),
            sets: node.pinned_sets(),
            reported: node.pinned_report(),
            node: stored::decode(node.get(keys::NODE_INFO)).unwrap_or_default(),
        })
    }

    /// What makes it another order.
    pub(crate) fn key(&self) -> (&str, &Versions) {
        (&self.node_uid, &self.sets)
    }
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("cannot read the PinnedImageSet {0}: {1}")]
    Read(String, RequestError),
    #[error(transparent)]
    Runtime(#[from] grpc::Error),
    #[error("cannot pull {0}: {1}")]
    Pull(String, grpc::Error),
    #[error("{0} would leave less than {FREE_PERCENT}% free in {1}")]
    Space(String, String),
    #[error("cannot measure the free space in {0}: {1}")]
    Measure(String, rustix::io::Errno),
    #[error("cannot tell CRI-O of the images: {0}")]
    CriO(#[from] millwright_host::Error),
}

/// Carries out each order until it is done, or another comes.
pub(crate) async fn follow(root: &Path, mut orders: Receiver<Option<Order>>) -> Infallible {
    loop {
        let order = orders.borrow_and_update().clone();
        let work = async {
            if let Some(order) = order {
                carry_out(root, order).await;
            }
            std::future::pending().await
        };
        tokio::select! {
            never = work => return never,
            Ok(()) = orders.changed() => {}
        }
    }
}

async fn carry_out(root: &Path, mut order: Order) {
    let mut delay = FIRST_DELAY;
    loop {
        let outcome = pin(root, &order).await;
        // After a boot, the runtime may come up long after the agent.
        let is_early = matches!(outcome, Err(Error::Runtime(_) | Error::Read(..)))
            && order.reported.sets == order.sets
            && delay < LONGEST_DELAY;
        let error = outcome
            .err()
            .map(|error| shortened(&redact::message(&error.to_string()), 500));
        let report = Report {
            sets: order.sets.clone(),
            error,
        };
        if !is_early && report != order.reported {
            match &report.error {
                Some(error) => tracing::warn!("{error}"),
                None => tracing::info!("the node has its {} PinnedImageSets", report.sets.len()),
            }
            let value = (report != Report::default()).then(|| stored::encode(&report));
            let patch =
                Patch::Merge(json!({"metadata": {"annotations": {keys::PINNED_REPORT: value}}}));
            let nodes = Api::<core::Node>::all(order.session.client.clone());
            if briefly(nodes.patch_metadata(
                &order.session.node_name,
                &PatchParams::default(),
                &patch,
            ))
            .await
            .is_ok()
            {
                order.reported = report.clone();
            }
        }
        if report.error.is_none() && report == order.reported {
            return;
        }
        tokio::time::sleep(delay).await;
        delay = LONGEST_DELAY.min(delay * 2);
    }
}

async fn pin(root: &Path, order: &Order) -> Result<(), Error> {
    let (api, mut images) = (
        Api::<PinnedImageSet>::all(order.session.client.clone()),
        BTreeSet::new(),
    );
    for name in order.sets.keys() {
        let set = briefly(api.get(name))
            .await
            .map_err(|error| Error::Read(name.clone(), error))?;
        images.extend(set.spec.pinned_images.into_iter().map(|image| image.name));
    }
    let runtime = Runtime::connect(root, order.node.runtime.name).await?;
    // CRI-O pins by name, and so from the moment that an image arrives.
    let is_crio = order.node.runtime.name == RuntimeName::CriO;
    if is_crio {
        let (root, images) = (root.to_owned(), images.clone());
        let done =
            tokio::task::spawn_blocking(move || millwright_host::pin_for_crio(&root, &images))
                .await;
        done.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))?;
    } else {
        runtime.unpin_all_but(&images).await?;
    }
    let logins = root
        .join(order.node.kubelet.root_dir.trim_start_matches('/'))
        .join("config.json");
    let logins: Value =
        serde_json::from_slice(&std::fs::read(logins).unwrap_or_default()).unwrap_or_default();
    for image in &images {
        if !runtime.has(image).await? {
            let folder = runtime.image_folder().await?;
            // No registry is asked for the size, so the pull is called off when the space runs out.
            tokio::select! {
                biased;
                error = lack_of_space(root, &folder, image) => return Err(error),
                pulled = runtime.pull(image, login(&logins, image), PULL_TIMEOUT) => pulled.map_err(|error| Error::Pull(image.clone(), error))?,
            }
        }
        if !is_crio {
            runtime.pin(image).await?;
        }
    }
    Ok(())
}

async fn lack_of_space(root: &Path, folder: &str, image: &str) -> Error {
    loop {
        match rustix::fs::statvfs(root.join(folder.trim_start_matches('/'))) {
            Ok(disk) if disk.f_bavail * 100 >= disk.f_blocks * FREE_PERCENT => {
                tokio::time::sleep(Duration::from_millis(250)).await
            }
            Ok(_) => return Error::Space(image.into(), folder.into()),
            Err(error) => return Error::Measure(folder.into(), error),
        }
    }
}

/// The entry of a pull secret with the longest name that the image's begins with.
fn login<'a>(logins: &'a Value, image: &str) -> &'a Value {
    let entries = logins["auths"].as_object().into_iter().flatten();
    let entries = entries.map(|(name, login)| {
        (
            name.trim_start_matches("https://").trim_end_matches('/'),
            login,
        )
    });
    let fits = |name: &str| {
        image
            .strip_prefix(name)
            .is_some_and(|rest| rest.starts_with(['/', '@']))
    };
    let best = entries
        .filter(|entry| fits(entry.0))
        .max_by_key(|entry| entry.0.len());
    best.map_or(&Value::Null, |entry| entry.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_gets_the_narrowest_login_and_never_that_of_a_similar_host() {
        let logins = json!({"auths": {"https://r.test/": 1, "r.test/team": 2}});
        for (image, expected) in [
            ("r.test/a@b", json!(1)),
            ("r.test/team/a@b", json!(2)),
            ("r.test.other/a@b", json!(null)),
        ] {
            assert_eq!(*login(&logins, image), expected);
        }
    }
}
