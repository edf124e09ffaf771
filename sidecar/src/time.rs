//! The wall clock, and times as users give them.

use std::str::FromStr;

use holdtime_core::time::{LONG_AGO, Micros, NEVER, SECOND, Window};
use holdtime_log::LATEST_TIMESTAMP;
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp, ToSpan, ZonedDateTime, civil};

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
    /// The latest such local time.
    TimeOfDay(civil::Time),
}

/// What `--since` and `--until` come to, for sources that begin at `start`.
pub(crate) fn window(
    since: Option<Moment>,
    until: Option<Moment>,
    start: Micros,
) -> Result<Window, String> {
    let window = window_at(since, until, start, &ZonedDateTime::now());
    if window.length() <= 0 {
        let (since, until) = (timestamp(window.since), timestamp(window.until));
        return Err(format!("--since ({since}) is not before --until ({until})"));
    }
    Ok(window)
}

fn window_at(
    since: Option<Moment>,
    until: Option<Moment>,
    start: Micros,
    now: &ZonedDateTime,
) -> Window {
    let from = since.map_or(LONG_AGO, |since| since.resolve(start, now));
    let to = match (since, until) {
        // At 09:00, the hours from 08:00 to 10:00 are today's.
        (Some(_), Some(until @ Moment::TimeOfDay(_))) => {
            let since = timestamp(from).to_zoned_datetime(now.time_zone().clone());
            until.resolve(start, &since.saturating_add(1.day()))
        }
        _ => until.map_or(NEVER, |until| until.resolve(start, now)),
    };
    Window::new(from, to)
}

impl Moment {
    fn resolve(self, start: Micros, now: &ZonedDateTime) -> Micros {
        match self {
            Self::At(at) => at,
            Self::AfterLogStart(offset) => start + offset,
            Self::Ago(offset) => now.timestamp().as_microsecond() - offset,
            Self::TimeOfDay(time) => {
                let day = now.date().saturating_sub(i32::from(time > now.time()).days());
                let at = now.time_zone().to_timestamp(day.to_datetime(time));
                at.unwrap_or_default().as_microsecond()
            }
        }
    }
}

impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let length = |text: &str| {
            // 03:00:00 is a time of day, and no length.
            let span = text.parse::<Span>().ok().filter(|_| !text.contains(':'))?;
            let micros =
                span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.as_micros().abs();
            Micros::try_from(micros).ok().filter(|&micros| micros < LATEST_TIMESTAMP)
        };
        let epoch = || {
            let micros = text.parse::<f64>().ok()? * SECOND as f64;
            // Eight seconds after 1970 is a forgotten unit, not a date.
            (1e14..LATEST_TIMESTAMP as f64).contains(&micros).then(|| micros.round() as Micros)
        };
        let local = || TimeZone::system().to_timestamp(text.parse::<civil::DateTime>().ok()?).ok();
        let time_of_day = |text: &str| {
            let time = civil::Time::strptime("%H:%M", text);
            time.or_else(|_| civil::Time::strptime("%H:%M:%S%.f", text)).ok()
        };
        let yesterday = || {
            let time = time_of_day(text.strip_prefix("yesterday ")?)?;
            TimeZone::system()
                .to_timestamp(ZonedDateTime::now().date().yesterday().ok()?.to_datetime(time))
                .ok()
        };
        let moment = match text.strip_prefix('+') {
            Some(offset) => length(offset).map(Self::AfterLogStart),
            None => epoch()
                .or_else(|| {
                    Some(text.parse().ok().or_else(local).or_else(yesterday)?.as_microsecond())
                })
                .map(Self::At)
                .or_else(|| time_of_day(text).map(Self::TimeOfDay))
                .or_else(|| length(text).map(Self::Ago)),
        };
        moment.ok_or(
            "expected a time such as 2026-11-27T09:30:00Z, \"2026-11-27 09:30:00\" (local), \
             03:00, \"yesterday 03:00\", 1795771800 (Unix seconds), 15m (ago) or +8s (after the log's first statement)",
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
        assert_eq!("2d".parse(), Ok(Moment::Ago(48 * 3600 * SECOND)));
        assert_eq!("3:00:05".parse(), Ok(Moment::TimeOfDay(civil::time(3, 0, 5, 0))));
        assert!(matches!("yesterday 03:00".parse(), Ok(Moment::At(at)) if at < now()));
        for wrong in ["25:00", "8", "+8", "yesterday", "", "NaN", "2026-13-01"] {
            assert!(wrong.parse::<Moment>().is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_time_of_day_is_the_latest_and_an_end_follows_its_start() {
        let zone = TimeZone::fixed(jiff::tz::offset(2));
        let now = civil::date(2026, 11, 27).at(9, 0, 0, 0).to_zoned_datetime(zone).unwrap();
        let minutes = |since: &str, until: &str| {
            let window = window_at(since.parse().ok(), until.parse().ok(), 0, &now);
            [window.since, window.until]
                .map(|it| (it - now.timestamp().as_microsecond()) / 60 / SECOND)
        };
        assert_eq!(minutes("03:00", "03:20"), [-360, -340]);
        assert_eq!(minutes("23:50", "00:10"), [-550, -530]);
        assert_eq!(minutes("08:00", "10:00"), [-60, 60]);
        assert_eq!(minutes("2h", "08:30"), [-120, -30]);
    }
}
