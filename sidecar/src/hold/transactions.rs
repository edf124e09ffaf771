//! Decides when a session's transactions begin and end. No log format has a flag for it.

use serde::{Deserialize, Serialize};

use super::connection::{Connection, DEADLOCK};
use super::pins::{parses_set, sees_prefix};
use super::unseen::Unseen;
use super::{Books, Call};
use crate::decode::Command;
use crate::settings::Settings;
use crate::sql::{Access, Effect};
use crate::totals::{Outcome, PinCause};

const SYNTAX_ERROR: u32 = 1064;
/// An unknown column or table, found before a transaction is opened.
const UNKNOWN_NAME: [u32; 2] = [1054, 1146];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Autocommit {
    On,
    Off,
    /// The session is older than the log.
    Unknown,
    /// Unknown at first, but it has committed work that no BEGIN opened.
    SeemsOff,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Transactions {
    autocommit: Autocommit,
    /// It has been seen to begin or end one, so none can be left from before the log.
    seen_boundary: bool,
    uses_begin: bool,
    unseen: Option<Unseen>,
}

impl Transactions {
    pub fn new(seen_from_start: bool) -> Self {
        let autocommit = if seen_from_start { Autocommit::On } else { Autocommit::Unknown };
        Self { autocommit, seen_boundary: seen_from_start, uses_begin: false, unseen: None }
    }

    /// Takes in a statement that the proxy answered by itself. Says whether it proves that no
    /// transaction is open: the proxy would have passed it on otherwise.
    pub fn answered_by_proxy(&mut self, effect: Effect, thought_open: bool) -> bool {
        let wrote = self.unseen.as_ref().is_some_and(|unseen| unseen.anchored);
        let (proof, autocommit) = match (effect, self.autocommit) {
            (Effect::End { .. }, Autocommit::Unknown) if wrote => (true, Autocommit::On),
            (Effect::End { .. }, Autocommit::SeemsOff) if thought_open => {
                (true, Autocommit::Unknown)
            }
            (Effect::End { .. }, unchanged) => (true, unchanged),
            (Effect::Autocommit(true), before) => (before == Autocommit::Off, Autocommit::On),
            (Effect::Autocommit(false), _) => (false, Autocommit::Off),
            (_, unchanged) => (false, unchanged),
        };
        self.autocommit = autocommit;
        if proof {
            self.pass_boundary();
        }
        proof
    }

    /// Runs a call on its connection. `was_attached` says whether a pin or a transaction had kept
    /// that attached.
    pub fn run(
        &mut self,
        call: &Call,
        connection: &mut Connection,
        was_attached: bool,
        books: &mut Books,
    ) {
        if !connection.in_transaction() {
            self.suspect(call, was_attached, books);
        }
        // After an error the proxy passes a COMMIT on in any case, so it proves nothing.
        let after_error = connection.pins.has(PinCause::Error);

        // The call's time goes to the first transaction that it ends, or else to what is open
        // after it.
        let mut charged = false;
        for &effect in effective(call) {
            let Some(outcome) = self.apply(effect, call, charged, connection, books) else {
                continue;
            };
            if !std::mem::replace(&mut charged, true) {
                connection.execute(call, books);
            }
            if let Effect::End { .. } | Effect::Autocommit(_) = effect {
                books.totals.observations.boundaries += 1;
                if !(connection.in_transaction() || after_error || call.shape.is_multi_statement) {
                    self.end_unseen(call, outcome, books);
                }
            }
            connection.end_transaction(outcome, books);
            self.pass_boundary();
            if let Effect::End { chain: true, .. } = effect {
                connection.begin(call, true);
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
        if connection.in_transaction() {
            self.pass_boundary();
        }
        if call.errno == DEADLOCK {
            connection.end_transaction(Outcome::Rollback, books);
        }
        if books.settings.autocommit_false_is_transaction {
            let off = self.runs_without_autocommit(call, connection, &books.settings);
            connection.pins.keep_if(off, PinCause::AutocommitOff, call.group);
        }
    }

    /// Opens a transaction if the effect does. If it ends one, says how.
    fn apply(
        &mut self,
        effect: Effect,
        call: &Call,
        charged: bool,
        connection: &mut Connection,
        books: &mut Books,
    ) -> Option<Outcome> {
        match effect {
            Effect::Begin => {
                let seen = &mut books.totals.observations;
                seen.boundaries += 1;
                seen.unpaired_boundaries += u64::from(connection.in_transaction());
                connection.end_transaction(Outcome::Commit, books);
                connection.begin(call, charged);
                self.uses_begin = true;
                None
            }
            Effect::UseTable => {
                if self.runs_without_autocommit(call, connection, &books.settings) {
                    connection.begin(call, charged);
                }
                None
            }
            Effect::End { commit: true, .. } | Effect::ImplicitCommit => Some(Outcome::Commit),
            Effect::End { commit: false, .. } => Some(Outcome::Rollback),
            // It commits only what LOCK TABLES opened, with autocommit off.
            Effect::UnlockTables => {
                let locked = connection.pins.has(PinCause::LockTables);
                (locked && self.is_autocommit_off()).then_some(Outcome::Commit)
            }
            Effect::Autocommit(on) => {
                let commits = on && self.autocommit != Autocommit::On;
                // If the proxy did not read the SET, it undoes it before the next statement.
                if parses_set(call, &books.settings) || !call.leading_comment {
                    self.autocommit = if on { Autocommit::On } else { Autocommit::Off };
                }
                commits.then_some(Outcome::Commit)
            }
            Effect::LogBin(_) | Effect::Call => None,
        }
    }

    fn pass_boundary(&mut self) {
        (self.seen_boundary, self.unseen) = (true, None);
    }

    fn is_autocommit_off(&self) -> bool {
        matches!(self.autocommit, Autocommit::Off | Autocommit::SeemsOff)
    }

    /// The proxy runs plain SELECTs with autocommit on, whatever the session asked for.
    fn runs_without_autocommit(
        &self,
        call: &Call,
        connection: &Connection,
        settings: &Settings,
    ) -> bool {
        let excused = call.shape.is_plain_select
            && sees_prefix(call, settings)
            && !settings.enforce_autocommit_on_reads
            && !connection.pins.has(PinCause::AutocommitOff);
        self.is_autocommit_off() && !excused
    }

    /// Keeps track of what would be held if this call is in a transaction that the log hides.
    fn suspect(&mut self, call: &Call, was_attached: bool, books: &Books) {
        let effects = effective(call);
        if effects == [Effect::Begin] {
            return;
        }
        let can_open = effects.contains(&Effect::UseTable)
            && match self.autocommit {
                Autocommit::On => effects.contains(&Effect::Call),
                Autocommit::Unknown => !call.shape.is_plain_select,
                // The proxy turns autocommit back on for a SELECT only in the text protocol.
                Autocommit::Off | Autocommit::SeemsOff => call.command == Command::Execute,
            };
        let may_end = call.shape.access == Access::None;
        // Before its first boundary, a session may have been in one transaction all along.
        let all_along = !self.seen_boundary && !can_open;
        match &mut self.unseen {
            Some(unseen)
                if unseen.is_in(call.pool) && (unseen.anchored || may_end || all_along) =>
            {
                unseen.extend(call, was_attached, books);
            }
            // A read that went to a replica meanwhile says nothing against it.
            Some(unseen) if unseen.anchored && !can_open => {}
            _ if may_end => self.unseen = None,
            _ => self.unseen = Some(Unseen::starting_at(call, can_open)),
        }
    }

    /// A backend was told to end a transaction that the log has not shown.
    fn end_unseen(&mut self, call: &Call, outcome: Outcome, books: &mut Books) {
        let needs_begin =
            self.autocommit == Autocommit::On || (self.uses_begin && !self.is_autocommit_off());
        books.totals.observations.unpaired_boundaries +=
            u64::from(needs_begin && self.seen_boundary);

        let Some(unseen) = self.unseen.take() else { return };
        // The proxy itself answers a bare COMMIT when nothing is open. Any other proves nothing.
        let likely = !self.seen_boundary
            || (unseen.anchored && !self.is_autocommit_off() && !self.uses_begin);
        if call.bare_boundary || likely {
            if self.autocommit == Autocommit::Unknown && self.seen_boundary && unseen.anchored {
                self.autocommit = Autocommit::SeemsOff;
            }
            unseen.confirm(outcome, books);
        }
    }
}

/// The effects that a call has had.
fn effective(call: &Call) -> &[Effect] {
    match &call.shape.effects[..] {
        _ if call.command == Command::Prepare => &[],
        effects if call.errno == 0 => effects,
        // Which part failed is not logged, but a closing COMMIT has not run.
        [earlier @ .., Effect::End { .. }] if call.shape.is_multi_statement => earlier,
        effects if call.shape.is_multi_statement => effects,
        _ if call.errno == SYNTAX_ERROR => &[],
        [Effect::UseTable] if UNKNOWN_NAME.contains(&call.errno) => &[],
        [Effect::Begin] => &[],
        effects => effects,
    }
}
