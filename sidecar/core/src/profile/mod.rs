//! What lies behind the totals: which statements, gaps and pins the time went to, the shapes of
//! transactions, and the worst holds.
//!
//! A [`Profiler`] reads the stream of holds and makes [`Profile`]s. Those are plain data: bounded,
//! stored with serde, and merged like buckets.

mod fact;
mod heaviest;
mod pins;
mod profiler;
mod sql;
mod trace;
mod transaction;

use std::cmp::Reverse;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

pub use self::fact::{Fact, GapEnd, LONG_GAP, SLOW_STATEMENT, Spent};
use self::heaviest::{Heaviest, Identified, Weighted, join};
pub use self::pins::{PinBy, PinSet};
pub use self::profiler::{Detail, Profiler};
pub use self::sql::{Role, Sql};
pub use self::trace::{HoldJoiner, HoldTrace, Line, Part, Run, What};
pub use self::transaction::{Step, TransactionShape};
use crate::tag::Tag;
use crate::time::{Micros, Window};

/// The statements, gaps, pins, transactions and worst holds of one period.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Profile {
    /// Each with the pins that would keep the connection if that time were saved.
    facts: Heaviest<(Tag, Fact, PinSet), Spent>,
    /// By [`TransactionShape::id`].
    shapes: Heaviest<(Tag, u64), TransactionShape>,
    /// Of the tags whose longest holds are longest.
    worst: Heaviest<Tag, WorstHolds>,
    /// The holds that a statement like a driver's set-up pinned, whatever the window.
    pub holds_pinned_by_setup: u64,
}

/// So many facts, transaction shapes, and tags with worst holds are kept.
#[derive(Clone, Copy)]
struct Limits {
    facts: usize,
    shapes: usize,
    tags: usize,
}

impl Limits {
    const ONE_PASS: Self = Self { facts: 20_000, shapes: 4_000, tags: 200 };
    const LIVE: Self = Self { facts: 1_000, shapes: 200, tags: 30 };
}

/// One tag's longest holds, longest first, each with the length of that tag's part.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct WorstHolds {
    holds: Vec<(Micros, Rc<HoldTrace>)>,
    kept: usize,
}

impl Default for Profile {
    fn default() -> Self {
        Self::new(Limits::ONE_PASS)
    }
}

impl Profile {
    fn new(limits: Limits) -> Self {
        Self {
            facts: Heaviest::new(limits.facts),
            shapes: Heaviest::new(limits.shapes),
            worst: Heaviest::new(limits.tags),
            holds_pinned_by_setup: 0,
        }
    }

    /// Adds that of another period, or of another proxy.
    pub fn merge(&mut self, other: &Self) {
        self.facts.merge(&other.facts);
        self.shapes.merge(&other.shapes);
        self.worst.merge(&other.worst);
        self.holds_pinned_by_setup += other.holds_pinned_by_setup;
    }

    /// Keeps only so many of the heaviest facts, transaction shapes, and tags with worst holds.
    pub fn thin_out(&mut self, facts: usize, shapes: usize, tags: usize) {
        self.facts.keep(facts);
        self.shapes.keep(shapes);
        self.worst.keep(tags);
    }

    /// Keeps a share of each tag's sums, for a period that is only partly inside a window.
    pub fn scale(&mut self, share: impl Fn(&Tag) -> f64) {
        self.facts.iter_mut().for_each(|((tag, ..), spent)| spent.scale(share(tag)));
        self.shapes.iter_mut().for_each(|((tag, _), shape)| shape.scale(share(tag)));
    }

    /// Drops the worst holds that lie wholly outside the window.
    pub fn keep_holds_in(&mut self, window: Window) {
        for worst in self.worst.values_mut() {
            worst.holds.retain(|(_, hold)| window.clip(hold.time).is_some());
        }
    }

