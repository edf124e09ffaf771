//! What a jump in the statements' timestamps means.
//!
//! A jump ahead looks the same whether the clock was set or everything hung. A hang is the worst
//! incident there is, so it counts in full unless the jump has the marks of a clock.

use crate::event::Statement;
use crate::sql::Effect;
use crate::time::{HOUR, LONG_AGO, MILLISECOND, Micros, SECOND};

/// A log with this many statements in a second does not simply fall silent.
const BUSY: u32 = 100;
/// A silence of a quiet log is pointed out from this length on.
const ODD_FOR_A_QUIET_LOG: Micros = 300 * SECOND;
/// The proxy ends every session that is silent for this long: the default of `wait_timeout`.
const LONGEST_HANG: Micros = 8 * HOUR;
/// No log at all is silent for this long.
const ABSURD: Micros = 365 * 24 * HOUR;
/// A clock that was in the wrong time zone is set by a multiple of this. A hang has such a length,
/// to within the tolerance, once in 1,800 times.
const ZONE: Micros = HOUR / 4;
const ZONE_TOLERANCE: Micros = 250 * MILLISECOND;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Jump {
    /// One record is wrong, and the next is back at the old time.
    Stray,
    ClockStep,
    /// A busy log stops, and goes on in a new file.
    BreakInLogging,
    /// Time has passed, and the reader should know that this is what was assumed.
    OddSilence,
    /// Time has passed.
    Pause,
}

/// How busy the log has lately been.
#[derive(Clone)]
pub(super) struct Pace {
    second_ends: Micros,
    /// In the current second, and in the one before it.
    statements: [u32; 2],
    /// When a transaction last ended.
    last_commit: Micros,
    /// Until when the log has been watched while it was silent.
    pub watched_until: Micros,
}

impl Default for Pace {
    fn default() -> Self {
        Self {
            second_ends: LONG_AGO,
            statements: [0; 2],
            last_commit: LONG_AGO,
            watched_until: LONG_AGO,
        }
    }
}

/// Whether, after a jump from `before` to `jumped`, the record at `next` is back at the old time.
pub(super) fn returns(
    before: Micros,
    jumped: Micros,
    next: Micros,
    longest_disorder: Micros,
) -> bool {
    (next - jumped).abs() > longest_disorder.max((next - before).abs())
}

impl Pace {
    #[inline]
    pub fn count(&mut self, statement: &Statement) {
        if statement.end >= self.second_ends {
            let is_next = statement.end < self.second_ends + SECOND;
            self.statements = [0, if is_next { self.statements[0] } else { 0 }];
            self.second_ends = statement.end + SECOND;
        }
        self.statements[0] += 1;
        if let [Effect::End { .. }] = statement.shape.effects[..] {
            self.last_commit = statement.end;
        }
    }

    /// Explains the jump from `latest` to `jumped`, given when the record after that one ends.
    pub fn explain(
        &self,
        latest: Micros,
        jumped: &Statement,
        next: Option<Micros>,
        longest_disorder: Micros,
    ) -> Jump {
        let is_busy = self.statements[0].max(self.statements[1]) >= BUSY;
        // A statement that ran all the while shows that the time has passed.
        let silence = jumped.start - latest;
        let was_watched = jumped.start <= self.watched_until + longest_disorder;
        let off_the_zone = (silence + ZONE_TOLERANCE) % ZONE;
        let has_the_marks_of_a_clock = silence >= LONGEST_HANG
            || (silence > ZONE / 2
                && off_the_zone <= 2 * ZONE_TOLERANCE
                && latest - self.last_commit < SECOND);
        if next.is_some_and(|next| returns(latest, jumped.end, next, longest_disorder)) {
            Jump::Stray
        } else if jumped.end < latest {
            Jump::ClockStep
        } else if silence < longest_disorder {
            Jump::Pause
        } else if is_busy && jumped.is_first_in_file {
            Jump::BreakInLogging
        } else if was_watched {
            Jump::Pause
        } else if silence >= ABSURD || (is_busy && has_the_marks_of_a_clock) {
            Jump::ClockStep
        } else if is_busy || silence >= ODD_FOR_A_QUIET_LOG {
            Jump::OddSilence
        } else {
            Jump::Pause
        }
    }
}
