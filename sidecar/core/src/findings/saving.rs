//! What a fix frees, worked out by going over the same time again with the fix applied.
//!
//! Every span has all the pins that were on its connection. Time is freed only if the fix lifts all
//! of them: otherwise the next pin takes over, and the connection stays attached as before.

use std::collections::{BTreeMap, BTreeSet};

use super::ranked;
use super::tag_facts::TagFacts;
use crate::dialect::{PinCause, Side};
use crate::profile::{Fact, PinBy, PinSet, Sql};
use crate::tag::Tag;
use crate::time::Micros;

/// Another pin becomes part of a fix if it would take over this share of the time, and the proxy
/// can lift it,
const WORTH_A_SETTING: f64 = 0.2;
/// or this share, if that takes a change in the application.
const WORTH_A_CHANGE: f64 = 0.5;
/// A fix has at most so many rules or changes for one cause. The promise leaves the rest out.
const MAX_LIFTS: usize = 12;

/// One step that makes some pins go away.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lift {
    /// The side of the proxy.
    pub side: Side,
    /// The kind of pin.
    pub cause: PinCause,
    /// How it is done.
    pub means: Means,
}

/// How a pin is lifted.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Means {
    /// By the variable of [`PinCause::setting`], for every session.
    Setting,
    /// By a query rule with `multiplex=2` and this `match_digest`. Of the log's text it has only
    /// letters, digits, spaces and `_.@`, so it needs no escaping.
    Rule(String),
    /// By a change in the code of this tag.
    Code(Tag),
}

/// What a fix frees.
#[derive(Clone, Debug, Default)]
pub struct Saving {
    /// With all of its lifts.
    pub total: Micros,
    /// The part of that which the finding itself is about.
    pub own: Micros,
    /// Without the lifts of the pins that would take over.
    pub alone: Micros,
    /// All that must be lifted. Each rule and change has the statement that causes most of its pins.
    pub lifts: Vec<(Lift, Option<Sql>)>,
    /// The pinned time that those free, by tag.
    pub unpinned: Vec<(Tag, Micros)>,
    /// The heaviest cause that still takes some of the time over, and how much.
    pub remains: Option<(PinCause, Micros)>,
}

impl Lift {
    pub(super) fn of(pin: &PinBy) -> Self {
        let can_be_excused = matches!(pin.cause, PinCause::Variable | PinCause::UntrackedSet);
        let means = match pin.by.as_ref().filter(|_| can_be_excused).and_then(rule) {
            Some(pattern) => Means::Rule(pattern),
            None if pin.cause.setting().is_some() => Means::Setting,
            None => Means::Code(pin.tag.clone().unwrap_or_else(Tag::untagged)),
        };
        Self { side: pin.side, cause: pin.cause, means }
    }

    /// Whether it is done on the proxy's admin interface.
    pub fn is_in_proxy(&self) -> bool {
        !matches!(self.means, Means::Code(_))
    }
}

/// A pattern for the first variable that the statement names.
fn rule(sql: &Sql) -> Option<String> {
    let is_name = |c: char| c.is_ascii_alphanumeric() || "_.@".contains(c);
    let (anchor, name) = match sql.text.find('@').filter(|_| sql.side.dialect().variables_pin) {
        Some(at) => ("", sql.text[at..].split(|c| !is_name(c)).next()?),
        None => ("^", sql.text.split(|c| !is_name(c) && c != ' ').next()?.trim_end()),
    };
    let names_something = name.trim_start_matches('@').len() > anchor.len() * "SET".len();
    // A rule for reading a variable must not also excuse a SET that changes it.
    let is_select = sql.text.get(..7).is_some_and(|it| it.eq_ignore_ascii_case("SELECT "));
    let anchor = if is_select { "SELECT .*" } else { anchor };
    (names_something && sql.is_atomic).then(|| format!("{anchor}{name}([^a-z0-9_]|$)"))
}

/// Some time, and the pins that were on the connection, each with what lifts it.
pub(super) struct Pinned<'a> {
    pub tag: Tag,
    pub pins: Vec<(Lift, &'a PinBy)>,
    pub time: Micros,
}

impl<'a> Pinned<'a> {
    pub fn new(tag: &Tag, pins: &'a PinSet, time: Micros) -> Self {
        let pins = pins.all().iter().map(|pin| (Lift::of(pin), pin)).collect();
        Self { tag: tag.clone(), pins, time }
    }

