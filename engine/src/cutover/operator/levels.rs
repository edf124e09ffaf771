//! A reconcile's second half: the units on hand. The follower's figure can be judged only against
//! one that stood still while the follower caught up, and a busy item's stands still only in a pause.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::time::{Instant, sleep};

use super::reconcile::Run;
use crate::cutover::switch::Purpose;
use crate::inventory::Error;
use crate::inventory::model::ids::{Item, Place};
use crate::inventory::model::stock::{Count, Counts};

const LOOKS: usize = 3;
const ITEMS_PER_PAUSE: usize = 2000;
const BETWEEN_PAUSES: Duration = Duration::from_secs(1);
const AT_ONCE: usize = 8;
/// The longest from a ledger entry's time to its commit.
const SLOW_COMMIT: Duration = Duration::from_secs(60);

/// The follower's units on hand, and what they should be.
struct Gap {
    place: Place,
    has: Option<i64>,
    should_have: i64,
}

fn live_holds(count: Option<&Count>) -> i64 {
    count.map_or(0, |count| count.live_holds())
}

impl Run<'_> {
    pub(super) async fn compare_levels(&mut self) -> Result<(), Error> {
        let mut open = self.items.clone();
        let mut busy = BTreeSet::new();
        for look in 1..=LOOKS {
            if open.is_empty() {
                break;
            }
            let gaps;
            (gaps, open, busy) = self.look(&Vec::from_iter(open), look == LOOKS).await?;
            if self.repair {
                // A repair is looked at again.
                open.extend(gaps.iter().map(|gap| gap.place.item()));
            } else {
                for gap in &gaps {
                    open.remove(&gap.place.item());
                    busy.remove(&gap.place.item());
                }
            }
            self.close(gaps, look == LOOKS).await?;
        }

        self.report.unchecked_items = 0;
        for (at, items) in Vec::from_iter(busy).chunks(ITEMS_PER_PAUSE).enumerate() {
            if !self.repair || self.operator.options.max_pause.is_zero() {
                self.report.unchecked_items += items.len() as u64;
                continue;
            }
            sleep(if at == 0 { Duration::ZERO } else { BETWEEN_PAUSES }).await;
            self.look_in_a_pause(items).await?;
        }
        Ok(())
    }

    /// Gives the gaps that are certain, the items to look at again, and those of them that moved.
    async fn look(
        &mut self,
        items: &[Item],
        is_last: bool,
    ) -> Result<(Vec<Gap>, BTreeSet<Item>, BTreeSet<Item>), Error> {
        let (authority, follower) = (self.authority, self.follower);
        let places = Vec::from_iter(self.stores.counts(authority, items).await?.into_keys());
        let start = Instant::now();
        let changes =
            || self.stores.last_changes(authority, &places, start.elapsed() + SLOW_COMMIT);
        let changes_before = changes().await?;
        let before = self.stores.counts(authority, items).await?;
        self.operator.caught_up(self.switch).await?;
        let theirs = self.stores.counts(follower, items).await?;
        let after = self.stores.counts(authority, items).await?;
        let mut restocked = changes().await?;
        restocked.retain(|place, change| changes_before.get(place) != Some(change));

        let (mut gaps, mut again, mut moved) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
        for (&place, count) in theirs.iter().filter(|(place, _)| !after.contains_key(place)) {
            // It may be the only record of a store that lost its data, so it is never erased.
            if count.on_hand != 0 && again.insert(place.item()) && is_last {
                self.report.left(format_args!(
                    "{}: {follower} has {} on hand and {authority} has no stock: set it, if only to 0",
                    place.name(),
                    count.on_hand,
                ));
            }
        }
        for (&place, last) in &after {
            let (first, has) = (before.get(&place), theirs.get(&place));
            let (one, other) = (first.map_or(0, |count| count.on_hand), last.on_hand);
            let on_hand = has.map(|count| count.on_hand);
            let should_have = on_hand.unwrap_or(0).clamp(one.min(other), one.max(other));
            // Claims only take away. With anything else, the follower may have any figure between.
            let is_unsteady =
                restocked.contains_key(&place) || places.binary_search(&place).is_err();
            if is_unsteady || one != other {
                moved.insert(place.item());
            }
            if is_unsteady && (has.is_some() || first.is_none()) {
                continue;
            }
            let held = live_holds(Some(last));
            if other < 0 {
                if again.insert(place.item()) && is_last {
                    let name = place.name();
                    self.report.left(format_args!(
                        "oversold: {name}: {authority} has {other} on hand: add the units"
                    ));
                }
            } else if on_hand != Some(should_have) {
                gaps.push(Gap { place, has: on_hand, should_have });
            } else if live_holds(first) == held && live_holds(has) != held {
                // Holds come and go, so it must be so each time.
                let is_stuck = self.held_apart(place, held, live_holds(has));
                if again.insert(place.item()) && is_last && is_stuck {
                    let (name, theirs) = (place.name(), live_holds(has));
                    self.report.left(format_args!(
                        "{name}: {authority} has {held} held, {follower} {theirs}"
                    ));
                }
            }
        }
        again.extend(&moved);
        Ok((gaps, again, moved))
    }

    /// Whether this is the last of the looks to find the same two figures.
    fn held_apart(&mut self, place: Place, ours: i64, theirs: i64) -> bool {
        let looks = self.held_apart.entry((place, ours, theirs)).or_default();
        *looks += 1;
        *looks >= LOOKS
    }

    async fn look_in_a_pause(&mut self, items: &[Item]) -> Result<(), Error> {
        let (stores, start) = (&self.stores, Instant::now());
        let read = async |_| -> Result<(Counts, Counts), Error> {
            tokio::try_join!(
                stores.counts(self.authority, items),
                stores.counts(self.follower, items)
            )
        };
        let result =
            self.operator.in_a_pause(self.switch, self.switch.mode, Purpose::Compare, read).await;
        self.report.paused_seconds += start.elapsed().as_secs_f64();
        let settled = self.operator.settled().await?;
        // Its own pause and the end of it are the only changes that it expects.
        if settled.epoch == self.switch.epoch + 2 && settled.mode == self.switch.mode {
            self.switch = settled;
        }
        let (ours, theirs) = match result {
            Ok((counts, _)) => counts,
            Err(Error::NotReady(reasons)) => {
                self.report
                    .left(format_args!("busy items were not compared: {}", reasons.join("; ")));
                return self.check_mode().await;
            }
            Err(error) => return Err(error),
        };
        let gaps = ours.iter().filter_map(|(&place, count)| {
            let has = theirs.get(&place).map(|count| count.on_hand);
            (has != Some(count.on_hand)).then_some(Gap { place, has, should_have: count.on_hand })
        });
        self.close(gaps.collect(), true).await
    }

    async fn close(&mut self, gaps: Vec<Gap>, is_last: bool) -> Result<(), Error> {
        self.check_mode().await?;
        let this = &*self;
        let repairs = gaps.into_iter().map(|gap| async move {
            let delta = gap.should_have - gap.has.unwrap_or(0);
            let result = if this.repair { this.adjust(gap.place, delta).await } else { Ok(()) };
            (gap, result)
        });
        let repairs: Vec<_> = repairs.collect();
        let done: Vec<_> = stream::iter(repairs).buffer_unordered(AT_ONCE).collect().await;
        for (Gap { place, has, should_have }, result) in done {
            let has = has.map_or("no stock".to_owned(), |units| format!("{units} on hand"));
            let detail =
                format!("{}: {} has {has}, not {should_have}", place.name(), self.follower);
            match result {
                Ok(()) => self.report.found("on_hand", detail),
                Err(Error::Refused(why)) if is_last => {
                    self.report.left(format_args!("{detail}: {why}"))
                }
                Err(Error::Refused(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
