//! Puts one proxy's statements on a steady clock.
//!
//! Timestamps are wall time, which can be stepped, and a damaged record can have any time at all.
//! A step is undone by a skew that is added to all later times, so no hold is charged for it.

use serde::{Deserialize, Serialize};

use super::Call;
use crate::time::{MILLISECOND, Micros, SECOND};
use crate::totals::{Fault, Observations};

/// Workers flush their buffers out of order, but never by this much.
pub(super) const JUMP: Micros = 5 * SECOND;
/// Within one session the order is exact, but for the cached clock.
const SESSION_JUMP: Micros = 100 * MILLISECOND;
/// A log with this many statements in a second does not simply fall silent.
const BUSY: u32 = 100;
/// A busy log silent for this long may have lost records; or everything hung.
const SUSPECT_SILENCE: Micros = 30 * SECOND;
/// A busy system does not hang for this long: the clock was stepped, or logging was off.
const IMPOSSIBLE_SILENCE: Micros = 300 * SECOND;
/// No log at all is silent for this long.
const ABSURD_SILENCE: Micros = 365 * 24 * 3600 * SECOND;

/// Whether, after a jump from `before` to `jumped`, the next record is nearer to the old time.
pub(super) fn returns(before: Micros, jumped: Micros, next: Micros) -> bool {
    (next - before).abs() < (next - jumped).abs()
}

/// What was held when the log fell silent.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Held {
    Nothing,
    Something,
    /// Several transactions that had only just spoken. They do not all stop at once.
    TransactionsInFlow,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Clock {
    pub skew: Micros,
    /// On the steady clock.
    pub latest: Option<Micros>,
    /// A call after a jump. The next one tells whether the clock moved, or only this record.
    doubted: Option<Call>,
    /// The current second of the log, the statements in it, and those in the one before.
    rate: (Micros, u32, u32),
    /// Until when the log has been watched while it was silent.
    pub watched_until: Option<Micros>,
}

impl Clock {
    pub fn is_busy(&self) -> bool {
        self.rate.1.max(self.rate.2) >= BUSY
    }

    pub fn is_in_doubt(&self) -> bool {
        self.doubted.is_some()
    }

    /// Decides about the doubted call, if there is one, given the next one as it was logged.
    pub fn resolve(
        &mut self,
        next: Option<&Call>,
        held: impl FnOnce(Micros) -> Held,
        seen: &mut Observations,
    ) -> Option<Call> {
        let mut call = self.doubted.take()?;
        let Some(latest) = self.latest else {
            // The first record has only one neighbour, and may well be long before it.
            if let Some(next) = next.filter(|next| next.end < call.end - JUMP) {
                seen.fault(Fault::StrayTimestamp, &call.location);
                call.shift(next.start - call.end);
            }
            self.pass(&mut call);
            return Some(call);
        };
        let jump = call.end + self.skew - latest;

        let silence = call.start + self.skew - latest;
        if next.is_some_and(|next| returns(latest - self.skew, call.end, next.end)) {
            seen.fault(Fault::StrayTimestamp, &call.location);
            call.shift(latest - call.end);
            return Some(call);
        }
        let (suspect, impossible) = match self.is_busy() {
            true => (SUSPECT_SILENCE, IMPOSSIBLE_SILENCE),
            false => (IMPOSSIBLE_SILENCE, ABSURD_SILENCE),
        };
        let held = (silence >= JUMP).then(|| held(latest));
        // That time has really passed. Transactions in flow would tell of a break in logging.
        let was_watched = self.watched_until.is_some_and(|until| latest + silence <= until + JUMP)
            && held.is_some_and(|held| held != Held::TransactionsInFlow);
        if was_watched {
            self.pass(&mut call);
            return Some(call);
        }
        if jump < 0 || silence >= impossible {
            seen.fault(Fault::ClockStep, &call.location);
            self.skew -= jump;
            self.watched_until = None;
        } else if let Some(held) = held {
            let is_odd = match held {
                Held::Nothing => false,
                Held::Something => silence >= suspect,
                Held::TransactionsInFlow => self.is_busy() || silence >= suspect,
            };
            if is_odd {
                seen.fault(Fault::Silence, &call.location);
            }
        }
        self.pass(&mut call);
        Some(call)
    }

    /// Puts the call on the steady clock, or says no and holds it back for [`Self::resolve`].
    /// `session_end` gives the end of its session's previous call.
    pub fn admit(&mut self, call: &mut Call, session_end: impl FnOnce() -> Option<Micros>) -> bool {
        let end = call.end + self.skew;
        let jump = self.latest.map_or(0, |latest| end - latest);
        let back_in_session = || session_end().is_some_and(|last| end < last - SESSION_JUMP);
        if self.latest.is_none() || jump.abs() > JUMP || (jump < -SESSION_JUMP && back_in_session())
        {
            self.doubted = Some(call.clone());
            return false;
        }
        self.pass(call);
        true
    }

    fn pass(&mut self, call: &mut Call) {
        call.shift(self.skew);
        self.latest = self.latest.max(Some(call.end));
        let (second, count, _) = self.rate;
        match call.end / SECOND - second {
            ..=0 => self.rate.1 += 1,
            1 => self.rate = (second + 1, 1, count),
            ahead => self.rate = (second + ahead, 1, 0),
        }
    }
}
