//! Certificates that have run out, and requests for new ones that nobody answers.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use millwright_api::ControllerConfig;

use super::{Finding, word};
use crate::object::Object;
use crate::{Severity, State};

const APPROVAL_MINUTES: i64 = 10;

pub(super) fn findings(state: &State) -> impl Iterator<Item = Finding> {
    pending(state).into_iter().chain(expired(state))
}

fn pending(state: &State) -> Option<Finding> {
    let waiting = Vec::from_iter(
        state
            .documents_of::<CertificateSigningRequest>()
            .filter_map(|it| {
                let user = it.text("/spec/username");
                let is_a_kubelets = user.starts_with("system:node:")
                    || it.text("/spec/signerName").contains("kubelet");
                let age =
                    state.age_if_over(APPROVAL_MINUTES, it.time("/metadata/creationTimestamp"))?;
                (is_a_kubelets && it.list("/status/conditions").is_empty()).then_some((
                    it.name(),
                    user,
                    age,
                ))
            }),
    );
    let first = word(waiting.first()?.0);
    let finding = Finding::new(Severity::Warning, "csr-pending", "kubelets wait for their certificates".into())
        .seen(waiting.iter().map(|(name, user, age)| format!("{name}, from {user}, has waited {age}")))
        .because("A request is approved by itself only if a Machine has the node's name and addresses. Without the certificate a node cannot join, or serves no logs.")
        .fix(format!("kubectl describe certificatesigningrequest {first}"))
        .fix("# only if the node is yours:")
        .fix(format!("kubectl certificate approve {first}"));
    Some(finding)
}

/// A bundle keeps old certificates beside new ones, so only its last expiry counts.
fn expired(state: &State) -> Option<Finding> {
    let mut ends = BTreeMap::<_, Timestamp>::new();
    let certificates = state
        .documents_of::<ControllerConfig>()
        .flat_map(|it| it.list("/status/controllerCertificates"));
    for certificate in certificates {
        if let Some(end) = certificate["notAfter"]
            .as_str()
            .and_then(|it| it.parse().ok())
        {
            let last = ends
                .entry(certificate["bundleFile"].as_str().unwrap_or_default())
                .or_insert(end);
            *last = end.max(*last);
        }
    }
    ends.retain(|_, end| *end < state.now);
    (!ends.is_empty()).then(|| {
        Finding::new(Severity::Warning, "certificates-expired", "a bundle of certificates for the nodes has run out".into())
            .seen(ends.iter().map(|(bundle, end)| format!("the last certificate in {bundle} expired at {end}")))
            .because("The bundle was not renewed, as happens while a cluster is switched off.")
            .fix("kubectl get controllerconfig machine-config-controller -o jsonpath='{.status.controllerCertificates}'")
    })
}
