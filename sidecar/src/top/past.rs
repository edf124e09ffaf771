//! `top --at`: who held connections at a moment of the past, by the logs.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::rc::Rc;

use foldhash::HashMap;
use holdtime_core::bucket::Bucket;
use holdtime_core::event::{Details, Login};
use holdtime_core::hold::{
    Batch, Block, Execution, HoldId, LockKind, Outcome, Party, Segment, Span, State,
};
use holdtime_core::pool::{Hostgroup, Pool};
use holdtime_core::profile::Profile;
use holdtime_core::time::{HOUR, LONG_AGO, Micros, NEVER, SECOND, Window, seconds};

use super::holds::{RECENT, assemble};
use crate::error::Error;
use crate::input::{Input, Options};
use crate::render::top::{Blocker, Hold, Top, Waiter};
use crate::summary::Summary;
use crate::time::{Moment, timestamp};

/// A statement that was running at the moment is found if it ended within this.
const HINDSIGHT: Micros = HOUR;
/// A busy row always has a queue. One that moves faster than this has no root worth a KILL.
pub(super) const SHORTEST_LOCK_WAIT: Micros = SECOND / 2;
pub(super) const IS_PAST: &str = "This is the past. Ids begin again when the proxy restarts, so look in \
                       its process list before any KILL.";

/// Picks what was going on at one moment out of the stream of holds.
#[derive(Default)]
struct AtMoment {
    /// `NEVER` for the end of the logs.
    at: Micros,
    open: HashMap<(Pool, HoldId), Progress>,
    /// Each with the moment that it is of.
    holds: Vec<(Micros, Hold)>,
    waiters: Vec<Waiter>,
    blocks: Vec<Block>,
    covered: Option<Window>,
}

/// What is known of a hold so far.
struct Progress {
    since: Micros,
    idle_since: Micros,
    login: Option<Rc<Login>>,
    last: Option<Execution>,
    traced: Option<Rc<Details>>,
}

/// With no time, the holds that were open when the logs ended.
pub(crate) fn of_logs(
    paths: &[PathBuf],
    at: Option<Moment>,
    options: &Options,
) -> Result<Top, Error> {
    let mut input = Input::open(paths, &Options { since: at, ..options.clone() })?;
    let mut seen = AtMoment { at: at.map_or(NEVER, |_| input.window.since), ..AtMoment::default() };
    let since = at.map_or(LONG_AGO, |_| seen.at - RECENT);
    let mut bucket = Bucket::new(Window::new(since, seen.at + 1));
    let read = input.read(|batch| {
        bucket.add(batch);
        seen.add(batch);
        let is_enough = seen.covered.is_some_and(|it| it.until > seen.at + HINDSIGHT);
        if is_enough { Err(io::ErrorKind::Interrupted.into()) } else { Ok(()) }
    });
    read.or_else(|error| if let Error::Write(_) = error { Ok(()) } else { Err(error) })?;
    let covered = seen.covered.ok_or_else(Error::no_statements)?;
    if seen.at < covered.since {
        return Err(Error::Usage("the logs have no statement before --at".into()));
    }
    let mut warnings = input.skipped;
    if at.is_some() && seen.at >= covered.until {
        warnings.push(format!(
            "The last statement is before --at, at {:.0}.",
            timestamp(covered.until)
        ));
    }
    let now = seen.at.min(covered.until);
    let holds = seen
        .holds
        .into_iter()
        .filter(|(at, _)| now - at < SECOND && (*at == now || now == covered.until));
    let mut holds: Vec<Hold> = holds.map(|(_, hold)| hold).collect();
    let blockers = chains(&seen.blocks, &mut holds, bucket.covered.0.len() > 1);
    bucket.evidence.counts.selected_events = bucket.evidence.counts.events;
    let mut top =
        assemble(holds, &Summary { warnings, ..Summary::new(bucket, Profile::default()) }, now);
    top.waiting_requests = at.map(|_| seen.waiters.len() as u64);
    top.waiters = seen.waiters.into_iter().filter(|it| it.session > 0).collect();
    top.blockers = blockers;
    top.warnings.insert(0, IS_PAST.into());
    top.rank();
    Ok(top)
}

impl AtMoment {
    fn add(&mut self, batch: &Batch) {
        let at = self.at;
        self.covered = batch.covered.iter().map(|it| it.1).chain(self.covered).reduce(Window::hull);
        batch
            .segments
            .iter()
            .filter(|it| it.time().since - it.waiting <= at)
            .for_each(|it| self.add_segment(it));
        for timeout in batch.timeouts.iter().filter(|it| it.time.contains(at)) {
            self.waiters.push(waiter(&timeout.pool.hostgroup, (0, None), at - timeout.time.since));
        }
        let is_long = |it: &&Block| it.time.contains(at) && it.time.length() >= SHORTEST_LOCK_WAIT;
        self.blocks.extend(batch.blocks.iter().filter(is_long).cloned());
    }

