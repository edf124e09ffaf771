//! The wall clock, and times as users give them.

use std::str::FromStr;

use holdtime_core::time::{Micros, SECOND};
use holdtime_log::LATEST_TIMESTAMP;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, civil};

/// The wall clock, by which the proxy stamps its records too.
pub(crate) fn now() -> Micros {
    Timestamp::now().as_microsecond()
}

/// The moment in UTC, clamped to the range that can be printed.
pub(crate) fn timestamp(at: Micros) -> Timestamp {
    Timestamp::from_microsecond(at.clamp(0, LATEST_TIMESTAMP)).unwrap_or_default()
}

/// A value of `--since` or `--until`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Moment {
    At(Micros),
    AfterLogStart(Micros),
    Ago(Micros),
}

impl Moment {
    pub fn resolve(self, log_start: Micros, now: Micros) -> Micros {
        match self {
            Self::At(at) => at,
            Self::AfterLogStart(offset) => log_start + offset,
            Self::Ago(offset) => now - offset,
        }
    }
}

impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let length = |text: &str| {
            let micros = text.parse::<SignedDuration>().ok()?.as_micros().abs();
            Micros::try_from(micros).ok().filter(|&micros| micros < LATEST_TIMESTAMP)
        };
        let epoch = || {
            let micros = text.parse::<f64>().ok()? * SECOND as f64;
            // Eight seconds after 1970 is a forgotten unit, not a date.
            (1e14..LATEST_TIMESTAMP as f64).contains(&micros).then(|| micros.round() as Micros)
        };
        let local = || TimeZone::system().to_timestamp(text.parse::<civil::DateTime>().ok()?).ok();
        let moment = match text.strip_prefix('+') {
            Some(offset) => length(offset).map(Self::AfterLogStart),
            None => epoch()
                .or_else(|| Some(text.parse().ok().or_else(local)?.as_microsecond()))
                .map(Self::At)
                .or_else(|| length(text).map(Self::Ago)),
        };
        moment.ok_or(
            "expected a time such as 2026-11-27T09:30:00Z, \"2026-11-27 09:30:00\" (local), \
             1795771800 (Unix seconds), 15m (ago) or +8s (after the log's first statement)",
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn moments_parse_in_every_documented_form() {
        let at = Moment::At(1_795_771_800 * SECOND);
        assert_eq!("2026-11-27T09:30:00Z".parse(), Ok(at));
        assert_eq!("2026-11-27 10:30:00+01:00".parse(), Ok(at));
        assert_eq!("1795771800".parse(), Ok(at));
        assert_eq!("+1m30s".parse(), Ok(Moment::AfterLogStart(90 * SECOND)));
        assert_eq!("15m".parse(), Ok(Moment::Ago(900 * SECOND)));
        for wrong in ["8", "+8", "yesterday", "", "NaN", "2026-13-01"] {
            assert!(wrong.parse::<Moment>().is_err(), "{wrong}");
        }
    }
}
