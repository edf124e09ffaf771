//! Comparing all that the stores have, and repairing it, while buyers go on.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::super::roster::{MARK, Mark};
use super::super::stores::Stores;
use super::super::switch::{Side, Switch};
use super::{Operator, not_ready, status};
use crate::inventory::Error;
use crate::inventory::model::ids::{Item, Place};
use crate::inventory::model::request::Restock;
use crate::inventory::model::stock::StockChange;

/// Copies that were refused before a repair make another round necessary.
const MAX_ROUNDS: usize = 4;
const MAX_LISTED: usize = 20;

/// What [`Operator::reconcile`] found.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Reconciled {
    /// How many of the authority's reservations were compared.
    pub reservations: u64,
    /// How many items were compared.
    pub items: u64,
    /// What was repaired, or in a dry run would be, by kind.
    pub differences: BTreeMap<String, u64>,
    /// The first 20 of them, for people to read.
    pub examples: Vec<String>,
    /// How many differences are left.
    pub problem_count: u64,
    /// The first 20 of them, for people to read.
    pub problems: Vec<String>,
    /// Items that changed too often to be compared exactly without a pause.
    pub unchecked_items: u64,
    /// How long writes were paused, in all.
    pub paused_seconds: f64,
    #[serde(skip)]
    pub(super) epoch: u64,
}

impl Reconciled {
    /// Whether nothing is left to repair.
    pub fn is_clean(&self) -> bool {
        self.problem_count == 0
    }

    pub(super) fn found(&mut self, kind: &str, detail: impl Display) {
        *self.differences.entry(kind.to_owned()).or_default() += 1;
        if self.examples.len() < MAX_LISTED {
            self.examples.push(format!("{kind}: {detail}"));
        }
    }

    pub(super) fn left(&mut self, detail: impl Display) {
        self.problem_count += 1;
        if self.problems.len() < MAX_LISTED {
            self.problems.push(detail.to_string());
        }
    }
}

/// One reconcile.
pub(super) struct Run<'o> {
    pub(super) operator: &'o Operator,
    pub(super) stores: Stores,
    pub(super) switch: Switch,
    pub(super) authority: Side,
    pub(super) follower: Side,
    pub(super) repair: bool,
    /// The legacy store was reconciled before, and has kept its data since.
    pub(super) has_history: bool,
    /// Of both stores.
    pub(super) items: BTreeSet<Item>,
    /// How many looks found a place with these units held in the two stores.
    pub(super) held_apart: BTreeMap<(Place, i64, i64), usize>,
    pub(super) report: Reconciled,
}

impl Operator {
    /// Makes the follower equal to the authority. A claim or a hold that only the follower has goes
    /// the other way, since its buyer was told of it.
    ///
    /// Items that never stand still are compared in a short pause of all writes.
    pub async fn reconcile(&self) -> Result<Reconciled, Error> {
        Ok(self.alone(self.reconcile_alone(true)).await?.0)
    }

    /// What [`reconcile`](Self::reconcile) would repair. It changes and pauses nothing.
    pub async fn compare(&self) -> Result<Reconciled, Error> {
        Ok(self.reconcile_alone(false).await?.0)
    }

    pub(super) async fn reconcile_alone(&self, repair: bool) -> Result<(Reconciled, Mark), Error> {
        let switch = if repair { self.settled().await? } else { self.look().await?.switch };
        let Some(follower) = switch.mode.follower() else {
            return Err(not_ready(format!("in mode {} there is no follower", switch.mode)));
        };
        let earlier = self.boards.legacy.get(MARK).await?.value::<Mark>()?;
        let mut run = Run {
            operator: self,
            stores: self.stores.clone(),
            switch,
            authority: follower.other(),
            follower,
            repair,
            has_history: earlier.is_some(),
            items: BTreeSet::new(),
            held_apart: BTreeMap::new(),
            report: Reconciled::default(),
        };
        let processes = self.processes(&Side::BOTH).await?;
        let unbroken = earlier.filter(|mark| mark.era == switch.era);
        let unbroken = unbroken.filter(|mark| status::doubts(mark, &processes).is_empty());

        let mut mark = run.round().await?;
        if !repair {
            return Ok((run.report, mark));
        }
        for _ in 1..MAX_ROUNDS {
            if !run.report.is_clean() {
                mark = run.round().await?;
            }
        }
        let entry = self.boards.legacy.get(MARK).await?;
        let left_over = run.report.problem_count + run.report.unchecked_items;
        mark = Mark { at: entry.read_at, left_over, ..mark };
        // A reconcile that finds nothing does not start the soak again.
        if let Some(earlier) =
            unbroken.filter(|_| left_over == 0 && run.report.differences.is_empty())
            && status::doubts(&earlier, &self.processes(&Side::BOTH).await?).is_empty()
        {
            mark = earlier;
        }
        self.boards.legacy.replace(&entry, &mark).await?;
        Ok((Reconciled { epoch: run.switch.epoch, ..run.report }, mark))
    }
}

impl Run<'_> {
    async fn round(&mut self) -> Result<Mark, Error> {
        let operator = self.operator;
        operator.caught_up(self.switch).await?;
        let mut before = operator.processes(&Side::BOTH).await?;
        let shortest = before.all().map(|report| Duration::from_secs(report.retention_s)).min();
        self.stores.legacy.retention =
            self.stores.legacy.retention.min(shortest.unwrap_or(Duration::MAX));
        if self.repair {
            before.forget_the_dead().await?;
        }
        let mark = Mark { era: self.switch.era, tallies: before.tallies(), ..Mark::default() };

        (self.report.problem_count, self.report.problems) = (0, Vec::new());
        self.compare_records().await?;
        self.compare_levels().await?;
        self.report.items = self.items.len() as u64;

        if self.repair {
            operator.caught_up(self.switch).await?;
            for doubt in status::doubts(&mark, &operator.processes(&Side::BOTH).await?) {
                self.report.left(doubt.replace("the last reconcile", "this reconcile began"));
            }
        }
        Ok(mark)
    }

    /// Call it before each lot of repairs: after the kill switch they would hit the authority.
    pub(super) async fn check_mode(&self) -> Result<(), Error> {
        let switch = self.operator.boards.legacy.switch().await?;
        if self.repair && switch != Some(self.switch) {
            return Err(not_ready("the mode was changed meanwhile, or Redis lost its data"));
        }
        Ok(())
    }

    /// Adds to the follower's units on hand.
    pub(super) async fn adjust(&self, place: Place, delta: i64) -> Result<(), Error> {
        let key = format!("reconcile-{:032x}", fastrand::u128(..));
        let change = StockChange::adjust(place.item, place.location, delta);
        let restock = Arc::new(Restock::new(place.shop, &key, change)?);
        let done = self.stores.write(self.follower, &restock).await?.value;
        // Or its key would be a difference once the follower decides.
        let request = [(restock.key.id, restock.request(&done))].into();
        self.stores.unknown_requests(self.authority, &request, true).await.map(drop)
    }
}
