//! Makes one call of a plan to the provider. Every call ends, even if the provider hangs or panics.

use std::collections::BTreeSet;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use millwright_controllers::machine::{Answer, Call, CloudCall, CloudReply};
use millwright_provider::{Access, Error, Instance, Provider, Query, Reason};
use millwright_runtime::fence::Fence;

use super::guard::guard;

/// Well within the time that a launch is given to show, so that none can outlast it.
const TIMEOUT: Duration = Duration::from_secs(120);
/// The deletion of a Machine whose instance is gone waits for this call.
const DETACH_TIMEOUT: Duration = Duration::from_secs(20);

pub(super) async fn make<P: Provider>(
    provider: Arc<P>,
    fence: Fence,
    call: CloudCall,
) -> CloudReply {
    let limit = match call.call {
        Call::Detach(..) => DETACH_TIMEOUT,
        _ => TIMEOUT,
    };
    let reply = AssertUnwindSafe(dispatch(&*provider, &fence, &call)).catch_unwind();
    let no_answer = |why| Err(Error::Transient(Reason::NoAnswer, why));
    let reply = match tokio::time::timeout(limit, reply).await {
        Ok(Ok(reply)) => reply,
        Ok(Err(_)) => no_answer("the provider has crashed; its log says where".into()),
        Err(_) => no_answer(format!("no answer from the cloud in {limit:?}")),
    };
    match call.call {
        Call::Terminate(_) | Call::Release(_) if reply.is_ok() => {
            tracing::info!("asked the cloud to {call}")
        }
        _ => tracing::debug!("{call}"),
    }
    reply
}

async fn dispatch(
    provider: &impl Provider,
    fence: &Fence,
    CloudCall { access, call }: &CloudCall,
) -> CloudReply {
    let done = match call {
        Call::List(_, cluster, ids) => {
            return list(provider, fence, access, cluster, ids)
                .await
                .map(Answer::Instances);
        }
        Call::Launch(_, launch) => {
            let instance = guard(fence, "launch", provider.launch(access, launch)).await?;
            return Ok(Answer::Instances(vec![instance]));
        }
        Call::Capacity(_, machine) => {
            let capacity = guard(fence, "capacity", provider.capacity(access, machine)).await?;
            return Ok(Answer::Capacity(capacity));
        }
        Call::Retirements(_) => {
            let scheduled = guard(fence, "retirements", provider.retirements(access)).await?;
            return Ok(Answer::Retirements(scheduled));
        }
        Call::Attach(machine, instance) => {
            guard(fence, "attach", provider.attach(access, machine, instance)).await
        }
        Call::Detach(machine, instance) => {
            guard(fence, "detach", provider.detach(access, machine, instance)).await
        }
        Call::Terminate(id) => guard(fence, "terminate", provider.terminate(access, id)).await,
        Call::Release(id) => guard(fence, "release", provider.release(access, id)).await,
    };
    done.map(|()| Answer::Done)
}

async fn list(
    provider: &impl Provider,
    fence: &Fence,
    access: &Access,
    cluster: &str,
    ids: &BTreeSet<String>,
) -> Result<Vec<Instance>, Error> {
    let by_cluster = Query::Cluster(cluster.into());
    let mut found = guard(fence, "find", provider.find(access, &by_cluster)).await?;
    let tagged = found.iter().map(|instance| instance.id.clone()).collect();
    let missing = Vec::from_iter(ids.difference(&tagged).cloned());
    if !missing.is_empty() {
        found.extend(guard(fence, "find", provider.find(access, &Query::Ids(missing))).await?);
    }
    Ok(found)
}
