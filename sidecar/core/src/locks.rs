//! Works out who blocked whom.
//!
//! No log says that a statement waited for a lock. But a lock is released when its transaction ends,
//! so a slow statement that ends just then, on a table that the transaction had locked since before
//! the statement came, was most likely behind it. If that transaction had itself been blocked, the
//! chain is followed to its root. What a backend has shown replaces all of this.

use std::collections::VecDeque;
use std::rc::Rc;

use foldhash::HashMap;

use crate::dialect::PinCause;
use crate::event::Failure;
use crate::hold::{Block, Execution, HoldId, LockKind, Party, Segment, Span};
use crate::replay::LockWait;
use crate::sql::{Access, Effect};
use crate::tag::Tag;
use crate::time::{CLOCK_NOISE, MILLISECOND, Micros, NEVER, SECOND, Window};

/// A statement is examined from this length on: several times what the clocks can be off by.
const SHORTEST_BLOCK: Micros = 5 * CLOCK_NOISE;
/// A victim has done its own work within this long of the release, or within a hundredth of its wait.
const WAKE_UP: Micros = 50 * MILLISECOND;
/// A victim's segment can come this much later than its blocker's.
const MEMORY: Micros = 5 * SECOND;
/// Of one transaction so many tables are followed, and so many roots of its own wait.
const MOST_TABLES: usize = 16;
const MOST_ROOTS: usize = 4;
/// So many open transactions are followed, which is more than a database serves.
const MOST_OPEN: usize = 20_000;
/// So many ended locks are looked at for one statement.
const MOST_CANDIDATES: usize = 512;
/// The slow statements are examined in rounds, after this long or after so many segments.
const ROUND: Micros = SECOND;
const ROUND_SEGMENTS: usize = 4_096;

#[derive(Clone, Default)]
pub(crate) struct Locks {
    /// The locks of the transactions that have had some of their segments.
    open: HashMap<HoldId, Vec<Lock>>,
    /// The long locks that have lately ended, in order of that.
    ended: VecDeque<Lock>,
    /// By session id.
    measured: HashMap<u64, Vec<LockWait>>,
    /// Slow statements, kept for one round: the COMMIT that woke one can be logged after it.
    suspects: Vec<Suspect>,
    /// The segments since the last round, and the time of that.
    round: (usize, Micros),
}

/// What one session has done to one table.
#[derive(Clone)]
struct Lock {
    hold: HoldId,
    table: Rc<str>,
    strength: Strength,
    holder: Party,
    /// From the start of the statement that asked for it, to its release.
    asked: Micros,
    held: Window,
    /// When the statement that released it began.
    releasing: Micros,
    /// Who had kept that statement waiting.
    behind: Vec<Block>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Strength {
    /// Any use of a table keeps DDL waiting.
    Read,
    Rows,
    /// DDL and LOCK TABLES keep everything waiting.
    Table,
}

#[derive(Clone)]
struct Suspect {
    hold: HoldId,
    pool: crate::pool::Pool,
    victim: Party,
    time: Window,
    strength: Strength,
    has_timed_out: bool,
    /// It has been kept for one round.
    is_due: bool,
}

fn strength(statement: &Execution) -> Option<Strength> {
    let shape = statement.shape.as_ref().filter(|_| !statement.is_prepare)?;
    Some(match statement.access {
        _ if shape.is_ddl || shape.effects[..] == [Effect::ImplicitCommit, Effect::UseTable] => {
            Strength::Table
        }
        Access::Write | Access::LockingRead => Strength::Rows,
        _ => Strength::Read,
    })
}

impl Suspect {
    fn tables(&self) -> &[Rc<str>] {
        self.victim.shape.as_ref().map_or(&[], |shape| shape.tables())
    }

    fn block(
        &self,
        time: Window,
        root: Party,
        locked: Window,
        lock: LockKind,
        table: Option<&Rc<str>>,
    ) -> Block {
        let (pool, victim, table) = (self.pool.clone(), self.victim.clone(), table.cloned());
        Block { time, pool, victim, root, locked, through: None, lock, table, is_measured: false }
    }

