//! One client session: its variables, and the connections attached to it.

mod listed;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::connection::{Connection, Lapsed, OpenHold};
use super::roll_call::CLOCK_NOISE;
use super::transactions::Transactions;
use super::{Books, Call, Running};
use crate::decode::Command;
use crate::settings::Settings;
use crate::sql::Effect;
use crate::study::{Story, Study};
use crate::time::{LONG_AGO, Micros, SECOND};
use crate::totals::{GroupId, Outcome, PinCause};

/// Without an audit log a silent session may be long gone. Unless it speaks again, its holds are
/// charged for at most this much of the silence.
pub(crate) const UNAUDITED_SILENCE: Micros = 60 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum LogBin {
    On,
    /// With the tag of the SET.
    Off(Option<GroupId>),
}

/// Why a session ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Ending {
    /// The audit log shows it.
    Closed,
    /// It is gone, and no log says since when.
    Vanished,
    LogEnded,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Session {
    /// When it last sent a statement, or else connected.
    pub last_seen: Micros,
    pub has_spoken: bool,
    /// The log has all of its statements.
    pub seen_from_start: bool,
    pub closed_at: Option<Micros>,
    /// The latest tag that it has sent.
    pub last_group: Option<GroupId>,
    pub running: Option<Running>,
    /// When the process list last showed it.
    listed_at: Micros,
    /// Its latest statement may have come from the query cache, which the list shows as it does a reset.
    may_be_cached: bool,
    transactions: Transactions,
    log_bin: LogBin,
    connections: SmallVec<[Connection; 1]>,
    lapsed: Option<Lapsed>,
}

impl Session {
    pub fn new(at: Micros, seen_from_start: bool) -> Self {
        Self {
            last_seen: at,
            has_spoken: false,
            seen_from_start,
            closed_at: None,
            last_group: None,
            running: None,
            listed_at: LONG_AGO,
            may_be_cached: false,
            transactions: Transactions::new(seen_from_start),
            log_bin: LogBin::On,
            connections: SmallVec::new(),
            lapsed: None,
        }
    }

    pub fn holds_nothing(&self) -> bool {
        self.connections.is_empty()
    }

    pub fn in_transaction(&self) -> bool {
        self.connections.iter().any(Connection::in_transaction)
    }

    /// The latest time at which it is known to have been connected.
    pub fn last_alive(&self) -> Micros {
        self.last_seen.max(self.listed_at)
    }

    pub fn connection_count(&self) -> usize {
        self.connections.len()
    }

    pub fn open_stories(&self) -> impl Iterator<Item = &Story> {
        self.connections.iter().filter_map(|connection| connection.story.as_deref())
    }

    pub fn stories(&self) -> usize {
        self.open_stories().count()
    }

    pub fn shed_stories(&mut self, study: &mut Study) {
        self.connections.iter_mut().filter_map(|it| it.story.take()).for_each(|it| study.shed(it));
    }

    /// When the proxy ends the session, if it stays silent.
    pub fn limit(&self, settings: &Settings) -> Micros {
        let limits = self.connections.iter().map(|c| c.transaction_limit(self.last_seen, settings));
        limits.fold(self.last_seen + settings.wait_timeout, Micros::min)
    }

    #[inline(always)]
    pub fn next_lapse(&self, settings: &Settings) -> Option<Micros> {
        self.connections.iter().filter_map(|connection| connection.lapses_at(settings)).min()
    }

    /// Until when its holds are charged if nothing more is heard of it by `now`.
    pub fn presumed_until(&self, now: Micros, audited: bool, settings: &Settings) -> Micros {
        let patience = if audited { now } else { self.last_alive() + UNAUDITED_SILENCE };
        self.closed_at.unwrap_or_else(|| now.min(patience).min(self.limit(settings)))
    }

