//! Writes each pool's user data, with the config server's token.
//!
//! A token that is unlisted or malformed is not an absent one: the user data then stays as it is. No
//! render waits for any of this.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Resource, ResourceExt};
use millwright_api::kinds::Kind;
use millwright_generate::{Tokens, UserData};
use millwright_reconcile::{Request, Scope};
use serde_json::{Value, json};

use super::builder::Builder;

/// A ControlPlaneMachineSet names this Secret, and would replace every master if it named another.
const OF_MASTERS: &str = "master-user-data";

pub(super) fn plan(builder: &mut Builder) {
    let (controller, user_data) = (builder.controller, &builder.desired.generated.user_data);
    let tokens = Scope::named(Tokens::NAMESPACE, Tokens::NAME);
    let namespace = Scope::cluster_named(UserData::NAMESPACE);
    for wanted in user_data.values() {
        builder.requests.watch(Kind::Secret, scope(wanted));
        builder.requests.watch(Kind::Secret, tokens.clone());
        builder.requests.watch(Kind::Namespace, namespace.clone());
    }
    let Some(tokens) = controller
        .secrets
        .complete(&tokens)
        .filter(|_| !user_data.is_empty())
    else {
        return;
    };
    let namespace = controller
        .namespaces
        .get(&namespace)
        .and_then(|store| store.iter().next());
    match tokens.iter().next().map(Tokens::read).transpose() {
        Err(problem) => {
            let finding = format!("the user data stays as it is: {problem}");
            builder.requests.report(&finding);
            builder.failures.push(finding);
        }
        Ok(tokens) if namespace.is_some_and(is_living) => {
            for (pool, wanted) in user_data {
                write(pool, wanted, tokens.as_ref(), builder);
            }
            if let Some(tokens) =
                tokens.filter(|_| !builder.desired.inputs.release_configs.is_empty())
            {
                add_token_for_masters(&tokens, builder);
            }
        }
        Ok(_) => {}
    }
}

fn scope(user_data: &UserData) -> Scope {
    Scope::named(UserData::NAMESPACE, &user_data.name)
}

fn is_living(object: &impl Resource) -> bool {
    object.meta().deletion_timestamp.is_none()
}

fn write(pool: &str, wanted: &UserData, tokens: Option<&Tokens>, builder: &mut Builder) {
    let pool = builder
        .controller
        .pools
        .get(pool)
        .filter(|pool| is_living(*pool));
    let Some((pool, store)) = pool.zip(builder.controller.secrets.complete(&scope(wanted))) else {
        return;
    };
    let stored = store.iter().next();
    let mut secret = stored
        .cloned()
        .unwrap_or_else(|| new_secret(&wanted.name, pool.owner_ref(&())));
    let data = tokens.map_or_else(|| wanted.data.clone(), |tokens| wanted.data_with(tokens));
    let data = data
        .into_iter()
        .map(|(key, value)| (key, ByteString(value.into())));
    secret.data.get_or_insert_default().extend(data);
    if stored != Some(&secret) {
        builder.write(Request::create_or_update(&secret));
    }
}

/// The rest of that user data stays the installer's.
fn add_token_for_masters(tokens: &Tokens, builder: &mut Builder) -> Option<()> {
    let scope = Scope::named(UserData::NAMESPACE, OF_MASTERS);
    builder.requests.watch(Kind::Secret, scope.clone());
    let mut secret = builder
        .controller
        .secrets
        .complete(&scope)?
        .iter()
        .next()?
        .clone();
    let text = secret.data.as_mut()?.get_mut(UserData::KEY)?;
    let before: Value = serde_json::from_slice(&text.0).ok()?;
    let mut pointer = before.clone();
    let version = before["ignition"]["version"].as_str()?;
    if !version.starts_with("3.") || version.starts_with("3.0") {
        builder.requests.report(format!("{OF_MASTERS} cannot have a token, as its Ignition spec is older than 3.1; new masters need --allow-anonymous"));
        return None;
    }
    let ours = format!(":{}/config/master", UserData::PORT);
    let sources = pointer
        .pointer_mut("/ignition/config/merge")?
        .as_array_mut()?;
    let source = sources.iter_mut().find(|source| {
        source["source"]
            .as_str()
            .is_some_and(|url| url.starts_with("https://") && url.ends_with(&ours))
    })?;
    let mut headers = source["httpHeaders"]
        .as_array()
        .cloned()
        .unwrap_or_default();
    headers.retain(|header| header["name"] != "Authorization");
    headers.push(
        json!({"name": "Authorization", "value": format!("Bearer {}", tokens.for_pool("master"))}),
    );
    source["httpHeaders"] = headers.into();
    if pointer != before {
        text.0 = pointer.to_string().into();
        builder.write(Request::create_or_update(&secret));
    }
    Some(())
}

/// Kubernetes deletes it with its pool.
fn new_secret(name: &str, pool: Option<OwnerReference>) -> Secret {
    let mut secret = Secret::default();
    secret.metadata.name = Some(name.into());
    secret.metadata.namespace = Some(UserData::NAMESPACE.into());
    secret.owner_references_mut().extend(pool);
    secret
}
