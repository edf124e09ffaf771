//! One client session: its variables, and the connections that are attached to it.

use std::rc::Rc;

use smallvec::SmallVec;

use super::connection::{Connection, Transaction};
use super::context::Context;
use super::delays::Sightings;
use super::older::OlderHold;
use super::output::{PoolChange, Request};
use super::transactions::Transactions;
use crate::dialect::{PinAction, PinCause};
use crate::event::{Command, Failure, Login, Statement};
use crate::hold::{Activity, Execution, OpenHold, Outcome, State, Timeout};
use crate::pool::Pool;
use crate::settings::Settings;
use crate::sql::{Effect, Shape};
use crate::tag::Tag;
use crate::time::{CLOCK_NOISE, LONG_AGO, Micros, NEVER, SECOND, Window};

/// With no audit log and no snapshots, a silent session may be long gone. Unless it speaks again,
/// its holds are charged for at most this much of the silence.
pub const UNAUDITED_SILENCE: Micros = 60 * SECOND;
/// After a pin has timed out, a statement that was running meanwhile is waited for this long.
const LAPSE_PATIENCE: Micros = 60 * SECOND;
/// A session past the proxy's limits is kept this much longer, and charged only if it speaks again:
/// it may be running a statement, which is logged when it ends.
const LIMIT_PATIENCE: Micros = 600 * SECOND;

/// Why a session ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Ending {
    /// The audit log or a snapshot shows it.
    Closed,
    /// It is gone, and no source says since when.
    Vanished,
    SourcesEnded,
}

#[derive(Clone, Debug)]
pub(super) struct Session {
    pub id: u64,
    /// When it last sent a statement, or else connected.
    pub last_seen: Micros,
    pub has_spoken: bool,
    /// The log has all of its statements.
    pub seen_from_start: bool,
    /// It has been counted as one that may be older than the log.
    pub is_counted_late: bool,
    pub has_quit: bool,
    /// The tag and the pool of its latest statement on a backend.
    pub last_tag: Option<Tag>,
    pub last_pool: Option<Pool>,
    /// Its latest statement may have come from the query cache, which a snapshot shows like a reset.
    pub may_be_cached: bool,
    pub transactions: Transactions,
    /// While `sql_log_bin` is 0: the tag of the SET.
    pub log_bin_off: Option<Option<Tag>>,
    pub connections: SmallVec<[Connection; 1]>,
    pub listed: Option<Box<Listed>>,
    pub older: OlderHold,
    /// Its timer, which is never later than the next thing due, and may be earlier.
    pub wake_at: Micros,
}

/// What snapshots have shown of a session.
#[derive(Clone, Debug)]
pub(super) struct Listed {
    /// When one last had it.
    pub at: Micros,
    /// When one last had it waiting for a connection.
    pub waiting_at: Micros,
    /// When one last had it with no connection, for whatever reason.
    pub unattached_at: Micros,
    /// How far from one snapshot to the next it became idle, as a share of that time.
    pub phase: Option<f32>,
    pub running: Option<Running>,
    pub login: Rc<Login>,
}

/// A statement that a snapshot has shown, and that is not logged yet.
#[derive(Clone, Debug)]
pub(super) struct Running {
    pub pool: Pool,
    pub tag: Option<Tag>,
    pub shape: Option<Rc<Shape>>,
    /// When it got its connection, as nearly as is known.
    pub since: Micros,
    /// From the first snapshot that had it to the last.
    pub seen: Window,
}

impl Session {
    pub fn new(id: u64, at: Micros, seen_from_start: bool, context: &Context) -> Self {
        Self {
            id,
            last_seen: at,
            has_spoken: false,
            seen_from_start,
            is_counted_late: false,
            has_quit: false,
            last_tag: None,
            last_pool: None,
            may_be_cached: false,
            transactions: Transactions::new(seen_from_start, context),
            log_bin_off: None,
            connections: SmallVec::new(),
            listed: None,
            older: OlderHold::default(),
            wake_at: NEVER,
        }
    }

    pub fn running(&self) -> Option<&Running> {
        self.listed.as_ref()?.running.as_ref()
    }

    pub fn holds_anything(&self) -> bool {
        self.connections.iter().any(|it| !it.has_lapsed) || self.running().is_some()
    }

    pub fn has_unsettled_time(&self) -> bool {
        !self.connections.is_empty() || self.running().is_some() || self.older.is_waiting()
    }

    pub fn in_transaction(&self) -> bool {
        self.connections.iter().any(Connection::in_transaction)
    }