    pub fn open_holds<'a>(
        &'a self,
        id: u64,
        until: Micros,
        settings: &'a Settings,
    ) -> impl Iterator<Item = OpenHold<'a>> + 'a {
        self.connections.iter().map(move |connection| {
            let until = connection.lapses_at(settings).map_or(until, |at| at.min(until));
            connection.open_hold(id, until)
        })
    }

    /// Releases the connections whose pins have timed out by `now`.
    pub fn lapse(&mut self, now: Micros, audited: bool, books: &mut Books) {
        while let Some((index, at)) = self.connections.iter().enumerate().find_map(|(index, c)| {
            c.lapses_at(&books.settings).filter(|&at| at <= now).map(|at| (index, at))
        }) {
            let connection = self.connections.remove(index);
            if !audited {
                let time = books.totals.window(connection.pool).overlap(self.last_seen, at);
                books.totals.tally(connection.holder(), connection.pool).unconfirmed += time;
            }
            self.lapsed = connection.lapse(at, books);
        }
    }

    pub fn end(mut self, at: Micros, ending: Ending, books: &mut Books) {
        if let Some(lapsed) = self.lapsed.take().filter(|_| ending == Ending::Closed) {
            lapsed.refund(at, books);
        }
        self.lapse(at, true, books);
        self.end_unlogged(at, books);
        let last_alive = self.last_alive();
        for mut connection in self.connections {
            let window = books.totals.window(connection.pool);
            let tail = window.overlap(connection.idle_since().max(last_alive), at);
            connection.idle_until(at, books);
            if ending == Ending::Closed {
                connection.end_transaction(Outcome::Abandoned, books);
            } else if connection.holder() != GroupId::FILTERED_OUT
                && (tail > 0 || window.contains(at))
            {
                books.totals.tally(connection.holder(), connection.pool).unconfirmed += tail;
                let seen = &mut books.totals.observations;
                seen.holds_open_at_end += u64::from(ending == Ending::LogEnded);
                seen.holds_with_unknown_end += u64::from(ending == Ending::Vanished);
            }
            connection.release(books);
        }
    }

    pub fn call(&mut self, call: &mut Call, books: &mut Books) {
        // The proxy's clock is cached per event loop, so neighbours can overlap a little.
        call.start = call.start.max(if self.has_spoken { self.last_seen } else { LONG_AGO });
        call.end = call.end.max(call.start);
        if let Some(lapsed) = self.lapsed.take_if(|lapsed| Some(lapsed.hostgroup) == call.hostgroup)
        {
            lapsed.refund(call.start, books);
        }
        if self.next_lapse(&books.settings).is_some_and(|at| at <= call.start) {
            self.lapse(call.start, true, books);
        }
        match call.hostgroup {
            Some(hostgroup) => self.call_backend(call, hostgroup, books),
            None if call.pool_timeout => books.ledger.time_out(call, &mut books.totals),
            None if call.errno == 0 && call.command == Command::Query => {
                self.call_proxy(call, books)
            }
            None => {}
        }
        (self.last_seen, self.has_spoken) = (call.end, true);
        self.may_be_cached = call.hostgroup.is_none() && call.shape.access.is_read();
        self.last_group = call.group.or(self.last_group);
        // Unless this is the statement that was seen running.
        self.running = self.running.filter(|running| call.start > running.last_seen + CLOCK_NOISE);
        self.end_unlogged(LONG_AGO, books);
    }

    /// A statement that the proxy answered by itself.
    fn call_proxy(&mut self, call: &Call, books: &mut Books) {
        for &effect in &call.shape.effects {
            if let Effect::LogBin(on) = effect {
                let group = call.group.filter(|&group| group != GroupId::FILTERED_OUT);
                self.log_bin = if on { LogBin::On } else { LogBin::Off(group) };
            }
            let open = self.connections.iter().position(Connection::in_transaction);
            if !self.transactions.answered_by_proxy(effect, open.is_some()) {
                continue;
            }
            let seen = &mut books.totals.observations;
            seen.boundaries += 1;
            let Some(index) = open else { continue };
            // It ended unseen, at some time after its last statement.
            seen.unpaired_boundaries += 1;
            seen.holds_with_unknown_end += 1;
            self.connections[index].end_transaction(Outcome::Unknown, books);
            if !self.connections[index].is_held() {
                self.connections.remove(index).release(books);
            }
        }
    }

    fn call_backend(&mut self, call: &Call, hostgroup: u32, books: &mut Books) {
        let was_attached = self.resume_connection(call, hostgroup, books);
        if !was_attached {
            self.connections.push(Connection::attach(call, hostgroup, books));
        }
        let Some((connection, others)) = self.connections.split_last_mut() else { return };
        let others = others.iter_mut().filter(|other| other.in_transaction());
        others.filter_map(|other| other.story.as_mut()).for_each(|story| story.ran_elsewhere(call));
        connection.open_story(call, was_attached, books);
        connection.idle_until(call.start, books);
        self.transactions.run(call, connection, was_attached, books);

        connection.pins.apply(call, hostgroup, &books.settings);
        let setter = match self.log_bin {
            LogBin::Off(group) if call.group != Some(GroupId::FILTERED_OUT) => group,
            _ => None,
        };
        let is_off = self.log_bin != LogBin::On;
        connection.pins.keep_if(is_off, PinCause::LogBinOff, setter.or(call.group));
        connection.pins.sign(call);
        if !connection.in_transaction() {
            connection.pins.assign(connection.last_charged());
        }
        if !connection.is_held()
            && let Some(connection) = self.connections.pop()
        {
            connection.release(books);
        }
    }

    /// Puts the connection that the call runs on last, and says whether there is one.
    fn resume_connection(&mut self, call: &Call, hostgroup: u32, books: &mut Books) -> bool {
        let Some(index) = self.connections.iter().position(|held| held.hostgroup == hostgroup)
        else {
            return false;
        };
        if self.connections[index].pool == call.pool {
            (index + 1..self.connections.len()).for_each(|at| self.connections.swap(at - 1, at));
            return true;
        }
        // Another server answered, so the connection was lost or reset at some point.
        books.totals.observations.holds_with_unknown_end += 1;
        self.connections.remove(index).release(books);
        false
    }
}
