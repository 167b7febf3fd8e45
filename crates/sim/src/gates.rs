//! What gates ask: Prometheus, and the Jobs that Kubernetes runs.

use millwright_controllers::pool::PrometheusQuery;
use serde_json::json;

use crate::api::{Kind, Part, Request};
use crate::{Actor, Delivery, World};

/// What Prometheus answers to any query.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Alert {
    /// No series.
    #[default]
    Silent,
    /// One.
    Firing,
    /// Nothing at all.
    Unreachable,
}

impl World {
    pub(crate) fn set_alert(&mut self, alert: Alert) {
        self.audit.targets.has_other_cause |= alert == Alert::Firing;
        self.behaviour.alert = alert;
    }

    pub(crate) fn ask_prometheus(&self, _: &PrometheusQuery) -> Result<Vec<String>, String> {
        match self.behaviour.alert {
            Alert::Silent => Ok(Vec::new()),
            Alert::Firing => Ok(vec!["DiskFull".into()]),
            Alert::Unreachable => Err("connection refused".into()),
        }
    }

    /// Creates the CronJob `storage/check`.
    pub(crate) fn add_cron_job(&mut self) -> Option<()> {
        let template = json!({"spec": {"template": {"spec": {"containers": [{"name": "check"}]}}}});
        let spec = json!({"schedule": "@yearly", "suspend": true, "jobTemplate": template});
        self.upsert(
            Kind::CronJob,
            json!({"metadata": {"namespace": "storage", "name": "check"}, "spec": spec}),
        )
    }

    /// Ends one Job that runs, and returns whether there was one.
    pub(crate) fn end_job(&mut self) -> bool {
        let running = self
            .api
            .list(Kind::Job)
            .find(|job| job.json["status"].is_null());
        let Some(name) = running.map(|job| job.name().to_owned()) else {
            return false;
        };
        let type_ = if self.behaviour.jobs_fail {
            "Failed"
        } else {
            "Complete"
        };
        let status = json!({"status": {"conditions": [{"type": type_, "status": "True"}]}});
        self.request(
            Actor::Collector,
            Request::Patch(Kind::Job, name, Part::Status, status),
            Delivery::Fine,
        )
        .is_ok()
    }
}
