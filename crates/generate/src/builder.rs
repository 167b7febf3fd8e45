//! The result while it is being built. A config comes out whole or not at all.

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;
use millwright_api::{MachineConfig, MachineConfigSpec, keys};
use millwright_ignition::{Config, Dropin, File, Unit, Version};

use crate::origin::{GENERATOR, sources};
use crate::{Digests, Generated, GeneratedConfig, ObjectName, Problem};

/// The three configs that `master` and `worker` each get.
#[derive(Clone, Copy)]
pub(crate) enum Base {
    Machine,
    Runtime,
    Kubelet,
}

impl Base {
    pub(crate) fn name(self, role: &str) -> String {
        match self {
            Self::Machine => format!("00-{role}"),
            Self::Runtime => format!("01-{role}-container-runtime"),
            Self::Kubelet => format!("01-{role}-kubelet"),
        }
    }
}

#[derive(Default)]
pub(crate) struct Builder {
    configs: BTreeMap<String, ConfigBuilder>,
    kept: BTreeSet<String>,
    keeps_all: bool,
    pub(crate) needs_salt: bool,
    pub(crate) problems: Vec<Problem>,
    pub(crate) warnings: Vec<Problem>,
    pub(crate) digests: Digests,
    /// By foreign config, the objects that would have gone into the one that it stands in for.
    pub(crate) superseded: BTreeMap<String, Vec<ObjectName>>,
}

/// One config.
pub(crate) struct ConfigBuilder {
    owner: ObjectName,
    pub(crate) ignition: Config,
    /// Its metadata, and all of its spec but the Ignition config.
    pub(crate) config: MachineConfig,
}

impl Builder {
    /// The config of this name, which is started if it is new.
    pub(crate) fn config(
        &mut self,
        name: &str,
        role: &str,
        owner: ObjectName,
    ) -> &mut ConfigBuilder {
        self.configs.entry(name.into()).or_insert_with(|| {
            let mut config = MachineConfig::new(name, MachineConfigSpec::default());
            config.labels_mut().insert(keys::ROLE.into(), role.into());
            config
                .annotations_mut()
                .insert(keys::GENERATED_BY.into(), GENERATOR.into());
            ConfigBuilder {
                owner,
                ignition: Config::default(),
                config,
            }
        })
    }

    /// One of a role's base configs, which the ControllerConfig owns.
    pub(crate) fn base(&mut self, base: Base, role: &str) -> &mut ConfigBuilder {
        self.config(&base.name(role), role, ObjectName::controller_config())
    }

    /// A config of a release, made from these objects.
    pub(crate) fn of_release(
        &mut self,
        name: &str,
        role: &str,
        sources: &[&ObjectName],
    ) -> &mut ConfigBuilder {
        let output = self.config(name, role, ObjectName::controller_config());
        let sources = Vec::from_iter(sources.iter().map(ToString::to_string)).join(",");
        let annotations = [
            (keys::GENERATED_BY, MachineConfig::BY_TEMPLATES),
            (keys::FROM_TEMPLATES, "true"),
            (keys::SOURCES, &sources),
        ];
        output
            .config
            .annotations_mut()
            .extend(annotations.map(|(key, value)| (key.into(), value.into())));
        output
    }

    /// The configs that have been started, by name.
    pub(crate) fn configs(&mut self) -> impl Iterator<Item = (&String, &mut ConfigBuilder)> {
        self.configs.iter_mut()
    }

    /// Whether the config of this name has been started.
    pub(crate) fn makes(&self, name: &str) -> bool {
        self.configs.contains_key(name)
    }

    /// Leaves the stored config of this name as it is, whatever is added to it here.
    pub(crate) fn keep(&mut self, name: impl Into<String>) {
        self.kept.insert(name.into());
    }

    /// Whether the stored config of this name is left as it is.
    pub(crate) fn keeps(&self, name: &str) -> bool {
        self.kept.contains(name)
    }

    /// Leaves every stored config as it is.
    pub(crate) fn keep_all(&mut self) {
        self.keeps_all = true;
    }

    /// Records an error, unless it is known already.
    pub(crate) fn fail(&mut self, problem: Problem) {
        if !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
    }

    /// Records a warning, unless it is known already.
    pub(crate) fn warn(&mut self, warning: Problem) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// The value, or `None` once the problem is recorded.
    pub(crate) fn check<T>(&mut self, result: Result<T, Problem>) -> Option<T> {
        result.map_err(|problem| self.fail(problem)).ok()
    }

    pub(crate) fn finish(mut self, foreign: &BTreeSet<String>) -> Generated {
        let (mut configs, mut withheld) = (Vec::new(), BTreeSet::new());
        for (name, output) in std::mem::take(&mut self.configs) {
            let is_held = self.keeps_all || self.kept.contains(&name);
            if foreign.contains(&name) {
                continue;
            }
            if is_held {
                withheld.extend(sources(&output.config).map(String::from));
            }
            match (!is_held).then(|| self.check(output.finish())).flatten() {
                Some(config) => configs.push(config),
                None => self.keep(name),
            }
        }
        Generated {
            configs,
            kept: &self.kept - foreign,
            withheld,
            needs_salt: self.needs_salt,
            problems: self.problems,
            warnings: self.warnings,
            digests: self.digests,
            ..Generated::default()
        }
    }
}

impl ConfigBuilder {
    pub(crate) fn file(&mut self, path: &str, contents: impl AsRef<[u8]>, mode: u32) -> &mut Self {
        self.ignition
            .storage
            .files
            .push(File::inline(path, contents, mode));
        self
    }

    /// Names an object as an owner, by which the Compliance Operator finds a KubeletConfig's config.
    pub(crate) fn owned_by(&mut self, object: &impl kube::Resource<DynamicType = ()>) -> &mut Self {
        let owners = object.owner_ref(&()).map(|owner| vec![owner]);
        self.config.metadata.owner_references = owners;
        self
    }

    /// Adds a unit, and enables it.
    pub(crate) fn unit(&mut self, name: &str, contents: impl Into<String>) -> &mut Self {
        let unit = self.unit_named(name);
        unit.contents = Some(contents.into());
        unit.enabled = Some(true);
        self
    }

    pub(crate) fn dropin(
        &mut self,
        unit: &str,
        name: &str,
        contents: impl Into<String>,
    ) -> &mut Self {
        let dropin = Dropin {
            name: name.into(),
            contents: Some(contents.into()),
        };
        self.unit_named(unit).dropins.push(dropin);
        self
    }

    fn unit_named(&mut self, name: &str) -> &mut Unit {
        let units = &mut self.ignition.systemd.units;
        let index = units
            .iter()
            .position(|unit| unit.name == name)
            .unwrap_or_else(|| {
                units.push(Unit {
                    name: name.into(),
                    ..Unit::default()
                });
                units.len() - 1
            });
        &mut units[index]
    }

    fn finish(self) -> Result<GeneratedConfig, Problem> {
        let Self {
            owner,
            ignition,
            mut config,
        } = self;
        let document = ignition.to_spec(Version::V3_4).map_err(|issues| {
            owner.problem(
                "spec",
                "invalid-config",
                format!("gives an invalid Ignition config: {issues}"),
            )
        })?;
        config.spec.config = Some(document);
        Ok(GeneratedConfig { config, owner })
    }
}
