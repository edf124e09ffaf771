//! From what hold time went to, to what would shorten it. All of it is data: the words are the
//! application's.
//!
//! A [`Finding`] says that a tag holds connections for longer than its work needs, and has the
//! [`Saving`] of its fix. A [`Hint`] is about the database, and blames no tag.

mod hints;
mod locks;
mod pins;
mod saving;
mod tag_facts;
mod transactions;

use std::cmp::Reverse;

pub use self::hints::{Hint, writers};
pub use self::locks::{LockChain, lock_chains};
pub use self::pins::SetupPin;
use self::saving::PinnedTime;
pub use self::saving::{Lift, Means, Saving};
pub use self::tag_facts::{Sum, TagFacts};
use crate::bucket::Bucket;
use crate::dialect::{PinCause, Side};
use crate::hold::Outcome;
use crate::profile::{Profile, Spent, Sql};
use crate::tag::Tag;
use crate::time::Micros;

/// A tag has at most so many findings of one kind, and a finding names so many statements.
const MAX_ALIKE: usize = 3;

/// All that there is to say about one period.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// A lock chain that accounts for much of the pool comes first. The rest are ranked by the
    /// time that they are about.
    pub findings: Vec<Finding>,
    /// What may ease the database.
    pub hints: Vec<Hint>,
    /// Every lock chain, the heaviest first, also those that are too light to be findings.
    pub lock_chains: Vec<LockChain>,
    /// Present if a driver's set-up statement causes much of the hold time.
    pub setup_pin: Option<SetupPin>,
}

/// One thing to fix.
#[derive(Clone, Debug)]
pub struct Finding {
    /// Whose it is, or mostly is.
    pub tag: Tag,
    /// The side of the proxy that it is on.
    pub side: Side,
    /// What is wrong, with the evidence.
    pub problem: Problem,
    /// What the fix frees, and the pins that must go with it.
    pub saving: Saving,
    rank: Micros,
}

/// The kinds of [`Finding`], each with its evidence.
#[derive(Clone, Debug)]
pub enum Problem {
    /// Others queue behind its lock.
    LockChain(Box<LockChain>),
    /// Long gaps after one statement, and before another or the next BEGIN.
    OutsideWork(Sql, Option<Sql>, Spent),
    /// So much time that is pinned by this cause, with the heaviest statements that cause it.
    Pin(PinCause, Vec<Sql>, Micros),
    /// A statement that transactions repeat.
    Loop(Sql, Spent),
    /// Many short gaps, in so many transactions.
    RoundTrips(Spent, u64),
    /// Transactions that only read, with the first statements of the heaviest.
    ReadOnly(Vec<Sql>, Spent),
    /// Transactions with one statement, and the heaviest of those.
    SingleStatement(Vec<Sql>, Spent),
    /// Transactions with no statement.
    Empty(Spent),
    /// Transactions with no COMMIT or ROLLBACK, and the last statements of the heaviest.
    Unfinished(Outcome, Vec<Sql>, Spent),
    /// A statement's slow runs. The flag says that its tag waited for the pool, so that their times
    /// are estimates.
    Slow(Sql, Spent, bool),
}

/// What a bucket and its profile show.
pub fn of(bucket: &Bucket, profile: &Profile) -> Findings {
    let tags = TagFacts::of_all(bucket, profile);
    let (pinned, lock_chains) = (PinnedTime::of(&tags), lock_chains(bucket));
    let mut findings = locks::findings(&lock_chains, &tags);
    findings.extend(pins::findings(&tags, &pinned));
    findings.extend(tags.values().flat_map(|facts| transactions::findings(facts, &pinned)));
    findings.sort_by_key(|finding| Reverse(finding.rank));
    // What the root of the worst chain does with its lock is the next thing to know.
    if let Some(chain) = lock_chains.first().filter(|chain| chain.is_dominant)
        && let Some(at) = findings.iter().skip(1).position(|it| it.tag == chain.key.root)
    {
        findings[1..=at + 1].rotate_right(1);
    }
    Findings {
        setup_pin: pins::setup_pin(&tags, &pinned, bucket, profile),
        hints: hints::all(&tags, bucket),
        findings,
        lock_chains,
    }
}

impl Finding {
    fn new(facts: &TagFacts<'_>, problem: Problem, saving: Saving) -> Self {
        Self { tag: facts.tag.clone(), side: facts.side, problem, rank: saving.own, saving }
    }

    /// The tags that it is about: its own, those that its pins hold for, and its victims.
    pub fn tags(&self) -> Vec<&Tag> {
        let others: Vec<_> = match &self.problem {
            Problem::LockChain(chain) => chain.victims.iter().map(|(tag, _)| tag).collect(),
            Problem::Pin(..) => self.saving.unpinned.iter().map(|(tag, _)| tag).collect(),
            _ => Vec::new(),
        };
        [&self.tag].into_iter().chain(others.into_iter().filter(|it| **it != self.tag)).collect()
    }
}

/// The sums by key, the heaviest first.
fn ranked<K: Ord>(parts: impl IntoIterator<Item = (K, Micros)>) -> Vec<(K, Micros)> {
    let mut sums = std::collections::BTreeMap::new();
    parts.into_iter().for_each(|(key, time)| *sums.entry(key).or_default() += time);
    let mut sums: Vec<_> = sums.into_iter().filter(|(_, time)| *time > 0).collect();
    sums.sort_by_key(|(_, time)| Reverse(*time));
    sums
}
