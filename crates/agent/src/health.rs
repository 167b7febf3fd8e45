//! One probe of a node whose update is being verified or watched.
//!
//! The cluster is asked over a new connection, since an old one can outlive what made it possible.

use std::time::Duration;

use jiff::Timestamp;
use millwright_api::HealthCheck;
use millwright_controllers::agent::{Failure, Health, Verification, Vitals};
use millwright_host::{Host, Refusal, UnitState, UnitStatus};
use millwright_render::{Job, redact};

use crate::executor::{chain, failure};
use crate::session::{Session, SessionError};
use crate::{Options, routes};

const KUBELET: &str = "kubelet.service";
/// A kubelet that systemd has had to start again so often will not run on its new settings.
const CRASHES: u32 = 2;
const HTTP_TIMEOUT: Duration = Duration::from_secs(5);

/// Why the cluster does not see the node as Ready.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unready {
    #[error("the kubelet has not reported Ready")]
    NotReported,
    #[error("the kubelet has sent no heartbeat since its restart")]
    NoHeartbeat,
}

/// What the host itself can tell, together with what the cluster has said of its `node`.
pub(crate) fn of_host(
    host: &Host,
    verification: &Verification,
    checks: &[HealthCheck],
    node: Result<Option<Unready>, SessionError>,
) -> Health {
    let mut health = Health::default();
    let mut has_kubelet_log = false;
    if let Some((_, wanted)) = &verification.deployments {
        match host.runs(wanted) {
            Ok(true) => {}
            Ok(false) if !host.has_deployments() => {
                health.fatal =
                    Some("the kernel's command line does not have the new arguments".into());
            }
            Ok(false) => {
                let reason = "the new OS deployment did not start";
                health.fatal = Some(match host.finalization_error() {
                    Some(cause) => Failure::from(format!("{reason}: its finalization failed"))
                        .with_log(&output_of("ostree", &cause)),
                    None => format!("{reason}: it was not finalized at shutdown, or did not boot")
                        .into(),
                });
            }
            Err(error) => health.failures.push(failure(&error)),
        }
    }
    health.fatal = host.trial_failure().map(Failure::from).or(health.fatal);
    let kubelet = host.kubelet_unit().unwrap_or(KUBELET);
    // The node serves meanwhile, so it is not left without a kubelet until the deadline.
    if verification.undo.jobs.contains(&Job::RestartKubelet) && host.restarts(kubelet) >= CRASHES {
        let failure = format!("unit {kubelet} keeps stopping").into();
        health.fatal = Some(with_unit_details(host, kubelet, failure));
    }
    let mut units = [&verification.units[..], &[kubelet.into()]].concat();
    units.sort();
    units.dedup();
    match host.units(&units) {
        Ok(units) => {
            let is_running =
                |unit: &UnitStatus| unit.name == kubelet && unit.state == UnitState::Active;
            health.vitals.kubelet = units.iter().any(is_running);
            health.starting = units.iter().any(|unit| unit.state == UnitState::Starting);
            let failed = units.iter().filter(|unit| unit.state == UnitState::Failed);
            for UnitStatus { name, .. } in failed {
                has_kubelet_log |= name == kubelet;
                health.failures.push(with_unit_details(
                    host,
                    name,
                    format!("unit {name} failed").into(),
                ));
            }
        }
        Err(error) => health.failures.push(failure(&error)),
    }
    for check in checks {
        if let Some(failure) = run_check(host, check) {
            has_kubelet_log |= matches!(check, HealthCheck::Unit(name) if name == kubelet);
            health.failures.push(failure);
        }
    }
    health.unready = match node {
        Ok(None) => None,
        Ok(Some(unready)) if has_kubelet_log => Some(unready.to_string().into()),
        Ok(Some(unready)) => Some(with_unit_details(host, kubelet, unready.to_string().into())),
        // The error can quote the kubeconfig, or a program that it names.
        Err(error) => {
            let failure = Failure::from("the node cannot reach the cluster");
            Some(failure.with_log(&redact::message(&error.to_string())))
        }
    };
    health
}

