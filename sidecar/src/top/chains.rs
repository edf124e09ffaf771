//! Makes trees of the connections that wait for each other's locks, whichever proxy each is of.

use std::collections::BTreeMap;

use crate::admin::Session;
use crate::render::top::{Blocker, Hold};

/// A busy row always has a queue. One that moves this fast has no root worth a KILL.
const SHORTEST_WAIT_SECONDS: f64 = 0.5;
/// Those further down are listed at this depth.
const DEEPEST: usize = 8;

/// A backend's address, and a connection's id there.
type Key = (String, u64);

pub(super) struct Member {
    key: Key,
    blockers: Vec<u64>,
    hold: Hold,
}

impl Member {
    /// `None` unless its backend has been asked.
    pub fn new(session: &Session, hold: &Hold) -> Option<Self> {
        let key = (session.backend.clone()?, session.connection?);
        let blockers = session.wait.iter().flat_map(|wait| wait.blockers.clone()).collect();
        Some(Self { key, blockers, hold: hold.clone() })
    }
}

/// A deadlock has no root, and is left out: the backend ends it by itself.
pub(super) fn roots(mut members: Vec<Member>) -> Vec<Blocker> {
    // One proxy's session is a direct connection to the others. The last of a key stays.
    members.sort_by_key(|member| !member.hold.is_direct);
    let members: BTreeMap<&Key, &Member> = members.iter().map(|it| (&it.key, it)).collect();
    let mut behind = BTreeMap::<&Key, Vec<&Member>>::new();
    for member in members.values() {
        // Of several, the one that waits for nothing and has been there the longest.
        let rank = |it: &&&Member| (it.blockers.is_empty(), it.hold.age_seconds.to_bits());
        let blockers =
            member.blockers.iter().filter_map(|&id| members.get(&(member.key.0.clone(), id)));
        if let Some(parent) = blockers.max_by_key(rank) {
            behind.entry(&parent.key).or_default().push(member);
        }
    }
    let roots =
        members.values().filter(|it| it.blockers.is_empty() && behind.contains_key(&it.key));
    let is_long = |hold: &&Hold| hold.running_seconds >= Some(SHORTEST_WAIT_SECONDS);
    roots
        .map(|root| tree(root, &behind, 0))
        .filter(|root| root.victims().iter().any(is_long))
        .collect()
}

fn tree(member: &Member, behind: &BTreeMap<&Key, Vec<&Member>>, depth: usize) -> Blocker {
    let next = |member: &Member| behind.get(&member.key).cloned().unwrap_or_default();
    let mut below = if depth < DEEPEST { next(member) } else { Vec::new() };
    let mut at = 0;
    while depth + 1 == DEEPEST && at < below.len() {
        below.extend(next(below[at]));
        at += 1;
    }
    let blocks: Vec<_> = below.into_iter().map(|it| tree(it, behind, depth + 1)).collect();
    let blocked_connections = blocks.iter().map(|it| 1 + it.blocked_connections).sum();
    Blocker { hold: member.hold.clone(), blocked_connections, blocks }
}
