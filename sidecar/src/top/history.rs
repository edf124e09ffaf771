//! `top --at` on a state folder or a sidecar.

use std::collections::BTreeMap;
use std::rc::Rc;

use holdtime_core::bucket::{Bucket, FINEST_STEP, Link};
use holdtime_core::event::Login;
use holdtime_core::hold::State;
use holdtime_core::pool::{Hostgroup, Pool};
use holdtime_core::profile::{HoldTrace, What};
use holdtime_core::tag::Tag;
use holdtime_core::time::{Micros, Window, seconds};

use super::holds::{RECENT, assemble};
use super::past::{IS_PAST, SHORTEST_LOCK_WAIT, lock_name};
use crate::error::Error;
use crate::history::Sources;
use crate::render::statement_text;
use crate::render::top::{Blocker, Hold, Holder, Top};
use crate::time::{Moment, timestamp};

/// History has each tag's connections, the lock chains and the worst holds, and no other hold.
pub(crate) fn of_history(sources: &mut Sources, at: Moment) -> Result<Top, Error> {
    let at = sources.window(Some(at), None)?.since;
    let instant = Window::new(at - FINEST_STEP / 2, at + FINEST_STEP / 2);
    let summary = sources.summary(Window::new(at - RECENT, instant.until))?;
    if !summary.available.is_some_and(|it| it.since <= at && at <= it.until) {
        let has = summary
            .available
            .map(|it| format!("from {:.0} to {:.0}", timestamp(it.since), timestamp(it.until)));
        return Err(Error::Usage(format!(
            "--at is outside the history, which is {}",
            has.unwrap_or("empty".into())
        )));
    }
    let (bucket, now) = (&summary.bucket, summary.bucket.part(instant));
    let mut holds = Vec::<Hold>::new();
    for tag in bucket.by_tag().keys() {
        let open = summary.profile.worst_holds(tag).iter().filter(|(_, it)| it.time.contains(at));
        holds.extend(open.filter_map(|(_, trace)| of_trace(tag, trace, at)));
    }
    let mut top = assemble(holds, &summary, at);
    top.tags.iter_mut().for_each(|it| {
        *it = Holder { connections: 0, in_transaction: 0, pinned: 0, running: 0, ..it.clone() }
    });
    top.hostgroups.iter_mut().for_each(|it| it.connections = 0);
    let count = |time: Micros| (time as f64 / instant.length() as f64).round() as u64;
    for ((tag, pool), account) in &now.accounts {
        let sums = &account.totals;
        let (connections, pinned) = (count(sums.hold()), count(sums.pinned_total()));
        let running = count(sums.executing).min(connections - pinned);
        let (in_transaction, blocked) =
            (connections - pinned - running, count(sums.blocked).min(running));
        top.tags.push(Holder {
            tag: tag.name().into(),
            connections,
            in_transaction,
            pinned,
            running,
            blocked,
            ..Holder::default()
        });
        let Hostgroup { proxy, side, id } = &pool.hostgroup;
        let mut of_pool = top
            .hostgroups
            .iter_mut()
            .filter(|it| it.proxy.as_deref().is_none_or(|name| name == &**proxy));
        of_pool
            .find(|it| (it.side, Some(it.hostgroup)) == (*side, *id))
            .into_iter()
            .for_each(|it| it.connections += connections);
    }
    top.tags.retain(|it| it.connections > 0 || it.recent_mean_connections > 0.0);
    top.connections = top.tags.iter().map(|it| it.connections).sum();
    top.waiting_requests = Some(count(now.accounts.values().map(|it| it.totals.waiting).sum()));
    top.blockers = chains(&now, &top.holds, at, count);
    let limit = "History has the connections of each tag as a mean around that moment, and only its longest holds.";
    top.warnings.splice(0..0, [IS_PAST, limit].map(String::from));
    top.rank();
    Ok(top)
}

/// A chain keeps one victim as an example, which stands for all of its tag.
fn chains<'a>(
    now: &'a Bucket,
    holds: &[Hold],
    at: Micros,
    count: impl Fn(Micros) -> u64,
) -> Vec<Blocker> {
    let mut roots = BTreeMap::new();
    for (key, chain) in now.chains.iter().filter(|(_, it)| it.locked.length() >= SHORTEST_LOCK_WAIT)
    {
        let Some(session) = chain.root.session.filter(|_| chain.locked.contains(at)) else {
            continue;
        };
        let proxy_of = |link: &'a Link| link.proxy.as_ref().unwrap_or(&key.hostgroup.proxy);
        let member = |link: &'a Link| {
            let known = holds.iter().find(|it| {
                (Some(it.session), it.side) == (link.session, key.hostgroup.side)
                    && it.proxy.as_deref().is_none_or(|name| name == &**proxy_of(link))
            });
            let hold = known.cloned().unwrap_or_else(|| {
                let pool =
                    Pool::new(Hostgroup { proxy: Rc::clone(proxy_of(link)), ..key.hostgroup }, "");
                let hold = Hold::new(&link.tag, &pool, link.session.unwrap_or(0), None);
                let proxy = hold.proxy.clone().filter(|_| now.covered.0.len() > 1);
                Hold { last_statement: link.statement.as_deref().map(Into::into), proxy, ..hold }
            });
            Blocker { hold, blocked_connections: 0, blocks: Vec::new() }
        };
        let (mut victim, waited) = (member(&chain.victim), seconds(at - chain.locked.since));
        victim.hold.describe(State::Executing, waited, None, None);
        let last_statement = chain.victim.statement.as_deref().map(Into::into);
        victim.hold = Hold {
            lock: Some(lock_name(key.lock)),
            last_statement,
            kill: String::new(),
            ..victim.hold
        };
        let root = roots.entry((proxy_of(&chain.root), key.hostgroup.side, session));
        let (root, victims) =
            (root.or_insert_with(|| member(&chain.root)), count(chain.blocked).max(1));
        root.blocked_connections += victims;
        root.blocks.extend(std::iter::repeat_n(victim, victims as usize));
    }
    roots.into_values().collect()
}

fn of_trace(tag: &Tag, trace: &HoldTrace, at: Micros) -> Option<Hold> {
    let hostgroup =
        Hostgroup { proxy: Rc::clone(&trace.proxy), side: trace.side, id: trace.hostgroup };
    let login =
        Login { client: trace.client.clone(), user: trace.user.clone(), ..Login::default() };
    let mut hold =
        Hold::new(tag, &Pool::new(hostgroup, &trace.server), trace.session?, Some(&login));
    let (mut since, mut last, mut state) = (trace.time.since, None, State::Executing);
    for line in &trace.timeline {
        state = match &line.what {
            What::Run(run) => {
                last = Some(statement_text(&run.sql, None));
                State::Executing
            }
            What::Pinned(cause) => State::Pinned(*cause),
            What::Idle | What::Folded(_) => State::IdleInTransaction,
        };
        if since + line.length > at {
            break;
        }
        since += line.length;
    }
    hold.describe(state, seconds(at - since), None, None);
    let trace_id = trace.trace_id.as_deref().map(Into::into);
    Some(Hold {
        age_seconds: seconds(at - trace.time.since),
        last_statement: last,
        trace_id,
        ..hold
    })
}
