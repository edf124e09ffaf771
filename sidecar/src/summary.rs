//! The one input of every output: the sums of a period, and the profile behind them.

use holdtime_core::bucket::Bucket;
use holdtime_core::parse::GroupBy;
use holdtime_core::profile::Profile;
use holdtime_core::quality::Quality;
use holdtime_core::time::Window;

/// What is known of one period. Summaries merge over time and over proxies.
#[derive(Clone, Debug)]
pub(crate) struct Summary {
    pub bucket: Bucket,
    pub profile: Profile,
    /// What its tags name.
    pub by: GroupBy,
    /// Those of `--tag-key`.
    pub tag_keys: Option<Vec<String>>,
    /// What came up while finding the sources, such as a file that was left out.
    pub warnings: Vec<String>,
    /// All that the sources have, whatever the window.
    pub available: Option<Window>,
}

impl Summary {
    pub fn new(bucket: Bucket, profile: Profile) -> Self {
        let (by, warnings) = (GroupBy::Tag, Vec::new());
        Self { bucket, profile, by, tag_keys: None, warnings, available: None }
    }

    pub fn merge(&mut self, other: &Self) {
        self.bucket.merge(&other.bucket);
        self.profile.merge(&other.profile);
        let new = other.warnings.iter().filter(|warning| !self.warnings.contains(warning));
        self.warnings.extend(new.cloned().collect::<Vec<_>>());
        self.available = self.available.into_iter().chain(other.available).reduce(Window::hull);
    }

    pub fn quality(&self) -> Quality {
        Quality::of(&self.bucket)
    }
}

/// A share or a mean as every output has it: to six decimals, and zero if there is no whole.
pub(crate) fn ratio(part: i64, whole: i64) -> f64 {
    if whole > 0 { (part as f64 / whole as f64 * 1e6).round() / 1e6 } else { 0.0 }
}
