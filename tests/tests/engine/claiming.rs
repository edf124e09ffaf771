//! Claim, release and extend.

use std::time::Duration;

use holdtime_engine::inventory::*;
use holdtime_engine::tagging::Isolation;
use sqlx::Executor;

use crate::rig::*;

fn late() -> Claim {
    Claim::all().or_from_free_stock()
}

#[tokio::test]
async fn claiming_7_of_10_returns_3() {
    let shop = Shop::open().await;
    shop.stock(1, 1, 10).await;
    shop.stock(2, 1, 1).await;
    shop.reserve(SHOP, "cart", &[line(1, 10, &[1]), line(2, 1, &[1])], HOUR).await.unwrap();
    let claim = async |quantity| {
        shop.claim(SHOP, "cart", "pay", Claim::only([(ItemId(1), quantity)])).await
    };
    assert_eq!(claim(11).await.unwrap_err().to_string(), "item 1: cannot claim 11 of 10 reserved");

    let claimed = claim(7).await.unwrap();
    assert_eq!(
        (claimed.state, parts(&claimed)),
        (State::Claimed, vec![(1, 1, 10, 7), (2, 1, 1, 0)])
    );
    assert_eq!((shop.level(1).await, shop.level(2).await), ((3, 3), (1, 1)));
    assert_eq!(claim(7).await.unwrap(), claimed);
    assert!(matches!(claim(6).await, Err(Error::KeyReused)));
    assert_eq!(sold_out(shop.hold("next", 1, 4).await), [(1, 4, 3)]);
    shop.hold("next", 1, 3).await.unwrap();
    shop.assert_sound().await;
}

#[tokio::test]
async fn a_holder_can_claim_when_availability_is_zero() {
    let shop = Shop::open().await;
    shop.stock(1, 1, 1).await;
    shop.hold("cart", 1, 1).await.unwrap();
    assert_eq!(shop.level(1).await, (1, 0));
    shop.claim(SHOP, "cart", "pay", Claim::all()).await.unwrap();
    assert_eq!(shop.level(1).await, (0, 0));
}

#[tokio::test]
async fn an_ended_reservation_does_not_change_again() {
    let shop = Shop::open().await;
    shop.stock(1, 1, 10).await;
    shop.hold("paid", 1, 2).await.unwrap();
    shop.hold("left", 1, 3).await.unwrap();
    shop.lapse("late", &[line(1, 4, &[1])]).await;
    let paid = shop.claim(SHOP, "paid", "first", Claim::all()).await.unwrap();
    let left = shop.release(SHOP, "left", "first").await.unwrap();

    for (key, expected) in [
        ("paid", Refusal::AlreadyClaimed),
        ("left", Refusal::AlreadyReleased),
        ("late", Refusal::Expired),
        ("none", Refusal::NotFound),
    ] {
        assert_eq!(refusal(shop.release(SHOP, key, "second").await), expected);
        if key != "late" {
            assert_eq!(refusal(shop.claim(SHOP, key, "second", Claim::all()).await), expected);
        }
        assert_eq!(refusal(shop.extend(SHOP, key, "second", HOUR).await), expected);
    }
    assert_eq!(shop.lookup(SHOP, "paid").await.unwrap(), paid);
    assert_eq!(shop.release(SHOP, "left", "first").await.unwrap(), left);
    assert!(matches!(shop.release(SHOP, "paid", "first").await, Err(Error::KeyReused)));
    assert_eq!(shop.level(1).await, (8, 8));
    shop.assert_sound().await;
}

#[tokio::test]
async fn an_extension_takes_effect_once() {
    let shop = Shop::open().await;
    shop.stock(1, 1, 1).await;
    let held = shop.hold("cart", 1, 1).await.unwrap();
    let extended = shop.extend(SHOP, "cart", "more", 2 * HOUR).await.unwrap();
    assert!(extended.expires_at >= held.expires_at + HOUR);
    assert_eq!(shop.extend(SHOP, "cart", "more", 2 * HOUR).await.unwrap(), extended);
    assert_eq!(shop.extend(SHOP, "cart", "less", Duration::from_secs(1)).await.unwrap(), extended);
    assert!(matches!(shop.extend(SHOP, "cart", "more", HOUR).await, Err(Error::KeyReused)));
    shop.assert_sound().await;
    shop.release(SHOP, "cart", "done").await.unwrap();
    assert_eq!(shop.level(1).await, (1, 1));
}

#[tokio::test]
async fn a_late_payment_can_claim_from_free_stock() {
    let shop = Shop::open().await;
    shop.stock(1, 1, 2).await;
    shop.lapse("slow", &[line(1, 2, &[1, 2])]).await;
    shop.hold("quick", 1, 1).await.unwrap();
    assert_eq!(sold_out(shop.claim(SHOP, "slow", "pay", late()).await), [(1, 2, 1)]);
    assert_eq!(shop.state("slow").await, State::Expired);

    shop.stock(1, 2, 5).await;
    shop.replenish().await.unwrap();
    let claimed = shop.claim(SHOP, "slow", "pay", late()).await.unwrap();
    assert_eq!((claimed.state, parts(&claimed)), (State::Claimed, vec![(1, 2, 2, 2)]));
    assert_eq!(shop.claim(SHOP, "slow", "pay", late()).await.unwrap(), claimed);
    assert_eq!(shop.level(1).await, (5, 4));

    // Overdue, and not yet ended by anyone.
    shop.lapse("slower", &[line(1, 3, &[2])]).await;
    shop.claim(SHOP, "slower", "pay-2", late()).await.unwrap();
    assert_eq!(shop.level(1).await, (2, 1));
    shop.assert_sound().await;
}

