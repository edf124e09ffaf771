//! Typed values as SQL literals. Nothing is escaped: whatever could need it is written in hex.

use std::fmt::{self, Display, Write};

use jiff::Timestamp;
use jiff::tz::Offset;
use serde::Serialize;

use crate::inventory::model::ids::{Place, RowId};

/// Three values: shop, item and location.
pub(super) fn place(Place { shop, item, location }: Place) -> impl Display {
    fmt::from_fn(move |f| write!(f, "{shop}, {item}, {location}"))
}

pub(super) fn id(id: RowId) -> impl Display {
    fmt::from_fn(move |f| write!(f, "x'{:032x}'", id.0))
}

/// Any text, whatever the connection's character set and `sql_mode`.
pub(super) fn text(text: &str) -> impl Display {
    fmt::from_fn(move |f| {
        f.write_str("_utf8mb4 x'")?;
        text.bytes().try_for_each(|byte| write!(f, "{byte:02x}"))?;
        f.write_char('\'')
    })
}

/// Numbers and field names stay readable in a log.
pub(super) fn json(value: &impl Serialize) -> String {
    // The engine's types have no map whose keys could fail.
    let json = serde_json::to_string(value).unwrap_or_default();
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"{}[]\":,_-".contains(&byte);
    if json.bytes().all(is_plain) { format!("'{json}'") } else { text(&json).to_string() }
}

/// For a DATETIME(6) column, in UTC. To compare one, put `TIMESTAMP` before it.
pub(super) fn time(time: Timestamp) -> impl Display {
    let time = Offset::UTC.to_datetime(time);
    fmt::from_fn(move |f| write!(f, "'{} {:.6}'", time.date(), time.time()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_could_end_a_string_is_hex() {
        assert_eq!(text("a'é").to_string(), "_utf8mb4 x'6127c3a9'");
        assert_eq!(json(&[("cart-1", -2)]), r#"'[["cart-1",-2]]'"#);
        for unsafe_text in ["'", "\\", "\"", "é", "*/", "@", ";", " "] {
            assert!(json(&unsafe_text).starts_with("_utf8mb4 x'22"), "{unsafe_text}");
        }
    }

    #[test]
    fn a_time_is_cut_to_microseconds() {
        let at = |text: &str| time(text.parse().unwrap()).to_string();
        assert_eq!(at("2026-01-02T03:04:05Z"), "'2026-01-02 03:04:05.000000'");
        assert_eq!(at("2026-01-02T23:59:59.9999999+01:00"), "'2026-01-02 22:59:59.999999'");
    }
}
