//! Fills a [`Top`] from the holds that statements show.

use std::collections::BTreeMap;

use holdtime_core::bucket::Bucket;
use holdtime_core::event::{Details, Login};
use holdtime_core::hold::{self, Execution, OpenHold};
use holdtime_core::pool::Pool;
use holdtime_core::tag::Tag;
use holdtime_core::time::{Micros, SECOND, Window, seconds};

use super::snapshots::{holder, of_snapshots};
use crate::admin::Snapshot;
use crate::live::TextReader;
use crate::render::top::{Blocker, Hold, Holder, Hostgroup, MOST_LISTED, State, Top};
use crate::render::{QualityView, text};
use crate::summary::{Summary, ratio};
use crate::time::timestamp;

/// The recent means are over this long.
pub(super) const RECENT: Micros = 10 * SECOND;
/// A reader that is further behind its log says so.
const NOTICEABLE_LAG: Micros = 5 * SECOND;

/// A proxy that is being followed, as it stands.
pub(crate) struct Present<'a> {
    pub now: Micros,
    pub holds: &'a [OpenHold],
    /// Of the last minutes.
    pub summary: &'a Summary,
    pub lag: Micros,
    /// Why the proxy seems to be gone.
    pub gone: Option<String>,
}

pub(crate) fn of_open_holds(Present { now, holds, summary, lag, gone }: Present<'_>) -> Top {
    let holds = holds.iter().filter(|_| gone.is_none()).map(|open| {
        let (age, since_last) =
            (seconds(now - open.since).max(0.0), seconds(now - open.idle_since).max(0.0));
        let mut hold = Hold::new(&open.tag, &open.pool, open.session, open.login.as_deref());
        hold.describe(open.state, since_last, open.last.as_ref(), open.traced.as_deref());
        Hold { age_seconds: age, ..hold }
    });
    let mut top = assemble(holds, summary, now);
    if summary.bucket.covered.extent().is_none() && top.holds.is_empty() {
        top.at = None;
    }
    let behind = text::length(lag);
    top.warnings.extend(
        (lag > NOTICEABLE_LAG)
            .then(|| format!("This is {behind} behind the log, and catching up.")),
    );
    top.gone = gone.map(|cause| {
        let cause = cause.trim_end_matches('.');
        format!(
            "The proxy seems to be gone, so no time is counted and no KILL is offered: {cause}."
        )
    });
    top
}

/// Adds what only the proxy and its backends know: who waits, and who blocks whom.
pub(crate) fn add_snapshots<'a>(
    top: &mut Top,
    snapshots: impl Iterator<Item = &'a Snapshot>,
    reader: &TextReader,
) {
    let mut listed = of_snapshots(snapshots.map(|it| (String::new(), it)), reader);
    for ours in &mut top.holds {
        let same = listed.holds.iter().find(|it| ours.is_same(it));
        ours.backend_connection = same.and_then(|it| it.backend_connection.clone());
    }
    // A root that has left since the snapshot gets no KILL.
    let is_open = |root: &Hold| top.holds.iter().any(|it| it.is_same(root));
    listed.blockers.retain(|root| {
        root.hold.is_direct || top.open_holds > MOST_LISTED as u64 || is_open(&root.hold)
    });
    let mut members: Vec<_> = listed.blockers.iter_mut().collect();
    while let Some(Blocker { hold, blocks, .. }) = members.pop() {
        hold.proxy = None;
        if let Some(ours) = top.holds.iter_mut().find(|it| it.is_same(hold)) {
            ours.lock.clone_from(&hold.lock);
            hold.tag.clone_from(&ours.tag);
        }
        let blocked = hold.lock.is_some().into();
        top.tags.push(Holder { tag: hold.tag.clone(), blocked, ..Holder::default() });
        members.extend(blocks);
    }
    listed.waiters.iter_mut().for_each(|waiter| waiter.proxy = None);
    (top.waiting_requests, top.blockers, top.waiters) =
        (listed.waiting_requests, listed.blockers, listed.waiters);
    top.rank();
    top.waiters.truncate(MOST_LISTED);
}

