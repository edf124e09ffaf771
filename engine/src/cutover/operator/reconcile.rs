//! Comparing all that the stores have, and repairing it, while buyers go on.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::{Operator, not_ready, status};
use crate::cutover::both_stores::BothStores;
use crate::cutover::legacy_store::SEAL;
use crate::cutover::mode::Side;
use crate::cutover::registry::TIMEOUT;
use crate::cutover::roster::{BASELINE, Baseline, Process, Processes};
use crate::cutover::switch::{SWITCH, Seal, Switch};
use crate::inventory::Error;
use crate::inventory::model::copy::REPAIR;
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
    /// What was repaired, or in a dry run would be, by kind:
    ///
    /// | kind | repair |
    /// |---|---|
    /// | `missing`, `state`, `key` | The store gets the reservation, its later state, or the request's key |
    /// | `on_hand` | The follower's stock is adjusted. In MySQL that is a ledger entry whose key begins `reconcile-` |
    /// | `lost` | The authority gets a write that only the follower has, if it is younger than half the retention. A set travels as the difference that it made |
    /// | `revoked` | The same, but the hold's units were sold since, so it is revoked |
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
    pub(super) stores: BothStores,
    pub(super) switch: Switch,
    /// The legacy store's, as the run began.
    seal: Option<Seal>,
    /// The store whose figures count. It is MySQL while that restores the legacy store.
    pub(super) authority: Side,
    pub(super) follower: Side,
    pub(super) repair: bool,
    /// Of both stores.
    pub(super) items: BTreeSet<Item>,
    /// How many looks found a place with these units held in the two stores.
    pub(super) held_apart: BTreeMap<(Place, i64, i64), usize>,
    pub(super) report: Reconciled,
}

impl Operator {
    /// Makes the follower equal to the authority. A write that only the follower has goes the other
    /// way, since its caller was told of it. A legacy store that decides, and may have lost writes,
    /// is restored from MySQL and then sells again.
    ///
    /// Items that never stand still are compared in a short pause of all writes.
    pub async fn reconcile(&self) -> Result<Reconciled, Error> {
        Ok(self.alone(Duration::ZERO, self.reconcile_alone(true)).await?.0)
    }

    /// What [`reconcile`](Self::reconcile) would repair. It changes and pauses nothing.
    pub async fn compare(&self) -> Result<Reconciled, Error> {
        self.control.check_owner(TIMEOUT).await?;
        Ok(self.reconcile_alone(false).await?.0)
    }

    pub(super) async fn reconcile_alone(
        &self,
        repair: bool,
    ) -> Result<(Reconciled, Baseline), Error> {
        let switch = if repair { self.settled().await? } else { self.survey().await?.switch };
        let Some(follower) = switch.mode.follower() else {
            return Err(not_ready(format!("in mode {} there is no follower", switch.mode)));
        };
        if repair {
            // Every write that the fence is to keep out has then ended.
            self.control.mysql.raise(switch).await?;
            self.control.seal().await?;
        }
        let [earlier, seal] = self.control.legacy.get_each([BASELINE, SEAL]).await?;
        let seal = seal.value()?;
        let earlier = earlier.value::<Baseline>()?.filter(|it| it.era == switch.era);
        let restores = switch.is_suspended(seal) && switch.mysql_is_filled;
        let follower = if restores { Side::Legacy } else { follower };
        let mut run = Run {
            operator: self,
            stores: self.stores.clone(),
            switch,
            seal,
            authority: follower.other(),
            follower,
            repair,
            items: BTreeSet::new(),
            held_apart: BTreeMap::new(),
            report: Reconciled::default(),
        };
        let processes = self.processes(&Side::BOTH).await?;
        let unbroken =
            earlier.filter(|it| switch.trusts(seal) && status::doubts(it, &processes).is_empty());

        let mut baseline = run.round().await?;
        if !repair {
            return Ok((run.report, baseline));
        }
        for _ in 1..MAX_ROUNDS {
            if !run.report.is_clean() {
                baseline = run.round().await?;
            }
        }
        let entry = self.control.legacy.get(BASELINE).await?;
        let left_over = run.report.problem_count + run.report.unchecked_items;
        baseline = Baseline { at: entry.read_at, left_over, ..baseline };
        // A reconcile that finds nothing does not start the soak again.
        if let Some(earlier) =
            unbroken.filter(|_| left_over == 0 && run.report.differences.is_empty())
            && status::doubts(&earlier, &self.processes(&Side::BOTH).await?).is_empty()
        {
            baseline = earlier;
        }
        run.check_mode().await?;
        self.control.legacy.replace(&entry, &baseline).await?;
        if left_over == 0 {
            run.vouch_for_both().await?;
        } else if switch.is_suspended(seal) {
            run.report.left("nothing is sold until these are mended, or `cutover kill --force`");
        }
        Ok((Reconciled { epoch: run.switch.epoch, ..run.report }, baseline))
    }
}

