//! What is valid, and is nearly always a mistake.
//!
//! A lint is a row of [`ALL`], a function in a module below, and a line of the table of lints in
//! `docs/inspecting.md`. `validate`, `plan` and the webhook then run it.

mod files;
mod ignition;
mod objects;
mod overrides;
mod placeholders;
mod selectors;

use std::collections::BTreeMap;

use kube::ResourceExt;
use millwright_api::kinds::Registered;
use millwright_api::{MachineConfig, MachineConfigPool};
use millwright_render::Effect;
use millwright_yaml::Document;
use serde::de::DeserializeOwned;

use crate::offline::configs::Config;
use crate::offline::pools::{Pools, is_patch};
use crate::parsed::Parsed;
use crate::{Diagnostic, Diagnostics, Severity};

/// The code of an object that only server-side apply can store.
pub const NEEDS_SERVER_SIDE_APPLY: &str = "needs-server-side-apply";

/// One check of manifests.
pub struct Lint {
    /// A stable name, which its findings have.
    pub code: &'static str,
    /// How much its findings matter.
    pub severity: Severity,
    /// What it finds, in the words of the manual.
    pub explanation: &'static str,
    /// What to do about a finding, unless that has better advice.
    remedy: &'static str,
    check: fn(&Objects, &mut Findings),
}

/// Every lint, by code.
pub static ALL: &[Lint] = &[
    Lint {
        code: "decimal-mode",
        severity: Severity::Warning,
        explanation: "A mode such as `500` was meant as octal",
        remedy: "write the mode with a leading zero",
        check: ignition::decimal_modes,
    },
    Lint {
        code: "ignored",
        severity: Severity::Warning,
        explanation: "Only one object of its kind counts, and this has another name",
        remedy: "correct it, or remove it if it is not needed",
        check: objects::misnamed_singletons,
    },
    Lint {
        code: "invalid-ssh-key",
        severity: Severity::Error,
        explanation: "sshd would skip the key: it has no type, or its data is cut short or of another type",
        remedy: "give the whole line of the key's .pub file",
        check: ignition::ssh_keys,
    },
    Lint {
        code: "invalid-toml",
        severity: Severity::Error,
        explanation: "A file of containerd or CRI-O is not TOML, so the runtime would not start",
        remedy: "correct the file's contents",
        check: files::invalid_toml,
    },
    Lint {
        code: "invalid-unit",
        severity: Severity::Warning,
        explanation: "A unit or a drop-in has a line before its first section, or a section that systemd does not know",
        remedy: "begin with a section, spelt as systemd does, and write `contents: |` to keep the line breaks",
        check: ignition::unit_sections,
    },
    Lint {
        code: NEEDS_SERVER_SIDE_APPLY,
        severity: Severity::Warning,
        explanation: "The object is over 256 KiB, too much for the copy that `kubectl apply` keeps in an annotation",
        remedy: "use `kubectl apply --server-side`, or compress large files with gzip",
        check: objects::too_large_for_client_side_apply,
    },
    Lint {
        code: "no-effect",
        severity: Severity::Warning,
        explanation: "A health check may replace no Machine, `maxUnavailable` is zero, or a disruption policy's path is that of no file",
        remedy: "remove it, or add what it needs to take effect",
        check: objects::without_effect,
    },
    Lint {
        code: "no-match",
        severity: Severity::Warning,
        explanation: "A selector is empty, or matches nothing in the input",
        remedy: "correct the selector, or check it together with the objects that it is to select",
        check: selectors::without_match,
    },
    Lint {
        code: "no-pool",
        severity: Severity::Warning,
        explanation: "A RolloutPolicy has the name of no pool or role in the input",
        remedy: "name it after its pool, or check it together with its MachineConfigPool",
        check: selectors::policies_without_pool,
    },
    Lint {
        code: "no-role",
        severity: Severity::Warning,
        explanation: "A config has no role, and no pool takes it",
        remedy: "add the label machineconfiguration.openshift.io/role, with the name of a pool",
        check: selectors::missing_roles,
    },
    Lint {
        code: "placeholder",
        severity: Severity::Warning,
        explanation: "`${NAME}` or `{{ … }}` is left, outside the text of files and units",
        remedy: "fill it in first, as in `envsubst < FILE | millwright validate -`",
        check: placeholders::check,
    },
    Lint {
        code: "read-only-path",
        severity: Severity::Warning,
        explanation: "A path is under `/usr`, which an image-based OS cannot write and a package upgrade overwrites",
        remedy: "put it under /usr/local or /etc, or in the OS image",
        check: files::read_only_paths,
    },
    Lint {
        code: "same-path",
        severity: Severity::Warning,
        explanation: "Two configs of one pool, or a config and a setting, give a file, unit or drop-in different contents",
        remedy: "set it in one config only",
        check: overrides::check,
    },
    Lint {
        code: "unknown-role",
        severity: Severity::Warning,
        explanation: "No pool in the input takes a config's role",
        remedy: "correct the role, or check this config together with its MachineConfigPool",
        check: selectors::unknown_roles,
    },
];

