//! Splits the first statement of each hold into waiting for the pool and holding a connection.
//!
//! ProxySQL logs one duration for both. The rest of the pool tells them apart:
//!
//! - Only a hold's first statement can wait, and only while its pool is full (`demand`).
//! - A pool is full at its size, or at the demand from which requests provably waited (`size`).
//! - A waiter is served when some other hold ends. No connection is handed out twice, and none
//!   lies idle while requests wait (`matching`).
//! - A connection that no logged hold had while requests waited was held by something unseen (`free`).
//!
//! A statement is logged when it ends, so this stage looks some seconds ahead. It looks further
//! while requests wait in a pool that seems to have room: whoever has the rest is yet to be logged.

mod demand;
mod free;
mod matching;
mod outlook;
mod pool;
mod queue;
mod running;
mod size;

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;

use self::outlook::Outlook;
pub use self::pool::LOOKAHEAD;
use self::pool::PoolBooks;
use self::queue::Queue;
use crate::hold::{Activity, Batch, Execution, HoldId, Segment, Span};
use crate::pool::{Hostgroup, Pool};
use crate::replay::{LockWait, Replayed};
use crate::settings::Settings;
use crate::tag::Tag;
use crate::time::{LONG_AGO, Micros, NEVER, SECOND, Window};

/// If no one waits, a request is also settled once this many later segments are known,
const LOOKAHEAD_SEGMENTS: usize = 4_096;
/// or this many if nothing even hints at a full pool. So few stay in the processor's cache.
const CALM_LOOKAHEAD_SEGMENTS: usize = 256;
/// While the log does not explain a full pool, settling is put off for this long at most,
pub(crate) const PATIENCE: Micros = 60 * SECOND;
/// and for this many segments.
pub(crate) const MOST_UNSETTLED: usize = 100_000;
/// A full period is remembered this long for statements that were running in it.
const MEMORY: Micros = 600 * SECOND;

#[derive(Clone, Default)]
pub(crate) struct Waits {
    pools: BTreeMap<Pool, PoolBooks>,
    queues: HashMap<Hostgroup, Queue>,
    /// In the order in which they came.
    segments: VecDeque<Segment>,
    /// When each settled request that waited got its connection, until its first segment passes.
    attached: HashMap<HoldId, Micros>,
    /// What needs no settling, and goes out with the next batch.
    ready: Batch,
    lock_waits: Vec<LockWait>,
    unseen_holds: u64,
    /// As of the last settling.
    is_calm: bool,
}

/// What the stage goes by.
#[derive(Clone, Copy)]
pub(crate) struct Situation<'a> {
    pub now: Micros,
    /// Nothing is known of the pool before this.
    pub known_since: Micros,
    /// Until then snapshots have shown every holder, so none is inferred.
    pub listed_until: Micros,
    pub settings: &'a Settings,
}

impl Waits {
    /// When the first statement of a hold that has had no segment yet got its connection, if it waited.
    pub fn attached(&self, hold: HoldId) -> Option<Micros> {
        self.attached.get(&hold).copied()
    }

    pub fn add(&mut self, replayed: Replayed) {
        for run in replayed.changes.chunk_by(|a, b| a.0 == b.0) {
            let books = self.pools.entry(run[0].0.clone()).or_default();
            run.iter().for_each(|(_, change)| books.add(change));
        }
        self.segments.extend(replayed.segments);
        for mut timeout in replayed.timeouts {
            let mut used = self.pools.keys().map(|pool| &pool.hostgroup);
            if timeout.pool.hostgroup.id.is_none()
                && let Some(first) = used.next()
            {
                // Such a log does not say what it waited for, and its session has used nothing.
                timeout.pool = Pool::new(first.clone(), "");
            }
            self.queues
                .entry(timeout.pool.hostgroup.clone())
                .or_default()
                .add_timeout(timeout.time);
            self.ready.timeouts.push(timeout);
        }
        for (hostgroup, period) in replayed.full {
            self.queues.entry(hostgroup.clone()).or_default().proven_full.insert(period);
            self.ready.full.push((hostgroup, period));
        }
        self.lock_waits.extend(replayed.lock_waits);
        self.ready.covered.extend(replayed.covered);
        self.ready.evidence.merge(&replayed.evidence);
    }

    /// It is due to settle whenever the replay has given this many more segments. Each time it goes
    /// through all that it has, so that many must not be few beside those.
    pub fn batch_segments(&self) -> usize {
        self.lookahead_segments().max(self.segments.len() / 2)
    }

    fn lookahead_segments(&self) -> usize {
        if self.is_calm { CALM_LOOKAHEAD_SEGMENTS } else { LOOKAHEAD_SEGMENTS }
    }

