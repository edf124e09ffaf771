//! The names that time is charged to, each behind a small id.
//!
//! Outputs show a bounded number of names, the *listed* ones, and all others as "(over cap)". A
//! name that comes too late to be listed is a *candidate*. Its time is still kept apart, so it can
//! take the place of a lighter name. Candidates are bounded too: the lightest are retired, by the
//! Space-Saving method (Metwally, Agrawal and El Abbadi), which never loses a heavy one.

use std::borrow::{Borrow, Cow};
use std::cmp::Reverse;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use crate::time::{MILLISECOND, Micros};

/// The name of [`GroupId::UNTAGGED`].
pub(crate) const UNTAGGED: &str = "untagged";
/// So many names are listed, unless an option says otherwise.
pub(crate) const MAX_GROUPS: usize = 10_000;
/// A longer name is cut, and ends in an ellipsis.
const LONGEST_NAME_BYTES: usize = 512;
/// So many candidates outlast a review, which is due after as many new ones.
const CANDIDATES: usize = 1_000;
/// The newest names may belong to steps that still wait for their turn.
const NEWEST_KEPT: u32 = 256;
/// A change of places ends one set of series and starts another, so it must be worth it.
const CLEARLY_HEAVIER: Micros = 2;
const WORTH_LISTING: Micros = 100 * MILLISECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct GroupId(u32);

impl GroupId {
    pub const UNTAGGED: Self = Self(0);
    pub const OVERFLOW: Self = Self(1);
    /// Traffic that the filters leave out. It is still modelled, because it fills the pool.
    pub const FILTERED_OUT: Self = Self(u32::MAX);

    /// The lightest in a chart. It is never charged.
    pub const OTHERS: Self = Self(u32::MAX - 1);

    pub fn number(self) -> u32 {
        self.0
    }

    fn is_built_in(self) -> bool {
        matches!(self, Self::UNTAGGED | Self::OVERFLOW | Self::FILTERED_OUT | Self::OTHERS)
    }
}

/// What a group has held so far.
#[derive(Clone, Copy, Default)]
pub(crate) struct Weight {
    pub hold: Micros,
    pub is_holding: bool,
}

#[derive(Serialize, Deserialize)]
struct Candidate {
    /// The most that it can have had before it was last retired.
    head_start: Micros,
    /// Known at once, where a first statement's hold time is known seconds later.
    statement_time: Micros,
}

/// It is looked up by a statement's bytes, with no check that those are UTF-8.
#[derive(PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
struct Name(Rc<str>);

