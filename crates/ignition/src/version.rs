//! Spec versions. Each one can say everything that the earlier ones of its major version can.

use std::fmt;

/// Major and minor number of a spec, including those that are read but never written.
pub(crate) type Level = (u8, u8);

/// A spec version that a config can be written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Version {
    /// 2.2.0
    V2_2,
    /// 3.0.0
    V3_0,
    /// 3.1.0
    V3_1,
    /// 3.2.0
    V3_2,
    /// 3.3.0
    V3_3,
    /// 3.4.0
    V3_4,
    /// 3.5.0
    V3_5,
    /// 3.6.0
    V3_6,
}

impl Version {
    /// Every version, oldest first.
    pub const ALL: [Self; 8] = [
        Self::V2_2,
        Self::V3_0,
        Self::V3_1,
        Self::V3_2,
        Self::V3_3,
        Self::V3_4,
        Self::V3_5,
        Self::V3_6,
    ];
    /// The version that can express every [`Config`](crate::Config).
    pub const LATEST: Self = Self::V3_6;

    pub(crate) fn level(self) -> Level {
        match self {
            Self::V2_2 => (2, 2),
            Self::V3_0 => (3, 0),
            Self::V3_1 => (3, 1),
            Self::V3_2 => (3, 2),
            Self::V3_3 => (3, 3),
            Self::V3_4 => (3, 4),
            Self::V3_5 => (3, 5),
            Self::V3_6 => (3, 6),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&name(self.level()))
    }
}

/// The text of `ignition.version`.
pub(crate) fn name((major, minor): Level) -> String {
    format!("{major}.{minor}.0")
}

/// The level that an `ignition.version` stands for, if we can read it.
pub(crate) fn named(text: &str) -> Option<Level> {
    let mut levels = [(2, 0), (2, 1)]
        .into_iter()
        .chain(Version::ALL.map(Version::level));
    levels.find(|level| name(*level) == text)
}
