//! An adopter's own legacy store, written from the trait's documentation.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use jiff::Timestamp;

use super::*;

type Place = (ShopId, ItemId, LocationId);

#[derive(Clone, Default)]
struct InMemory(Arc<Mutex<Data>>);

#[derive(Clone, Default)]
struct Data {
    records: BTreeMap<String, String>,
    clock_error: Duration,
    counters: BTreeMap<Place, (i64, Vec<Hold>)>,
}

fn live(holds: &[Hold]) -> impl Iterator<Item = &Hold> {
    holds.iter().filter(|hold| hold.expires_at > Timestamp::now())
}

fn figures((on_hand, holds): &(i64, Vec<Hold>)) -> (i64, i64) {
    (*on_hand, live(holds).map(|hold| hold.quantity).sum())
}

impl Data {
    fn after(mut self, change: &Change) -> Option<Self> {
        for RecordChange { name, expected, value, .. } in &change.records {
            (self.records.remove(name) == *expected).then_some(())?;
            self.records.extend(value.clone().map(|value| (name.clone(), value)));
        }
        for it in &change.counters {
            let counter = self.counters.entry((it.shop, it.item, it.location)).or_default();
            let before = figures(counter);
            counter.0 += it.delta;
            counter.1.retain(|hold| it.release.iter().all(|ended| ended.name != hold.name));
            counter.1.extend(it.hold.iter().cloned());
            (change.overdraw || CounterChange::fits(before, figures(counter))).then_some(())?;
        }
        Some(self)
    }
}

impl InMemory {
    fn with<T: Send + 'static>(&self, work: impl FnOnce(&mut Data) -> T) -> Answered<'_, T> {
        Box::pin(std::future::ready(Ok(work(&mut self.0.lock().unwrap()))))
    }
}

impl LegacyStore for InMemory {
    fn read<'a>(
        &'a self,
        records: &'a [String],
        items: &'a [(ShopId, ItemId)],
    ) -> Answered<'a, Snapshot> {
        self.with(|data| {
            let counters = data.counters.iter().filter(|(at, _)| items.contains(&(at.0, at.1)));
            let counters = counters.map(|(&(shop, item, location), counter)| {
                let (on_hand, held) = figures(counter);
                Counter { shop, item, location, on_hand, held }
            });
            let records = records.iter().map(|name| data.records.get(name).cloned()).collect();
            Snapshot {
                now: Timestamp::now() + data.clock_error,
                records,
                counters: counters.collect(),
            }
        })
    }

    fn write<'a>(&'a self, change: &'a Change) -> Answered<'a, bool> {
        self.with(|data| data.clone().after(change).map(|after| *data = after).is_some())
    }

    fn holds(&self, shop: ShopId, item: ItemId, location: LocationId) -> Answered<'_, Vec<String>> {
        self.with(|data| {
            let holds = data.counters.get(&(shop, item, location)).map_or(&[][..], |it| &it.1);
            live(holds).map(|hold| hold.name.clone()).collect()
        })
    }

    fn scan(&self, _: Option<String>) -> Answered<'_, Page> {
        self.with(|data| Page {
            records: data.records.keys().cloned().collect(),
            items: data.counters.keys().map(|at| (at.0, at.1)).collect(),
            next: None,
        })
    }
}

#[tokio::test]
async fn it_can_be_cut_over_from_and_back_to() {
    let (db, store) = (Database::migrated().await, InMemory::default());
    let operator = Operator::new(&db.url, patient(), store.clone()).unwrap();
    let shop = Shop::of(Inventory::with_legacy(&db.url, manual(), store).unwrap(), db);
    shop.stock(1, 1, 10).await;
    shop.hold("older", 1, 4).await.unwrap();
    shop.hold("newer", 1, 4).await.unwrap();
    assert_eq!(sold_out(shop.hold("third", 1, 4).await), [(1, 4, 2)]);
    assert_eq!(shop.change_stock(SHOP, "cut", set(1, 6).force()).await.unwrap().revoked, ["newer"]);

    advance(&operator, Mode::Mirror).await;
    shop.claim(SHOP, "older", "payment", Claim::all()).await.unwrap();
    assert_equal(&operator).await;
    shop.assert_sound().await;
    operator.kill(false).await.unwrap();
    assert_eq!((shop.level(1).await, shop.state("newer").await), ((2, 2), State::Revoked));
}

#[tokio::test]
async fn a_clock_that_is_off_bars_a_step() {
    let (db, store) = (Database::migrated().await, InMemory::default());
    let operator = Operator::new(&db.url, patient(), store.clone()).unwrap();
    store.0.lock().unwrap().clock_error = HOUR;
    assert!(reasons(operator.set_mode(Mode::Shadow, false).await).contains("the clocks"));
    store.0.lock().unwrap().clock_error = Duration::ZERO;
    operator.set_mode(Mode::Shadow, false).await.unwrap();
}
