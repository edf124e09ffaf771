//! One client session: its variables, and the connections attached to it.

use smallvec::SmallVec;

use super::connection::{Connection, DEADLOCK, Lapsed, OpenHold};
use super::pins::{parses_set, sees_prefix};
use super::unseen::Unseen;
use super::{Books, Call};
use crate::decode::Command;
use crate::settings::Settings;
use crate::sql::{Access, Effect};
use crate::time::{LONG_AGO, Micros, SECOND};
use crate::totals::{GroupId, Outcome, PinCause};

/// Without an audit log a silent session may be long gone. Unless it speaks again, its holds are
/// charged for at most this much of the silence.
pub(crate) const UNAUDITED_SILENCE: Micros = 60 * SECOND;

/// Errors that a statement gets before it can do anything: syntax, unknown column or table.
const REJECTED: [u32; 3] = [1064, 1054, 1146];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Autocommit {
    On,
    Off,
    /// The session is older than the log.
    Unknown,
    /// Unknown at first, but it has committed work that no BEGIN opened.
    SeemsOff,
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

#[derive(Debug)]
pub(super) struct Session {
    /// When it last sent a statement, or else connected.
    pub last_seen: Micros,
    pub has_spoken: bool,
    /// The log has all of its statements.
    pub seen_from_start: bool,
    pub closed_at: Option<Micros>,
    autocommit: Autocommit,
    /// It has been seen outside a transaction, so one cannot be left from before the log.
    seen_boundary: bool,
    uses_begin: bool,
    /// While `sql_log_bin` is 0, the tag of the SET.
    log_bin_off: Option<Option<GroupId>>,
    connections: SmallVec<[Connection; 1]>,
    lapsed: Option<Lapsed>,
    unseen: Option<Unseen>,
}

impl Session {
    pub fn new(at: Micros, seen_from_start: bool) -> Self {
        Self {
            last_seen: at,
            has_spoken: false,
            seen_from_start,
            closed_at: None,
            autocommit: if seen_from_start { Autocommit::On } else { Autocommit::Unknown },
            seen_boundary: seen_from_start,
            uses_begin: false,
            log_bin_off: None,
            connections: SmallVec::new(),
            lapsed: None,
            unseen: None,
        }
    }

    pub fn holds_nothing(&self) -> bool {
        self.connections.is_empty()
    }

    pub fn in_transaction(&self) -> bool {
        self.connections.iter().any(Connection::in_transaction)
    }

    /// When the proxy ends the session, if it stays silent.
    pub fn limit(&self, settings: &Settings) -> Micros {
        let limits = self.connections.iter().map(|c| c.transaction_limit(self.last_seen, settings));
        limits.fold(self.last_seen + settings.wait_timeout, Micros::min)
    }

    pub fn next_lapse(&self, settings: &Settings) -> Option<Micros> {
        self.connections.iter().filter_map(|connection| connection.lapses_at(settings)).min()
    }

    /// Until when its holds are charged if nothing more is heard of it by `now`.
    pub fn presumed_until(&self, now: Micros, audited: bool, settings: &Settings) -> Micros {
        let patience = if audited { now } else { self.last_seen + UNAUDITED_SILENCE };
        self.closed_at.unwrap_or_else(|| now.min(patience).min(self.limit(settings)))
    }

    pub fn open_holds<'a>(
        &'a self,
        until: Micros,
        settings: &'a Settings,
    ) -> impl Iterator<Item = OpenHold> + 'a {
        self.connections.iter().map(move |connection| {
            connection.open_hold(connection.lapses_at(settings).map_or(until, |at| at.min(until)))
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
        if let Some(lapsed) = self.lapsed.filter(|_| ending == Ending::Closed) {
            lapsed.refund(at, books);
        }
        self.lapse(at, true, books);
        for mut connection in self.connections {
            let window = books.totals.window(connection.pool);
            let tail = window.overlap(connection.idle_since().max(self.last_seen), at);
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
        self.lapse(call.start, true, books);
        match call.hostgroup {
            Some(hostgroup) => self.call_backend(call, hostgroup, books),
            None if call.pool_timeout => books.ledger.time_out(call, &mut books.totals),
            None if call.errno == 0 && call.command == Command::Query => {
                self.call_proxy(call, books)
            }
            None => {}
        }
        (self.last_seen, self.has_spoken) = (call.end, true);
    }

    /// A statement that the proxy answered by itself.
    fn call_proxy(&mut self, call: &Call, books: &mut Books) {
        for effect in &call.shape.effects {
            match *effect {
                // The proxy passes these on whenever a transaction is open.
                Effect::Commit { .. } | Effect::Rollback { .. } => {
                    books.totals.observations.boundaries += 1;
                    let wrote = self.unseen.as_ref().is_some_and(|unseen| unseen.anchored);
                    let was_open = self.deny_transaction(books);
                    match self.autocommit {
                        Autocommit::Unknown if wrote => self.autocommit = Autocommit::On,
                        Autocommit::SeemsOff if was_open => self.autocommit = Autocommit::Unknown,
                        _ => {}
                    }
                }
                Effect::Autocommit(true) => {
                    if self.autocommit == Autocommit::Off {
                        self.deny_transaction(books);
                    }
                    self.autocommit = Autocommit::On;
                }
                Effect::Autocommit(false) => self.autocommit = Autocommit::Off,
                Effect::LogBin(on) => {
                    let group = call.group.filter(|&group| group != GroupId::FILTERED_OUT);
                    self.log_bin_off = (!on).then_some(group);
                }
                _ => {}
            }
        }
    }

    /// Takes in proof that no transaction is open, and says whether one was thought to be.
    fn deny_transaction(&mut self, books: &mut Books) -> bool {
        (self.seen_boundary, self.unseen) = (true, None);
        let Some(index) = self.connections.iter().position(Connection::in_transaction) else {
            return false;
        };
        books.totals.observations.unpaired_boundaries += 1;
        books.totals.observations.holds_with_unknown_end += 1;
        self.connections[index].end_transaction(Outcome::Unknown, books);
        if !self.connections[index].is_held() {
            self.connections.remove(index).release(books);
        }
        true
    }

    fn call_backend(&mut self, call: &Call, hostgroup: u32, books: &mut Books) {
        let attached = self.take_connection(call, hostgroup, books);
        let was_attached = attached.is_some();
        let mut connection = attached.unwrap_or_else(|| Connection::attach(call, hostgroup, books));
        connection.idle_until(call.start, books);
        if !connection.in_transaction() {
            self.suspect(call, was_attached, books);
        }
        let had_error = connection.pins.has(PinCause::Error);
        let had_locked_tables = connection.pins.has(PinCause::LockTables);
        connection.pins.apply(call, hostgroup, &books.settings);
        self.run(call, &mut connection, Before { had_error, had_locked_tables }, books);

        let pins = &mut connection.pins;
        let own_if_filtered = |group: Option<GroupId>| match call.group {
            Some(GroupId::FILTERED_OUT) => call.group,
            own => group.or(own),
        };
        pins.keep_if(
            self.log_bin_off.is_some(),
            PinCause::LogBinOff,
            own_if_filtered(self.log_bin_off.flatten()),
        );
        if !connection.in_transaction() {
            connection.pins.assign(GroupId::UNTAGGED);
        }
        if connection.is_held() {
            self.connections.push(connection);
        } else {
            connection.release(books);
        }
    }

    fn take_connection(
        &mut self,
        call: &Call,
        hostgroup: u32,
        books: &mut Books,
    ) -> Option<Connection> {
        let index = self.connections.iter().position(|c| c.hostgroup == hostgroup)?;
        let connection = self.connections.remove(index);
        if connection.pool == call.pool {
            return Some(connection);
        }
        // Another server answered, so the connection was lost or reset at some point.
        books.totals.observations.holds_with_unknown_end += 1;
        connection.release(books);
        None
    }

    /// Keeps track of what would be held if this call is in a transaction that the log hides.
    fn suspect(&mut self, call: &Call, was_attached: bool, books: &mut Books) {
        let effects = &call.shape.effects;
        let uses_table = call.command != Command::Prepare && effects.contains(&Effect::UseTable);
        let can_open = uses_table
            && match self.autocommit {
                Autocommit::On => effects.contains(&Effect::Call),
                Autocommit::Unknown => !call.shape.is_plain_select,
                // The proxy turns autocommit back on for a SELECT only in the text protocol.
                Autocommit::Off | Autocommit::SeemsOff => call.command == Command::Execute,
            };
        let may_prove = call.shape.access == Access::None;
        match &mut self.unseen {
            Some(unseen)
                if unseen.is_in(call.pool)
                    && (unseen.anchored || may_prove || !(self.seen_boundary || can_open)) =>
            {
                unseen.extend(call, was_attached, books);
            }
            // A read that went to a replica meanwhile says nothing against it.
            Some(unseen) if unseen.anchored && !can_open => {}
            _ if may_prove => self.unseen = None,
            _ => self.unseen = Some(Unseen::starting_at(call, can_open)),
        }
    }

    /// Applies the call's statements in turn, and charges its time once: to the transaction that
    /// its first statement ends or is in, or else the one that it opens.
    fn run(&mut self, call: &Call, connection: &mut Connection, before: Before, books: &mut Books) {
        let mut effects = &call.shape.effects[..];
        if call.command == Command::Prepare || REJECTED.contains(&call.errno) {
            effects = &[];
        } else if call.errno != 0 && call.shape.is_multi_statement {
            // Which part failed is not logged, but a closing COMMIT has hardly run.
            effects = effects.split_last().map_or(effects, |(_, earlier)| earlier);
        }
        let mut charged = false;
        for &effect in effects {
            let at = if charged { call.end } else { call.start };
            let ends = match effect {
                Effect::Begin if call.errno == 0 => {
                    let seen = &mut books.totals.observations;
                    seen.boundaries += 1;
                    seen.unpaired_boundaries += u64::from(connection.in_transaction());
                    connection.end_transaction(Outcome::Commit, books);
                    connection.begin(at, call.group);
                    self.uses_begin = true;
                    None
                }
                Effect::UseTable if self.runs_without_autocommit(call, connection, books) => {
                    connection.begin(at, call.group);
                    None
                }
                Effect::Commit { .. } => Some(Outcome::Commit),
                Effect::Rollback { .. } => Some(Outcome::Rollback),
                Effect::ImplicitCommit => Some(Outcome::Commit),
                Effect::UnlockTables if before.had_locked_tables && !self.uses_begin => {
                    Some(Outcome::Commit)
                }
                Effect::Autocommit(on) => self.set_autocommit(on, call, connection, books),
                Effect::LogBin(_)
                | Effect::Begin
                | Effect::UseTable
                | Effect::Call
                | Effect::UnlockTables => None,
            };
            let Some(outcome) = ends else { continue };
            if !std::mem::replace(&mut charged, true) {
                connection.execute(call, books);
            }
            if let Effect::Commit { .. } | Effect::Rollback { .. } | Effect::Autocommit(_) = effect
            {
                books.totals.observations.boundaries += 1;
                if !connection.in_transaction() && !before.had_error {
                    self.end_unseen_transaction(call, outcome, books);
                }
            }
            connection.end_transaction(outcome, books);
            (self.seen_boundary, self.unseen) = (true, None);
            if let Effect::Commit { chain: true } | Effect::Rollback { chain: true } = effect {
                connection.begin(call.end, call.group);
            }
        }
        if !charged {
            connection.execute(call, books);
        }
        if call.shape.access == Access::LockingRead && call.command != Command::Prepare {
            let seen = &mut books.totals.observations;
            seen.locking_reads += 1;
            seen.locking_reads_outside_transactions += u64::from(!connection.in_transaction());
        }
        if call.errno == DEADLOCK {
            connection.end_transaction(Outcome::Rollback, books);
        }
        if connection.in_transaction() {
            (self.seen_boundary, self.unseen) = (true, None);
        }
        if books.settings.autocommit_false_is_transaction {
            let off = self.runs_without_autocommit(call, connection, books);
            connection.pins.keep_if(off, PinCause::AutocommitOff, call.group);
        }
    }

    /// The proxy runs plain SELECTs with autocommit on, whatever the session asked for.
    fn runs_without_autocommit(&self, call: &Call, connection: &Connection, books: &Books) -> bool {
        let excused = call.shape.is_plain_select
            && sees_prefix(call, &books.settings)
            && !books.settings.enforce_autocommit_on_reads
            && !connection.pins.has(PinCause::AutocommitOff);
        matches!(self.autocommit, Autocommit::Off | Autocommit::SeemsOff) && !excused
    }

    /// A `SET autocommit` that reached a backend. Says how it ends the transaction, if it does.
    fn set_autocommit(
        &mut self,
        on: bool,
        call: &Call,
        connection: &Connection,
        books: &Books,
    ) -> Option<Outcome> {
        // Where the proxy did not read the SET, it undoes it before the next statement.
        let locked = connection.pins.has(PinCause::UntrackedSet);
        let noticed = locked || parses_set(call, &books.settings) || !call.leading_comment;
        let commits = on && self.autocommit != Autocommit::On;
        if noticed {
            self.autocommit = if on { Autocommit::On } else { Autocommit::Off };
        }
        commits.then_some(Outcome::Commit)
    }

    /// A backend was told to end a transaction that the log has not shown.
    fn end_unseen_transaction(&mut self, call: &Call, outcome: Outcome, books: &mut Books) {
        if call.shape.is_multi_statement {
            return;
        }
        let autocommit_off = matches!(self.autocommit, Autocommit::Off | Autocommit::SeemsOff);
        let had_begun = self.seen_boundary && (self.uses_begin || self.seen_from_start);
        books.totals.observations.unpaired_boundaries += u64::from(had_begun && !autocommit_off);

        let Some(unseen) = self.unseen.take() else { return };
        // The proxy itself answers a bare COMMIT when nothing is open. Any other may be idle talk.
        let likely =
            !self.seen_boundary || (unseen.anchored && !autocommit_off && !self.uses_begin);
        if call.bare_boundary || likely {
            if self.autocommit == Autocommit::Unknown && self.seen_boundary && unseen.anchored {
                self.autocommit = Autocommit::SeemsOff;
            }
            unseen.confirm(outcome, books);
        }
    }
}

/// The connection's pins before a call changed them.
#[derive(Clone, Copy)]
struct Before {
    had_error: bool,
    had_locked_tables: bool,
}
