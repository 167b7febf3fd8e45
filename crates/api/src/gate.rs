//! The gates of a RolloutPolicy: what a rollout waits for, besides its budget and its windows.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::packages::{check_url, require};
use crate::validation::{FieldError, is_dns_subdomain, is_label_key, is_label_value};

/// A gate has a name, and one of the other fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Gate {
    /// What the pool's status calls it.
    pub name: String,
    /// No node starts while this has a result. One during a soak fails the target.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prometheus: Option<PrometheusGate>,
    /// No node is drained while such a pod runs on it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods: Option<PodGate>,
    /// A Job that must complete before each node's drain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before_drain: Option<JobGate>,
    /// A Job that must complete once a drained node is back, before its slot is free.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after_return: Option<JobGate>,
}

/// It has either a query or alerts.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "camelCase")]
pub struct PrometheusGate {
    /// The server's address, without /api/v1.
    pub url: String,
    /// A PromQL expression.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 4000))]
    pub query: Option<String>,
    /// A regular expression for the whole names of the alerts that count when they fire.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 4000))]
    pub alerts: Option<String>,
    /// A Secret in millwright-config with the same address under url, and a token or a ca.crt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_name: Option<String>,
}

/// Some pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodGate {
    /// Their labels.
    pub match_labels: BTreeMap<String, String>,
    /// Their namespace. The default is every one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
}

/// The Job is made from the template of a CronJob, which is usually suspended. Its containers get NODE_NAME.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobGate {
    /// The CronJob's namespace, in which the controller needs the ClusterRole millwright-gates.
    pub namespace: String,
    /// Its name.
    pub cron_job: String,
}

impl JobGate {
    /// The ClusterRole that lets the controller run such Jobs where it is bound.
    pub const ROLE: &str = "millwright-gates";
}

impl PrometheusGate {
    /// What the server is asked.
    pub fn expression(&self) -> String {
        // A JSON string is one of PromQL too.
        let alerts = || {
            format!(
                r#"ALERTS{{alertstate="firing",alertname=~{}}}"#,
                serde_json::json!(self.alerts)
            )
        };
        self.query.clone().unwrap_or_else(alerts)
    }
}

impl Gate {
    /// The first field that is wrong.
    pub(crate) fn validate(&self) -> Result<(), FieldError> {
        let name = |text: &str, field: &str| {
            require(
                is_dns_subdomain(text),
                field,
                "must be a name of lower-case letters, digits and -",
            )
        };
        name(&self.name, "name")?;
        let kinds = [
            self.prometheus.is_some(),
            self.pods.is_some(),
            self.before_drain.is_some(),
            self.after_return.is_some(),
        ];
        let is_one = kinds.into_iter().filter(|is| *is).count() == 1;
        require(
            is_one,
            "name",
            "needs just one of prometheus, pods, beforeDrain and afterReturn beside it",
        )?;
        if let Some(gate) = &self.prometheus {
            check_url(&gate.url, "prometheus.url")?;
            let given = Vec::from_iter(gate.query.iter().chain(&gate.alerts));
            require(
                matches!(given[..], [text] if !text.is_empty()),
                "prometheus",
                "needs either a query or alerts",
            )?;
            gate.secret_name
                .iter()
                .try_for_each(|secret| name(secret, "prometheus.secretName"))?;
        }
        if let Some(PodGate {
            match_labels,
            namespace,
        }) = &self.pods
        {
            let is_label =
                |(key, value): (&String, &String)| is_label_key(key) && is_label_value(value);
            require(
                !match_labels.is_empty() && match_labels.iter().all(is_label),
                "pods.matchLabels",
                "must be one label or more",
            )?;
            namespace
                .iter()
                .try_for_each(|namespace| name(namespace, "pods.namespace"))?;
        }
        for (field, gate) in [
            ("beforeDrain", &self.before_drain),
            ("afterReturn", &self.after_return),
        ] {
            if let Some(gate) = gate {
                name(&gate.namespace, &format!("{field}.namespace"))?;
                name(&gate.cron_job, &format!("{field}.cronJob"))?;
            }
        }
        Ok(())
    }
}
