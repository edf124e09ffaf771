//! The reasons for which a connection stays attached without a transaction.

use std::rc::Rc;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::Call;
use crate::decode::Command;
use crate::settings::Settings;
use crate::sql::{Effect, Shape, TextPin};
use crate::study::Sql;
use crate::time::{MILLISECOND, Micros};
use crate::totals::{GroupId, PinCause};

/// A busy worker looks for expired timers once a second, so on average this late.
const TIMER_LATENESS: Micros = 500 * MILLISECOND;

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Pin {
    cause: PinCause,
    /// `None` if the statement had no tag, until it is known whose transaction it was in.
    group: Option<GroupId>,
    /// The statement that caused it, and whether that is the one being taken in.
    #[serde(skip)]
    by: Option<Rc<Shape>>,
    #[serde(skip)]
    is_new: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Pins {
    /// Oldest first, one for each cause.
    active: SmallVec<[Pin; 2]>,
    /// Statements to come before an insert id stops pinning.
    insert_countdown: u32,
}

/// Whether the proxy's tests for how a statement begins can succeed on this one.
pub(super) fn sees_prefix(call: &Call, settings: &Settings) -> bool {
    !call.leading_comment || (settings.query_digests && !settings.query_digests_keep_comment)
}

/// Whether the proxy parses this call as a SET, which it does on the digest text.
pub(super) fn parses_set(call: &Call, settings: &Settings) -> bool {
    let is_set = call.shape.is_set && call.command == Command::Query;
    is_set && settings.query_digests && sees_prefix(call, settings)
}

impl Pins {
    /// The pin that is blamed. Among permanent ones that is the first, which made the rest moot.
    pub fn blamed(&self) -> Option<(PinCause, GroupId)> {
        let permanent = self.active.iter().find(|pin| pin.cause.is_permanent());
        let pin = permanent.or_else(|| self.active.iter().min_by_key(|pin| pin.cause))?;
        Some((pin.cause, pin.group.unwrap_or(GroupId::UNTAGGED)))
    }

    /// The statement that caused this pin.
    pub fn culprit(&self, cause: PinCause) -> Option<Sql> {
        let shape = self.active.iter().find(|pin| pin.cause == cause)?.by.clone()?;
        Some(Sql::new(shape, cause == PinCause::Prepare))
    }

    /// Puts the pins that have just been added down to `call`.
    pub fn sign(&mut self, call: &Call) {
        for pin in self.active.iter_mut().filter(|pin| pin.is_new) {
            (pin.by, pin.is_new) = (Some(Rc::clone(&call.shape)), false);
        }
    }

    pub fn has(&self, cause: PinCause) -> bool {
        self.active.iter().any(|pin| pin.cause == cause)
    }

    /// Adds the pin, unless it is there already, or removes it.
    #[inline]
    pub fn keep_if(&mut self, holds: bool, cause: PinCause, group: Option<GroupId>) {
        if holds != self.has(cause) {
            self.toggle(holds, cause, group);
        }
    }

    fn toggle(&mut self, holds: bool, cause: PinCause, group: Option<GroupId>) {
        match holds {
            true => self.active.push(Pin { cause, group, by: None, is_new: true }),
            false => self.active.retain(|pin| pin.cause != cause),
        }
    }

    /// Gives the pins that untagged statements caused to the owner of their transaction.
    pub fn assign(&mut self, owner: GroupId) {
        for pin in &mut self.active {
            pin.group.get_or_insert(owner);
        }
    }

    /// After how much idleness the proxy takes the connection back, if it ever does.
    pub fn timeout(&self, settings: &Settings) -> Option<Micros> {
        let mut timeout = 0;
        for pin in &self.active {
            timeout = timeout.max(match pin.cause {
                PinCause::AutoIncrement if settings.auto_increment_delay_multiplex_timeout > 0 => {
                    settings.auto_increment_delay_multiplex_timeout
                }
                PinCause::MultiplexDelay => settings.connection_delay_multiplex,
                PinCause::Prepare => 0,
                _ => return None,
            });
        }
        (timeout > 0).then_some(timeout + TIMER_LATENESS)
    }

    /// Applies a call that ran on the connection.
    pub fn apply(&mut self, call: &Call, hostgroup: u32, settings: &Settings) {
        self.keep_if(!settings.multiplexes(hostgroup), PinCause::MultiplexingOff, call.group);
        if settings.query_digests {
            self.apply_text(call, settings);
        }

        self.insert_countdown = self.insert_countdown.saturating_sub(1);
        let is_plain = !call.insert_id && call.errno == 0 && call.command != Command::Prepare;
        if is_plain && self.active.is_empty() && settings.connection_delay_multiplex <= 0 {
            return;
        }
        if call.insert_id && call.shape.ends_in_write && call.errno == 0 {
            self.insert_countdown = settings.auto_increment_delay_multiplex;
            self.renew(self.insert_countdown > 0, PinCause::AutoIncrement, call);
        } else if self.insert_countdown == 0 {
            self.keep_if(false, PinCause::AutoIncrement, None);
        }

        // After a server's error the proxy cannot tell whether a transaction is open.
        self.renew(matches!(call.errno, 1000..2000 | 3000..4000), PinCause::Error, call);
        let prepared = call.command == Command::Prepare && !call.shape.has_parameters;
        self.renew(prepared, PinCause::Prepare, call);
        self.renew(settings.connection_delay_multiplex > 0, PinCause::MultiplexDelay, call);
    }

    fn apply_text(&mut self, call: &Call, settings: &Settings) {
        let (shape, sees_prefix) = (&call.shape, sees_prefix(call, settings));
        for pin in shape.pins.iter().filter(|pin| sees_prefix || !pin.is_prefix()) {
            let cause = match pin {
                TextPin::LockTables => PinCause::LockTables,
                TextPin::TemporaryTable => PinCause::TemporaryTable,
                TextPin::TextPrepare => PinCause::TextPrepare,
                TextPin::GetLock => PinCause::GetLock,
                TextPin::FoundRows => PinCause::FoundRows,
            };
            self.keep_if(true, cause, call.group);
        }
        if sees_prefix && shape.effects.first() == Some(&Effect::UnlockTables) {
            self.keep_if(false, PinCause::LockTables, None);
        }

        if shape.is_excused {
            return;
        }
        if shape.is_set && sees_prefix && settings.set_query_lock_on_hostgroup {
            // A SET that the proxy can track is answered without a backend.
            if parses_set(call, settings) && !shape.only_sets_autocommit {
                self.keep_if(true, PinCause::UntrackedSet, call.group);
            }
        } else if shape.has_at_sign && !(shape.selects_kept_variables && sees_prefix) {
            self.keep_if(true, PinCause::Variable, call.group);
        }
    }

    /// For a pin that each statement decides anew, and that is the latest one's doing.
    fn renew(&mut self, holds: bool, cause: PinCause, call: &Call) {
        self.keep_if(false, cause, None);
        self.keep_if(holds, cause, call.group);
    }
}
