//! An item with too many holds to add up for each request.

use holdtime_engine::inventory::*;

use crate::rig::*;

async fn rows_read_by<T>(shop: &Shop, work: impl Future<Output = T>) -> (i64, T) {
    let before = shop.db.rows_read().await;
    let result = work.await;
    (shop.db.rows_read().await - before, result)
}

#[tokio::test]
async fn reading_refusing_and_listing_do_not_read_every_hold() {
    let shop = Shop::open().await;
    shop.stock(1, 1, 3000).await;
    shop.crowd(30).await;
    let (for_a_read, figures) = rows_read_by(&shop, shop.figures(1)).await;
    assert_eq!(figures, [3000, 3000, 0, 0, 0]);
    let (for_a_refusal, refused) = rows_read_by(&shop, shop.hold("late", 1, 1)).await;
    sold_out(refused);
    let more = [line(1, 2, &[1])];
    let (for_a_change, refused) =
        rows_read_by(&shop, shop.change(SHOP, "0000-0", "more", &more)).await;
    sold_out(refused);
    let page = |paging| shop.list_reservations(SHOP, ItemId(1), State::Held, paging);
    let next = page(Paging::first(500)).await.unwrap().next.unwrap();
    let (for_a_page, _) = rows_read_by(&shop, page(Paging::first(20).after(next))).await;

    for key in 0..100 {
        shop.pay(&format!("0001-{key}")).await.unwrap();
    }
    let ledger = shop.list_ledger(SHOP, ItemId(1), None, Paging::first(5));
    let (for_the_ledger, _) = rows_read_by(&shop, ledger).await;
    let rows = [for_a_read, for_a_refusal, for_a_change, for_a_page, for_the_ledger * 4];
    assert!(rows.iter().all(|rows| (1..200).contains(rows)), "{rows:?}");
}

#[tokio::test]
async fn the_figures_stay_exact_through_every_way_that_a_hold_ends() {
    let shop = Shop::with(|options| options.pool_cap = 8).await;
    shop.stock(1, 1, 220).await;
    shop.crowd(2).await;
    let expect = async |figures| {
        assert_eq!(shop.figures(1).await, figures);
        shop.db.assert_running_totals().await;
    };
    shop.hold("part", 1, 10).await.unwrap();
    shop.lapse("overdue", &[line(1, 10, &[1])]).await;
    expect([220, 210, 0, 10, 0]).await;
    shop.release(SHOP, "0000-0", "left").await.unwrap();
    shop.pay("0000-1").await.unwrap();
    shop.claim(SHOP, "part", "part", Claim::only([(ItemId(1), 4)]).unshipped()).await.unwrap();
    shop.change(SHOP, "0000-2", "more", &[line(1, 3, &[1])]).await.unwrap();
    expect([219, 200, 4, 15, 0]).await;
    shop.cancel(SHOP, "0000-1", "refund", Portion::all()).await.unwrap();
    shop.sweep().await.unwrap();
    expect([220, 200, 4, 16, 0]).await;
    assert_eq!(sold_out(shop.hold("too many", 1, 17).await), [(1, 17, 16)]);
    shop.hold("the rest", 1, 16).await.unwrap();
    shop.stock(1, 1, 104).await;
    expect([104, 216, 4, 0, 116]).await;
    shop.change_stock(SHOP, "cut", set(1, 104).force()).await.unwrap();
    expect([104, 100, 4, 0, 0]).await;
    shop.assert_sound().await;
}

#[tokio::test]
async fn a_place_that_was_crowded_takes_one_statement_and_hides_no_other_location() {
    let shop = Shop::open().await;
    shop.stock(1, 1, 105).await;
    shop.crowd(1).await;
    let read = async || {
        let log = GeneralLog::start(&shop.db).await;
        let levels = shop.availability(SHOP, &[ItemId(1)]).await.unwrap().levels;
        let statements = log.statements().await.concat().matches("availability */ SELECT").count();
        (Vec::from_iter(levels.iter().map(|level| level.available)), statements)
    };
    read().await;
    assert_eq!(read().await, (vec![5], 1));
    shop.stock(1, 2, 7).await;
    assert_eq!(read().await, (vec![5, 7], 2));
    for key in 0..40 {
        shop.release(SHOP, &format!("0000-{key}"), &key.to_string()).await.unwrap();
    }
    assert_eq!(read().await, (vec![45, 7], 2));
    assert_eq!(read().await, (vec![45, 7], 1));
}

#[tokio::test]
async fn a_wrong_running_total_grants_no_unit_and_is_repaired() {
    let shop = Shop::open().await;
    shop.stock(1, 1, 105).await;
    shop.crowd(1).await;
    // As a database of the previous release has it, and as one of its processes may leave it.
    shop.db.run("UPDATE reservation_stock SET returned = NULL").await;
    assert_eq!(shop.level(1).await, (105, 5));
    for wrong in ["NULL", "-5", "50"] {
        shop.db.run(&format!("UPDATE reservation_stock SET returned = {wrong}")).await;
        shop.level(1).await;
        shop.sweep().await.unwrap();
        assert_eq!(shop.db.column("SELECT returned FROM reservation_stock").await, ["0"]);
    }
    shop.db.run("UPDATE reservation_stock SET returned = 50").await;
    assert_eq!(sold_out(shop.hold("greedy", 1, 6).await), [(1, 6, 5)]);
    shop.assert_sound().await;
}
