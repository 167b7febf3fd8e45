//! The rules that let a controller open the watches that it declares, and no others.

use std::collections::{BTreeMap, BTreeSet};

use millwright_api::kinds::Kind;
use millwright_reconcile::{Controller, Declaration, Scope};
use serde_json::Value;

use super::{WATCH, rule};

pub(super) fn of<C: Controller>() -> Vec<Declaration> {
    let watches = C::watches().into_iter();
    watches.map(|watch| watch.declaration).collect()
}

/// Each rule, with its namespace unless it is for the whole cluster.
pub(super) fn rules(declarations: &[Declaration]) -> Vec<(Option<&str>, Value)> {
    // RBAC knows only namespaces and names. `None` stands for all of either.
    let mut wanted = BTreeSet::new();
    for declaration in declarations {
        for scope in declaration.widest_scopes() {
            let name = match scope {
                Scope::Named { name, .. } => Some(&**name),
                _ => None,
            };
            // A Role would need OpenShift's namespace on every cluster.
            let namespace = scope
                .namespace()
                .filter(|own| name.is_none() || *own != millwright_api::lease::CONFIGS.namespace);
            wanted.insert((namespace, declaration.kind, name));
        }
        // The watch of a kind that is absent waits for its CRD.
        if declaration.kind.is_custom() {
            wanted.insert((None, Kind::CustomResourceDefinition, None));
        }
    }
    let mut names = BTreeMap::<_, Vec<_>>::new();
    for &(namespace, kind, name) in &wanted {
        let mut wider = [(None, kind, None), (namespace, kind, None)].into_iter();
        if !wider.any(|other| other != (namespace, kind, name) && wanted.contains(&other)) {
            names.entry((namespace, kind)).or_default().extend(name);
        }
    }
    let to_rule = |((namespace, kind), names): ((_, Kind), Vec<&str>)| {
        (
            namespace,
            rule(kind.group(), kind.plural(), WATCH, &names.join(" ")),
        )
    };
    names.into_iter().map(to_rule).collect()
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use millwright_reconcile::{Stores, Watch};

    use super::*;

    #[test]
    fn a_rule_is_as_narrow_as_the_scopes_that_it_is_for() {
        let watch =
            Watch::<Stores<ConfigMap>>::on_demand::<ConfigMap, _>(|stores| stores).within([
                Scope::named("a", "x"),
                Scope::named("a", "y"),
                Scope::named("b", "x"),
                Scope::Namespace("b".into()),
            ]);
        let maps = |namespace, names| (Some(namespace), rule("", "configmaps", WATCH, names));
        assert_eq!(
            rules(&[watch.declaration]),
            [maps("a", "x y"), maps("b", "")]
        );
    }
}