/// Which of the things that worked after an update have stopped. What cannot be told is no evidence.
pub(crate) fn of_watched(host: &Host, vitals: &Vitals, checks: &[HealthCheck]) -> Health {
    let mut health = Health::default();
    let kubelet = vitals
        .kubelet
        .then(|| host.kubelet_unit())
        .flatten()
        .unwrap_or(KUBELET);
    let state = vitals.kubelet.then(|| host.unit_state(kubelet));
    if let Some(Ok(UnitState::Failed | UnitState::Inactive | UnitState::Missing)) = state {
        let failure = format!("unit {kubelet} has stopped").into();
        health.unready = Some(with_unit_details(host, kubelet, failure));
    }
    for address in vitals
        .routes
        .iter()
        .filter(|address| routes::is_missing(**address))
    {
        health.is_offline |= *address != routes::ELSEWHERE;
        health.failures.push(Failure::from(match *address {
            routes::ELSEWHERE => "the default route has gone".into(),
            address => format!("the link or the route to the API server at {address} has gone"),
        }));
    }
    let failed = checks.iter().filter_map(|check| run_check(host, check));
    health.failures.extend(failed);
    health
}

fn run_check(host: &Host, check: &HealthCheck) -> Option<Failure> {
    let failure = match check {
        HealthCheck::Unit(name) => match host.unit_state(name) {
            Ok(UnitState::Active) => return None,
            Ok(_) => with_unit_details(host, name, format!("unit {name:?} is not active").into()),
            Err(error) => failure(&error),
        },
        HealthCheck::Command(name) => match host.run_health_command(name).err()? {
            millwright_host::Error::Refused(reasons) => Refusal::join(&reasons).into(),
            error => failure(&error),
        },
        HealthCheck::HttpGet(_) => return None,
    };
    Some(failure.context("health check"))
}

/// Adds how a unit ended to a failure's reason, and the unit's last lines to its log.
pub(crate) fn with_unit_details(host: &Host, unit: &str, mut failure: Failure) -> Failure {
    if let Some(exit) = host.unit_exit(unit) {
        failure.reason = format!("{} ({exit})", failure.reason);
    }
    failure.with_log(&output_of(unit, &host.last_log(unit)))
}

/// A program's last output as the lines of a log. The host gives them redacted, on one line.
pub(crate) fn output_of(program: &str, words: &str) -> String {
    match words {
        "" => String::new(),
        _ => format!("output of {program}\n{}", words.replace(" | ", "\n")),
    }
}

/// Why the cluster does not see the node as Ready, if it does not. An error if it cannot be asked.
pub(crate) async fn of_node(
    options: &Options,
    boot_id: &str,
    verification: &Verification,
    since: Timestamp,
) -> Result<Option<Unready>, SessionError> {
    let session = Session::open(options).await?;
    if !session.node().await?.serves(boot_id) {
        return Ok(Some(Unready::NotReported));
    }
    // A Node stays Ready for most of a minute after its kubelet has fallen silent.

    let restarts = [Job::Restart(KUBELET.into()), Job::RestartKubelet];
    let is_silent = restarts
        .iter()
        .any(|job| verification.undo.jobs.contains(job))
        && session
            .heartbeat()
            .await?
            .is_some_and(|renewed| renewed < since);
    Ok(is_silent.then_some(Unready::NoHeartbeat))
}

/// Each probe that does not pass. As for a kubelet's, certificates are not verified.
pub(crate) async fn of_probes(checks: &[HealthCheck]) -> Vec<Failure> {
    let mut failures = Vec::new();
    for check in checks {
        if let HealthCheck::HttpGet(url) = check
            && let Err(error) = get(url).await
        {
            // What follows the path may be a token.
            let address = url.split(['?', '#']).next().unwrap_or_default();
            let address = address.rsplit('@').next().unwrap_or_default();
            let error = chain(&error.without_url());
            failures.push(format!("health check: GET {address:?}: {error}").into());
        }
    }
    failures
}

async fn get(url: &str) -> reqwest::Result<()> {
    let client = reqwest::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .tls_danger_accept_invalid_certs(true)
        .timeout(HTTP_TIMEOUT)
        .build()?;
    client.get(url).send().await?.error_for_status().map(drop)
}