    /// The latest time at which it is known to have been connected.
    pub fn last_alive(&self) -> Micros {
        self.last_seen.max(self.listed.as_ref().map_or(LONG_AGO, |listed| listed.at))
    }

    /// When the proxy ends the session, if it stays silent.
    pub fn limit(&self, settings: &Settings) -> Micros {
        let transactions = self.connections.iter().filter_map(|it| it.transaction.as_ref());
        let too_idle = self.last_seen + settings.max_transaction_idle_time;
        let limits =
            transactions.map(|open| too_idle.min(open.began + settings.max_transaction_time));
        limits.fold(self.last_seen + settings.wait_timeout, Micros::min).max(self.last_alive())
    }

    /// When it is given up, if it stays silent.
    pub fn forgotten_at(&self, settings: &Settings) -> Micros {
        self.limit(settings) + LIMIT_PATIENCE
    }

    /// When it next has something to do, if it stays silent.
    #[inline]
    pub fn due(&self, settings: &Settings) -> Micros {
        let of = |it: &Connection| {
            let lapse =
                it.lapses_at(settings).filter(|_| self.running().is_none()).unwrap_or(NEVER);
            it.segment_due().min(lapse + if it.has_lapsed { LAPSE_PATIENCE } else { 0 })
        };
        self.connections.iter().map(of).fold(self.forgotten_at(settings), Micros::min)
    }

    /// Does what is due by `now`.
    pub fn wake(&mut self, now: Micros, is_audited: bool, context: &mut Context) {
        let confirmed_until = if is_audited { NEVER } else { self.last_alive() };
        let is_running = self.running().is_some();
        let mut index = 0;
        while let Some(connection) = self.connections.get_mut(index) {
            match connection.lapses_at(&context.settings).filter(|_| !is_running) {
                Some(at) if at + LAPSE_PATIENCE <= now => {
                    connection.idle_until(at, confirmed_until, &context.settings);
                    self.connections.remove(index).release(Outcome::Unknown, context);
                    continue;
                }
                Some(at) if at <= now && !connection.has_lapsed => connection.lapse(at, context),
                _ => {}
            }
            connection.cut(now, context);
            index += 1;
        }
    }

    /// Until when its holds are charged if nothing more is heard of it by `now`.
    pub fn presumed_until(&self, now: Micros, is_audited: bool, settings: &Settings) -> Micros {
        let patience = if is_audited { now } else { self.last_alive() + UNAUDITED_SILENCE };
        now.min(patience).min(self.limit(settings))
    }

    pub fn open_holds(&self, holds: &mut Vec<OpenHold>) {
        let first = holds.len();
        holds
            .extend(self.connections.iter().filter(|it| !it.has_lapsed).map(Connection::open_hold));
        let Some(listed) = &self.listed else { return };
        if let Some(running) = &listed.running {
            let tag = running.tag.clone().unwrap_or_else(Tag::untagged);
            let on_its_connection = holds[first..].iter().position(|it| it.pool == running.pool);
            let index = on_its_connection.map_or(holds.len(), |index| first + index);
            if on_its_connection.is_none() {
                holds.push(OpenHold::listed(tag.clone(), &running.pool, self.id, running.since));
            }
            let hold = &mut holds[index];
            let in_transaction = hold.state == State::IdleInTransaction;
            if !in_transaction || hold.tag.is_built_in() {
                hold.tag = tag;
            }
            hold.last = Some(Execution::unlogged(running.shape.clone(), in_transaction));
            (hold.state, hold.idle_since) = (State::Executing, running.since.max(hold.idle_since));
        }
        holds[first..]
            .iter_mut()
            .for_each(|hold| _ = hold.login.get_or_insert_with(|| Rc::clone(&listed.login)));
    }

    /// Ends it, and every hold that it has.
    pub fn end(mut self, at: Micros, ending: Ending, context: &mut Context) {
        let confirmed_until = if ending == Ending::Closed { NEVER } else { self.last_alive() };
        let was_running = self.running().is_some();
        self.record_unlogged(at, context);
        self.older.give_out(context);
        let has_given_up =
            ending == Ending::Closed && !self.has_quit && !was_running && self.listed.is_none();
        if let Some(pool) = self.last_pool.filter(|_| has_given_up && self.connections.is_empty()) {
            context.out.changes.push((pool, PoolChange::GaveUp(at)));
        }
        for mut connection in self.connections {
            let lapse = connection.lapses_at(&context.settings).filter(|lapse| *lapse <= at);
            connection.idle_until(lapse.unwrap_or(at), confirmed_until, &context.settings);
            if lapse.is_none() && !connection.holder().is_filtered_out() {
                context.counts().holds_open_at_end += u64::from(ending == Ending::SourcesEnded);
                context.counts().holds_with_unknown_end += u64::from(ending == Ending::Vanished);
            }
            connection.release(
                if ending == Ending::Closed { Outcome::Abandoned } else { Outcome::Unknown },
                context,
            );
        }
    }

