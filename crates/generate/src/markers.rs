//! What a proxy, a mirror or a blocked registry leaves in the files that OpenShift generates.
//!
//! So a setting can be seen to be missing from such a config, whenever it was made.

use std::collections::BTreeMap;
use std::fmt;

use kube::ResourceExt;
use millwright_api::Mirrors;
use millwright_api::kinds::Kind;

use crate::{Inputs, ObjectName};

/// Texts that one file holds if a setting went into it.
#[derive(Clone, PartialEq)]
pub struct Markers {
    /// The file.
    pub path: &'static str,
    /// What the file holds in any case, unless it is of some other making.
    signature: &'static str,
    texts: Vec<String>,
}

/// Leaves out the texts, since a proxy's URL may hold a password.
impl fmt::Debug for Markers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.path)
    }
}

impl Markers {
    /// Whether a file with these contents was certainly made without the setting.
    pub fn is_missing_from(&self, contents: &[u8]) -> bool {
        let contents = String::from_utf8_lossy(contents);
        contents.contains(self.signature)
            && !self.texts.iter().all(|text| contents.contains(text.trim()))
    }
}

pub(crate) fn of(inputs: &Inputs) -> BTreeMap<String, Markers> {
    // https://github.com/openshift/machine-config-operator/blob/f313997e0ba83edd79b1d0091e85d6e25c793274/templates/worker/01-worker-container-runtime/_base/files/container-registries.yaml
    let of_registries = |texts: Vec<String>| Markers {
        path: "/etc/containers/registries.conf",
        signature: "unqualified-search-registries",
        texts,
    };
    let of_mirrors = |kind: Kind, name: String, entries: &Option<Vec<Mirrors>>| {
        let mirrors = entries.iter().flatten().flat_map(|entry| {
            let mirrors = entry.mirrors.iter().flatten();
            mirrors
                .filter(move |mirror| **mirror != entry.source)
                .cloned()
        });
        (
            ObjectName::new(kind, &name),
            of_registries(mirrors.collect()),
        )
    };
    let mut all = Vec::new();
    for set in &inputs.digest_mirror_sets {
        all.push(of_mirrors(
            Kind::ImageDigestMirrorSet,
            set.name_any(),
            &set.spec.image_digest_mirrors,
        ));
    }
    for set in &inputs.tag_mirror_sets {
        all.push(of_mirrors(
            Kind::ImageTagMirrorSet,
            set.name_any(),
            &set.spec.image_tag_mirrors,
        ));
    }
    if let Some(lists) = inputs
        .image
        .as_ref()
        .and_then(|image| image.spec.registry_sources.as_ref())
    {
        let listed = [&lists.blocked_registries, &lists.insecure_registries];
        let texts = listed.into_iter().flatten().flatten().cloned().collect();
        all.push((ObjectName::setting(Kind::Image), of_registries(texts)));
    }
    if let Some(proxy) = &inputs.proxy {
        let urls = [&proxy.spec.http_proxy, &proxy.spec.https_proxy];
        let markers = Markers {
            path: millwright_api::paths::PROXY,
            signature: "",
            texts: urls.into_iter().flatten().cloned().collect(),
        };
        all.push((ObjectName::setting(Kind::Proxy), markers));
    }
    all.into_iter()
        .map(|(name, markers)| (name.to_string(), markers))
        .collect()
}
