//! Fills in the files of a config that only this node can: from Secrets, and from its own Node.
//!
//! A file keeps what it has until its description changes. So an update changes no file that the
//! controller, which has chosen its time and its drain, does not know to change.

use k8s_openapi::api::core::v1::{Node, Secret};
use kube::{Api, ResourceExt};
use millwright_api::MachineConfig;
use millwright_api::node_config::NodeConfig;
use millwright_api::text::printable;
use millwright_controllers::agent::Outcome;
use millwright_render::deferred::{self, Deferred, Filled, SecretKey, Values};
use millwright_render::template::{self, TemplateError, Variable};
use millwright_runtime::client::{RequestError, request};

use crate::session::{Session, once_granted};

#[derive(Debug, thiserror::Error)]
enum ValueError {
    #[error("needs the Secret {0}, which cannot be read: {1}")]
    Secret(String, RequestError),
    #[error("needs the key {0} of its Secret, which lacks it")]
    NoKey(String),
    #[error("needs values of the Node, which cannot be read: {0}")]
    Node(RequestError),
    #[error(transparent)]
    Template(#[from] TemplateError),
}

/// The config with all of its values, taken where possible from the `earlier` configs of this node.
pub(crate) async fn fill_in(
    mut config: MachineConfig,
    earlier: &[MachineConfig],
    session: &Session,
) -> Result<MachineConfig, Outcome> {
    let earlier = Vec::from_iter(
        earlier
            .iter()
            .map(|old| (Deferred::of(old), deferred::values(old))),
    );
    let (mut values, mut node) = (Values::new(), None);
    for (path, file) in Deferred::of(&config) {
        let mut same = earlier
            .iter()
            .filter(|(files, _)| files.get(&path) == Some(&file));
        let filled = match same.find_map(|(_, values)| values.get(&path)) {
            Some(filled) => Ok(filled.clone()),
            None => fill(file, &mut node, session).await,
        };
        let filled = filled.map_err(|error| {
            let failure = printable(&format!("{}: {path} {error}", config.name_any())).into();
            match error {
                ValueError::Template(_) | ValueError::NoKey(_) => Outcome::Refused(failure),
                _ => Outcome::Failed(failure),
            }
        })?;
        values.insert(path, filled);
    }
    deferred::set_values(&mut config, &values);
    Ok(config)
}

async fn fill(
    file: Deferred,
    node: &mut Option<Node>,
    session: &Session,
) -> Result<Filled, ValueError> {
    let text = match &file.secret {
        Some(wanted) => secret(wanted, session).await?,
        None => file.text,
    };
    if !file.is_template {
        return Ok(Filled::new(&text, Default::default()));
    }
    let node = match node {
        Some(node) => node,
        None => node.insert(own_node(session).await.map_err(ValueError::Node)?),
    };
    let (text, variables) = template::expand(&text, |variable| value_of(variable, node))?;
    Ok(Filled::new(text.as_bytes(), variables))
}

async fn secret(wanted: &SecretKey, session: &Session) -> Result<Vec<u8>, ValueError> {
    let secrets = Api::<Secret>::namespaced(session.client.clone(), NodeConfig::NAMESPACE);
    let secret = once_granted(|| secrets.get(&wanted.name)).await;
    let secret = secret.map_err(|error| ValueError::Secret(wanted.name.clone(), error))?;
    let value = secret.data.unwrap_or_default().remove(&wanted.key);
    Ok(value
        .ok_or_else(|| ValueError::NoKey(wanted.key.clone()))?
        .0)
}

async fn own_node(session: &Session) -> Result<Node, RequestError> {
    request(Api::all(session.client.clone()).get(&session.node_name)).await
}

fn value_of(variable: Variable, node: &Node) -> Option<String> {
    match variable {
        Variable::Name => Some(node.name_any()),
        Variable::Label(key) => node.labels().get(key).cloned(),
        Variable::Annotation(key) => node.annotations().get(key).cloned(),
        Variable::Address(type_) => {
            let mut addresses = node.status.as_ref()?.addresses.iter().flatten();
            Some(
                addresses
                    .find(|address| address.type_ == type_)?
                    .address
                    .clone(),
            )
        }
    }
}

/// A sentence on each file that has a value which the Node no longer has.
pub(crate) async fn outdated(values: Values, session: &Session) -> Vec<String> {
    if values.values().all(|filled| filled.variables.is_empty()) {
        return Vec::new();
    }
    let Ok(node) = own_node(session).await else {
        return vec!["the values of its Node cannot be checked".into()];
    };
    let outdated = values.iter().filter_map(|(path, filled)| {
        let now = |name| Variable::named(name).and_then(|variable| value_of(variable, &node));
        let (name, _) = filled
            .variables
            .iter()
            .find(|(name, value)| now(name).as_ref() != Some(value))?;
        Some(printable(&format!("{path} has an earlier value of {name}")))
    });
    outdated.collect()
}
