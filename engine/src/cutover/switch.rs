//! The stored entry that names the present mode.

use std::cmp::Reverse;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::mode::{Mode, Side};

pub(super) const SWITCH: &str = crate::inventory::fence::ROW;
pub(super) const SUSPENDED: &str = "Redis may lack writes that MySQL has, so nothing is sold until \
    `holdtime-engine cutover reconcile` has run";

/// Both stores keep it, and the newer one counts. A change goes to the legacy store first, whose
/// compare and swap settles races, and which is there when MySQL is not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Switch {
    pub(super) epoch: u64,
    pub(super) mode: Mode,
    /// The epoch since which both stores have been written.
    pub(super) era: u64,
    pub(super) pause: Option<Pause>,
    /// The epoch in which the authority last moved. MySQL refuses a process that knows only older ones.
    #[serde(default)]
    fence: u64,
    /// The legacy store is complete while it has this [seal](super::SEAL). Format 1 has none, and
    /// is given one when it is first used.
    #[serde(default)]
    pub(super) seal: Option<Seal>,
    /// MySQL has been given all the stock in this era, so the legacy store can be restored from it.
    #[serde(default)]
    pub(super) mysql_is_filled: bool,
}

/// A random number that the legacy store drops whenever it may have lost writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Seal(u64);

impl Seal {
    /// No store has it.
    pub(super) const BROKEN: Self = Self(0);

    pub(super) fn random() -> Self {
        Self(fastrand::u64(1..))
    }
}

/// No write starts. Any process ends it after its limit, since whoever began it may have died.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Pause {
    ms: u64,
    /// The mode if it runs out.
    pub(super) then: Mode,
    #[serde(default)]
    pub(super) purpose: Purpose,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Purpose {
    /// The authority stays, so a process that is cut off may end the pause for itself.
    #[default]
    Compare,
    /// The authority may move, so a process waits until it has heard how the pause ended.
    HandOver,
    /// The same, and writes stop waiting for MySQL at once.
    Kill,
}

impl Pause {
    pub(super) fn limit(self) -> Duration {
        Duration::from_millis(self.ms)
    }
}

impl Switch {
    pub(super) fn first(mode: Mode) -> Self {
        Self { epoch: 1, mode, era: 1, pause: None, fence: 0, seal: None, mysql_is_filled: false }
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

    /// Whether a legacy store with this seal has kept all its writes.
    pub(super) fn trusts(self, seal: Option<Seal>) -> bool {
        self.seal.is_none() || self.seal == seal
    }

    /// Whether the legacy store should decide, but must be reconciled first.
    pub(super) fn is_suspended(self, seal: Option<Seal>) -> bool {
        self.mode.authority() == Side::Legacy && !self.trusts(seal)
    }

    pub(super) fn moved_to(self, mode: Mode) -> Self {
        let epoch = self.epoch + 1;
        let was_filled = self.mysql_is_filled || self.mode.authority() == Side::MySql;
        Self {
            epoch,
            mode,
            era: if self.mode.follower().is_some() { self.era } else { epoch },
            pause: None,
            fence: if mode.authority() == self.mode.authority() { self.fence } else { epoch },
            seal: self.seal,
            mysql_is_filled: was_filled && mode.uses(Side::MySql),
        }
    }

    /// As a process goes by it once a pause has run out.
    pub(super) fn in_mode(self, mode: Mode) -> Self {
        Self { mode, ..self }
    }

    pub(super) fn sealed(self, seal: Seal) -> Self {
        Self { seal: Some(seal), ..self }
    }

    pub(super) fn paused(self, limit: Duration, then: Mode, purpose: Purpose) -> Self {
        let pause = Some(Pause { ms: limit.as_millis() as u64, then, purpose });
        Self { epoch: self.epoch + 1, pause, ..self }
    }
}
