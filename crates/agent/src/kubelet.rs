//! Asks the running kubelet whether it has the settings that its config adds.
//!
//! From Kubernetes 1.33 on, a node can be given the right to `/configz` alone. Before that, the right
//! would also run commands in every pod, so an older kubelet is not asked.

use kube::Client;
use kube::core::Request;
use millwright_api::MachineConfig;
use millwright_render::Effect;
use millwright_render::node_settings::{self, kubelet};
use serde_json::{Map, Value};

use crate::Options;
use crate::session::briefly;

const PORT: u64 = 10250;

/// The fields that a node's copy of a config gives its kubelet.
pub(crate) fn wanted(config: &MachineConfig) -> Map<String, Value> {
    let parts = node_settings::node_info(config).zip(Effect::of(config).ok());
    parts
        .map(|(info, effect)| kubelet::split(&effect, &info.kubelet).0)
        .unwrap_or_default()
}

/// A sentence on the fields that have another value there. No answer is no evidence.
pub(crate) async fn difference(options: &Options, wanted: &Map<String, Value>) -> Option<String> {
    if wanted.is_empty() {
        return None;
    }
    let port = wanted.get("port").and_then(Value::as_u64).unwrap_or(PORT);
    let client: Client = options.connection.to_own_kubelet(port).await?;
    let request = Request::new("").get("configz", &Default::default()).ok()?;
    let running: Value = briefly(client.request(request)).await.ok()?;
    let fields = kubelet::not_in_effect(wanted, &running["kubeletconfig"]);
    (!fields.is_empty()).then(|| {
        format!(
            "the running kubelet has another value of {}, as from a later drop-in",
            fields.join(", ")
        )
    })
}