#[tokio::test]
async fn a_late_claim_succeeds_by_default_while_the_units_are_to_be_had() {
    let shop = Shop::open().await;
    shop.stock(1, 1, 3).await;
    for key in ["swept", "too-late"] {
        shop.lapse(key, &[line(1, 1, &[1])]).await;
    }
    shop.sweep().await.unwrap();
    shop.lapse("overdue", &[line(1, 1, &[1])]).await;
    for key in ["overdue", "swept"] {
        assert_eq!(parts(&shop.pay(key).await.unwrap()), [(1, 1, 1, 1)]);
    }
    shop.hold("left", 1, 1).await.unwrap();
    assert_eq!(refusal(shop.pay("too-late").await), Refusal::Expired);

    shop.release(SHOP, "left", "left").await.unwrap();
    assert_eq!(refusal(shop.pay("left").await), Refusal::AlreadyReleased);
    shop.claim(SHOP, "left", "left", late()).await.unwrap();
    assert_eq!(shop.level(1).await, (0, 0));
    shop.assert_sound().await;
}

#[tokio::test]
async fn a_claim_commits_or_rolls_back_with_the_callers_order() {
    let shop = Shop::open().await;
    shop.db.run("CREATE TABLE orders (id INT PRIMARY KEY)").await;
    shop.stock(1, 1, 5).await;
    shop.hold("cart", 1, 2).await.unwrap();
    shop.lapse("late", &[line(1, 1, &[1])]).await;
    shop.sweep().await.unwrap();
    let pool = app().connect(&shop.db.url).await.unwrap();

    for (commit, orders, level) in [(false, 0, (5, 3)), (true, 1, (2, 2))] {
        // Spawned, as a web framework would: the future must be `Send`.
        let (inventory, pool) = (Inventory::clone(&shop), pool.clone());
        let checkout = tokio::spawn(async move {
            let mut tx = pool.begin_with(Isolation::ReadCommitted).await.unwrap();
            tx.execute("INSERT INTO orders VALUES (1)").await.unwrap();
            let missing = inventory.claim_in(&mut tx, SHOP, "none", "x", Claim::all()).await;
            assert_eq!(refusal(missing), Refusal::NotFound);
            inventory.claim_in(&mut tx, SHOP, "late", "pay-1", late()).await.unwrap();
            inventory.claim_in(&mut tx, SHOP, "cart", "pay-2", Claim::all()).await.unwrap();
            if commit { tx.commit().await } else { tx.rollback().await }.unwrap();
        });
        checkout.await.unwrap();
        assert_eq!((shop.db.count("orders").await, shop.level(1).await), (orders, level));
        shop.assert_sound().await;
    }
}

#[tokio::test]
async fn a_claim_refuses_a_transaction_that_is_not_read_committed() {
    let shop = Shop::open().await;
    shop.stock(1, 1, 1).await;
    shop.hold("cart", 1, 1).await.unwrap();
    let pool = app().connect(&shop.db.url).await.unwrap();
    for tx in [pool.begin().await, pool.begin_with(Isolation::Serializable).await] {
        let error = shop.claim_in(&mut tx.unwrap(), SHOP, "cart", "pay", Claim::all()).await;
        assert!(error.unwrap_err().to_string().contains("READ COMMITTED"));
    }
    assert_eq!(shop.state("cart").await, State::Held);
}

#[tokio::test]
async fn every_call_can_run_in_a_spawned_task() {
    let db = Database::empty().await;
    let url = db.url.clone();
    let task = tokio::spawn(async move {
        migrate(&url).await?;
        let inventory = Inventory::connect(&url, manual()).await?;
        inventory.change_stock(SHOP, "set", set(1, 5)).await?;
        inventory.replenish().await?;
        inventory.reserve(SHOP, "cart", &[line(1, 2, &[1])], HOUR).await?;
        let mut tx = app().connect(&url).await?.begin_with(Isolation::ReadCommitted).await?;
        inventory.claim_in(&mut tx, SHOP, "cart", "pay", Claim::all()).await?;
        tx.commit().await?;
        inventory.sweep().await?;
        inventory.audit().await
    });
    assert_eq!(task.await.unwrap().unwrap().reservations, 1);
}

#[tokio::test]
async fn a_callers_transaction_can_be_repeated_without_a_second_order() {
    let shop = Shop::open().await;
    shop.db.run("CREATE TABLE orders (id INT PRIMARY KEY)").await;
    shop.stock(1, 1, 5).await;
    shop.hold("cart", 1, 2).await.unwrap();
    let pool = app().isolation(Isolation::ReadCommitted).connect(&shop.db.url).await.unwrap();
    for (commit, replayed) in [(false, false), (true, false), (true, true)] {
        let mut tx = pool.begin().await.unwrap();
        let claimed = shop.claim_in(&mut tx, SHOP, "cart", "pay", Claim::all()).await.unwrap();
        assert_eq!((claimed.reservation.state, claimed.replayed), (State::Claimed, replayed));
        let order = tx.execute("INSERT INTO orders VALUES (1)").await.map_err(Error::from);
        // A duplicate of the caller's own must not invite another attempt.
        assert_eq!(matches!(order, Err(Error::Database(_))), replayed);
        if commit { tx.commit().await } else { tx.rollback().await }.unwrap();
    }
    assert_eq!(shop.level(1).await, (3, 3));
}
