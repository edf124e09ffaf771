//! Leaving a Redis whose counters another application filled.

use super::*;

/// `stock:ITEM` for the main warehouse, and the hash `outlet`, by item, for location 2.
struct Shopfront;

impl RedisLayout for Shopfront {
    fn counters(&self, _: ShopId, item: ItemId) -> Vec<(LocationId, CounterKey)> {
        let outlet = CounterKey::Hash { key: "outlet".to_owned(), field: item.to_string() };
        vec![(LocationId(1), CounterKey::String(format!("stock:{item}"))), (LocationId(2), outlet)]
    }

    fn items(&self, key: &str) -> Vec<(ShopId, ItemId)> {
        let item = key.strip_prefix("stock:").and_then(|id| id.parse().ok());
        item.map(|id| (SHOP, ItemId(id))).into_iter().collect()
    }
}

async fn open() -> (Shop, Redis, Operator) {
    let (db, redis) = (Database::migrated().await, Redis::new());
    redis.run::<()>(&["MSET", "stock:1", "10", "stock:2", "7", "session:9", "unrelated"]);
    redis.run::<()>(&["HSET", "outlet", "1", "3"]);
    let store = || RedisStore::new(&redis.url(), POD).unwrap().with_layout(Shopfront);
    let operator = Operator::new(&db.url, patient(), store()).unwrap();
    (Shop::of(Inventory::with_legacy(&db.url, manual(), store()).unwrap(), db), redis, operator)
}

#[tokio::test]
async fn its_counters_are_sold_from_moved_to_mysql_and_current_on_the_way_back() {
    let (shop, redis, operator) = open().await;
    let for_sale =
        || -> [i64; 2] { [redis.run(&["GET", "stock:1"]), redis.run(&["HGET", "outlet", "1"])] };
    shop.reserve(SHOP, "split", &[line(1, 11, &[1, 2]).allow_split()], HOUR).await.unwrap();
    assert_eq!(for_sale(), [0, 2]);
    shop.claim(SHOP, "split", "split", Claim::only([(ItemId(1), 4)])).await.unwrap();
    assert_eq!(for_sale(), [6, 3]);
    shop.lapse("lapsed", &[line(1, 6, &[1])]).await;

    // In mode redis the old checkout may still sell beside the engine.
    shop.hold("held", 1, 2).await.unwrap();
    assert_eq!(redis.run::<i64>(&["DECRBY", "stock:1", "3"]), 1);
    assert_eq!(sold_out(shop.hold("late", 1, 2).await), [(1, 2, 1)]);

    advance(&operator, Mode::MySql).await;
    // The engine had never been asked for item 2.
    assert_eq!((shop.level(1).await, shop.level(2).await), ((6, 4), (7, 7)));
    shop.release(SHOP, "held", "held").await.unwrap();
    shop.stock(3, 1, 5).await;
    shop.assert_sound().await;

    step(&operator, Mode::Mirror).await;
    step(&operator, Mode::Shadow).await;
    assert_eq!((for_sale(), redis.run(&["GET", "stock:3"])), ([3, 3], 5));
    assert_eq!(redis.run::<String>(&["GET", "session:9"]), "unrelated");
}

#[tokio::test]
async fn a_counter_that_is_no_number_is_named_and_left_alone() {
    let (shop, redis, _) = open().await;
    redis.run::<()>(&["SET", "stock:2", "seven"]);
    let cart = [line(1, 1, &[1]), line(2, 1, &[1])];
    let error = shop.reserve(SHOP, "cart", &cart, HOUR).await.unwrap_err().to_string();
    assert!(error.contains("stock:2 is not a whole number"), "{error}");
    assert_eq!(redis.run::<Vec<String>>(&["MGET", "stock:1", "stock:2"]), ["10", "seven"]);
}