impl Borrow<[u8]> for Name {
    fn borrow(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

impl Hash for Name {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.as_bytes().hash(state);
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Groups {
    names: HashMap<GroupId, Rc<str>>,
    ids: HashMap<Name, GroupId>,
    candidates: HashMap<GroupId, Candidate>,
    last_id: u32,
    /// The highest score of any retired candidate, if there has been one.
    retired_score: Option<Micros>,
    review_at: usize,
    /// How many names are listed, besides the built-in ones.
    pub cap: usize,
    /// These are listed whatever the cap.
    #[serde(skip)]
    pub always_listed: HashSet<String>,
    /// Statements whose name was not listed.
    pub over_cap: u64,
}

impl Default for Groups {
    fn default() -> Self {
        let built_in = [(GroupId::UNTAGGED, UNTAGGED), (GroupId::OVERFLOW, "(over cap)")];
        Self {
            names: built_in.into_iter().map(|(id, name)| (id, name.into())).collect(),
            ids: built_in.into_iter().map(|(id, name)| (Name(name.into()), id)).collect(),
            candidates: HashMap::default(),
            last_id: GroupId::OVERFLOW.0,
            retired_score: None,
            review_at: CANDIDATES,
            cap: MAX_GROUPS,
            always_listed: HashSet::default(),
            over_cap: 0,
        }
    }
}

fn kept(name: &[u8]) -> Cow<'_, str> {
    match name.split_at_checked(LONGEST_NAME_BYTES) {
        Some((head, [_, ..])) => {
            let head = String::from_utf8_lossy(head);
            Cow::Owned(format!("{}…", head.trim_end_matches(char::REPLACEMENT_CHARACTER)))
        }
        _ => String::from_utf8_lossy(name),
    }
}

impl Groups {
    /// The id of a logged statement's name.
    pub fn of_statement(&mut self, name: &[u8], duration: Micros) -> GroupId {
        let id = self.id(name);
        if !self.candidates.is_empty()
            && let Some(candidate) = self.candidates.get_mut(&id)
        {
            candidate.statement_time = candidate.statement_time.saturating_add(duration);
            self.over_cap += 1;
        }
        id
    }

    pub fn id(&mut self, name: &[u8]) -> GroupId {
        let known = self.ids.get(name).filter(|_| name.len() <= LONGEST_NAME_BYTES);
        known.copied().unwrap_or_else(|| self.id_of_kept(kept(name)))
    }

    fn id_of_kept(&mut self, name: Cow<'_, str>) -> GroupId {
        if let Some(&id) = self.ids.get(name.as_bytes()) {
            return id;
        }
        let id = loop {
            self.last_id = self.last_id.wrapping_add(1);
            let id = GroupId(self.last_id);
            if !id.is_built_in() && !self.names.contains_key(&id) {
                break id;
            }
        };
        if self.listed() >= self.cap && !self.always_listed.contains(&*name) {
            self.add_candidate(id);
        }
        let name = Rc::<str>::from(name);
        self.names.insert(id, Rc::clone(&name));
        self.ids.insert(Name(name), id);
        id
    }

    pub fn find(&self, name: &str) -> Option<GroupId> {
        let name = name.as_bytes();
        self.ids.get(name).or_else(|| self.ids.get(kept(name).as_bytes())).copied()
    }

    pub fn name(&self, id: GroupId) -> &str {
        let unnamed = match id {
            GroupId::FILTERED_OUT => "(filtered out)",
            GroupId::OTHERS => "(others)",
            _ => "",
        };
        self.names.get(&id).map_or(unnamed, |name| name)
    }

    /// The name that outputs give it.
    pub fn label(&self, id: GroupId) -> &Rc<str> {
        let listed = self.names.get(&id).filter(|_| !self.is_candidate(id));
        listed.unwrap_or_else(|| &self.names[&GroupId::OVERFLOW])
    }

    /// The group that outputs count it under.
    pub fn shown(&self, id: GroupId) -> GroupId {
        if self.is_candidate(id) { GroupId::OVERFLOW } else { self.heir(id) }
    }

    pub fn is_candidate(&self, id: GroupId) -> bool {
        self.candidates.contains_key(&id)
    }

    pub fn is_listed(&self, name: &str) -> bool {
        self.ids.get(name.as_bytes()).is_some_and(|&id| !self.is_candidate(id))
    }

    /// Who is charged for `id`, which may have been retired while its statement was on the way.
    pub fn heir(&self, id: GroupId) -> GroupId {
        let lives = || id.is_built_in() || self.names.contains_key(&id);
        if self.retired_score.is_none() || lives() { id } else { GroupId::OVERFLOW }
    }

    pub fn is_over_cap(&self) -> bool {
        self.names.len() - 2 > self.cap || !self.candidates.is_empty()
    }

    pub fn needs_review(&self) -> bool {
        self.candidates.len() >= self.review_at
    }

    /// Lists the candidates that are clearly heavier than some listed name.
    pub fn promote(&mut self, weights: &HashMap<GroupId, Weight>) {
        self.rank(weights, |hold| (hold * CLEARLY_HEAVIER).max(WORTH_LISTING));
    }

    /// Lists the heaviest names, and retires all others.
    pub fn close(&mut self, weights: &HashMap<GroupId, Weight>) {
        self.rank(weights, |hold| hold);
        let all: Vec<_> = self.candidates.keys().copied().collect();
        all.into_iter().for_each(|id| self.retire(id, 0));
    }

    /// Retires the lightest candidates, but none that holds a connection.
    pub fn thin_out(&mut self, weights: &HashMap<GroupId, Weight>) {
        let scored = self.candidates.iter().filter_map(|(&id, candidate)| {
            let weight = weights.get(&id).copied().unwrap_or_default();
            let own = candidate.statement_time.max(weight.hold);
            let is_new = self.last_id.wrapping_sub(id.0) < NEWEST_KEPT;
            (!weight.is_holding && !is_new)
                .then_some(Reverse((candidate.head_start.saturating_add(own), id)))
        });
        let mut scored: Vec<_> = scored.collect();
        scored.sort_unstable();
        for Reverse((score, id)) in scored.into_iter().skip(CANDIDATES) {
            self.retire(id, score);
        }
        self.review_at = self.candidates.len() + CANDIDATES.max(self.candidates.len() / 2);
    }

    /// `defence` is what a candidate must have held to displace a listed name of that hold time.
    fn rank(&mut self, weights: &HashMap<GroupId, Weight>, defence: impl Fn(Micros) -> Micros) {
        let ranked = self.names.keys().filter(|id| !id.is_built_in()).map(|&id| {
            let hold = weights.get(&id).map_or(0, |weight| weight.hold);
            let is_candidate = self.is_candidate(id);
            (Reverse(if is_candidate { hold } else { defence(hold) }), is_candidate, id)
        });
        let mut ranked: Vec<_> = ranked.collect();
        ranked.sort_unstable();
        for (place, (_, is_candidate, id)) in ranked.into_iter().enumerate() {
            if place < self.cap || self.always_listed.contains(self.name(id)) {
                self.candidates.remove(&id);
            } else if !is_candidate {
                self.add_candidate(id);
            }
        }
    }

    fn listed(&self) -> usize {
        self.names.len() - 2 - self.candidates.len()
    }

    fn add_candidate(&mut self, id: GroupId) {
        let head_start = self.retired_score.unwrap_or(0);
        self.candidates.insert(id, Candidate { head_start, statement_time: 0 });
    }

    fn retire(&mut self, id: GroupId, score: Micros) {
        self.candidates.remove(&id);
        if let Some(name) = self.names.remove(&id) {
            self.ids.remove(name.as_bytes());
        }
        self.retired_score = self.retired_score.max(Some(score));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_bounded_in_number_and_length() {
        let mut groups = Groups { cap: 10, ..Groups::default() };
        let long = groups.id(format!("a{}", "é".repeat(1000)).as_bytes());
        assert_eq!(groups.name(long), format!("a{}…", "é".repeat(255)));
        let mut ids = Vec::new();
        for n in 0..20 * CANDIDATES {
            ids.push(groups.of_statement(n.to_string().as_bytes(), 1));
            if groups.needs_review() {
                groups.thin_out(&HashMap::default());
            }
            assert!(groups.names.len() < 3 * CANDIDATES);
        }
        assert_eq!((&**groups.label(ids[8]), &**groups.label(ids[9])), ("8", "(over cap)"));
        assert_eq!((groups.heir(ids[8]), groups.heir(ids[9])), (ids[8], GroupId::OVERFLOW));
        assert_eq!(groups.over_cap as usize, 20 * CANDIDATES - 9);
    }

    #[test]
    fn ids_wrap_around_those_in_use() {
        let mut groups = Groups::default();
        let first = groups.id(b"first");
        groups.last_id = u32::MAX - 1;
        assert_eq!(groups.id(b"later"), GroupId(first.0 + 1));
    }
}