    /// Whether any request is not settled.
    pub fn is_busy(&self) -> bool {
        !self.segments.is_empty()
    }

    /// Settles what is old enough.
    pub fn settle(&mut self, situation: Situation<'_>) -> (Batch, Vec<LockWait>) {
        let outlooks = self.outlooks(situation);
        let now = situation.now;
        self.is_calm = outlooks.iter().all(Outlook::is_calm);
        let before_last = |count: usize| {
            let index = self.segments.len().checked_sub(count);
            index.map_or(LONG_AGO, |index| self.segments[index].until)
        };
        let frontier = if outlooks.iter().any(|it| it.is_unexplained) {
            now - PATIENCE
        } else if outlooks.iter().any(|it| it.has_waiters()) {
            now - LOOKAHEAD
        } else {
            before_last(self.lookahead_segments()).max(now - LOOKAHEAD)
        };
        self.settle_until(
            frontier.max(before_last(MOST_UNSETTLED / 2)),
            outlooks,
            situation,
            now - MEMORY,
        )
    }

    /// Settles everything, because nothing more will be known of it.
    pub fn settle_all(&mut self, situation: Situation<'_>) -> (Batch, Vec<LockWait>) {
        let outlooks = self.outlooks(situation);
        self.settle_until(NEVER, outlooks, situation, NEVER)
    }

    /// The clock was set by this much. Everything must have been settled.
    pub fn shift(&mut self, by: Micros) {
        self.pools.values_mut().for_each(|books| books.shift(by));
        self.attached.values_mut().for_each(|at| *at += by);
    }

    fn outlooks(&mut self, situation: Situation<'_>) -> Vec<Outlook> {
        let no_queue = Queue::default();
        let outlook = |(pool, books): (&Pool, &mut PoolBooks)| {
            let given = pool
                .hostgroup
                .id
                .and_then(|id| situation.settings.pool_sizes.get(id, &pool.server));
            books.look(
                given,
                self.queues.get(&pool.hostgroup).unwrap_or(&no_queue),
                situation.known_since,
            )
        };
        self.pools.iter_mut().map(outlook).collect()
    }

    /// Full periods that ended by `forgotten` get no more statements.
    fn settle_until(
        &mut self,
        frontier: Micros,
        outlooks: Vec<Outlook>,
        situation: Situation<'_>,
        forgotten: Micros,
    ) -> (Batch, Vec<LockWait>) {
        let (mut batch, no_queue) = (std::mem::take(&mut self.ready), Queue::default());
        batch.full.extend(batch.timeouts.iter().map(|it| (it.pool.hostgroup.clone(), it.time)));
        let mut unseen = Vec::new();
        for ((pool, books), outlook) in self.pools.iter_mut().zip(outlooks) {
            let queue = self.queues.get(&pool.hostgroup).unwrap_or(&no_queue);
            let settled = books.settle(
                &outlook,
                frontier,
                queue,
                Window::new(situation.known_since, forgotten),
            );
            self.attached.extend(settled.attached);
            batch.full.extend(settled.full.iter().map(|period| (pool.hostgroup.clone(), period)));
            batch.sizes.extend(settled.size.map(|size| (pool.clone(), size)));
            batch.evidence.counts.over_pool_size += u64::from(settled.is_over_size);
            let unlisted = Window::new(situation.listed_until, NEVER);
            let periods = settled.unseen.into_iter().filter_map(|period| period.clip(unlisted));
            unseen.extend(periods.map(|period| (pool, period)));
        }
        for queue in self.queues.values_mut() {
            queue.proven_full.forget_before(forgotten.min(frontier));
            queue.timeouts.retain(|timeout| timeout.until > frontier);
        }
        let due = self.segments.iter().take_while(|segment| segment.until <= frontier).count();
        batch.segments = self.segments.drain(..due).collect();
        if !self.attached.is_empty() {
            for segment in batch.segments.iter_mut().filter(|segment| segment.is_first) {
                if let (Some(at), Some(first)) =
                    (self.attached.remove(&segment.hold), segment.spans.first_mut())
                {
                    segment.waiting =
                        at.clamp(first.time.since, first.time.until) - first.time.since;
                    first.time.since += segment.waiting;
                }
            }
        }
        for (pool, period) in unseen {
            // The replay counts its holds up from zero.
            self.unseen_holds += 1;
            let span = Span::new(
                period,
                Tag::unseen(),
                Activity::Executing(Execution::unlogged(None, false)),
            );
            batch.segments.push(Segment::of_span(
                HoldId(u64::MAX - self.unseen_holds),
                pool,
                None,
                span,
            ));
        }
        (batch, std::mem::take(&mut self.lock_waits))
    }
}
