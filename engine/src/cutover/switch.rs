//! The modes, and the stored entry that names the present one.

use std::cmp::Reverse;
use std::fmt;
use std::time::Duration;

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

/// Both stores keep it, and the newer one counts. A change goes to the legacy store first, whose
/// compare and swap settles races, and which is there when MySQL is not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Switch {
    pub(super) epoch: u64,
    pub(super) mode: Mode,
    /// The epoch since which both stores have been written.
    pub(super) era: u64,
    pub(super) pause: Option<Pause>,
}

/// No write starts. It ends by itself, since whoever began it may have died.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Pause {
    ms: u64,
    pub(super) then: Mode,
}

impl Pause {
    pub(super) fn limit(self) -> Duration {
        Duration::from_millis(self.ms)
    }
}

impl Switch {
    pub(super) fn first(mode: Mode) -> Self {
        Self { epoch: 1, mode, era: 1, pause: None }
    }

    /// Two changes share an epoch only if one was made with Redis away. The kill switch then wins.
    pub(super) fn is_newer_than(self, other: Option<Self>) -> bool {
        let rank = |it: Self| (it.epoch, Reverse(it.destination()));
        other.is_none_or(|other| rank(self) > rank(other))
    }

    /// The mode once any pause has run out.
    pub(super) fn destination(self) -> Mode {
        self.pause.map_or(self.mode, |pause| pause.then)
    }

    pub(super) fn moved_to(self, mode: Mode) -> Self {
        let epoch = self.epoch + 1;
        let era = if self.mode.follower().is_some() { self.era } else { epoch };
        Self { epoch, mode, era, pause: None }
    }

    pub(super) fn paused(self, limit: Duration, then: Mode) -> Self {
        let pause = Some(Pause { ms: limit.as_millis() as u64, then });
        Self { epoch: self.epoch + 1, pause, ..self }
    }
}
