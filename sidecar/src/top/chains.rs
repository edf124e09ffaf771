//! Makes trees of the connections that wait for each other's locks, whichever proxy each is of.

use std::collections::BTreeMap;

use crate::admin::Session;
use crate::render::top::{Blocker, Hold};

/// A busy row always has a queue. One that moves this fast has no root worth a KILL.
const SHORTEST_WAIT_SECONDS: f64 = 0.5;
/// Those further down are listed at this depth.
const DEEPEST: usize = 8;

/// A connection's id on its backend, and what tells it from those with that id on other backends.
type Key = (String, u64);

pub(super) struct Member {
    key: Key,
    blockers: Vec<Key>,
    hold: Hold,
}

impl Member {
    /// `None` unless its backend has been asked.
    pub fn new(session: &Session, hold: &Hold) -> Option<Self> {
        let key = (session.backend.clone()?, session.connection?);
        let ids = session.wait.iter().flat_map(|wait| &wait.blockers);
        let blockers = ids.map(|id| (key.0.clone(), *id)).collect();
        Some(Self { key, blockers, hold: hold.clone() })
    }
}

/// Joins the chains of several sidecars. Each has the others' sessions as direct connections, and a
/// root that blocks none of its own proxy's sessions is only among its `holds`.
pub(super) fn joined(chains: &[Blocker], holds: &[Hold]) -> Vec<Blocker> {
    let key = |hold: &Hold| hold.backend_connection.clone().map(|it| (it.client, it.id));
    let mut members = Vec::<Member>::new();
    let mut rest: Vec<_> = chains.iter().map(|root| (root, None)).collect();
    while let Some((Blocker { hold, blocks, .. }, parent)) = rest.pop() {
        // One that comes through a socket has no address to be known by.
        let key = key(hold).unwrap_or((String::new(), members.len() as u64));
        rest.extend(blocks.iter().map(|it| (it, Some(key.clone()))));
        members.push(Member { key, blockers: parent.into_iter().collect(), hold: hold.clone() });
    }
    let held: BTreeMap<Key, &Hold> = holds.iter().filter_map(|it| Some((key(it)?, it))).collect();
    for Member { key, hold, .. } in members.iter_mut().filter(|it| it.hold.is_direct) {
        if let Some(&own) = held.get(key) {
            let Hold { lock, running_seconds, state, .. } = hold.clone();
            *hold = Hold { lock, running_seconds, state, ..own.clone() };
        }
    }
    roots(members)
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
        let blockers = member.blockers.iter().filter_map(|key| members.get(key));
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::render::top::BackendConnection;

    /// Connection `id` of the backend, as the sidecar beside `proxy` has it, or else another one.
    fn hold(id: u64, proxy: Option<&str>) -> Hold {
        Hold {
            session: if proxy.is_some() { 100 + id } else { id },
            is_direct: proxy.is_none(),
            proxy: proxy.map(Into::into),
            running_seconds: Some(1.0),
            backend_connection: Some(BackendConnection { id, client: format!("10.0.0.1:{id}") }),
            ..Hold::default()
        }
    }

    fn chain(hold: Hold, blocks: impl Into<Vec<Blocker>>) -> Blocker {
        Blocker { hold, blocked_connections: 0, blocks: blocks.into() }
    }

    fn sessions(blocker: &Blocker) -> Vec<u64> {
        [&blocker.hold].into_iter().chain(blocker.victims()).map(|it| it.session).collect()
    }

    #[test]
    fn the_parts_that_three_sidecars_see_are_one_chain_with_the_roots_own_session() {
        let of_a = chain(hold(1, None), [chain(hold(2, None), [chain(hold(3, Some("a")), [])])]);
        let of_b = chain(hold(1, None), [chain(hold(2, Some("b")), [])]);
        let roots = joined(&[of_a, of_b], &[hold(1, Some("c"))]);
        assert_eq!(Vec::from_iter(roots.iter().map(sessions)), [[101, 102, 103]]);
        assert_eq!((roots[0].hold.proxy.as_deref(), roots[0].blocked_connections), (Some("c"), 2));
    }

    #[test]
    fn the_same_id_from_another_address_or_from_none_is_another_connection() {
        let elsewhere = Some(BackendConnection { id: 1, client: "10.0.0.2:1".into() });
        for backend_connection in [elsewhere, None] {
            let root = Hold { backend_connection, ..hold(1, None) };
            let roots =
                joined(&[chain(root, [chain(hold(2, Some("a")), [])])], &[hold(1, Some("c"))]);
            assert_eq!(Vec::from_iter(roots.iter().map(sessions)), [[1, 102]]);
        }
    }
}
