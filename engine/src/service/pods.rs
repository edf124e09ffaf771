//! Which pod each shop lives in.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use axum::http::StatusCode;

use super::problem::Problem;
use crate::inventory::Inventory;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Shops {
    Ranges(Vec<RangeInclusive<u64>>),
    /// All that no other pod has.
    Rest,
}

impl Shops {
    /// Refuses a shop that is in two pods, or twice in one.
    pub(crate) fn check<'p>(pods: impl Iterator<Item = (&'p str, &'p Self)>) -> Result<(), String> {
        let (mut ranges, mut rest) = (Vec::new(), None);
        for (name, shops) in pods {
            match shops {
                Self::Ranges(own) => {
                    ranges.extend(own.iter().map(|it| (it.start(), it.end(), name)))
                }
                Self::Rest => {
                    if let Some(other) = rest.replace(name) {
                        return Err(format!("pods {other} and {name} both have the rest"));
                    }
                }
            }
        }
        ranges.sort_unstable();
        match ranges.array_windows().find(|[one, next]| next.0 <= one.1) {
            Some([one, next]) => {
                Err(format!("shop {} is in pods {} and {}", next.0, one.2, next.2))
            }
            None => Ok(()),
        }
    }
}

/// Each has connections, queues and workers of its own, so that a sick one stalls no other.
#[derive(Clone)]
pub(crate) struct Pods(Arc<Directory>);

struct Directory {
    pods: Vec<(String, Inventory)>,
    /// By a range's first shop: its last, and its pod.
    ranges: BTreeMap<u64, (u64, Inventory)>,
    rest: Option<Inventory>,
}

impl Pods {
    pub(crate) fn new(pods: impl IntoIterator<Item = (String, Shops, Inventory)>) -> Self {
        let mut all = Directory { pods: Vec::new(), ranges: BTreeMap::new(), rest: None };
        for (name, shops, inventory) in pods {
            match shops {
                Shops::Rest => all.rest = Some(inventory.clone()),
                Shops::Ranges(ranges) => {
                    let entry =
                        |it: RangeInclusive<u64>| (*it.start(), (*it.end(), inventory.clone()));
                    all.ranges.extend(ranges.into_iter().map(entry));
                }
            }
            all.pods.push((name, inventory));
        }
        Self(Arc::new(all))
    }

    pub(crate) fn all(&self) -> &[(String, Inventory)] {
        &self.0.pods
    }

    pub(super) fn of(&self, shop: u64) -> Result<&Inventory, Problem> {
        let range = self.0.ranges.range(..=shop).next_back();
        let listed = range.map(|(_, range)| range).filter(|(last, _)| shop <= *last);
        listed.map(|(_, inventory)| inventory).or(self.0.rest.as_ref()).ok_or_else(|| {
            Problem::new(StatusCode::NOT_FOUND, "no_pod", format!("no pod here has shop {shop}"))
        })
    }
}
