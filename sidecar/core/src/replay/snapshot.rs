//! Takes a snapshot of the process list as evidence beside the statements.
//!
//! It ends the holds that the proxy no longer has, begins those that no statement explains, and
//! notes what is running, waiting and blocked.

use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::connection::{Connection, Transaction};
use super::context::Context;
use super::output::LockWait;
use super::session::{Ending, Listed, Running, Session};
use super::sessions::Sessions;
use crate::dialect::PinCause;
use crate::event::{ProcesslistRow, SessionActivity, Snapshot};
use crate::hold::{Outcome, Party, Pin};
use crate::pool::{Hostgroup, Pool};
use crate::tag::Tag;
use crate::time::{CLOCK_NOISE, LONG_AGO, Micros, NEVER, SECOND, Window};

/// What ended between two snapshots is taken to have ended at most this long after the first.
const LONGEST_GUESS: Micros = 2500 * 1000;
/// Idleness that has lasted for so many snapshots is as likely to end at any point before the next.
const LONG_IDLENESS: Micros = 3;
/// A worker with nothing to do looks at its timers this seldom, so a pin can outlast its timeout so long.
const LATEST_LAPSE: Micros = 2 * SECOND;

/// What the latest snapshot showed, in the model's terms.
#[derive(Clone, Debug, Default)]
pub struct SnapshotSummary {
    /// When it was taken.
    pub at: Micros,
    /// It cannot be of the proxy whose log is read, and was not acted on.
    pub is_other_proxy: bool,
    /// The holds that statements explain, less the proxy's own count.
    pub drift: Vec<(Pool, i64)>,
    /// The statements under way, each with whom it is charged to and its age.
    pub running: Vec<(Tag, Pool, Micros)>,
    /// The requests that wait for a connection.
    pub waiting: Vec<(Hostgroup, u32)>,
    /// For each session that waits for a lock, the tag at the root of its chain.
    pub blocked: Vec<(Tag, Pool)>,
}

/// Whether the snapshots are of the proxy whose log is read. Another has the same ids for other clients.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Identity {
    /// They have had no session in common with it.
    #[default]
    Unknown,
    Same,
    Other,
}

impl Identity {
    pub fn check(&mut self, snapshot: &Snapshot, sessions: &Sessions) {
        let agrees = |row: &ProcesslistRow| {
            let key = sessions.latest_by_id.get(&row.session.id)?;
            sessions
                .all
                .get(key)?
                .has_spoken
                .then(|| row.login.client.is_empty() || *key == row.session)
        };
        match snapshot
            .sessions
            .iter()
            .filter_map(agrees)
            .map(|same| if same { 1 } else { -1 })
            .sum::<i64>()
        {
            0 => {}
            1.. => *self = Self::Same,
            _ => *self = Self::Other,
        }
    }
}

/// `listed` has the ids of its sessions, and `previous` is when the snapshot before it was taken.
pub(super) fn apply(
    snapshot: &Snapshot,
    listed: &HashSet<u64>,
    previous: Micros,
    identity: Identity,
    sessions: &mut Sessions,
    context: &mut Context,
) {
    let before = snapshot.taken.since - CLOCK_NOISE;
    (sessions.are_listed, context.delays.are_watched) = (true, true);
    for row in &snapshot.sessions {
        let key = sessions.latest_by_id.get(&row.session.id).copied().unwrap_or(row.session);
        if !sessions.all.contains_key(&key) {
            let is_busy = row.activity != SessionActivity::Idle && row.pool.is_some();
            if row.attached().is_none() && !is_busy {
                continue;
            }
            sessions.admit(key, context.known_since.max(previous).min(before - 1), false, context);
        }
        let Some(session) = sessions.all.get_mut(&key).map(Rc::make_mut) else { continue };
        session.older.expire(snapshot.taken.until, context);
        // The list may be from before a statement that ended while it was taken.
        if session.last_seen < before {
            session.take_row(row, snapshot.taken, context);
        } else if row.attached().is_none() {
            continue;
        }
        session.note_listed(row, previous, snapshot.taken.until);
        sessions.arm(key, &context.settings);
    }
    let is_gone = |it: &Session| {
        it.last_seen < before
            && !listed.contains(&it.id)
            && (identity == Identity::Same || it.listed.is_some())
    };
    for key in sessions.by_silence(is_gone) {
        let session = &sessions.all[&key];
        // The audit log has the exact time, and its record is put in order a little late.
        if sessions.is_audited && session.last_alive() >= previous {
            continue;
        }
        context.counts().holds_ended_by_snapshot += session.connections.len() as u64;
        sessions.end(key, session.ended_by(snapshot.taken.since), Ending::Closed, context);
    }
}

