//! Renders into a config the versions that its pool has resolved.

use millwright_api::MachineConfigSpec;
use millwright_api::packages::is_sha256;
use millwright_api::resolution::Resolved;
use millwright_ignition::{Config, File};

use crate::Effect;
use crate::effect::{OSTREE_SCHEME, ostree_refspec};
use crate::node_settings::encode;
use crate::packages::{Packages, UPDATES, VERSIONS};

/// The image by its digest, unless its name has one already or that is no digest.
pub fn with_digest(image: &str, digest: &str) -> Option<String> {
    let (is_fixed, name) = match ostree_refspec(image) {
        Some(refspec) => {
            let (remote, name) = refspec.split_at(refspec.find(':').map_or(0, |colon| colon + 1));
            (is_sha256(name), format!("{OSTREE_SCHEME}{remote}{digest}"))
        }
        None => {
            let tagged = image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
            (
                image.contains('@'),
                format!("{}@sha256:{digest}", tagged.map_or(image, |parts| parts.0)),
            )
        }
    };
    (is_sha256(digest) && !is_fixed).then_some(name)
}

/// Whether the image's name can come to stand for another.
pub fn is_tag(image: &str) -> bool {
    with_digest(image, &"0".repeat(64)).is_some()
}

/// Returns whether it has changed anything. `effect` is that of the config as it was.
pub(crate) fn add(
    resolved: &Resolved,
    effect: &Effect,
    ignition: &mut Config,
    spec: &mut MachineConfigSpec,
) -> bool {
    let packages = Packages::of(effect).unwrap_or_default();
    // Until a change has been resolved, what was there stands.
    let lock = resolved
        .packages
        .iter()
        .find(|lock| lock.declared == packages.declared_digest);
    let lock = lock
        .or(resolved.packages.last())
        .filter(|_| !packages.declared.is_empty());
    let lists = lock
        .map(|lock| (VERSIONS, &lock.versions))
        .into_iter()
        .chain([(UPDATES, &resolved.updates)]);
    let mut has_changed = false;
    for (folder, by_platform) in lists {
        for (platform, versions) in by_platform.iter().filter(|entry| !entry.1.is_empty()) {
            let file = File::inline(format!("{folder}{platform}"), encode(versions), 0o644);
            ignition
                .storage
                .files
                .retain(|other| other.path != file.path);
            ignition.storage.files.push(file);
            has_changed = true;
        }
    }
    let image = resolved
        .image
        .as_ref()
        .filter(|(tag, _)| spec.os_image_url.as_ref() == Some(tag));
    let image = image.and_then(|(tag, digest)| with_digest(tag, digest));
    has_changed |= image.is_some();
    spec.os_image_url = image.or(spec.os_image_url.take());
    has_changed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_takes_the_place_of_the_tag_and_of_nothing_else() {
        let digest = "a".repeat(64);
        for (image, expected) in [
            ("example.com:5000/os:stable", "example.com:5000/os@sha256:"),
            ("example.com:5000/os", "example.com:5000/os@sha256:"),
            ("ostree://far:os/stable", "ostree://far:"),
            ("ostree://os/stable", "ostree://"),
        ] {
            let pinned = with_digest(image, &digest).unwrap();
            assert_eq!(pinned, format!("{expected}{digest}"));
            assert!(is_tag(image) && !is_tag(&pinned));
            assert_eq!(with_digest(image, "../other"), None);
        }
    }
}
