//! Ignition configs, from parsing to the rendered config and its effect.

use millwright_api::{MachineConfig, MachineConfigPool, keys};
use millwright_ignition::{Version, parse, salvage};
use millwright_render::{Effect, Rendered};
use serde_json::{Value, json};

pub(crate) fn run(bytes: &[u8]) -> bool {
    let Ok(document) = serde_json::from_slice(bytes) else {
        return false;
    };
    let config = match parse(&document) {
        Ok(parsed) => parsed.config,
        Err(issues) => {
            // Messages go to terminals and to status.
            assert!(
                !issues
                    .to_string()
                    .contains(|it: char| it.is_control() && it != '\n')
            );
            salvage(&document);
            return false;
        }
    };
    assert_eq!(config.validate(), Ok(()));
    let latest = config.to_spec(Version::LATEST).unwrap();
    assert_eq!(parse(&latest).unwrap().config.fields(), config.fields());
    for written in Version::ALL
        .iter()
        .filter_map(|it| config.to_spec(*it).ok())
    {
        // Like OpenShift, we serve more of spec 2 than we take.
        let issues = parse(&written).err();
        assert!(
            issues
                .iter()
                .flat_map(|it| it.iter())
                .all(|it| it.code == "unsupported" && written["ignition"]["version"] == "2.2.0"),
            "{issues:?}"
        );
    }
    let spec = json!({"config": document});
    if let Some(rendered) = render([spec.clone()]) {
        // An agent works from the stored config, and must see what the controller saw.
        assert_eq!(Effect::of(&rendered.config).unwrap(), rendered.effect);
        render([spec.clone(), spec]);
    }
    true
}

/// Renders a pool of MachineConfigs with these specs.
pub(crate) fn render(specs: impl IntoIterator<Item = Value>) -> Option<Rendered> {
    let configs = Vec::from_iter(specs.into_iter().enumerate().map(|(index, spec)| {
        let mut config =
            MachineConfig::new(&index.to_string(), serde_json::from_value(spec).unwrap());
        config.metadata.labels = Some([(keys::ROLE.into(), "worker".into())].into());
        config
    }));
    millwright_render::render(&MachineConfigPool::built_in("worker"), &configs).ok()
}
