//! A NodeConfig's packages, repositories and version of Kubernetes, as files of its config.

use std::collections::BTreeSet;

use millwright_api::node_config::NodeConfigSpec;
use millwright_api::packages::Kubernetes;
use millwright_api::validation::FieldError;
use millwright_ignition::File;
use millwright_render::node_settings::encode;
use millwright_render::packages::{DECLARED, KUBERNETES, REPOSITORIES};

use crate::validator::Validator;

pub(super) fn files(spec: &NodeConfigSpec, validator: &mut Validator) -> Vec<File> {
    let (mut files, mut paths) = (Vec::new(), BTreeSet::new());
    let mut add =
        |at: String, path: String, contents: String, verdict: Result<(), FieldError>| match verdict
        {
            Err(error) => validator.refuse(format!("{at}.{}", error.field), error.message),
            Ok(()) if !paths.insert(path.clone()) => {
                validator.refuse(format!("{at}.name"), "is in the list twice")
            }
            Ok(()) => files.push(File::inline(path, contents, 0o644)),
        };
    for (index, package) in spec.packages.iter().enumerate() {
        let verdict =
            match spec.kubernetes.is_some() && Kubernetes::PROGRAMS.contains(&&*package.name) {
                true => Err(FieldError::invalid(
                    "name",
                    "gets its version from spec.kubernetes",
                )),
                false => package.validate(),
            };
        add(
            format!("spec.packages[{index}]"),
            format!("{DECLARED}{}", package.name),
            encode(package),
            verdict,
        );
    }
    for (index, repository) in spec.repositories.iter().enumerate() {
        let path = format!("{REPOSITORIES}{}", repository.name);
        add(
            format!("spec.repositories[{index}]"),
            path,
            encode(repository),
            repository.validate(),
        );
    }
    if let Some(kubernetes) = &spec.kubernetes {
        add(
            "spec.kubernetes".into(),
            KUBERNETES.into(),
            encode(kubernetes),
            kubernetes.validate(),
        );
    }
    files
}
