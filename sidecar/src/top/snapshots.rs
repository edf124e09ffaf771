//! Fills a [`Top`] from what the proxies and their backends show.

use std::collections::BTreeMap;

use holdtime_core::dialect::{PinCause, Side};
use holdtime_core::tag::{UNSEEN, UNTAGGED};
use holdtime_core::time::seconds;

use super::chains::{self, Member};
use crate::admin::{Activity, Session, Snapshot};
use crate::live::TextReader;
use crate::render::top::{BackendConnection, Hold, Holder, Hostgroup, State, Top, Waiter};
use crate::time::timestamp;

/// Each snapshot is with the name of its proxy. The lists are not ranked.
pub(super) fn of_snapshots<'a>(
    snapshots: impl Iterator<Item = (String, &'a Snapshot)>,
    reader: &TextReader,
) -> Top {
    let (mut top, mut members) = (Top::blank(), Vec::new());
    snapshots.for_each(|(proxy, snapshot)| add(reader, &proxy, snapshot, &mut top, &mut members));
    top.blockers = chains::roots(members);
    top.waiting_requests = Some(top.waiters.len() as u64);
    top.open_holds = top.holds.len() as u64;
    top.connections = top.tags.iter().map(|holder| holder.connections).sum();
    top
}

fn add(
    reader: &TextReader,
    proxy: &str,
    snapshot: &Snapshot,
    top: &mut Top,
    members: &mut Vec<Member>,
) {
    let (side, named) = (snapshot.side, || Some(proxy.to_owned()));
    top.at = top.at.take().max(Some(timestamp(snapshot.to).to_string()));
    let mut listed = BTreeMap::<Option<u32>, u64>::new();
    for session in &snapshot.sessions {
        if session.activity == Activity::Waiting {
            top.waiters.push(Waiter {
                proxy: named(),
                side,
                hostgroup: session.hostgroup,
                session: session.id,
                client: session.client.clone(),
                user: session.user.clone(),
                waiting_seconds: seconds(session.unchanged_for.unwrap_or(0)),
            });
        } else if session.server.is_some() {
            let hold = self::hold(reader, side, named(), session);
            *listed.entry(hold.hostgroup).or_default() += 1;
            top.tags.push(holder(&hold));
            members.extend(Member::new(session, &hold));
            top.holds.push(hold);
        }
    }
    let outsiders = snapshot.outsiders.iter();
    members.extend(outsiders.filter_map(|it| Member::new(it, &self::hold(reader, side, None, it))));

    let mut hostgroups = BTreeMap::<u32, (u64, Option<u32>)>::new();
    for pool in &snapshot.pools {
        let (used, size) = hostgroups.entry(pool.hostgroup).or_insert((0, Some(0)));
        *used += u64::from(pool.used);
        *size = size.zip(pool.size).map(|(sum, size)| sum + if pool.is_online { size } else { 0 });
    }
    for (hostgroup, (used, size)) in hostgroups {
        // The list has only the connection of a session's latest statement. The count is from
        // a moment later, so it is believed only as far as other sessions could explain it.
        let listed = listed.get(&Some(hostgroup)).copied().unwrap_or(0);
        let elsewhere =
            snapshot.sessions.iter().filter(|it| it.hostgroup.is_some_and(|id| id != hostgroup));
        let hidden = used.saturating_sub(listed).min(elsewhere.count() as u64);
        if hidden > 0 {
            top.tags.push(Holder { tag: UNSEEN.into(), connections: hidden, ..Holder::default() });
        }
        let size = size.filter(|&size| size > 0);
        top.hostgroups.push(Hostgroup {
            hostgroup,
            connections: listed + hidden,
            size,
            proxy: named(),
            side,
        });
    }
}

/// With no proxy, it is a connection straight to the backend.
fn hold(reader: &TextReader, side: Side, proxy: Option<String>, session: &Session) -> Hold {
    let texts = || session.opening.iter().chain(&session.statement);
    let tag = texts().find_map(|text| reader.tag(side, text));
    let state = match (session.activity, session.in_transaction, &session.pin) {
        (Activity::Running | Activity::Other, ..) => State::Executing,
        (_, Some(true), _) => State::IdleInTransaction,
        (_, Some(false), _) | (.., Some(_)) => State::Pinned,
        _ => State::Idle,
    };
    let (unchanged_for, is_running) =
        (session.unchanged_for.unwrap_or(0), state == State::Executing);
    let lock = session.wait.as_ref().map(|wait| wait.lock.name().into());
    Hold {
        tag: tag.unwrap_or_else(|| if texts().next().is_some() { UNTAGGED } else { UNSEEN }.into()),
        state,
        age_seconds: seconds(session.transaction_age.unwrap_or(0).max(unchanged_for)),
        idle_seconds: if is_running { 0.0 } else { seconds(unchanged_for) },
        running_seconds: is_running.then(|| seconds(unchanged_for)),
        pin_cause: session
            .pin
            .or((state == State::Pinned).then_some(PinCause::Unknown))
            .map(|it| it.name().into()),
        lock,
        side,
        hostgroup: session.hostgroup,
        server: session.server.clone().unwrap_or_default(),
        session: session.id,
        is_direct: proxy.is_none(),
        backend_connection: (session.connection.zip(session.origin.clone()))
            .map(|(id, client)| BackendConnection { id, client }),
        client: session.client.clone(),
        user: session.user.clone(),
        trace_id: texts().find_map(|text| reader.trace_id(side, text)),
        last_statement: session.statement.as_ref().map(|text| reader.shown(side, text)),
        kill: Hold::kill(side, session.id, proxy.is_none()),
        proxy,
    }
}

pub(super) fn holder(hold: &Hold) -> Holder {
    Holder {
        tag: hold.tag.clone(),
        connections: 1,
        in_transaction: matches!(hold.state, State::IdleInTransaction | State::Idle).into(),
        pinned: (hold.state == State::Pinned).into(),
        running: (hold.state == State::Executing).into(),
        blocked: hold.lock.is_some().into(),
        oldest_seconds: hold.age_seconds,
        recent_mean_connections: 0.0,
    }
}