/// The lints that `render`, `apply` and `bootstrap` run too, as they say why an object is left out.
pub(crate) fn on_render() -> impl Iterator<Item = &'static Lint> {
    let codes = ["ignored", "no-role", "unknown-role"];
    ALL.iter().filter(move |lint| codes.contains(&lint.code))
}

pub(crate) fn run<'a>(
    lints: impl IntoIterator<Item = &'a Lint>,
    objects: &Objects,
    found: &mut Diagnostics,
) {
    for lint in lints {
        (lint.check)(objects, &mut Findings { lint, found });
    }
}

/// What a lint looks at.
pub(crate) struct Objects<'a> {
    /// Every object, as it was written.
    documents: &'a [Document],
    /// The MachineConfigs that decode, without rendered ones.
    pub(crate) configs: &'a [Config],
    /// The pools that the input defines.
    pools: &'a Pools,
    /// By name, those that are more than a patch, and the built-in ones.
    pub(crate) known_pools: BTreeMap<String, MachineConfigPool>,
    /// The configs that are generated from the settings.
    pub(crate) generated: Vec<&'a MachineConfig>,
    /// By name, what each written config with no error does to a machine.
    pub(crate) effects: BTreeMap<String, Effect>,
    /// For each pool that renders, the names of its configs in the order of the merge.
    pub(crate) merge_orders: Vec<Vec<String>>,
}

impl<'a> Objects<'a> {
    /// Before anything is rendered. The pool named `also` is known even if it is not defined.
    pub(crate) fn new(
        documents: &'a [Document],
        configs: &'a [Config],
        pools: &'a Pools,
        also: Option<&str>,
    ) -> Self {
        let implied = MachineConfigPool::BUILT_IN.into_iter().chain(also);
        let whole = pools.defined().filter(|pool| !is_patch(pool));
        let known = implied
            .map(MachineConfigPool::built_in)
            .chain(whole.map(|pool| pool.object.clone()));
        Self {
            documents,
            configs,
            pools,
            known_pools: known.map(|pool| (pool.name_any(), pool)).collect(),
            generated: Vec::new(),
            effects: BTreeMap::new(),
            merge_orders: Vec::new(),
        }
    }

    /// The objects of one kind that decode.
    fn all<K: Registered + DeserializeOwned>(&self) -> impl Iterator<Item = Parsed<K>> {
        let documents = self.documents.iter().filter(|document| document.is::<K>());
        documents.filter_map(|document| Parsed::new(document).ok())
    }
}

/// Where a lint reports. Each finding gets the lint's code and severity, and the line of its field.
struct Findings<'a> {
    lint: &'a Lint,
    found: &'a mut Diagnostics,
}

impl Findings<'_> {
    /// The message is read after the field, and quotes no value that could be a secret.
    fn add(&mut self, document: &Document, field: &str, message: impl AsRef<str>) {
        self.add_with_remedy(document, field, message, self.lint.remedy);
    }

    fn add_with_remedy(
        &mut self,
        document: &Document,
        field: &str,
        message: impl AsRef<str>,
        remedy: &str,
    ) {
        let located = document.error(self.lint.code, field, message);
        self.found
            .push(Diagnostic::new(self.lint.severity, located).with_remedy(remedy));
    }
}