    fn was_woken_by(&self, lock: &Lock) -> bool {
        let after = WAKE_UP.max(self.time.length() / 100).min(self.time.length() / 4);
        (lock.releasing - MILLISECOND..=lock.held.until + after).contains(&self.time.until)
    }
}

impl Locks {
    /// Whether any slow statement is yet to be examined.
    pub fn is_busy(&self) -> bool {
        !self.suspects.is_empty()
    }

    /// Takes the next segments, and gives the blocks that can now be told.
    pub fn find(
        &mut self,
        segments: &[Segment],
        measured: Vec<LockWait>,
        is_last: bool,
    ) -> Vec<Block> {
        measured
            .into_iter()
            .for_each(|wait| self.measured.entry(wait.session).or_default().push(wait));
        for segment in segments {
            let is_whole = segment.is_first && segment.is_last;
            if !is_whole || segment.time().length() >= SHORTEST_BLOCK {
                self.note(segment);
            }
        }
        let latest = segments.iter().map(|segment| segment.until).max();
        self.round.0 += segments.len();
        let (noted, since) = self.round;
        let is_soon = latest.is_some_and(|at| Window::new(since, since + ROUND).contains(at));
        if is_soon && noted < ROUND_SEGMENTS && !is_last {
            return Vec::new();
        }
        self.round = (0, latest.unwrap_or(since));
        self.ended.make_contiguous().sort_by_key(|lock| lock.held.until);
        self.suspects.sort_by_key(|suspect| suspect.time.until);
        let is_due = |it: &Suspect| {
            is_last || it.is_due || latest.is_some_and(|at| it.time.until + MEMORY / 2 < at)
        };
        let due = self.suspects.iter().rposition(is_due).map_or(0, |last| last + 1);
        let due: Vec<_> = self.suspects.drain(..due).collect();
        self.suspects.iter_mut().for_each(|suspect| suspect.is_due = true);

        let mut blocks = Vec::new();
        for suspect in &due {
            let found = self.as_measured(suspect).unwrap_or_else(|| self.infer(suspect, &due));
            if !found.is_empty() {
                let is_its_own = |lock: &&mut Lock| {
                    lock.hold == suspect.hold && lock.asked == suspect.time.since
                };
                let from = self.ended.partition_point(|lock| lock.held.until < suspect.time.until);
                let own = self
                    .ended
                    .range_mut(from..)
                    .chain(self.open.get_mut(&suspect.hold).into_iter().flatten());
                own.filter(is_its_own).for_each(|lock| lock.behind.clone_from(&found));
            }
            blocks.extend(found);
        }
        if let Some(latest) = latest {
            let needed = self.suspects.first().map_or(latest, |first| first.time.until) - MEMORY;
            self.ended.drain(..self.ended.partition_point(|lock| lock.held.until < needed));
            self.measured
                .retain(|_, waits| waits.last().is_some_and(|last| last.at > latest - 12 * MEMORY));
        }
        blocks
    }