impl Run<'_> {
    async fn round(&mut self) -> Result<Baseline, Error> {
        let operator = self.operator;
        operator.caught_up(self.switch).await?;
        let mut before = operator.processes(&Side::BOTH).await?;
        let shortest = before.all().map(|report| Duration::from_secs(report.retention_s)).min();
        self.stores.legacy.retention =
            self.stores.legacy.retention.min(shortest.unwrap_or(Duration::MAX));
        if self.repair && before.dead().next().is_some() {
            // Their deaths must still count if this reconcile never ends.
            let doubted = |it: Option<Baseline>| it.map(|it| Baseline { left_over: 1, ..it });
            operator.control.legacy.update(BASELINE, doubted).await?;
            before.forget_the_dead().await?;
        }
        let era = self.switch.era;
        let baseline = Baseline { era, tallies: before.tallies(), ..Baseline::default() };

        (self.report.problem_count, self.report.problems) = (0, Vec::new());
        self.compare_records().await?;
        self.compare_levels().await?;
        self.report.items = self.items.len() as u64;

        // While nothing is sold, a process that fails loses no write.
        if self.repair && !self.switch.is_suspended(self.seal) {
            operator.caught_up(self.switch).await?;
            let after = operator.processes(&Side::BOTH).await?;
            for doubt in status::doubts(&baseline, &after) {
                self.report.left(doubt.replace("the last reconcile", "this reconcile began"));
            }
            // The kill switch would not wait for it.
            let unlisted = after.running().filter(|it| it.reports().all(|it| it.0 == Side::MySql));
            for report in unlisted.filter_map(Process::latest) {
                self.report.left(format_args!("process {} does not reach Redis", report.process));
            }
        }
        Ok(baseline)
    }

    /// Notes in the switch that each store has all the stock. That ends a suspension.
    async fn vouch_for_both(&mut self) -> Result<(), Error> {
        if self.switch.seal != self.seal || !self.switch.mysql_is_filled {
            let mut next = self.switch.moved_to(self.switch.mode);
            (next.seal, next.mysql_is_filled) = (self.seal, true);
            self.switch = self.operator.publish(self.switch, next).await?;
            self.operator.control.mysql.raise(next).await?;
            self.operator.wait_until_seen(next, Processes::default()).await;
        }
        Ok(())
    }

    /// Call it before each lot of repairs: after the kill switch they would hit the authority.
    pub(super) async fn check_mode(&self) -> Result<(), Error> {
        let [switch, seal] = self.operator.control.legacy.get_each([SWITCH, SEAL]).await?;
        if self.repair && (switch.value()? != Some(self.switch) || seal.value()? != self.seal) {
            return Err(not_ready("the mode was changed meanwhile, or Redis lost its data"));
        }
        Ok(())
    }

    /// Adds to the follower's units on hand.
    pub(super) async fn adjust(&self, place: Place, delta: i64) -> Result<(), Error> {
        let key = format!("{REPAIR}{:032x}", fastrand::u128(..));
        let change = StockChange::adjust(place.item, place.location, delta);
        let restock = Arc::new(Restock::new(place.shop, &key, change)?);
        let done = self.stores.write(self.follower, &restock).await?.value;
        // Or its key would be a difference once the follower decides.
        let request = [(restock.key.id, restock.request(&done))].into();
        self.stores.unknown_requests(self.authority, &request, true).await.map(drop)
    }
}