    /// Adds those of `later`'s worst holds that began before this profile's `end` and outlasted it.
    /// A hold is kept by the period in which it ends, so the periods before lack it.
    pub fn add_holds_open_at(&mut self, later: &Self, end: Micros) {
        for (tag, WorstHolds { holds, kept }) in later.worst.iter() {
            let open = holds.iter().filter(|(_, it)| it.time.since < end && end <= it.time.until);
            let open = WorstHolds { holds: open.cloned().collect(), kept: *kept };
            if !open.holds.is_empty() {
                self.worst.add(tag, &open);
            }
        }
    }

    /// Drops the text that statements were sent with.
    pub fn remove_literals(&mut self) {
        for (_, hold) in self.worst.values_mut().flat_map(|worst| &mut worst.holds) {
            Rc::make_mut(hold).remove_literals();
        }
    }

    /// Gives every hold's proxy this name.
    pub fn name_proxy(&mut self, name: &Rc<str>) {
        for (_, hold) in self.worst.values_mut().flat_map(|worst| &mut worst.holds) {
            Rc::make_mut(hold).proxy = Rc::clone(name);
        }
    }

    /// Whether nothing has been added.
    pub fn is_empty(&self) -> bool {
        self.facts.iter().next().is_none() && self.worst.iter().next().is_none()
    }

    /// Whether light entries were dropped, so that some sums may be too low.
    pub fn has_forgotten(&self) -> bool {
        self.facts.has_forgotten() || self.shapes.has_forgotten()
    }

    /// Every fact in no order, with its tag, the pins on the connection, and its sums.
    pub fn facts(&self) -> impl Iterator<Item = (&Tag, &Fact, &PinSet, &Spent)> {
        self.facts.iter().map(|((tag, fact, pins), spent)| (tag, fact, pins, spent))
    }

    /// A tag's kinds of transaction, the heaviest first.
    pub fn transactions(&self, tag: &Tag) -> Vec<&TransactionShape> {
        let mut shapes: Vec<_> = self.shapes.iter().filter(|((it, _), _)| it == tag).collect();
        shapes.sort_by_key(|((_, id), shape)| (Reverse(shape.weight()), *id));
        shapes.into_iter().map(|(_, shape)| shape).collect()
    }

    /// A tag's longest holds, the longest first, each with the length of that tag's part.
    pub fn worst_holds(&self, tag: &Tag) -> &[(Micros, Rc<HoldTrace>)] {
        self.worst.get(tag).map_or(&[], |worst| &worst.holds)
    }

    #[inline(always)]
    fn add_fact(&mut self, tag: &Tag, fact: &Fact, pins: &PinSet, spent: &Spent) {
        let key = || (tag.clone(), fact.clone(), pins.clone());
        self.facts.sample(fact_id(tag, fact, pins), key, spent);
    }

    fn is_among_worst(&self, tag: &Tag, length: Micros, kept: usize) -> bool {
        let of_its_own = |worst: &WorstHolds| worst.holds.get(kept - 1).map_or(0, |it| it.0);
        length > self.worst.get(tag).map_or(self.worst.forgotten(), of_its_own)
    }
}

#[inline(always)]
fn fact_id(tag: &Tag, fact: &Fact, pins: &PinSet) -> u64 {
    join(join(fact.id(), tag.id()), pins.id())
}

impl Identified for (Tag, Fact, PinSet) {
    fn id(&self) -> u64 {
        fact_id(&self.0, &self.1, &self.2)
    }
}

impl Identified for (Tag, u64) {
    fn id(&self) -> u64 {
        join(self.0.id(), self.1)
    }
}

impl Identified for Tag {
    fn id(&self) -> u64 {
        Tag::id(self)
    }
}

impl Weighted for WorstHolds {
    fn weight(&self) -> Micros {
        self.holds.first().map_or(0, |(longest, _)| *longest)
    }

    fn merge(&mut self, other: &Self) {
        self.kept = self.kept.max(other.kept);
        self.holds.extend_from_slice(&other.holds);
        self.holds.sort_by_key(|(length, hold)| (Reverse(*length), hold.time.since));
        self.holds.truncate(self.kept);
    }
}

#[cfg(test)]
mod tests;