/// Gives out the lock waits and full pools that the snapshot shows, and sums it up.
pub(super) fn summarise(
    snapshot: &Snapshot,
    listed: &HashSet<u64>,
    previous: Micros,
    sessions: &Sessions,
    context: &mut Context,
) -> SnapshotSummary {
    let at = snapshot.taken.until;
    let session = |id: u64| sessions.all.get(sessions.latest_by_id.get(&id)?);
    let connection = |row: &ProcesslistRow| {
        session(row.session.id)?.connections.iter().find(|it| Some(&it.pool) == row.attached())
    };
    let tag = |row: &ProcesslistRow| {
        let holder = connection(row)
            .filter(|it| it.in_transaction() || row.activity == SessionActivity::Idle);
        let holder = holder.map(Connection::holder);
        holder
            .clone()
            .filter(|tag| !tag.is_built_in())
            .or(row.tag.clone())
            .or(holder)
            .unwrap_or_else(|| row.nameless())
    };
    let roots: HashSet<u64> = snapshot.sessions.iter().filter_map(|row| row.blocked_by).collect();
    let roots = snapshot.sessions.iter().filter(|row| roots.contains(&row.session.id));
    let roots: HashMap<u64, &ProcesslistRow> = roots.map(|row| (row.session.id, row)).collect();

    let mut summary = SnapshotSummary { at, ..SnapshotSummary::default() };
    let (mut waiting, mut explained) =
        (BTreeMap::<&Hostgroup, (u32, Micros)>::new(), HashMap::<&Pool, i64>::default());
    for row in &snapshot.sessions {
        if let (SessionActivity::Waiting, Some(pool)) = (row.activity, &row.pool) {
            let (count, longest) = waiting.entry(&pool.hostgroup).or_default();
            (*count, *longest) = (*count + 1, row.age.max(*longest));
        }
        let Some(pool) = row.attached().filter(|_| row.activity == SessionActivity::Running) else {
            continue;
        };
        *explained.entry(pool).or_default() += i64::from(connection(row).is_none());
        summary.running.push((tag(row), pool.clone(), row.age));
        if let Some(id) = row.blocked_by {
            let root = roots.get(&id);
            let age = root.map_or(0, |root| root.transaction_age.unwrap_or(root.age));
            let tag = root.map_or_else(Tag::unseen, |root| tag(root));
            summary.blocked.push((tag.clone(), pool.clone()));
            let root = Party {
                tag,
                session: root.and_then(|root| root.attached()).map(|_| id),
                shape: root.and_then(|root| root.shape.clone()),
            };
            context.out.lock_waits.push(LockWait {
                session: row.session.id,
                at,
                root,
                root_since: at - age,
            });
        }
    }
    // One that has left the list only waits for its close in the audit log.
    let connected = sessions
        .all
        .values()
        .filter(|it| listed.contains(&it.id) || it.last_seen >= snapshot.taken.since);
    for connection in connected.flat_map(|session| &session.connections) {
        *explained.entry(&connection.pool).or_default() +=
            i64::from(!connection.is_from_snapshot && !connection.has_lapsed);
    }
    for (pool, used) in snapshot.pools.iter().filter(|_| !snapshot.is_only_source) {
        summary.drift.push((pool.clone(), explained.get(pool).unwrap_or(&0) - i64::from(*used)));
    }
    for (hostgroup, (count, longest)) in waiting {
        summary.waiting.push((hostgroup.clone(), count));
        // A request is also listed as waiting while a new connection is opened for it.
        let mut pools =
            snapshot.pools.iter().filter(|(pool, _)| pool.hostgroup == *hostgroup).peekable();
        let size = |pool: &Pool| context.settings.pool_sizes.get(hostgroup.id?, &pool.server);
        // At any one moment some connection may be between two holds.
        let is_full = pools.peek().is_some()
            && pools.all(|(pool, used)| {
                size(pool).map_or(longest >= SECOND, |size| *used + 1 + size / 20 >= size)
                    && *used > 0
            });
        if is_full {
            let earliest =
                if snapshot.is_only_source { previous.max(at - 2 * LONGEST_GUESS) } else { at };
            context.out.full.push((
                hostgroup.clone(),
                Window::new((at - longest).min(earliest).max(context.known_since), at),
            ));
        }
    }
    summary
}