    /// Records the statement that snapshots showed running, which has ended at `until` with no record.
    pub fn record_unlogged(&mut self, until: Micros, context: &mut Context) {
        let Some(running) = self.listed.as_mut().and_then(|listed| listed.running.take()) else {
            return;
        };
        let index =
            self.connections.iter().position(|it| it.pool == running.pool && !it.has_lapsed);
        let mut connection = match index {
            Some(index) => self.connections.remove(index),
            None => Connection::attached(&running.pool, self.id, running.since, context),
        };
        connection.login =
            connection.login.or(self.listed.as_ref().map(|listed| Rc::clone(&listed.login)));
        connection.idle_until(running.since, NEVER, &context.settings);
        connection.adopt(running.tag.as_ref());
        let in_transaction = connection.in_transaction();
        let tag = if in_transaction {
            connection.holder()
        } else {
            running.tag.unwrap_or_else(Tag::untagged)
        };
        let activity = Activity::Executing(Execution::unlogged(running.shape, in_transaction));
        connection.record(until.max(running.seen.until), tag, activity, false);
        self.keep_or_release(connection, context);
    }

    pub fn run(&mut self, statement: &mut Statement, context: &mut Context) {
        // The proxy's clock is cached for each turn of an event loop, so neighbours can overlap.
        statement.start =
            statement.start.max(if self.has_spoken { self.last_seen } else { LONG_AGO });
        statement.end = statement.end.max(statement.start);
        if statement.is_delayed && statement.reached_backend() && self.connections.is_empty() {
            let seen = self.listed.as_ref().map(|listed| Sightings {
                waiting_at: listed.waiting_at,
                unattached_at: listed.unattached_at,
                running_at: self.running().map(|running| running.seen.since),
            });
            context.delays.skip_overrun(statement, seen);
        }
        let attached = self.listed_attach(statement, context);
        if statement.reached_backend() {
            self.run_on_backend(statement, attached, context);
        } else if statement.failure == Some(Failure::PoolTimeout) {
            let pool = match (&statement.pool.hostgroup.id, &self.last_pool) {
                (None, Some(last)) => Pool::new(last.hostgroup.clone(), ""),
                _ => statement.pool.clone(),
            };
            let tag = statement.tag.clone().unwrap_or_else(Tag::untagged);
            context.out.timeouts.push(Timeout {
                tag,
                pool,
                time: Window::new(statement.start, statement.end),
            });
        } else if statement.failure.is_none() && statement.command != Command::Prepare {
            self.run_in_proxy(statement, context);
        }
        if self.older.is_waiting() && self.transactions.seen_boundary {
            self.older.give_out(context);
        }
        (self.last_seen, self.has_spoken) = (statement.end, true);
        self.may_be_cached = !statement.reached_backend() && statement.shape.access.is_read();
    }

    /// When snapshots say that the statement got its connection.
    #[inline]
    fn listed_attach(&mut self, statement: &Statement, context: &mut Context) -> Window {
        let mut attached = Window::new(statement.start, statement.end);
        let Some(listed) = &mut self.listed else { return attached };
        attached.since = listed.waiting_at.clamp(attached.since, attached.until);
        match listed.running.take_if(|running| statement.start <= running.seen.until + CLOCK_NOISE)
        {
            Some(running) => {
                attached.until = running.seen.since.clamp(attached.since, attached.until)
            }
            None => self.record_unlogged(LONG_AGO, context),
        }
        attached
    }

    fn run_in_proxy(&mut self, statement: &Statement, context: &mut Context) {
        if statement.shape.text_rules.iter().any(|rule| rule.action == PinAction::Reset) {
            for mut connection in self.connections.drain(..) {
                connection.idle_until(statement.start, NEVER, &context.settings);
                connection.release(Outcome::Rollback, context);
            }
        }
        for &effect in &statement.shape.effects {
            if let Effect::LogBin(is_on) = effect {
                self.log_bin_off =
                    (!is_on).then(|| statement.tag.clone().filter(|tag| !tag.is_filtered_out()));
            }
            let open = self.connections.iter().position(Connection::in_transaction);
            if !self.transactions.answered_by_proxy(effect, open.is_some()) {
                continue;
            }
            context.counts().boundaries += 1;
            let Some(index) = open else { continue };
            // It ended unseen, at some time after its last statement.
            context.counts().unpaired_boundaries += 1;
            context.counts().holds_with_unknown_end += 1;
            let mut connection = self.connections.remove(index);
            connection.end_transaction(Outcome::Unknown, context);
            self.keep_or_release(connection, context);
        }
    }

