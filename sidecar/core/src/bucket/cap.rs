//! Keeps the number of tags in a bucket bounded, by folding the lightest into `(over cap)`.

use std::cmp::Reverse;
use std::mem::take;

use foldhash::{HashMap, HashSet};

use super::{Bucket, ChainKey};
use crate::hold::PeakOf;
use crate::tag::Tag;
use crate::time::Micros;

/// A report names so many tags.
pub const MAX_TAGS: usize = 10_000;
/// Beyond the cap so many are still added up apart, and are thinned out at twice as many. A tag
/// that begins late so has time to outweigh junk, such as request ids.
const CANDIDATES: usize = 1_000;

impl Bucket {
    /// Folds all but the `most` heaviest tags into `(over cap)`. Built-in tags stay, and so do those
    /// that `is_wanted`. No time is lost.
    pub fn keep_heaviest(&mut self, most: usize, is_wanted: impl Fn(&Tag) -> bool) {
        let mut weights = HashMap::<&Tag, Micros>::default();
        for ((tag, _), account) in &self.accounts {
            *weights.entry(tag).or_default() += account.totals.hold() + account.totals.blocking;
        }
        // A tag that runs only inside others' transactions has no account.
        self.nested.keys().for_each(|(inner, _)| _ = weights.entry(inner).or_default());
        let ranked = weights.into_iter().filter(|(tag, _)| !tag.is_built_in() && !is_wanted(tag));
        let mut ranked: Vec<_> =
            ranked.map(|(tag, weight)| (Reverse(weight), tag.id(), tag)).collect();
        if ranked.len() > most {
            ranked.select_nth_unstable(most);
            let light: HashSet<Tag> =
                ranked[most..].iter().map(|(.., tag)| (*tag).clone()).collect();
            self.fold(|tag| light.contains(tag));
        }
    }

    /// Thins the tags out if there are far more than `most`. This is cheap when there are not.
    pub fn bound_tags(&mut self, most: usize, is_wanted: impl Fn(&Tag) -> bool) {
        let entries = |bucket: &Self| bucket.accounts.len() + bucket.nested.len();
        if entries(self) > self.thinned_to.max(most + CANDIDATES) + CANDIDATES.max(most / 2) {
            self.keep_heaviest(most + CANDIDATES, is_wanted);
            self.thinned_to = entries(self);
        }
    }

    /// Folds these tags into `(over cap)`.
    pub fn fold(&mut self, is_folded: impl Fn(&Tag) -> bool) {
        let heir = |tag: Tag| if is_folded(&tag) { Tag::over_cap() } else { tag };
        let folded: Vec<_> = self.accounts.extract_if(|(tag, _), _| is_folded(tag)).collect();
        for ((_, pool), account) in folded {
            self.accounts.entry((Tag::over_cap(), pool)).or_default().merge(&account, 1);
        }
        let folded: Vec<_> = self.lengths.extract_if(|tag, _| is_folded(tag)).collect();
        for (_, lengths) in folded {
            self.lengths.entry(Tag::over_cap()).or_default().merge(&lengths);
        }
        for ((inner, outer), nested) in take(&mut self.nested) {
            *self.nested.entry((heir(inner), heir(outer))).or_default() += nested;
        }
        // A peak comes a little after its tag's time, which may have been folded before.
        let kept: HashSet<_> = self.accounts.keys().map(|(tag, _)| tag).collect();
        self.peaks.retain(|of, _| !matches!(of, PeakOf::Tag(tag, _) if !kept.contains(tag)));
        for (key, chain) in take(&mut self.chains) {
            self.add_chain(
                ChainKey { root: heir(key.root), victim: heir(key.victim), ..key },
                &chain,
            );
        }
    }
}
