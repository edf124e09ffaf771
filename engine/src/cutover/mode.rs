//! The four modes, and the two stores.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Which store decides, and which follows. "Redis" stands for any legacy store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(feature = "service", derive(clap::ValueEnum), value(rename_all = "lower"))]
pub enum Mode {
    /// Redis alone
    Redis,
    /// Redis decides; MySQL is written too, and compared
    Shadow,
    /// MySQL decides; Redis is kept current, for the kill switch
    Mirror,
    /// MySQL alone
    MySql,
}

/// One of the two stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Side {
    Legacy,
    MySql,
}

impl Mode {
    pub(super) const ALL: [Self; 4] = [Self::Redis, Self::Shadow, Self::Mirror, Self::MySql];

    pub(super) fn name(self) -> &'static str {
        ["redis", "shadow", "mirror", "mysql"][self as usize]
    }

    pub(super) fn next(self) -> Option<Self> {
        Self::ALL.get(self as usize + 1).copied()
    }

    pub(super) fn authority(self) -> Side {
        if self < Self::Mirror { Side::Legacy } else { Side::MySql }
    }

    pub(super) fn follower(self) -> Option<Side> {
        matches!(self, Self::Shadow | Self::Mirror).then(|| self.authority().other())
    }

    pub(super) fn uses(self, side: Side) -> bool {
        self.authority() == side || self.follower().is_some()
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl Side {
    pub(super) const BOTH: [Self; 2] = [Self::Legacy, Self::MySql];

    pub(super) fn other(self) -> Self {
        Self::BOTH[1 - self as usize]
    }

    pub(super) fn label(self) -> &'static str {
        ["redis", "mysql"][self as usize]
    }
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["Redis", "MySQL"][*self as usize])
    }
}
