//! The OS of an OpenShift release, which belongs with that release's base configs.

use std::collections::BTreeMap;

use millwright_api::release::{MachineOSConfig, OSImageStream};
use millwright_api::{ControllerConfig, MachineConfigPool, MachineConfigSpec, keys};
use millwright_ignition::Field;

use crate::Problem;
use crate::source::Source;

/// The images that a pool runs if it has OpenShift's base configs and names no others. The default
/// has none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Release {
    /// Such as `4.18.3`, if it is known.
    pub version: Option<String>,
    images: Images,
    /// By pool, its stream's images, or the name of a stream that there is not.
    streams: BTreeMap<String, Result<Images, String>>,
    /// By pool with a MachineOSConfig, the image that OpenShift has built, if it has.
    built: BTreeMap<String, Option<String>>,
}

/// That of the OS, and that of its extensions.
type Images = [Option<String>; 2];

fn given(name: &str) -> Option<String> {
    (!name.is_empty()).then(|| name.into())
}

impl Release {
    /// The release that a cluster's ControllerConfig names, if it has one, and what its pools choose.
    pub fn of(
        config: Option<&ControllerConfig>,
        streams: Option<&OSImageStream>,
        builds: &[MachineOSConfig],
        pools: &[MachineConfigPool],
    ) -> Self {
        let Some(config) = config else {
            return Self::default();
        };
        let extensions = config.spec.other.get("baseOSExtensionsContainerImage");
        let mut images = [
            &*config.spec.base_os_container_image,
            extensions
                .and_then(|name| name.as_str())
                .unwrap_or_default(),
        ]
        .map(given);
        let status = streams.and_then(|streams| streams.status.as_ref());
        let find = |name: &str| {
            let stream = status?
                .available_streams
                .iter()
                .find(|stream| stream.name == name)?;
            Some([&*stream.os_image, &stream.os_extensions_image].map(given))
        };
        let default = streams.and_then(|streams| {
            given(&streams.spec.default_stream).or_else(|| given(&status?.default_stream))
        });
        let default = default.filter(|_| images[0].is_none());
        images = default.as_deref().and_then(find).unwrap_or(images);
        let choice = |name: &str| {
            let pool = pools
                .iter()
                .find(|pool| pool.metadata.name.as_deref() == Some(name))?;
            given(&pool.spec.os_image_stream.as_ref()?.name)
        };
        let stream = |pool: &MachineConfigPool| {
            let name = pool.metadata.name.clone()?;
            let is_custom = !["master", MachineConfigPool::ARBITER].contains(&&*name);
            let stream = choice(&name)
                .or(choice("worker").filter(|_| is_custom))
                .or(default.clone())?;
            Some((name, find(&stream).ok_or(stream)))
        };
        let built = |build: &MachineOSConfig| {
            let image = build
                .status
                .as_ref()
                .and_then(|status| given(&status.current_image_pull_spec));
            (build.spec.machine_config_pool.name.clone(), image)
        };
        Self {
            version: config
                .metadata
                .annotations
                .as_ref()
                .and_then(|all| given(all.get(keys::RELEASE)?)),
            images,
            streams: pools.iter().filter_map(stream).collect(),
            built: builds.iter().map(built).collect(),
        }
    }

    /// Whether the pool runs an image that OpenShift has built for it.
    pub fn is_built(&self, pool: &str) -> bool {
        self.built.get(pool).is_some_and(Option::is_some)
    }

    /// Fills in what no source has chosen, and gives a warning. millwright's own base configs come
    /// with no OS.
    pub(crate) fn complete(
        &self,
        pool: &str,
        spec: &mut MachineConfigSpec,
        sources: &[Source],
    ) -> Result<Option<Problem>, Problem> {
        if !sources.iter().any(|source| source.foreign) {
            return Ok(None);
        }
        let [os, extensions] = self
            .streams
            .get(pool)
            .cloned()
            .unwrap_or(Ok(self.images.clone()))
            .map_err(|stream| {
                let message = format!(
                    "{stream:?} is not among the availableStreams of the OSImageStream cluster"
                );
                Problem::new(
                    pool,
                    Field::new("spec.osImageStream.name"),
                    "invalid-value",
                    message,
                )
            })?;
        spec.os_image_url = spec.os_image_url.take().or(os);
        spec.base_os_extensions_container_image = spec
            .base_os_extensions_container_image
            .take()
            .or(extensions);
        let message = match self.built.get(pool) {
            None => return Ok(None),
            Some(None) => "has no effect, as millwright builds no image",
            Some(image) => {
                // They are in the image.
                (
                    spec.extensions,
                    spec.kernel_type,
                    spec.base_os_extensions_container_image,
                ) = (None, None, None);
                spec.os_image_url.clone_from(image);
                "keeps the pool on its built image; millwright builds none, so no extension, kernelType or new release reaches it"
            }
        };
        Ok(Some(Problem::new(
            pool,
            Field::new("MachineOSConfig"),
            "ignored",
            message,
        )))
    }
}