    /// The pin that is blamed once those have gone.
    pub fn left_by(&self, lifts: &BTreeSet<Lift>) -> Option<&'a PinBy> {
        self.pins.iter().find(|(lift, _)| !lifts.contains(lift)).map(|(_, pin)| *pin)
    }
}

/// All pinned time of all tags.
pub(super) struct PinnedTime<'a>(pub Vec<Pinned<'a>>);

impl<'a> PinnedTime<'a> {
    pub fn of(tags: &BTreeMap<Tag, TagFacts<'a>>) -> Self {
        let all = tags.iter().flat_map(|(tag, facts)| {
            let sums = facts.sums(|fact, pins| (*fact == Fact::Pinned).then_some(pins));
            let known = sums.into_iter().filter(|(pins, _)| !pins.all().is_empty());
            known.map(|(pins, sum)| Pinned::new(tag, pins, sum.spent.time))
        });
        Self(all.collect())
    }

    /// The saving of lifting the pins of one cause from `parts`, which are pinned time.
    pub fn of_lifting(&self, cause: PinCause, parts: &[&Pinned<'_>]) -> Saving {
        let first = lifts_of(cause, parts);
        let alone = self.unpinned(&first).iter().map(|(_, time)| time).sum();
        let saving = self.complete(parts, first);
        let lifts = saving.lifts.iter().map(|(lift, _)| lift.clone()).collect();
        let freed = parts.iter().filter(|it| it.left_by(&lifts).is_none()).map(|it| it.time).sum();
        Saving { own: Micros::max(alone, freed), alone, ..saving }
    }

    /// The saving of no longer needing a connection for `parts`, which are not pinned time.
    pub fn of_removing(&self, parts: &[Pinned<'_>]) -> Saving {
        let saving = self.complete(&parts.iter().collect::<Vec<_>>(), BTreeSet::new());
        let freed = |lifts: BTreeSet<Lift>| -> Micros {
            parts.iter().filter(|it| it.left_by(&lifts).is_none()).map(|it| it.time).sum()
        };
        let own = freed(saving.lifts.iter().map(|(lift, _)| lift.clone()).collect());
        Saving { total: saving.total + own, own, alone: freed(BTreeSet::new()), ..saving }
    }

    /// Adds to `lifts` those of each cause that would take over much of `parts`.
    fn complete(&self, parts: &[&Pinned<'_>], mut lifts: BTreeSet<Lift>) -> Saving {
        let all: Micros = parts.iter().map(|part| part.time).sum();
        let by_cause = ranked(parts.iter().flat_map(|part| {
            let causes: BTreeSet<_> = part.pins.iter().map(|(lift, _)| lift.cause).collect();
            causes.into_iter().map(|cause| (cause, part.time))
        }));
        for (cause, time) in by_cause {
            let more = lifts_of(cause, parts);
            let is_easy = more.iter().all(Lift::is_in_proxy);
            if time as f64 >= all as f64 * if is_easy { WORTH_A_SETTING } else { WORTH_A_CHANGE } {
                lifts.extend(more);
            }
        }
        let left = parts.iter().filter_map(|it| Some((it.left_by(&lifts)?.cause, it.time)));
        let (remains, unpinned) = (ranked(left).first().copied(), self.unpinned(&lifts));
        let culprit = |lift: &Lift| {
            let mut pins = parts.iter().copied().chain(&self.0).flat_map(|part| &part.pins);
            pins.find_map(|(it, pin)| {
                pin.by.clone().filter(|_| it == lift && lift.means != Means::Setting)
            })
        };
        Saving {
            total: unpinned.iter().map(|(_, time)| time).sum(),
            lifts: lifts.iter().map(|lift| (lift.clone(), culprit(lift))).collect(),
            unpinned,
            remains,
            ..Saving::default()
        }
    }

    /// A setting or a rule lifts its pins for every tag.
    fn unpinned(&self, lifts: &BTreeSet<Lift>) -> Vec<(Tag, Micros)> {
        let freed = self.0.iter().filter(|it| !lifts.is_empty() && it.left_by(lifts).is_none());
        ranked(freed.map(|it| (it.tag.clone(), it.time)))
    }
}

/// The heaviest lifts for the pins of one cause.
fn lifts_of(cause: PinCause, parts: &[&Pinned<'_>]) -> BTreeSet<Lift> {
    let all = parts.iter().flat_map(|part| part.pins.iter().map(|(lift, _)| (lift, part.time)));
    let heaviest = ranked(all.filter(|(lift, _)| lift.cause == cause)).into_iter().take(MAX_LIFTS);
    heaviest.map(|(lift, _)| lift.clone()).collect()
}