/// `summary` has the seconds before `at`, the pools' sizes and the evidence.
pub(super) fn assemble(
    holds: impl IntoIterator<Item = Hold>,
    summary: &Summary,
    at: Micros,
) -> Top {
    let (bucket, quality) = (&summary.bucket, QualityView::of(summary));
    let mut hostgroups = BTreeMap::new();
    let is_fleet = bucket.covered.0.len() > 1;
    for hostgroup in bucket.pools.keys().map(|pool| &pool.hostgroup) {
        let key = (is_fleet.then(|| hostgroup.proxy.to_string()), hostgroup.side, hostgroup.id);
        hostgroups.entry(key).or_insert_with(|| (0, bucket.hostgroup_size(hostgroup)));
    }
    let mut top =
        Top { at: Some(timestamp(at).to_string()), verdict: Some(quality.verdict), ..Top::blank() };
    for mut hold in holds {
        hold.proxy = hold.proxy.filter(|_| is_fleet);
        hostgroups.entry((hold.proxy.clone(), hold.side, hold.hostgroup)).or_default().0 += 1;
        top.tags.push(holder(&hold));
        let place = top.holds.partition_point(|it| it.age_seconds >= hold.age_seconds);
        top.holds.insert(place, hold);
        top.holds.truncate(MOST_LISTED);
    }
    top.hostgroups = Vec::from_iter(hostgroups.into_iter().filter_map(
        |((proxy, side, id), (connections, size))| {
            Some(Hostgroup { hostgroup: id?, connections, size, proxy, side })
        },
    ));
    (top.connections, top.open_holds) = (top.tags.len() as u64, top.tags.len() as u64);
    top.tags.extend(recent_means(bucket, at));
    top.warnings = summary.warnings.iter().cloned().chain(quality.warnings()).collect();
    top.warnings.dedup();
    top.rank();
    top
}

fn recent_means(bucket: &Bucket, until: Micros) -> impl Iterator<Item = Holder> {
    let first = bucket.covered.extent().map_or(until, |it| it.since);
    let window = Window::new(first.max(until - RECENT), until);
    bucket.accounts.iter().filter_map(move |((tag, _), account)| {
        let mean = ratio(account.timeline.sum(window, bucket.step).held as Micros, window.length());
        (mean > 0.0).then(|| Holder {
            tag: tag.name().into(),
            recent_mean_connections: mean,
            ..Holder::default()
        })
    })
}

impl Hold {
    /// Whose it is and where, and no more.
    pub(super) fn new(tag: &Tag, pool: &Pool, session: u64, login: Option<&Login>) -> Self {
        let known = |text: &str| (!text.is_empty()).then(|| text.into());
        Self {
            tag: tag.name().into(),
            proxy: Some(pool.hostgroup.proxy.to_string()),
            side: pool.hostgroup.side,
            hostgroup: pool.hostgroup.id,
            server: pool.server.to_string(),
            session,
            client: login.and_then(|it| known(&it.client)),
            user: login.and_then(|it| known(&it.user)),
            kill: Self::kill(pool.hostgroup.side, session, false),
            ..Self::default()
        }
    }

    /// Gives it the state that it has been in for so many seconds, and its latest statement.
    pub(super) fn describe(
        &mut self,
        state: hold::State,
        seconds: f64,
        last: Option<&Execution>,
        traced: Option<&Details>,
    ) {
        match state {
            hold::State::Executing => {
                (self.state, self.running_seconds) = (State::Executing, Some(seconds))
            }
            hold::State::IdleInTransaction => {
                (self.state, self.idle_seconds) = (State::IdleInTransaction, seconds)
            }
            hold::State::Pinned(cause) => {
                (self.state, self.idle_seconds) = (State::Pinned, seconds);
                self.pin_cause = Some(cause.name().into());
            }
        }
        self.trace_id = traced.and_then(|it| it.trace_id.as_deref()).map(Into::into);
        self.last_statement = last.and_then(|run| {
            let literal = run.details.as_ref().and_then(|it| it.literal.as_deref());
            literal.or(run.shape.as_ref().map(|shape| &*shape.text)).map(Into::into)
        });
    }

    fn is_same(&self, other: &Self) -> bool {
        !other.is_direct
            && (self.side, self.session, self.hostgroup)
                == (other.side, other.session, other.hostgroup)
    }
}
