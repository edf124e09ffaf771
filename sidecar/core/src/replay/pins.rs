//! How statements pin a connection and lift its pins, by the dialect's rules.

use std::rc::Rc;

use super::context::Context;
use crate::dialect::{PinAction, PinCause, TextTest};
use crate::event::{Command, Multiplex, Statement};
use crate::hold::{Pin, Pins};
use crate::settings::Settings;
use crate::tag::Tag;
use crate::time::{MILLISECOND, Micros};

/// A busy worker looks for expired timers once a second, so on average this late.
const TIMER_LATENESS: Micros = 500 * MILLISECOND;
/// A connection remembers so many different statements that pin it by a variable or a SET.
const MOST_STATEMENTS: usize = 16;

/// The pins of one connection, and what decides when they end.
#[derive(Clone, Debug, Default)]
pub(super) struct PinState {
    pub pins: Pins,
    /// The statements to come before an insert id stops pinning.
    pub insert_countdown: u32,
}

impl PinState {
    pub fn is_empty(&self) -> bool {
        self.pins.0.is_none()
    }

    pub fn has(&self, cause: PinCause) -> bool {
        self.pins.all().iter().any(|pin| pin.cause == cause)
    }

    /// The tag of the pin that is blamed.
    pub fn blamed(&self) -> Option<&Tag> {
        self.pins.all().first()?.tag.as_ref()
    }

    /// Lasting pins come first, oldest first, since the oldest made the rest moot.
    pub fn add(&mut self, pin: Pin) {
        let pins = Rc::make_mut(self.pins.0.get_or_insert_default());
        let place = pins.partition_point(|it| {
            it.cause.is_lasting() || (!pin.cause.is_lasting() && it.cause <= pin.cause)
        });
        pins.insert(place, pin);
    }

    pub fn lift(&mut self, is_lifted: impl Fn(PinCause) -> bool) {
        if self.pins.all().iter().any(|pin| is_lifted(pin.cause)) {
            let kept = self.pins.all().iter().filter(|pin| !is_lifted(pin.cause));
            self.pins.0 =
                Some(Rc::new(kept.cloned().collect::<Vec<_>>())).filter(|it| !it.is_empty());
        }
    }

    /// Adds the pin unless it is there already, or lifts it.
    #[inline(always)]
    pub fn keep_if(&mut self, holds: bool, cause: PinCause, tag: Option<&Tag>, by: &Statement) {
        if holds || !self.is_empty() {
            self.set(holds, cause, tag, by);
        }
    }

    fn set(&mut self, holds: bool, cause: PinCause, tag: Option<&Tag>, by: &Statement) {
        match (holds, self.has(cause)) {
            (true, false) => {
                self.add(Pin { cause, tag: tag.cloned(), by: Some(Rc::clone(&by.shape)) })
            }
            (false, true) => self.lift(|it| it == cause),
            _ => {}
        }
    }

    /// Gives the pins that untagged statements caused to this tag.
    pub fn assign(&mut self, owner: &Tag) {
        if let Some(pins) =
            self.pins.0.as_mut().filter(|pins| pins.iter().any(|pin| pin.tag.is_none()))
        {
            Rc::make_mut(pins)
                .iter_mut()
                .for_each(|pin| _ = pin.tag.get_or_insert_with(|| owner.clone()));
        }
    }

    /// After how much idleness the pins that time out have done so, if there are any.
    pub fn timeout(&self, settings: &Settings) -> Option<Micros> {
        let longest = self.pins.all().iter().filter_map(|pin| timeout(pin.cause, settings)).max();
        longest.filter(|longest| *longest > 0).map(|longest| longest + TIMER_LATENESS)
    }

    /// Whether every pin times out, so that the connection is then released.
    pub fn all_time_out(&self, settings: &Settings) -> bool {
        self.pins.all().iter().all(|pin| timeout(pin.cause, settings).is_some())
    }

    pub fn time_out(&mut self, settings: &Settings) {
        self.lift(|cause| timeout(cause, settings).is_some());
    }

