//! Numbers as people read them, and text from the log made safe to show.

use std::fmt::Write;

use holdtime_core::sql::excerpt;
use holdtime_core::time::{Micros, seconds};

pub(crate) use crate::summary::ratio;
use crate::time::timestamp;

/// Control characters, and those that are invisible or reorder what follows them.
fn is_unprintable(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}')
        || matches!(c, '\u{2060}'..='\u{2069}' | '\u{feff}')
}

fn replace(
    text: &str,
    unwanted: impl Fn(char) -> bool,
    escape: impl Fn(char, &mut String),
) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if unwanted(c) { escape(c, &mut safe) } else { safe.push(c) }
    }
    safe
}

/// One line that a terminal shows as it is.
pub(crate) fn printable(text: &str) -> String {
    replace(text, is_unprintable, |c, safe| safe.extend(c.escape_default()))
}

/// JSON need only escape the ASCII controls, but it is printed to terminals too.
pub(crate) fn json(value: &impl serde::Serialize) -> serde_json::Result<String> {
    Ok(safe_json(&serde_json::to_string_pretty(value)?))
}

pub(crate) fn safe_json(json: &str) -> String {
    replace(
        json,
        |c| c != '\n' && is_unprintable(c),
        |c, safe| {
            let _ = write!(safe, "\\u{:04x}", u32::from(c));
        },
    )
}

/// About three significant digits, in at most seven columns.
pub(crate) fn duration(seconds: f64) -> String {
    let (value, unit) = match seconds {
        0.0 => return "0".into(),
        ..0.9995 => (seconds * 1000.0, "ms"),
        ..999.5 => (seconds, "s"),
        ..5970.0 => (seconds / 60.0, "m"),
        ..3_598_200.0 => (seconds / 3600.0, "h"),
        _ => (seconds / 86_400.0, "d"),
    };
    format!("{}{unit}", decimal(value))
}

pub(crate) fn length(time: Micros) -> String {
    duration(seconds(time))
}

/// The time of day in UTC, to the second.
pub(crate) fn clock_time(at: Micros) -> String {
    timestamp(at).strftime("%H:%M:%S").to_string()
}

/// Two timestamps in UTC, to the second, with their day once.
pub(crate) fn between(start: &str, end: &str) -> String {
    let to_the_second = |time: &str| time.get(..19).unwrap_or(time).replace('T', " ");
    let (start, end) = (to_the_second(start), to_the_second(end));
    let end = start.get(..11).and_then(|day| end.strip_prefix(day)).unwrap_or(&end);
    format!("{start} to {end} UTC")
}

/// At most about `width` characters of a statement or a name.
pub(crate) fn brief(text: &str, width: usize) -> String {
    if text.chars().count() <= width {
        text.into()
    } else {
        excerpt(text.as_bytes(), width - 2).into()
    }
}

pub(crate) fn decimal(value: f64) -> String {
    match value {
        0.0 => "0".into(),
        ..0.005 => "<0.01".into(),
        ..9.995 => format!("{value:.2}"),
        ..99.95 => format!("{value:.1}"),
        _ => format!("{value:.0}"),
    }
}

/// Never rounds a part up to the whole, or down to nothing.
pub(crate) fn percent(share: f64) -> String {
    match share * 100.0 {
        0.0 => "0%".into(),
        ..0.05 => "<0.1%".into(),
        percent @ ..9.95 => format!("{percent:.1}%"),
        99.5..100.0 => ">99%".into(),
        percent => format!("{percent:.0}%"),
    }
}

pub(crate) fn count(value: u64) -> String {
    let digits = value.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// A count in at most seven columns.
pub(crate) fn short_count(value: u64) -> String {
    match value {
        ..1_000_000 => count(value),
        1_000_000..999_500_000 => format!("{}M", decimal(value as f64 / 1e6)),
        _ => format!("{}G", decimal(value as f64 / 1e9)),
    }
}

/// "1 hold", "2 holds".
pub(crate) fn counted(value: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(value), if value == 1 { "" } else { "s" })
}

/// "a", "a and b", "a, b and c".
pub(crate) fn listed(items: impl IntoIterator<Item = impl ToString>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    match &items[..] {
        [most @ .., last] if !most.is_empty() => format!("{} and {last}", most.join(", ")),
        _ => items.concat(),
    }
}

/// "83ms each time (494 times)", or "once".
pub(crate) fn each_time(time: Micros, times: u64) -> String {
    match times {
        0 | 1 => "once".into(),
        _ => format!("{} each time ({} times)", length(time / times as Micros), count(times)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_change_unit_without_a_fourth_digit() {
        let shown = [0.0, 0.000_42, 0.999_6, 42.64, 999.6, 7200.0, 1e7].map(duration);
        assert_eq!(shown, ["0", "0.42ms", "1.00s", "42.6s", "16.7m", "2.00h", "116d"]);
        assert_eq!(
            [0.0, 1e-5, 0.0123, 0.449, 0.999, 1.0].map(percent),
            ["0%", "<0.1%", "1.2%", "45%", ">99%", "100%"]
        );
        assert_eq!(
            [7, 19_677, 1_234_567, 999_999_999].map(short_count),
            ["7", "19,677", "1.23M", "1.00G"]
        );
    }

    #[test]
    fn escapes_and_reordering_marks_are_shown_not_obeyed() {
        assert_eq!(printable("a\x1b[2J\n\u{202e}é\u{9b}"), "a\\u{1b}[2J\\n\\u{202e}é\\u{9b}");
    }
}