    fn run_on_backend(&mut self, statement: &Statement, attached: Window, context: &mut Context) {
        let is_first = !self.has_spoken && !self.seen_from_start;
        let was_attached = self.resume_connection(statement, is_first, context);
        if !was_attached {
            self.connections.push(Connection::request(statement, attached, context));
        }
        let Some((connection, others)) = self.connections.split_last_mut() else { return };
        if !self.transactions.seen_boundary {
            self.older.explain(statement, connection, &mut self.transactions, context);
        }
        others.iter_mut().for_each(|other| other.elsewhere += statement.end - statement.start);
        connection.idle_until(statement.start, NEVER, &context.settings);
        self.transactions.run(statement, connection, (was_attached, is_first), context);

        connection.pins.apply(statement, context);
        let is_left_out = || statement.tag.as_ref().is_some_and(Tag::is_filtered_out);
        let setter = self.log_bin_off.as_ref().and_then(Option::as_ref).filter(|_| !is_left_out());
        let tag = setter.or(statement.tag.as_ref());
        connection.pins.keep_if(self.log_bin_off.is_some(), PinCause::SqlLogBin, tag, statement);
        if !connection.is_held() {
            self.connections.pop().into_iter().for_each(|it| it.release(Outcome::Unknown, context));
        } else {
            if !connection.in_transaction() {
                // A statement that ended a transaction has just left in that one's segment.
                let spans = context
                    .out
                    .segments
                    .last()
                    .map(|it| &it.spans)
                    .filter(|_| connection.spans.is_empty());
                let tag = spans
                    .unwrap_or(&connection.spans)
                    .last()
                    .map_or_else(Tag::untagged, |it| it.tag.clone());
                connection.pins.assign(&tag);
            }
            connection.cut(statement.end, context);
        }
        if self.last_pool.as_ref() != Some(&statement.pool) {
            self.last_pool = Some(statement.pool.clone());
        }
        if self.last_tag != statement.tag && statement.tag.is_some() {
            self.last_tag.clone_from(&statement.tag);
        }
    }

    /// Puts the connection that the statement runs on last, and says whether there is one.
    #[inline]
    fn resume_connection(
        &mut self,
        statement: &Statement,
        is_first: bool,
        context: &mut Context,
    ) -> bool {
        let hostgroup = statement.pool.hostgroup.id;
        let Some(index) = self.connections.iter().position(|it| it.pool.hostgroup.id == hostgroup)
        else {
            // The proxy would have answered it, were no transaction left from before the log.
            let is_left =
                is_first && statement.is_bare_end && context.dialect.answers_needless_commit;
            if is_left {
                let since = context.silent_since().min(statement.start);
                let mut connection = Connection::attached(&statement.pool, self.id, since, context);
                let tag = statement.tag.clone().unwrap_or_else(Tag::unseen);
                connection.transaction = Some(Transaction::under_way(Some(tag), since));
                self.connections.push(connection);
            }
            return is_left;
        };
        let connection = &mut self.connections[index];
        let lapse = connection.lapses_at(&context.settings).filter(|at| *at <= statement.start);
        if connection.pool != statement.pool || lapse.is_some() {
            // If another server answered, the connection was lost or reset at some point.
            context.counts().holds_with_unknown_end += u64::from(lapse.is_none());
            connection.idle_until(lapse.unwrap_or(LONG_AGO), NEVER, &context.settings);
            self.connections.remove(index).release(Outcome::Unknown, context);
            return false;
        }
        if std::mem::take(&mut connection.has_lapsed) {
            // The statement ran all the while, so the pool did not get the connection back after all.
            let again = Request::attached(connection.hold, statement.end);
            context.out.changes.push((connection.pool.clone(), PoolChange::Request(again)));
        }
        self.connections[index..].rotate_left(1);
        true
    }

    pub fn keep_or_release(&mut self, connection: Connection, context: &mut Context) {
        if connection.is_held() {
            self.connections.push(connection);
        } else {
            connection.release(Outcome::Unknown, context);
        }
    }

    /// The clock was set by this much.
    pub fn shift(&mut self, by: Micros) {
        self.connections.iter_mut().for_each(|connection| connection.shift(by));
        self.transactions.suspected.iter_mut().for_each(|it| it.shift(by));
        (self.last_seen, self.listed) = (self.last_seen + by, None);
    }
}
