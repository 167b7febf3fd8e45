//! Calls the generator on the settings among some manifests, and finds the line of each problem.
//!
//! Only what the generator asks for is decoded, so an unrelated object stops nothing.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::ResourceExt;
use millwright_api::MachineConfigPool;
use millwright_api::kinds::{Kind, Topic};
use millwright_api::node_config::NodeConfig;
use millwright_generate::{
    Generated, Inputs, Location, PULL_SECRET, Problem, Setting, Source, Templates,
};
use millwright_yaml::{Document, Error};
use serde_json::json;

use super::configs::Config;
use crate::Diagnostics;
use crate::parsed::{Parsed, duplicate};

/// The documents that may be settings.
pub(crate) struct Settings {
    documents: Vec<Document>,
    /// From `--pull-secret`, which wins over a manifest: what was given, and its Secret.
    pull_secret: Option<(Document, Document)>,
    templates: Option<Arc<Templates>>,
}

impl Settings {
    pub(crate) fn new(documents: &[Document]) -> Self {
        let is_setting = |document: &&Document| match document.registered_kind() {
            Some(Kind::Secret | Kind::ConfigMap) => {
                document.namespace().is_empty()
                    || document.namespace() == NodeConfig::NAMESPACE
                    || Inputs::NAMESPACES.contains(&document.namespace())
            }
            kind => kind.and_then(Kind::topic) == Some(Topic::Setting),
        };
        Self {
            documents: documents.iter().filter(is_setting).cloned().collect(),
            pull_secret: None,
            templates: None,
        }
    }

    pub(crate) fn with(self, templates: Option<Arc<Templates>>) -> Self {
        Self { templates, ..self }
    }

    /// Takes the pull secret from either its JSON or its Secret.
    pub(super) fn set_pull_secret(&mut self, given: &Document) {
        let secret = match given.kind() {
            Some("Secret") => given.clone(),
            _ => {
                let data = json!({".dockerconfigjson": given.value().to_string()});
                Document::new(given.file(), json!({"stringData": data}))
            }
        };
        self.pull_secret = Some((given.clone(), secret));
    }

    fn kinds(&self) -> impl Iterator<Item = Kind> {
        self.documents.iter().filter_map(Document::registered_kind)
    }

    /// Whether there is what base configs are made from.
    fn describe_a_cluster(&self) -> bool {
        self.kinds()
            .any(|kind| matches!(kind, Kind::Infrastructure | Kind::ControllerConfig))
    }

    /// Whether there is anything that configs are generated from.
    pub(super) fn hold_sources(&self) -> bool {
        let is_source = |kind: Kind| {
            matches!(kind, Kind::Image | Kind::Proxy)
                || (kind.is_custom() && kind.singleton().is_none() && !kind.is_openshifts())
        };
        self.describe_a_cluster() || self.kinds().any(is_source)
    }

    /// The settings of our own kinds. A folder of MachineConfigs may also hold patches for some.
    pub(super) fn whole_objects(&self) -> impl Iterator<Item = &Document> {
        let is_cluster = self.describe_a_cluster();
        let documents = self
            .documents
            .iter()
            .filter(|document| crate::load::is_validated(document));
        documents.filter(move |document| is_cluster || !is_patch(document))
    }

    /// The inputs, and what is generated from them beside the `stored` configs.
    pub(crate) fn generate(
        &self,
        pools: Vec<MachineConfigPool>,
        stored: &[Config],
        found: &mut Diagnostics,
    ) -> (Inputs, Generated) {
        let mut inputs = Inputs::read(&mut Reader {
            settings: self,
            is_cluster: self.describe_a_cluster(),
            found,
        });
        let stored = stored
            .iter()
            .map(|config| (config.object.name_any(), config));
        let stored = BTreeMap::from_iter(stored);
        let foreign = stored
            .iter()
            .filter(|(_, config)| config.object.is_foreign());
        foreign.for_each(|(_, config)| inputs.note_stored(&config.object));
        inputs.templates = self.templates.clone();
        if inputs.templates.is_some() && !inputs.has_base() {
            found.error(Error::in_file(
                Problem::TEMPLATE,
                "",
                "the templates need a ControllerConfig or an Infrastructure among the manifests",
            ));
        }
        inputs.pools = pools;
        let mut generated = millwright_generate::generate(&inputs);
        for problem in &generated.problems {
            match problem.error.code {
                // What the object lacks may be in the cluster, though it is not among these files.
                Problem::NO_BASE | Problem::NO_POOL | Problem::NO_SECRET => {
                    found.warn(self.locate(problem))
                }
                Problem::MISSING if !inputs.has_base() => found.warn(self.locate(problem)),
                _ => found.error(self.locate(problem)),
            }
        }
        for warning in &generated.warnings {
            found.warn(self.locate(warning));
        }
        generated.configs.retain(|made| {
            let is_adopted = |config: &&&Config| config.object.is_foreign() && made.config.is_from_templates();
            let stored = stored.get(&made.config.name_any()).filter(|config| !is_adopted(config));
            if let Some(stale) = stored.filter(|stored| stored.object.spec != made.config.spec) {
                let message = "is used as it is, though the settings would generate another config of this name";
                found.warn(stale.document.error("ignored", "metadata.name", message));
            }
            stored.is_none()
        });
        (inputs, generated)
    }

    fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &Document> {
        let documents = self.documents.iter();
        documents.filter(move |document| document.registered_kind() == Some(kind))
    }

    /// The problem, at the line where its field was written.
    fn locate(&self, problem: &Problem) -> Error {
        let Problem { object, error } = problem;
        if [Problem::TEMPLATE, Problem::RELEASE].contains(&error.code) {
            return Error::in_file(error.code, "", format!("the cluster {}", error.message));
        }
        let given = self
            .pull_secret
            .as_ref()
            .filter(|_| object.kind == Kind::Secret);
        let written = self.of_kind(object.kind).find(|document| {
            [
                document.name(),
                &format!("{}/{}", document.namespace(), document.name()),
            ]
            .contains(&&*object.name)
                && object
                    .namespace
                    .is_none_or(|namespace| namespace == document.namespace())
        });
        match given.map(|(given, _)| given).or(written) {
            Some(json) if json.kind() != Some(object.kind.name()) => {
                Error::in_file(error.code, json.file(), &error.message)
            }
            Some(document) => document.locate(error),
            None => Error::in_file(error.code, "", problem),
        }
    }
}

fn is_patch(document: &Document) -> bool {
    document.value()["spec"].is_null() || !document.text("/$patch").is_empty()
}

struct Reader<'a> {
    settings: &'a Settings,
    /// If not, objects of one name may be a base and its patch.
    is_cluster: bool,
    found: &'a mut Diagnostics,
}

impl Reader<'_> {
    /// Decodes documents that all claim to be the same object.
    fn only<'a, K: Setting>(
        &mut self,
        documents: impl IntoIterator<Item = &'a Document>,
    ) -> Option<K> {
        let mut documents = documents.into_iter();
        let first = documents.next()?;
        let other = documents.find(|other| other.value() != first.value());
        match other.map_or_else(
            || Parsed::<K>::new(first),
            |other| Err(duplicate(other, first)),
        ) {
            Ok(parsed) => {
                parsed.warn_of_keys(self.found);
                return Some(parsed.object);
            }
            Err(error) if !self.is_cluster && (other.is_some() || is_patch(first)) => {
                self.found.warn(error)
            }
            Err(error) => self.found.error(error),
        }
        None
    }
}

impl Source for Reader<'_> {
    const IS_PARTIAL: bool = true;

    fn one<K: Setting>(&mut self) -> Option<K> {
        let (name, all) = (K::KIND.singleton()?, self.settings.of_kind(K::KIND));
        self.only(all.filter(|document| document.name() == name))
    }

    fn all<K: Setting>(&mut self) -> Vec<K> {
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for document in self.settings.of_kind(K::KIND) {
            match document.name() {
                "" => self
                    .found
                    .error(document.error("missing", "metadata.name", "is required")),
                name => {
                    let namespace = K::KIND.is_namespaced().then(|| document.namespace());
                    by_name.entry((namespace, name)).or_default().push(document)
                }
            }
        }
        by_name
            .into_values()
            .filter_map(|same| self.only(same))
            .collect()
    }

    fn at<K: Setting>(&mut self, location: Location) -> Option<K> {
        let settings = self.settings;
        if let Some((_, secret)) = settings
            .pull_secret
            .as_ref()
            .filter(|_| location == PULL_SECRET)
        {
            return self.only([secret]);
        }
        let named = || {
            settings
                .of_kind(K::KIND)
                .filter(|document| document.name() == location.name)
        };
        for stray in named().filter(|document| document.namespace().is_empty()) {
            let message = format!("is not {}, so the object has no effect", location.namespace);
            self.found
                .warn(stray.error("ignored", "metadata.namespace", message));
        }
        self.only(named().filter(|document| document.namespace() == location.namespace))
    }
}