impl ProcesslistRow {
    /// Whom it is charged to if it has no tag.
    pub(super) fn nameless(&self) -> Tag {
        if self.shape.is_some() { Tag::untagged() } else { Tag::unseen() }
    }
}

impl Listed {
    fn new(row: &ProcesslistRow) -> Box<Self> {
        Box::new(Self {
            at: LONG_AGO,
            waiting_at: LONG_AGO,
            unattached_at: LONG_AGO,
            phase: None,
            running: None,
            login: Rc::clone(&row.login),
        })
    }
}

impl Session {
    /// When something of it ended, that a snapshot at `at` no longer has.
    ///
    /// Idleness that no snapshot saw counts for nothing. So that the sum is still right, a short one
    /// that was seen counts for a whole interval each time: it ends at the phase at which it began.
    fn ended_by(&self, at: Micros) -> Micros {
        let alive = self.last_alive();
        let (idle, interval) = (alive - self.last_seen, at - alive);
        let phase = self.listed.as_ref().and_then(|listed| listed.phase);
        let share = phase.filter(|_| idle < LONG_IDLENESS * interval).unwrap_or(0.5);
        let guess = (f64::from(share) * interval as f64) as Micros;
        alive + if idle > 0 { guess.clamp(0, LONGEST_GUESS) } else { 0 }
    }

    fn take_row(&mut self, row: &ProcesslistRow, taken: Window, context: &mut Context) {
        let (at, ended) = (taken.until, self.ended_by(taken.since));
        let began = at - row.age;
        let goes_on = |running: &Running| {
            row.activity == SessionActivity::Running
                && Some(&running.pool) == row.attached()
                && began <= running.seen.until + SECOND
        };
        if self.running().is_some_and(|running| !goes_on(running)) {
            self.record_unlogged(ended, context);
        }
        match (row.activity, row.attached()) {
            (SessionActivity::Idle, Some(pool)) => self.confirm_attached(row, pool, at, context),
            (SessionActivity::Idle, None) if !self.may_be_cached => {
                self.detach(row.pool.as_ref(), ended, context)
            }
            _ => {}
        }
        let earliest = self.last_alive().max(context.known_since);
        let listed = self.listed.get_or_insert_with(|| Listed::new(row));
        match (row.activity, row.attached(), &mut listed.running) {
            (SessionActivity::Waiting, ..) => listed.waiting_at = taken.since,
            (SessionActivity::Running, _, Some(running)) => running.seen.until = at,
            (SessionActivity::Running, Some(pool), running) => {
                // Its age has any wait for the pool in it.
                let since = if listed.waiting_at >= began { ended } else { began }
                    .clamp(earliest.min(at), at);
                let (tag, shape) = (row.tag.clone(), row.shape.clone());
                *running = Some(Running {
                    pool: pool.clone(),
                    tag,
                    shape,
                    since,
                    seen: Window::new(at, at),
                });
            }
            _ => {}
        }
        if !row.pool.as_ref().is_some_and(Pool::has_server) {
            listed.unattached_at = taken.since;
        }
    }