    /// Notes the segment's slow statements, and the locks that it takes and releases.
    fn note(&mut self, segment: &Segment) {
        let mut locks = if segment.is_first { None } else { self.open.remove(&segment.hold) }
            .unwrap_or_default();
        for span in &segment.spans {
            let Some(statement) = span.execution() else { continue };
            let party = || Party {
                tag: span.tag.clone(),
                session: segment.session,
                shape: statement.shape.clone(),
            };
            let is_slow = span.time.length() >= SHORTEST_BLOCK;
            let was_listed = || segment.session.is_some_and(|id| self.measured.contains_key(&id));
            if is_slow && (strength(statement).is_some() || was_listed()) {
                self.suspects.push(Suspect {
                    hold: segment.hold,
                    pool: segment.pool.clone(),
                    victim: party(),
                    time: span.time,
                    strength: strength(statement).unwrap_or(Strength::Rows),
                    has_timed_out: statement.failure == Some(Failure::LockTimeout),
                    is_due: false,
                });
            }
            let keeps_locks = statement.in_transaction || locks_tables(statement, span);
            let is_unlock = statement
                .shape
                .as_ref()
                .is_some_and(|it| it.effects.contains(&Effect::UnlockTables));
            if let (Some(strength), Some(shape), None) =
                (strength(statement), &statement.shape, statement.failure)
                && (keeps_locks || is_slow)
            {
                for (index, table) in shape.tables().iter().enumerate() {
                    // A write only reads the tables after its first.
                    let strength = if index > 0 && statement.access == Access::Write {
                        Strength::Read
                    } else {
                        strength
                    };
                    if locks.len() < MOST_TABLES
                        && !locks.iter().any(|it| it.table == *table && it.strength >= strength)
                    {
                        let held = Window::new(
                            if keeps_locks { span.time.until } else { span.time.since },
                            NEVER,
                        );
                        let (hold, table, asked) =
                            (segment.hold, Rc::clone(table), span.time.since);
                        locks.push(Lock {
                            hold,
                            table,
                            strength,
                            holder: party(),
                            asked,
                            held,
                            releasing: NEVER,
                            behind: Vec::new(),
                        });
                    }
                }
            }
            if !keeps_locks || is_unlock {
                self.release(
                    &mut locks,
                    Window::new(span.time.until - CLOCK_NOISE, span.time.until),
                );
            }
        }
        if segment.transaction.is_some() || segment.is_last {
            let commit = segment.spans.last().filter(|last| last.execution().is_some());
            self.release(
                &mut locks,
                Window::new(commit.map_or(segment.until, |it| it.time.since), segment.until),
            );
        }
        if !locks.is_empty() && self.open.len() < MOST_OPEN {
            locks.shrink_to_fit();
            self.open.insert(segment.hold, locks);
        }
    }

    fn release(&mut self, locks: &mut Vec<Lock>, during: Window) {
        let long = locks.drain(..).filter(|lock| during.until - lock.asked >= SHORTEST_BLOCK);
        self.ended.extend(long.map(|lock| Lock {
            held: Window::new(lock.held.since, during.until),
            releasing: during.since,
            ..lock
        }));
    }

    /// Each snapshot's root has the time from the snapshot before it.
    fn as_measured(&mut self, suspect: &Suspect) -> Option<Vec<Block>> {
        let all = self.measured.get_mut(&suspect.victim.session?)?;
        let waits: Vec<_> = all
            .extract_if(.., |wait| wait.at <= suspect.time.until)
            .filter(|wait| wait.at >= suspect.time.since)
            .collect();
        let lock =
            if suspect.strength == Strength::Rows { LockKind::Row } else { LockKind::Metadata };
        let (mut blocks, mut since) = (Vec::new(), suspect.time.since);
        let runs: Vec<_> = waits.chunk_by(|a, b| a.root.session == b.root.session).collect();
        for (index, run) in runs.iter().enumerate() {
            let last = &run[run.len() - 1];
            let until = if index + 1 == runs.len() { suspect.time.until } else { last.at };
            let (time, locked) = (
                Window::new(std::mem::replace(&mut since, until), until),
                Window::new(last.root_since, until),
            );
            let block =
                suspect.block(time, last.root.clone(), locked, lock, suspect.tables().first());
            blocks.push(Block { is_measured: true, ..block });
        }
        (!blocks.is_empty()).then_some(blocks)
    }

