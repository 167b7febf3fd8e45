//! One MachineConfig, read and checked by itself.

use millwright_api::{MachineConfig, MachineConfigSpec, keys};
use millwright_ignition::{Budget, Config, ContentError, Field, Issue};

use crate::effect::{check_argument, packages_of, split_arguments};
use crate::problem::Problem;

/// The most that the inline contents of a pool's configs may come to, once decompressed.
///
/// The API server stores 1.5 MiB of one object, so this leaves room for twentyfold compression.
pub const MAX_CONTENTS: usize = 32 << 20;

const KERNEL_TYPES: [&str; 3] = ["default", "realtime", "64k-pages"];

/// A MachineConfig with its Ignition config parsed.
pub(crate) struct Source<'a> {
    pub(crate) name: &'a str,
    pub(crate) spec: &'a MachineConfigSpec,
    /// Whether a controller made it.
    pub(crate) generated: bool,
    /// Whether that was not millwright.
    pub(crate) foreign: bool,
    /// If it has errors, what could be read of it.
    pub(crate) ignition: Config,
}

/// What has been found so far.
#[derive(Default)]
pub(crate) struct Findings {
    pub(crate) errors: Vec<Problem>,
    pub(crate) warnings: Vec<Problem>,
    /// Whether the contents have passed their limit, so that no more are decoded.
    is_over_budget: bool,
}

impl<'a> Source<'a> {
    pub(crate) fn read(config: &'a MachineConfig, found: &mut Findings) -> Self {
        let name = name_of(config);
        let document = config
            .spec
            .config
            .as_ref()
            .filter(|config| !config.is_null());
        let ignition = document
            .map(|document| parse(name, document, found))
            .unwrap_or_default();
        let mut annotations = config.metadata.annotations.iter().flatten();
        let generated =
            annotations.any(|(key, value)| key == keys::GENERATED_BY && !value.is_empty());
        let source = Self {
            name,
            spec: &config.spec,
            generated,
            foreign: config.is_foreign(),
            ignition,
        };
        if kernel_type(source.spec).is_some_and(|kernel| !KERNEL_TYPES.contains(&kernel)) {
            let message = format!("must be one of {}", KERNEL_TYPES.join(", "));
            found.errors.push(Problem::new(
                name,
                Field::new("spec.kernelType"),
                "invalid-value",
                message,
            ));
        }
        source
    }

    /// Checks what OpenShift asks of a config that a user wrote, and that its contents decode.
    pub(crate) fn check(&self, budget: &mut Budget, found: &mut Findings) {
        self.check_modes(found);
        self.check_extensions(found);
        self.check_arguments(found);
        if found.is_over_budget {
            return;
        }
        for (at, resource) in self.ignition.resources() {
            let Err(error) = resource.bytes(budget) else {
                continue;
            };
            self.refuse(error.issue(&at), found);
            if matches!(error, ContentError::TooLarge(_)) {
                found.is_over_budget = true;
                break;
            }
        }
    }

    /// Adds an error, unless Ignition's own rules have found one in that field.
    fn refuse(&self, issue: Issue, found: &mut Findings) {
        // Each costs a search, and nobody reads this many.
        const MOST_ERRORS: usize = 1000;
        if found.errors.len() >= MOST_ERRORS {
            return;
        }
        let field = self.as_written(&issue.field).unwrap_or(issue.field);
        let problem = Problem::within(self.name, &Issue { field, ..issue });
        let mut earlier = found
            .errors
            .iter()
            .rev()
            .take_while(|earlier| earlier.config == self.name);
        if !earlier.any(|earlier| earlier.error.field == problem.error.field) {
            found.errors.push(problem);
        }
    }

    /// The place where a file's field was written, if spec 2's repeats have moved it since.
    fn as_written(&self, field: &Field) -> Option<Field> {
        let (index, rest) = field
            .as_str()
            .strip_prefix("storage.files[")?
            .split_once("].")?;
        let files = &self.ignition.storage.files;
        let written = self.spec.config.as_ref()?["storage"]["files"]
            .as_array()
            .filter(|entries| entries.len() != files.len())?;
        let path = &files.get(index.parse::<usize>().ok()?)?.path;
        let index = written.iter().rposition(|file| file["path"] == **path)?;
        Some(Field::new("storage.files").index(index).key(rest))
    }

    /// OpenShift allows no setuid, setgid or sticky file, and Ignition none before spec 3.6. That
    /// also catches most modes that lack their leading zero. See
    /// <https://github.com/openshift/machine-config-operator/blob/7ff337a4f/pkg/controller/common/helpers.go#L391>.
    fn check_modes(&self, found: &mut Findings) {
        let mut document = self.spec.config.iter();
        let has_special_bits = document.any(|config| config["ignition"]["version"] == "3.6.0");
        for (index, file) in self.ignition.storage.files.iter().enumerate() {
            let Some(mode) = file.mode.filter(|mode| *mode > 0o777) else {
                continue;
            };
            let hint = match i64::from_str_radix(&mode.to_string(), 8) {
                Ok(..=0o777) => format!("; did you mean 0{mode}?"),
                _ if has_special_bits => continue,
                _ => " before Ignition spec 3.6".into(),
            };
            let at = Field::new("storage.files").index(index).key("mode");
            let message =
                format!("{mode} is 0{mode:o} in octal, and a file's mode cannot exceed 0777{hint}");
            self.refuse(
                Issue {
                    field: at,
                    code: "invalid-mode",
                    message,
                },
                found,
            );
        }
    }

    /// The arguments become one line of a boot entry, where an open quote would swallow those after
    /// it, and a line break would begin another setting.
    fn check_arguments(&self, found: &mut Findings) {
        for (index, entry) in self.spec.kernel_arguments.iter().flatten().enumerate() {
            let at = Field::new("spec.kernelArguments").index(index);
            if entry.matches('"').count() % 2 == 1 {
                let message = "has a double quote that is not closed";
                found
                    .errors
                    .push(Problem::new(self.name, at, "invalid-value", message));
            } else if let Err(reason) =
                split_arguments(entry).try_for_each(|word| check_argument(&word))
            {
                found.errors.push(Problem::refused(self.name, at, &reason));
            }
        }
    }

    fn check_extensions(&self, found: &mut Findings) {
        for (index, extension) in self.spec.extensions.iter().flatten().enumerate() {
            if let Err(reason) = packages_of(extension) {
                let at = Field::new("spec.extensions").index(index);
                found.errors.push(Problem::refused(self.name, at, &reason));
            }
        }
    }
}

fn parse(name: &str, document: &serde_json::Value, found: &mut Findings) -> Config {
    match millwright_ignition::parse(document) {
        Ok(parsed) => {
            found.warnings.extend(
                parsed
                    .warnings
                    .iter()
                    .map(|issue| Problem::within(name, issue)),
            );
            parsed.config
        }
        Err(issues) => {
            found
                .errors
                .extend(issues.iter().map(|issue| Problem::within(name, issue)));
            millwright_ignition::salvage(document)
        }
    }
}

pub(crate) fn name_of(config: &MachineConfig) -> &str {
    config.metadata.name.as_deref().unwrap_or_default()
}

/// The kernel that a spec asks for, unless it is the default one.
pub(crate) fn kernel_type(spec: &MachineConfigSpec) -> Option<&str> {
    given(&spec.kernel_type).filter(|kernel| *kernel != "default")
}

/// An empty string means unset throughout a MachineConfig.
pub(crate) fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}