    /// The snapshot of `at` has it, and the one before was at `previous`.
    fn note_listed(&mut self, row: &ProcesslistRow, previous: Micros, at: Micros) {
        let listed = self.listed.get_or_insert_with(|| Listed::new(row));
        if row.activity != SessionActivity::Idle {
            listed.phase = None;
        } else if self.has_spoken && self.last_seen > previous {
            listed.phase = Some((self.last_seen - previous) as f32 / (at - previous) as f32)
                .filter(|_| previous > LONG_AGO);
        }
        listed.at = at;
    }

    /// The hostgroup is not compared: the list has that of the latest statement, even of one that
    /// the proxy answered.
    fn confirm_attached(
        &mut self,
        row: &ProcesslistRow,
        pool: &Pool,
        at: Micros,
        context: &mut Context,
    ) {
        if let Some(index) = self.connections.iter().position(|it| it.pool.server == pool.server) {
            let connection = &mut self.connections[index];
            match connection.lapses_at(&context.settings).filter(|lapse| lapse + LATEST_LAPSE < at)
            {
                Some(lapse) => connection.idle_until(lapse, NEVER, &context.settings),
                None => {
                    return connection
                        .adopt(row.tag.as_ref().filter(|_| connection.is_from_snapshot));
                }
            }
            let ended = connection.idle_since;
            self.connections.remove(index).release(Outcome::Unknown, context);
            self.last_seen = ended;
        }
        let since = match self.has_spoken {
            true => self.last_alive(),
            false => {
                (at - row.transaction_age.unwrap_or(NEVER).max(row.age)).max(self.last_alive())
            }
        };
        let its_last = || self.last_tag.clone().unwrap_or_else(Tag::untagged);
        let tag = row
            .tag
            .clone()
            .unwrap_or_else(|| if self.last_pool.is_some() { its_last() } else { row.nameless() });
        let mut connection = Connection::attached(pool, self.id, since, context);
        (connection.is_from_snapshot, connection.login) = (true, Some(Rc::clone(&row.login)));
        connection.saw(row.shape.clone(), row.in_transaction == Some(true));
        if row.in_transaction == Some(true) {
            connection.transaction = Some(Transaction::found(tag.clone(), since));
            self.transactions.confirm_suspected(&connection, context);
        }
        if let Some(cause) = row.pin.or((!connection.in_transaction()).then_some(PinCause::Unknown))
        {
            connection.pins.add(Pin { cause, tag: Some(tag), by: row.shape.clone() });
        }
        context.counts().holds_from_snapshots += 1;
        self.connections.push(connection);
    }

    /// The list shows no connection in the hostgroup of `listed`. With none, the session was reset.
    fn detach(&mut self, listed: Option<&Pool>, at: Micros, context: &mut Context) {
        self.older.give_out(context);
        let last_pool = self.last_pool.as_ref();
        // The list looks only at the connection of the latest statement that reached a backend.
        let is_shown = |it: &Connection| {
            listed.is_none_or(|pool| {
                pool.hostgroup == it.pool.hostgroup
                    && (last_pool.is_none_or(|last| *last == it.pool) || it.is_from_snapshot)
            })
        };
        while let Some(index) = self.connections.iter().position(is_shown) {
            let mut connection = self.connections.remove(index);
            let lapse = connection.lapses_at(&context.settings).unwrap_or(NEVER);
            context.counts().holds_ended_by_snapshot += u64::from(lapse > at + LATEST_LAPSE);
            connection.idle_until(at.min(lapse), NEVER, &context.settings);
            connection.release(Outcome::Unknown, context);
        }
    }
}
