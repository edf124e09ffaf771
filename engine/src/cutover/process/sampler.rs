//! Comparing the stock of some items that were lately written or found sold out.
//!
//! The follower lags, so a difference counts only if both stores stand still through several looks.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::differences::Kind;
use super::gate::State;
use super::shared::Shared;
use crate::inventory::Error;
use crate::inventory::model::ids::{Item, Place};
use crate::inventory::model::stock::Counts;

const PERIOD: Duration = Duration::from_secs(1);
const MORE_LOOKS: usize = 4;
const BETWEEN_LOOKS: Duration = Duration::from_millis(500);

pub(super) async fn run(shared: Arc<Shared>) {
    loop {
        sleep(PERIOD).await;
        let items: Vec<Item> = std::mem::take(&mut *shared.next_sample()).into_iter().collect();
        // The watcher reports a store that is down.
        let _ = check(&shared, items).await;
    }
}

async fn check(shared: &Shared, mut items: Vec<Item>) -> Result<(), Error> {
    let Some(follower) = shared.gate.with(State::mode).and_then(|mode| mode.follower()) else {
        return Ok(());
    };
    let (stores, authority) = (&shared.stores, follower.other());
    let figures = |counts: &Counts, place: &Place| {
        counts.get(place).map_or((0, 0), |count| (count.on_hand, count.live_holds()))
    };
    let first = (stores.counts(authority, &items).await?, stores.counts(follower, &items).await?);
    let mut places: BTreeSet<Place> = first.0.keys().chain(first.1.keys()).copied().collect();
    places.retain(|place| figures(&first.0, place) != figures(&first.1, place));
    for _ in 0..MORE_LOOKS {
        if places.is_empty() {
            return Ok(());
        }
        sleep(BETWEEN_LOOKS).await;
        items = places.iter().map(|place| place.item()).collect();
        for (side, first) in [(authority, &first.0), (follower, &first.1)] {
            let again = stores.counts(side, &items).await?;
            places.retain(|place| figures(&again, place) == figures(first, place));
        }
        // The copy that would close the gap may be here still.
        if shared.gate.with(State::oldest_unfinished).is_some_and(|age| age > BETWEEN_LOOKS) {
            return Ok(());
        }
    }
    for place in &places {
        let (right, wrong) = (figures(&first.0, place), figures(&first.1, place));
        shared.differences.note(
            if right.0 == wrong.0 { Kind::Held } else { Kind::OnHand },
            format_args!(
                "{}: {authority} has {} on hand and {} held, {follower} {} and {}",
                place.name(),
                right.0,
                right.1,
                wrong.0,
                wrong.1,
            ),
        );
    }
    Ok(())
}
