//! The same workload through all four modes and back. The model knows nothing of modes, so Redis
//! must give MySQL's answers, and no change of mode may lose a write.

use holdtime_engine::inventory::cutover::Mode;
use holdtime_engine::inventory::migrate;
use tokio::task::block_in_place;

use super::{Crowd, seeded};
use crate::cutover::{operator, step};
use crate::rig::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn it_walks_through_all_modes_and_back_while_each_follower_is_killed() {
    let (mut mysqld, mut redis) = (Mysqld::without_fsync(), Redis::new());
    let db = Database::on(&mysqld.url()).await;
    migrate(&db.url).await.unwrap();
    let url = redis.url();
    let options = ["--redis-url", &url, "--pool-cap", "6", "--timeout", "2min"];
    let start = async || Service::start(&db, &options).await;
    let mut services = vec![start().await, start().await];
    let (mut crowd, operator) = (Crowd::start(&services, &mut seeded()), operator(&db.url, &url));
    crowd.go_on().await;

    step(&operator, Mode::Shadow).await;
    crowd.go_on().await;
    block_in_place(|| mysqld.crash());
    crowd.go_on().await;
    // It takes with it the copies that were waiting for MySQL.
    drop(services.remove(0));
    services.insert(0, start().await);
    crowd.fleet.point_at(&services);
    crowd.go_on().await;
    block_in_place(|| mysqld.start());
    assert!(!operator.status().await.unwrap().reasons.is_empty());

    step(&operator, Mode::Mirror).await;
    crowd.go_on().await;
    // It comes back empty.
    block_in_place(|| redis.crash());
    crowd.go_on().await;
    block_in_place(|| redis.start());
    assert!(operator.kill(false).await.is_err());

    redis.make_durable();
    let back = [Mode::MySql, Mode::Mirror, Mode::Shadow, Mode::Redis];
    // The audit needs all of it in MySQL.
    for mode in back.into_iter().chain([Mode::Shadow, Mode::Mirror]) {
        step(&operator, mode).await;
        crowd.go_on().await;
    }
    crowd.finish(&db).await;
    let left = operator.compare().await.unwrap();
    assert!(left.is_clean() && left.differences.is_empty() && left.reservations > 0, "{left:#?}");
}
