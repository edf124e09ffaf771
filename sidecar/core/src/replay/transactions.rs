//! Decides when a session's transactions begin and end. No log format has a flag for it.

use super::connection::Connection;
use super::context::Context;
use super::inferred::Suspected;
use crate::dialect::PinCause;
use crate::event::{Command, Failure, Statement};
use crate::hold::Outcome;
use crate::saved::Autocommit;
use crate::sql::{Access, Effect};

#[derive(Clone, Debug)]
pub(super) struct Transactions {
    pub autocommit: Autocommit,
    /// It has been seen to begin or end one, so none can be left from before the log.
    pub seen_boundary: bool,
    pub uses_begin: bool,
    pub suspected: Option<Box<Suspected>>,
}

impl Transactions {
    pub fn new(seen_from_start: bool, context: &Context) -> Self {
        let is_on = seen_from_start || !context.dialect.has_autocommit_setting;
        let autocommit = if is_on { Autocommit::On } else { Autocommit::Unknown };
        Self { autocommit, seen_boundary: seen_from_start, uses_begin: false, suspected: None }
    }

    /// Takes in a statement that the proxy answered by itself. Says whether it proves that no
    /// transaction is open: the proxy would have passed it on otherwise.
    pub fn answered_by_proxy(&mut self, effect: Effect, thought_open: bool) -> bool {
        let wrote = self.suspected.as_ref().is_some_and(|it| it.could_open);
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

    /// Runs a statement on its connection. `was_attached` says whether a pin or a transaction had
    /// kept that attached, and `is_first` whether it is the first that the log has of its session.
    pub fn run(
        &mut self,
        statement: &Statement,
        connection: &mut Connection,
        (was_attached, is_first): (bool, bool),
        context: &mut Context,
    ) {
        let effects = effective(statement);
        if !connection.in_transaction() {
            self.suspect(statement, effects, was_attached, is_first);
        }
        // After an error the proxy passes a COMMIT on in any case, so it proves nothing.
        let after_error = connection.pins.has(PinCause::Error);

        // The statement's time goes to the first transaction that it ends, or else to what is open
        // after it.
        let mut is_recorded = false;
        for &effect in effects {
            let Some(outcome) = self.apply(effect, statement, is_recorded, connection, context)
            else {
                continue;
            };
            if !std::mem::replace(&mut is_recorded, true) {
                connection.execute(statement);
            }
            if let Effect::End { .. } | Effect::Autocommit(_) = effect {
                context.counts().boundaries += 1;
                if !(connection.in_transaction()
                    || after_error
                    || statement.shape.is_multi_statement)
                {
                    self.end_hidden(statement, outcome, was_attached, context);
                }
            }
            connection.end_transaction(outcome, context);
            self.pass_boundary();
            if let Effect::End { chain: true, .. } = effect {
                connection.begin(statement, true);
            }
        }
        if !is_recorded {
            connection.execute(statement);
        }

        if statement.shape.access == Access::LockingRead && statement.command != Command::Prepare {
            context.counts().locking_reads += 1;
            context.counts().locking_reads_outside_transactions +=
                u64::from(!connection.in_transaction());
        }
        if connection.in_transaction() {
            self.pass_boundary();
        }
        if statement.failure == Some(Failure::Deadlock) && context.dialect.deadlock_ends_transaction
        {
            connection.end_transaction(Outcome::Rollback, context);
        }
        if context.settings.autocommit_false_is_transaction {
            let is_off = self.runs_without_autocommit(statement, connection, context);
            connection.pins.keep_if(
                is_off,
                PinCause::AutocommitOff,
                statement.tag.as_ref(),
                statement,
            );
        }
    }

    /// Opens a transaction if the effect does. If it ends one, says how.
    fn apply(
        &mut self,
        effect: Effect,
        statement: &Statement,
        is_after_end: bool,
        connection: &mut Connection,
        context: &mut Context,
    ) -> Option<Outcome> {
        match effect {
            Effect::Begin => {
                context.counts().boundaries += 1;
                context.counts().unpaired_boundaries += u64::from(connection.in_transaction());
                if context.dialect.begin_commits {
                    connection.end_transaction(Outcome::Commit, context);
                }
                connection.begin(statement, is_after_end);
                self.uses_begin = true;
                None
            }
            Effect::UseTable => {
                if self.runs_without_autocommit(statement, connection, context) {
                    connection.begin(statement, is_after_end);
                }
                None
            }
            Effect::End { commit: true, .. } | Effect::ImplicitCommit => Some(Outcome::Commit),
            Effect::End { commit: false, .. } => Some(Outcome::Rollback),
            // It commits only what LOCK TABLES opened, with autocommit off.
            Effect::UnlockTables => (connection.pins.has(PinCause::LockTables)
                && self.is_autocommit_off())
            .then_some(Outcome::Commit),
            Effect::Autocommit(on) => {
                let commits = on && self.autocommit != Autocommit::On;
                // If the proxy did not read the SET, it undoes it before the next statement.
                if context.parses_set(statement) || !statement.has_leading_comment {
                    self.autocommit = if on { Autocommit::On } else { Autocommit::Off };
                }
                commits.then_some(Outcome::Commit)
            }
            Effect::LogBin(_) | Effect::Call => None,
        }
    }

    /// The connection has turned out to be in a transaction, which goes on.
    pub fn confirm_suspected(&mut self, connection: &Connection, context: &mut Context) {
        if let Some(suspected) = self.suspected.take().filter(|it| it.pool == connection.pool) {
            suspected.confirm(connection.session, None, true, context);
        }
    }

    fn pass_boundary(&mut self) {
        (self.seen_boundary, self.suspected) = (true, None);
    }

    fn is_autocommit_off(&self) -> bool {
        matches!(self.autocommit, Autocommit::Off | Autocommit::SeemsOff)
    }

    /// The proxy runs plain SELECTs with autocommit on, whatever the session asked for.
    fn runs_without_autocommit(
        &self,
        statement: &Statement,
        connection: &Connection,
        context: &Context,
    ) -> bool {
        let is_exempt = || {
            statement.shape.is_plain_select
                && context.sees_prefix(statement)
                && !context.settings.enforce_autocommit_on_reads
                && !connection.pins.has(PinCause::AutocommitOff)
        };
        self.is_autocommit_off() && !is_exempt()
    }

    /// Keeps track of what would be held if this statement is in a transaction that the log hides.
    fn suspect(
        &mut self,
        statement: &Statement,
        effects: &[Effect],
        was_attached: bool,
        is_first: bool,
    ) {
        if effects == [Effect::Begin] {
            return;
        }
        let can_open = effects.contains(&Effect::UseTable)
            && match self.autocommit {
                Autocommit::On => effects.contains(&Effect::Call),
                Autocommit::Unknown => !statement.shape.is_plain_select,
                // The proxy turns autocommit back on for a SELECT only in the text protocol.
                Autocommit::Off | Autocommit::SeemsOff => statement.command == Command::Execute,
            };
        let may_end = statement.shape.access == Access::None;
        // Before its first boundary, a session may have been in one transaction all along.
        let all_along = !self.seen_boundary && !can_open;
        match &mut self.suspected {
            Some(it) if it.pool == statement.pool && (it.could_open || may_end || all_along) => {
                it.extend(statement, was_attached);
            }
            // A read that went to a replica meanwhile says nothing against it.
            Some(it) if it.could_open && !can_open => {}
            _ if may_end || !(can_open || all_along) => self.suspected = None,
            _ => {
                let is_first_record = is_first && !was_attached;
                self.suspected =
                    Some(Box::new(Suspected::starting_at(statement, can_open, is_first_record)));
            }
        }
    }

    /// A backend was told to end a transaction that the log has not shown.
    fn end_hidden(
        &mut self,
        statement: &Statement,
        outcome: Outcome,
        was_attached: bool,
        context: &mut Context,
    ) {
        let needs_begin =
            self.autocommit == Autocommit::On || (self.uses_begin && !self.is_autocommit_off());
        context.counts().unpaired_boundaries += u64::from(needs_begin && self.seen_boundary);

        let Some(suspected) = self.suspected.take() else { return };
        // The proxy itself answers a bare COMMIT when nothing is open. Any other proves nothing.
        let is_proven =
            statement.is_bare_end && context.dialect.answers_needless_commit && !was_attached;
        let is_likely = !self.seen_boundary
            || (suspected.could_open && !self.is_autocommit_off() && !self.uses_begin);
        if statement.is_bare_end || is_likely {
            if self.autocommit == Autocommit::Unknown && self.seen_boundary && suspected.could_open
            {
                self.autocommit = Autocommit::SeemsOff;
            }
            suspected.confirm(statement.session.id, Some(outcome), is_proven, context);
        }
    }
}

/// The effects that a statement has had.
fn effective(statement: &Statement) -> &[Effect] {
    match (&statement.shape.effects[..], statement.failure) {
        _ if statement.command == Command::Prepare => &[],
        (effects, None) => effects,
        // Which part failed is not logged, but a closing COMMIT has not run.
        ([earlier @ .., Effect::End { .. }], _) if statement.shape.is_multi_statement => earlier,
        (effects, _) if statement.shape.is_multi_statement => effects,
        (_, Some(Failure::Syntax))
        | ([Effect::UseTable], Some(Failure::UnknownName))
        | ([Effect::Begin], _) => &[],
        (effects, _) => effects,
    }
}
