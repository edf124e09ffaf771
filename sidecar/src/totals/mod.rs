//! The sums that every output is made from.
//!
//! Time is charged to an [`Account`]: a group (a tag, or whatever `--by` names) in a pool.
//! Only what falls inside the report's window is kept.

mod groups;
mod lengths;
mod observations;
mod overlap;
mod tally;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

pub(crate) use groups::{GroupId, Groups, MAX_GROUPS, UNTAGGED, Weight};
pub(crate) use lengths::{BUCKET_BOUNDS, Lengths};
pub(crate) use observations::{Fault, Location, Observations};
pub(crate) use overlap::Overlap;
pub(crate) use tally::{Outcome, PinCause, Tally, Work};

use crate::study::Study;
use crate::time::{Micros, Window};

/// Beyond this many pairs of tags, a new outer one counts as over the cap.
const MAX_NESTINGS: usize = 20_000;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub(crate) struct PoolId(pub usize);

/// One server of one hostgroup of one proxy.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Pool {
    pub proxy: usize,
    /// `None` for the stand-in that takes pool timeouts whose hostgroup the log does not name.
    pub hostgroup: Option<u32>,
    /// Empty for the stand-ins that take pool timeouts.
    pub server: String,
    pub size: Option<u32>,
    /// What is added to its proxy's timestamps to undo steps of the clock.
    pub skew: Micros,
    pub held: Overlap,
    /// When its first hold began, which can be before the log's first record was written.
    pub first_held: Micros,
    #[serde(default)]
    pub has_written: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Account {
    pub group: GroupId,
    pub pool: PoolId,
}

/// What is known of a group across all pools.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct GroupTotals {
    /// The group's part of each hold that it had a part in.
    pub lengths: Lengths,
    pub held: Overlap,
}

/// Statements of one group that ran in another's transaction, which is charged for them.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Nested {
    pub statements: u64,
    pub time: Micros,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Totals {
    pub window: Window,
    #[serde(skip)]
    pub has_percentiles: bool,
    pub groups: Groups,
    pub pools: Vec<Pool>,
    pub observations: Observations,
    /// By the statements' group, and the transaction's.
    pub nested: HashMap<(GroupId, GroupId), Nested>,
    #[serde(skip)]
    pub study: Study,
    accounts: HashMap<Account, Tally>,
    by_group: HashMap<GroupId, GroupTotals>,
}

impl Default for Totals {
    fn default() -> Self {
        Self {
            window: Window::ALL,
            has_percentiles: true,
            groups: Groups::default(),
            pools: Vec::new(),
            observations: Observations::default(),
            nested: HashMap::default(),
            study: Study::default(),
            accounts: HashMap::default(),
            by_group: HashMap::default(),
        }
    }
}

impl Totals {
    /// The window on the clock of `pool`.
    pub fn window(&self, pool: PoolId) -> Window {
        self.window.shifted(self.pools[pool.0].skew)
    }

    pub fn tally(&mut self, group: GroupId, pool: PoolId) -> &mut Tally {
        self.accounts.entry(Account { group: self.groups.heir(group), pool }).or_default()
    }

    pub fn group_mut(&mut self, group: GroupId) -> &mut GroupTotals {
        self.by_group.entry(self.groups.heir(group)).or_default()
    }

    /// The statements of `group` in the transactions of `owner`.
    pub fn nested_mut(&mut self, group: GroupId, owner: GroupId) -> &mut Nested {
        let pair = (self.groups.heir(group), self.groups.heir(owner));
        let fits = self.nested.len() < MAX_NESTINGS || self.nested.contains_key(&pair);
        self.nested.entry(if fits { pair } else { (pair.0, GroupId::OVERFLOW) }).or_default()
    }

    /// Moves what the retired groups had to their heir.
    pub fn fold_retired(&mut self) {
        let is_retired = |group: GroupId| self.groups.heir(group) != group;
        let accounts: Vec<_> = self.accounts.extract_if(|key, _| is_retired(key.group)).collect();
        let groups: Vec<_> = self.by_group.extract_if(|group, _| is_retired(*group)).collect();
        let nested = self.nested.extract_if(|pair, _| is_retired(pair.0) || is_retired(pair.1));
        for ((group, owner), part) in nested.collect::<Vec<_>>() {
            let sum = self.nested_mut(group, owner);
            sum.statements += part.statements;
            sum.time += part.time;
        }
        for (Account { group, pool }, tally) in accounts {
            *self.tally(group, pool) += &tally;
        }
        for (group, part) in groups {
            let sum = self.group_mut(group);
            sum.lengths.merge(&part.lengths);
            // Their overlap with each other is not known any more.
            if part.held.peak() > sum.held.peak() {
                sum.held = part.held;
            }
        }
    }

    /// Every account that the filters let through.
    pub fn accounts(&self) -> impl Iterator<Item = (Account, &Tally)> {
        let accounts = self.accounts.iter().map(|(account, tally)| (*account, tally));
        accounts.filter(|(account, _)| account.group != GroupId::FILTERED_OUT)
    }

    /// Every group that the filters let through.
    pub fn by_group(&self) -> impl Iterator<Item = (GroupId, &GroupTotals)> {
        let groups = self.by_group.iter().map(|(group, totals)| (*group, totals));
        groups.filter(|(group, _)| *group != GroupId::FILTERED_OUT)
    }
}
