//! The findings about pinned time.

use std::collections::{BTreeMap, BTreeSet};

use super::saving::{Lift, Pinned, PinnedTime};
use super::tag_facts::TagFacts;
use super::{Finding, MAX_ALIKE, Problem, ranked};
use crate::bucket::Bucket;
use crate::dialect::PinCause;
use crate::profile::{PinBy, Profile, Role, Sql};
use crate::tag::Tag;
use crate::time::Micros;

/// A set-up statement is worth the opening sentence if this share of all hold time is pinned by it.
const MUCH_OF_ALL: f64 = 0.25;

/// A statement that a driver sends on connecting, and that pins the session for good. The ranking
/// by hold time then says little about the application.
#[derive(Clone, Debug)]
pub struct SetupPin {
    /// The statement that is blamed for most.
    pub sql: Sql,
    /// The kind of pin.
    pub cause: PinCause,
    /// The pinned time that such statements are blamed for.
    pub time: Micros,
    /// They pin nine in ten sessions, or more.
    pub pins_every_session: bool,
    /// What each tag would hold without their pins, the heaviest first.
    pub without: Vec<(Tag, Micros)>,
}

/// One for each tag and cause, but tags whose pins go by one fix in the proxy share a finding.
pub(super) fn findings(
    tags: &BTreeMap<Tag, TagFacts<'_>>,
    pinned: &PinnedTime<'_>,
) -> Vec<Finding> {
    let blamed = ranked(pinned.0.iter().map(|it| ((&it.tag, it.pins[0].0.cause), it.time)));
    let mut found = Vec::<Finding>::new();
    for ((tag, cause), time) in blamed.into_iter().filter(|(it, time)| tags[it.0].matters(*time)) {
        let is_blamed = |it: &&Pinned<'_>| it.pins[0].0.cause == cause;
        let (mut parts, others): (Vec<_>, Vec<_>) =
            pinned.0.iter().filter(is_blamed).partition(|it| it.tag == *tag);
        let by = parts[0].pins[0].1.by.clone();
        parts.extend(others.into_iter().filter(|_| cause.setting().is_some()));
        let saving = pinned.of_lifting(cause, &parts);
        let has_all = |earlier: &Finding| {
            saving.lifts.iter().all(|new| earlier.saving.lifts.iter().any(|it| it.0 == new.0))
                && matches!(earlier.problem, Problem::Pin(its, ..) if its == cause)
        };
        if found.iter().any(has_all)
            || found.iter().filter(|it| it.tag == *tag).count() >= MAX_ALIKE
        {
            continue;
        }
        let mut by: Vec<Sql> = by.into_iter().collect();
        for sql in saving.lifts.iter().filter(|it| it.0.cause == cause).flat_map(|it| &it.1) {
            by.extend((!by.contains(sql)).then(|| sql.clone()));
        }
        let finding = Finding::new(&tags[tag], Problem::Pin(cause, by, time), saving);
        found.push(Finding { side: parts[0].pins[0].0.side, ..finding });
    }
    found
}

pub(super) fn setup_pin(
    tags: &BTreeMap<Tag, TagFacts<'_>>,
    pinned: &PinnedTime<'_>,
    bucket: &Bucket,
    profile: &Profile,
) -> Option<SetupPin> {
    let (holds, sessions) = (profile.holds_pinned_by_setup, bucket.evidence.counts.sessions);
    // Drivers tag nothing, but a framework may give their statements the first request's tag.
    let is_setup = |pin: &PinBy| {
        matches!(pin.cause, PinCause::Variable | PinCause::UntrackedSet)
            && pin.by.as_ref().is_some_and(|sql| sql.role == Role::Setup)
            && (pin.tag.as_ref().is_none_or(Tag::is_built_in) || holds * 2 > sessions.max(2))
    };
    let blamed = || pinned.0.iter().filter(|it| is_setup(it.pins[0].1));
    let time: Micros = blamed().map(|it| it.time).sum();
    let heaviest = blamed().max_by_key(|it| it.time)?.pins[0].1;
    if (time as f64) < MUCH_OF_ALL * bucket.hold() as f64 {
        return None;
    }
    let pins = pinned.0.iter().flat_map(|it| &it.pins).filter(|(_, pin)| is_setup(pin));
    let lifts: BTreeSet<Lift> = pins.map(|(lift, _)| lift.clone()).collect();
    let moves = blamed().flat_map(|it| {
        let heir = it.left_by(&lifts).map(|pin| pin.tag.clone().unwrap_or_else(Tag::untagged));
        [(it.tag.clone(), -it.time)].into_iter().chain(heir.map(|heir| (heir, it.time)))
    });
    let now = tags.iter().map(|(tag, facts)| (tag.clone(), facts.totals.hold()));
    Some(SetupPin {
        sql: heaviest.by.clone()?,
        cause: heaviest.cause,
        time,
        pins_every_session: holds > 0 && holds * 10 >= sessions * 9,
        without: ranked(now.chain(moves).filter(|(tag, _)| !tag.is_filtered_out())),
    })
}
