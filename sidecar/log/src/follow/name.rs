//! What a file's name says about its place in a log.

use crate::listing::uncompressed;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Name {
    /// The log's name.
    pub base: String,
    /// The proxy's number for the file, or 0.
    pub number: u64,
    /// Something has been appended, as logrotate does.
    pub is_rotated: bool,
}

impl Name {
    pub fn parse(name: &str) -> Self {
        let plain = uncompressed(name);
        let numbered = |(dot, _): (usize, &str)| {
            let (digits, rest) = plain[dot + 1..].split_at_checked(8)?;
            let is_number = digits.bytes().all(|byte| byte.is_ascii_digit());
            (is_number && !is_date(digits) && (rest.is_empty() || rest.starts_with(['.', '-'])))
                .then_some((dot, digits.parse::<u64>().ok()?))
        };
        if let Some((dot, number)) = plain.rmatch_indices('.').find_map(numbered) {
            return Self { base: plain[..dot].into(), number, is_rotated: name.len() > dot + 9 };
        }
        let stem = plain.trim_end_matches(|c: char| c.is_ascii_digit() || c == '-' || c == '_');
        let base = match (stem.strip_suffix('.'), &plain[stem.len()..]) {
            (Some(base), suffix) if !suffix.is_empty() => base,
            (None, suffix) if suffix.starts_with('-') => stem,
            _ => plain,
        };
        Self { base: base.into(), number: 0, is_rotated: base.len() < name.len() }
    }
}

/// logrotate's `dateext`. A proxy would need 20 million files to reach such a number.
fn is_date(digits: &str) -> bool {
    digits.starts_with("20")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_logrotate_appends_is_no_part_of_a_logs_name() {
        for (name, base, number, is_rotated) in [
            ("queries.log.00000042", "queries.log", 42, false),
            ("queries.log.00000042.gz", "queries.log", 42, true),
            ("queries.log.00000042.2.zst", "queries.log", 42, true),
            ("queries.log.00000042-20261127", "queries.log", 42, true),
            ("queries.log.00000042.20261127", "queries.log", 42, true),
            ("queries.20261127.log.00000042", "queries.20261127.log", 42, false),
            ("queries.log.20261127", "queries.log", 0, true),
            ("events.json", "events.json", 0, false),
            ("events.json.1.gz", "events.json", 0, true),
            ("events.json-2026-11-27", "events.json", 0, true),
            ("proxy2", "proxy2", 0, false),
            ("é.1234567é", "é.1234567é", 0, false),
        ] {
            assert_eq!(Name::parse(name), Name { base: base.into(), number, is_rotated }, "{name}");
        }
    }
}