    fn add_segment(&mut self, segment: &Segment) {
        let (key, since) = ((segment.pool.clone(), segment.hold), segment.time().since);
        let new = || Progress {
            since,
            idle_since: since,
            login: segment.login.clone(),
            last: None,
            traced: None,
        };
        let mut progress = self.open.remove(&key).unwrap_or_else(new);
        if let Some((_, wait)) = segment.waited().filter(|(_, wait)| wait.contains(self.at)) {
            let who = (segment.session.unwrap_or(0), segment.login.as_deref());
            self.waiters.push(waiter(&segment.pool.hostgroup, who, self.at - wait.since));
        }
        for span in segment.spans.iter().take_while(|span| span.time.since <= self.at) {
            if let Some(run) = span.execution() {
                let traced = run.details.clone().filter(|it| it.trace_id.is_some());
                (progress.last, progress.traced) =
                    (Some(run.clone()), progress.traced.take().or(traced));
                progress.idle_since = span.time.until;
            }
            if span.time.contains(self.at) {
                self.holds.push((self.at, progress.hold(segment, span, span.state(), self.at)));
            }
        }
        // One whose end no source shows is still open, if the logs end there.
        let in_transaction =
            segment.transaction.as_ref().is_some_and(|it| it.outcome == Outcome::Unknown);
        let last = segment.spans.last().filter(|_| segment.is_last && segment.until <= self.at);
        if let Some(span) = last.filter(|span| in_transaction || span.is_unconfirmed) {
            let state = if in_transaction { State::IdleInTransaction } else { span.state() };
            self.holds.retain(|(at, _)| segment.until - at < SECOND);
            self.holds.push((segment.until, progress.hold(segment, span, state, segment.until)));
        }
        if !segment.is_last {
            self.open.insert(key, progress);
        }
    }
}

impl Progress {
    fn hold(&self, segment: &Segment, span: &Span, state: State, at: Micros) -> Hold {
        let mut hold = Hold::new(
            &span.tag,
            &segment.pool,
            segment.session.unwrap_or(0),
            self.login.as_deref(),
        );
        let since = if state == State::Executing { span.time.since } else { self.idle_since };
        hold.describe(state, seconds(at - since), self.last.as_ref(), self.traced.as_deref());
        if segment.session.is_none() {
            hold.kill.clear();
        }
        Hold { age_seconds: seconds(at - self.since), ..hold }
    }
}

fn waiter(hostgroup: &Hostgroup, (session, login): (u64, Option<&Login>), time: Micros) -> Waiter {
    Waiter {
        proxy: None,
        side: hostgroup.side,
        hostgroup: hostgroup.id,
        session,
        client: login.map(|it| it.client.to_string()),
        user: login.map(|it| it.user.to_string()),
        waiting_seconds: seconds(time),
    }
}

/// Marks the blocked holds, and gives a tree for each root that is among the holds.
fn chains(blocks: &[Block], holds: &mut [Hold], is_fleet: bool) -> Vec<Blocker> {
    let find = |holds: &[Hold], block: &Block, party: &Party| {
        let Hostgroup { proxy, side, .. } = &block.pool.hostgroup;
        holds.iter().position(|it| {
            Some(it.session) == party.session
                && it.side == *side
                && it.proxy.as_deref() == Some(proxy)
        })
    };
    let mut behind = BTreeMap::<usize, Vec<usize>>::new();
    for block in blocks {
        let Some(victim) = find(holds, block, &block.victim) else { continue };
        holds[victim].lock = Some(lock_name(block.lock));
        let through = block.through.iter().filter(|it| it.session != block.victim.session);
        let parent = through.chain([&block.root]).find_map(|party| find(holds, block, party));
        behind.entry(parent.unwrap_or(victim)).or_default().extend(parent.map(|_| victim));
    }
    let roots =
        behind.iter().filter(|(root, victims)| holds[**root].lock.is_none() && !victims.is_empty());
    let member = |index: usize, blocks: Vec<Blocker>| {
        let hold =
            Hold { proxy: holds[index].proxy.clone().filter(|_| is_fleet), ..holds[index].clone() };
        let blocked_connections = blocks.iter().map(|it| 1 + it.blocked_connections).sum();
        Blocker { hold, blocked_connections, blocks }
    };
    let last = |index: &usize| member(*index, Vec::new());
    let middle =
        |index: &usize| member(*index, behind.get(index).into_iter().flatten().map(last).collect());
    roots.map(|(root, victims)| member(*root, victims.iter().map(middle).collect())).collect()
}

pub(super) fn lock_name(lock: LockKind) -> String {
    if lock == LockKind::Row { "row" } else { "metadata" }.into()
}
