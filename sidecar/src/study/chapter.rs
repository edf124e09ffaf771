//! What has been filed over some period.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::HashMap;

use super::facts::{Fact, Spent};
use super::heaviest::{Heaviest, Heavy};
use super::outline::Outline;
use super::story::Story;
use super::{Limits, Watched, matches};
use crate::time::Micros;
use crate::totals::{Account, GroupId, Groups, Lengths, Nested, Tally};

/// So many tags of a chapter have percentiles without being asked for. Each takes some kilobytes.
const TIMED_TAGS: usize = 100;

/// The totals at some moment, with what was provisional then.
#[derive(Default)]
pub(crate) struct Sums {
    pub at: Micros,
    pub events: u64,
    /// By the groups that are shown, so a flood of tags takes no room here.
    pub accounts: BTreeMap<Account, Tally>,
    pub nested: HashMap<(GroupId, GroupId), Nested>,
}

/// One tag's longest holds, longest first, each with the length of that tag's part.
#[derive(Clone)]
pub(crate) struct Worst {
    pub holds: Vec<(Micros, Rc<Story>)>,
    kept: usize,
}

pub(crate) struct Chapter {
    /// `None` in a report, which begins with nothing.
    pub start: Option<Rc<Sums>>,
    pub facts: Heaviest<(GroupId, Fact), Spent>,
    /// By [`Outline::id`].
    pub outlines: Heaviest<(GroupId, u64), Outline>,
    pub worst: Heaviest<GroupId, Worst>,
    /// In a sidecar. Each says whether it has percentiles.
    pub lengths: HashMap<GroupId, (Lengths, bool)>,
    /// Some open holds have lost their stories.
    pub has_shed: bool,
    holds_kept: usize,
}

impl Chapter {
    pub(super) fn new(limits: Limits, start: Option<Rc<Sums>>) -> Self {
        Self {
            start,
            facts: Heaviest::new(limits.facts),
            outlines: Heaviest::new(limits.outlines),
            worst: Heaviest::new(limits.tags),
            lengths: HashMap::default(),
            has_shed: false,
            holds_kept: limits.holds,
        }
    }

    pub(super) fn is_among_worst(&self, group: GroupId, length: Micros) -> bool {
        let last = |worst: &Worst| Some(worst.holds.get(self.holds_kept.checked_sub(1)?)?.0);
        self.holds_kept > 0 && length > self.worst.get(&group).and_then(last).unwrap_or(0)
    }

    pub(super) fn offer(&mut self, group: GroupId, length: Micros, story: &Rc<Story>) {
        if self.is_among_worst(group, length) {
            let holds = vec![(length, Rc::clone(story))];
            self.worst.add(group, &Worst { holds, kept: self.holds_kept });
        }
    }

    pub fn add_length(
        &mut self,
        group: GroupId,
        length: Micros,
        watched: &Watched,
        groups: &Groups,
    ) {
        let (group, has_room) = (groups.shown(group), self.lengths.len() < TIMED_TAGS);
        let is_timed = || watched.timed.iter().any(|pattern| matches(pattern, groups.name(group)));
        let new = || (Lengths::default(), has_room || is_timed());
        let (lengths, has_percentiles) = self.lengths.entry(group).or_insert_with(new);
        lengths.add(length, *has_percentiles);
    }

    /// Adds what `other` has, under the groups that outputs show.
    pub(super) fn absorb(&mut self, other: &Self, groups: &Groups) {
        self.facts.absorb(&other.facts, |(group, fact)| (groups.shown(*group), fact.clone()));
        self.outlines.absorb(&other.outlines, |&(group, id)| (groups.shown(group), id));
        self.has_shed |= other.has_shed;
        self.worst.absorb(&other.worst, |&group| groups.shown(group));
        for (&group, (lengths, has_percentiles)) in &other.lengths {
            let sum = self.lengths.entry(groups.shown(group)).or_insert((Lengths::default(), true));
            sum.0.merge(lengths);
            sum.1 &= has_percentiles;
        }
    }
}

impl Heavy for Worst {
    fn weight(&self) -> Micros {
        self.holds.iter().map(|(length, _)| length).sum()
    }

    fn merge(&mut self, other: &Self) {
        self.holds.extend_from_slice(&other.holds);
        self.holds.sort_by_key(|(length, story)| (Reverse(*length), story.attached));
        self.holds.truncate(self.kept);
    }
}