    fn infer(&self, suspect: &Suspect, others: &[Suspect]) -> Vec<Block> {
        let from = self.ended.partition_point(|lock| {
            lock.held.until < suspect.time.until - WAKE_UP.max(suspect.time.length() / 100)
        });
        let open = self.open.values().flatten().filter(|_| suspect.has_timed_out);
        let candidates =
            self.ended.range(from..).take(MOST_CANDIDATES).chain(open).filter(|lock| {
                let is_in_time = match suspect.has_timed_out {
                    true => {
                        lock.held.until >= suspect.time.until
                            && lock.held.since <= suspect.time.until
                    }
                    false => suspect.was_woken_by(lock) && lock.held.since < suspect.time.until,
                };
                is_in_time
                    && lock.hold != suspect.hold
                    && suspect.tables().contains(&lock.table)
                    && conflicts(lock, suspect, others)
            });
        // Of several, the one that has had its lock for longest is the likeliest.
        let since = |lock: &Lock| if lock.behind.is_empty() { lock.held.since } else { lock.asked };
        let is_early_enough = |lock: &&Lock| {
            since(lock) <= suspect.time.since + WAKE_UP.max(suspect.time.length() / 2)
        };
        let Some(lock) =
            candidates.filter(is_early_enough).min_by_key(|lock| (lock.held.since, lock.hold))
        else {
            let root = Party { tag: Tag::unseen(), session: None, shape: None };
            let block = suspect.block(
                suspect.time,
                root,
                suspect.time,
                LockKind::Row,
                suspect.tables().first(),
            );
            return suspect.has_timed_out.then_some(block).into_iter().collect();
        };
        let is_row = lock.strength == Strength::Rows && suspect.strength == Strength::Rows;
        let (kind, table) =
            (if is_row { LockKind::Row } else { LockKind::Metadata }, Some(&lock.table));
        let ddl = (!is_row && suspect.strength != Strength::Table)
            .then(|| queued_ddl(lock, suspect, others, self))
            .flatten();
        let (mut blocks, mut at) = (Vec::<Block>::new(), suspect.time.since);
        let own = (
            lock.holder.clone(),
            Window::new(lock.held.since, lock.held.until.min(suspect.time.until)),
            lock.held.until,
        );
        let earlier = lock.behind.iter().map(|it| (it.root.clone(), it.locked, it.time.until));
        for (root, locked, until) in earlier.chain([own]) {
            let time = Window::new(at, until.min(suspect.time.until));
            let is_crowded = blocks.len() >= MOST_ROOTS;
            match blocks.last_mut() {
                _ if time.length() <= 0 => continue,
                // The members of a convoy have the lock in turn, and are one root together.
                Some(last)
                    if is_crowded
                        || (last.root.tag == root.tag
                            && locked.length() <= last.locked.length()) =>
                {
                    last.time.until = time.until
                }
                _ => blocks.push(Block {
                    through: ddl.clone(),
                    ..suspect.block(time, root, locked, kind, table)
                }),
            }
            at = time.until;
        }
        blocks
    }
}

fn locks_tables(statement: &Execution, span: &Span) -> bool {
    let is_lock = statement
        .shape
        .as_ref()
        .is_some_and(|it| it.effects[..] == [Effect::ImplicitCommit, Effect::UseTable]);
    is_lock || span.pins.all().iter().any(|pin| pin.cause == PinCause::LockTables)
}

/// Whether the lock can have kept the statement waiting. A weak one can through DDL that queued
/// between them. That may run on for long, so several reads that all end at the release show it too.
fn conflicts(lock: &Lock, suspect: &Suspect, others: &[Suspect]) -> bool {
    let woken_together = || {
        let near = others.partition_point(|it| it.time.until < lock.releasing - MILLISECOND);
        let near = others[near..]
            .iter()
            .take(MOST_CANDIDATES)
            .filter(|it| it.was_woken_by(lock) && it.tables().contains(&lock.table));
        let starts: Vec<_> = near
            .filter(|it| it.strength != Strength::Rows && it.time.length() >= SECOND)
            .map(|it| it.time.since)
            .collect();
        let spread =
            starts.iter().max().zip(starts.iter().min()).map_or(0, |(last, first)| last - first);
        starts.len() >= 3 && spread > 2 * CLOCK_NOISE
    };
    match (lock.strength, suspect.strength) {
        (Strength::Table, _) | (_, Strength::Table) | (Strength::Rows, Strength::Rows) => true,
        _ => {
            lock.held.since <= suspect.time.since
                && lock.releasing > lock.held.since
                && lock.held.since > lock.asked
                && woken_together()
        }
    }
}

/// The DDL that asked for the table after the lock was taken and before the statement came, and had
/// not ended by the release.
fn queued_ddl(lock: &Lock, suspect: &Suspect, others: &[Suspect], locks: &Locks) -> Option<Party> {
    let is_between = |it: &&Suspect| {
        it.strength == Strength::Table
            && it.tables().contains(&lock.table)
            && it.time.since <= suspect.time.since
            && it.time.until >= lock.releasing
    };
    let ddl = others
        .iter()
        .chain(&locks.suspects)
        .find(is_between)
        .filter(|_| lock.strength != Strength::Table || !lock.behind.is_empty());
    ddl.map(|it| it.victim.clone())
}
