//! Which Ignition spec a client can read, from its `Accept` header.

use millwright_ignition::Version;

const MEDIA_TYPE: &str = "application/vnd.coreos.ignition+json";

/// The newest spec that the client's most wanted usable entry allows. `None` if it names only
/// versions that are not served.
pub(crate) fn negotiate(header: &str) -> Option<Version> {
    let mut entries: Vec<_> = header.split(',').filter_map(entry).collect();
    if entries.is_empty() {
        // Clients from before the header had a version read spec 2:
        // <https://github.com/openshift/machine-config-operator/blob/f313997e0ba83edd79b1d0091e85d6e25c793274/pkg/server/api.go#L344>.
        return Some(Version::V2_2);
    }
    entries.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    entries
        .into_iter()
        .filter(|(_, quality)| *quality > 0.0)
        .find_map(|(version, _)| served(version))
}

/// The major and minor version of an Ignition entry, and its quality.
fn entry(text: &str) -> Option<((u32, u32), f32)> {
    let (media_type, parameters) = text.split_once(';')?;
    let parameter = |name: &str| {
        let mut pairs = parameters
            .split(';')
            .filter_map(|pair| pair.split_once('='));
        pairs
            .find(|(key, _)| key.trim().eq_ignore_ascii_case(name))
            .map(|(_, value)| value.trim().trim_matches('"'))
    };
    let mut numbers = parameter("version")?.split('.').map(str::parse);
    let version = (numbers.next()?.ok()?, numbers.next()?.ok()?);
    let quality = parameter("q")
        .map_or(Ok(1.0), str::parse::<f32>)
        .ok()?
        .clamp(0.0, 1.0);
    media_type
        .trim()
        .eq_ignore_ascii_case(MEDIA_TYPE)
        .then_some((version, quality))
}

fn served(version: (u32, u32)) -> Option<Version> {
    match version {
        (2, 2..) => Some(Version::V2_2),
        (3, 0) => Some(Version::V3_0),
        (3, 1) => Some(Version::V3_1),
        (3, 2) => Some(Version::V3_2),
        (3, 3) => Some(Version::V3_3),
        (3, 4) => Some(Version::V3_4),
        (3, 5) => Some(Version::V3_5),
        (3, 6..) => Some(Version::V3_6),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_wanted_version_that_we_serve_wins() {
        for (header, expected) in [
            ("", Some(Version::V2_2)),
            ("*/*", Some(Version::V2_2)),
            ("IGN", Some(Version::V2_2)),
            ("application/json;version=3.2.0", Some(Version::V2_2)),
            (
                "IGN; version=2.4.0, IGN; version=1; q=0.5, */*; q=0.1",
                Some(Version::V2_2),
            ),
            ("IGN;version=3.3.0, */*;q=0.1", Some(Version::V3_3)),
            ("IGN;Version=\"3.1.0\"", Some(Version::V3_1)),
            ("IGN;version=3.9.0", Some(Version::V3_6)),
            (
                "IGN;version=3.1.0;q=0.5, IGN;version=3.2.0;q=0.9",
                Some(Version::V3_2),
            ),
            (
                "IGN;version=4.0.0, IGN;version=3.4.0;q=0.2",
                Some(Version::V3_4),
            ),
            ("IGN;version=4.0.0, */*;q=0.1", None),
            ("IGN;version=2.1.0", None),
            ("IGN;version=3.2.0;q=0", None),
            ("IGN;version=3.2.0;q=NaN", None),
        ] {
            assert_eq!(
                negotiate(&header.replace("IGN", MEDIA_TYPE)),
                expected,
                "{header}"
            );
        }
    }
}