    /// Applies a statement that ran on the connection.
    pub fn apply(&mut self, statement: &Statement, context: &Context) {
        let (dialect, settings) = (context.dialect, &*context.settings);
        let has_failed = statement.failure.is_some();
        self.insert_countdown = self.insert_countdown.saturating_sub(1);
        let has_insert_id = dialect.insert_ids_pin
            && statement.has_insert_id
            && statement.shape.ends_in_write
            && !has_failed;
        if !self.is_empty() {
            let shows_warnings = statement.shape.text.eq_ignore_ascii_case("SHOW WARNINGS");
            let is_counted_down = has_insert_id || self.insert_countdown == 0;
            self.lift(|cause| match cause {
                PinCause::AutoIncrement => is_counted_down,
                PinCause::Warning => !shows_warnings,
                PinCause::NoMultiplex => statement.multiplex == Some(Multiplex::Enable),
                cause => cause.ends_with_next_statement(),
            });
        }
        if has_insert_id {
            self.insert_countdown = settings.auto_increment_delay_multiplex;
        }
        if settings.query_digests && (!has_failed || dialect.failed_statements_pin) {
            self.apply_text(statement, context);
        }

        let errno = u32::from(statement.errno);
        let is_bare_prepare =
            statement.command == Command::Prepare && !statement.shape.has_parameters;
        let is_pinning_error =
            has_failed && dialect.pinning_errors.iter().any(|it| it.contains(&errno));
        let has_warning = statement.has_warning && dialect.warnings_pin && settings.query_digests;
        let is_counting = has_insert_id && self.insert_countdown > 0;
        let mut pin_if = |holds: bool, cause| {
            if holds {
                self.set(true, cause, statement.tag.as_ref(), statement);
            }
        };
        pin_if(is_counting, PinCause::AutoIncrement);
        pin_if(is_pinning_error, PinCause::Error);
        pin_if(has_warning, PinCause::Warning);
        pin_if(is_bare_prepare && dialect.bare_prepare_pins, PinCause::Prepare);
        pin_if(statement.multiplex == Some(Multiplex::Disable), PinCause::NoMultiplex);
        pin_if(settings.connection_delay_multiplex > 0, PinCause::MultiplexDelay);
        let multiplexes = statement.pool.hostgroup.id.is_none_or(|id| settings.multiplexes(id));
        self.keep_if(!multiplexes, PinCause::MultiplexingOff, statement.tag.as_ref(), statement);
    }

    fn apply_text(&mut self, statement: &Statement, context: &Context) {
        let (shape, settings) = (&statement.shape, &*context.settings);
        let sees_prefix = context.sees_prefix(statement);
        for rule in &shape.text_rules {
            match rule.action {
                _ if !sees_prefix && matches!(rule.test, TextTest::StartsWith(_)) => {}
                PinAction::Pin(cause) => {
                    self.keep_if(true, cause, statement.tag.as_ref(), statement)
                }
                PinAction::Lift(cause) => self.lift(|it| it == cause),
                PinAction::Reset => self.lift(|_| true),
            }
        }
        if !(shape.is_set || shape.has_at_sign)
            || statement.multiplex == Some(Multiplex::IgnoreVariables)
            || (settings.user_variable_tracking && shape.sets_only_user_variables_to_literals)
        {
            return;
        }
        if shape.is_set && sees_prefix && settings.set_query_lock_on_hostgroup {
            // A SET that the proxy can track is answered without a backend.
            if context.parses_set(statement)
                && !shape.only_sets_autocommit
                && statement.multiplex.is_none()
            {
                self.add_statement(PinCause::UntrackedSet, statement);
            }
        } else if context.dialect.variables_pin
            && shape.has_at_sign
            && !(shape.selects_kept_variables && sees_prefix)
        {
            self.add_statement(PinCause::Variable, statement);
        }
    }

    /// A query rule lifts such a pin for one statement only, so each has a pin of its own.
    fn add_statement(&mut self, cause: PinCause, statement: &Statement) {
        let others = || self.pins.all().iter().filter(|pin| pin.cause == cause);
        let is_known = others()
            .any(|pin| pin.by.as_ref().is_some_and(|by| by.text_id == statement.shape.text_id));
        if !is_known && others().count() < MOST_STATEMENTS {
            self.add(Pin {
                cause,
                tag: statement.tag.clone(),
                by: Some(Rc::clone(&statement.shape)),
            });
        }
    }
}

/// After how much idleness a pin of this cause ends, if it does.
fn timeout(cause: PinCause, settings: &Settings) -> Option<Micros> {
    match cause {
        PinCause::AutoIncrement => {
            Some(settings.auto_increment_delay_multiplex_timeout).filter(|it| *it > 0)
        }
        PinCause::MultiplexDelay => Some(settings.connection_delay_multiplex),
        // It ends with any of the others.
        PinCause::Prepare => Some(0),
        _ => None,
    }
}
