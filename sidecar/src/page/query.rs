//! What the live page asks `/api/page` for.

use holdtime_core::bucket::FINEST_STEP;
use holdtime_core::time::{Micros, SECOND, Window};
use percent_encoding::percent_decode_str;

use super::LAST_TIME;

const DEFAULT_LENGTH: Micros = 15 * 60 * SECOND;

/// A range of time, and the tags to list however little they hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Query {
    since: Option<Micros>,
    until: Option<Micros>,
    last: Option<Micros>,
    pub(super) tag: Option<String>,
    /// In lower case.
    pub(super) search: Option<String>,
}

impl Query {
    /// Reads what follows the `?` of a URL. The error is a sentence for the client.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut query = Self::default();
        for (name, value) in text.split('&').filter_map(|pair| pair.split_once('=')) {
            let value = value.replace('+', " ");
            let value = percent_decode_str(&value).decode_utf8_lossy();
            match name {
                "since" => query.since = Some(time(name, &value)?),
                "until" => query.until = Some(time(name, &value)?),
                "last" => query.last = Some(time(name, &value)?),
                "tag" => query.tag = Some(value.into_owned()),
                "search" => query.search = Some(value.trim().to_lowercase()),
                _ => {}
            }
        }
        match (query.since, query.until) {
            (Some(since), Some(until)) if since >= until => {
                Err("since must be before until".into())
            }
            _ => Ok(query),
        }
    }

    /// A range with no end of its own ends at `latest`, the time of the newest statement or open
    /// hold. The silence after an old log's end is so no part of any mean.
    pub fn window(&self, latest: Micros) -> Window {
        let until = self.until.unwrap_or((latest.div_euclid(FINEST_STEP) + 1) * FINEST_STEP);
        let since = self.since.unwrap_or(until - self.last.unwrap_or(DEFAULT_LENGTH));
        Window::new(since, until.max(since))
    }
}

fn time(name: &str, text: &str) -> Result<Micros, String> {
    let micros = text.parse::<f64>().map(|seconds| (seconds * SECOND as f64).round());
    let micros = micros.ok().filter(|it| (0.0..=LAST_TIME as f64).contains(it));
    micros.map(|it| it as Micros).ok_or_else(|| format!("{name} must be a number of seconds"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_with_no_end_ends_with_the_newest_statement() {
        let window = |text| Query::parse(text).unwrap().window(5000 * SECOND - 1);
        let seconds = |since, until| Window::new(since * SECOND, until * SECOND);
        assert_eq!(window(""), seconds(4100, 5000));
        assert_eq!(window("last=60&tag=a"), seconds(4940, 5000));
        assert_eq!(window("since=10"), seconds(10, 5000));
        assert_eq!(window("until=1000"), seconds(100, 1000));
        assert_eq!(window("since=6000"), seconds(6000, 6000));
        assert_eq!(window("since=1.5&until=2"), Window::new(1_500_000, 2 * SECOND));
    }

    #[test]
    fn a_tag_is_decoded_and_a_bad_time_is_named() {
        let query = Query::parse("tag=a%26b+c%2B&search=+Cart").unwrap();
        assert_eq!((query.tag.unwrap(), query.search.unwrap()), ("a&b c+".into(), "cart".into()));
        for text in ["until=noon", "until=NaN", "until=-1", "until=1e30", "since=2&until=1"] {
            assert!(Query::parse(text).unwrap_err().contains("until"), "{text}");
        }
    }
}
