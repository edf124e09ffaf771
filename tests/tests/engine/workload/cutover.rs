//! The same workload through all four modes and back. The model knows nothing of modes, so Redis
//! must give MySQL's answers, and no change of mode may lose a write. `round_trip` adds the faults.

use holdtime_engine::inventory::cutover::Mode;
use holdtime_engine::inventory::migrate;

use super::{Crowd, seeded};
use crate::cutover::{operator, step, under_load};
use crate::rig::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn it_walks_through_all_modes_and_back() {
    let (mysqld, redis) = (Mysqld::without_fsync(), Redis::new());
    let db = Database::on(&mysqld.url()).await;
    migrate(&db.url).await.unwrap();
    let url = redis.url();
    let options = ["--redis-url", &url, "--pool-cap", "6", "--timeout", "2min"];
    let services = [Service::start(&db, &options).await, Service::start(&db, &options).await];
    let (mut crowd, operator) = (Crowd::start(&services, &mut seeded()), operator(&db.url, &url));
    crowd.go_on().await;

    // It ends with two stores, so that they can be compared and audited.
    for mode in [Mode::Shadow, Mode::Mirror, Mode::MySql, Mode::Mirror, Mode::Shadow] {
        under_load(&crowd.fleet.0.resting, step(&operator, mode)).await;
        crowd.go_on().await;
    }
    under_load(&crowd.fleet.0.resting, step(&operator, Mode::Mirror)).await;
    crowd.finish(&db).await;
    let left = operator.compare().await.unwrap();
    assert!(left.is_clean() && left.differences.is_empty() && left.reservations > 0, "{left:#?}");
}
