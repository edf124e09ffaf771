//! Runs designs in turn, each time on a new database, and prints their medians.

use std::collections::HashMap;
use std::time::Duration;

use tokio::task::block_in_place;

use crate::design::{Design, Keeper, Seller};
use crate::load::{self, Figures, Period, Workload};
use crate::servers::{Route, Servers};
use crate::{processes, profile, setting};

/// A design with one transaction per request gets whichever of these serves it best.
const CONNECTIONS: [usize; 3] = [4, 24, 64];
const TRIAL: Duration = Duration::from_millis(1000);

pub struct Bench<'s> {
    servers: &'s Servers,
    route: Route,
    best: HashMap<(Design, Workload), usize>,
}

impl<'s> Bench<'s> {
    pub fn new(servers: &'s Servers, route: Route) -> Self {
        Self { servers, route, best: HashMap::new() }
    }

    pub fn is_direct(&self) -> bool {
        self.route == Route::Direct
    }

    pub async fn compare(
        &mut self,
        title: &str,
        workload: Workload,
        designs: &[Design],
    ) -> Vec<Figures> {
        println!("\n{title}, {}", self.route);
        let length = Duration::from_secs(setting("SECONDS", 2));
        let mut rounds = vec![Vec::new(); designs.len()];
        for _ in 0..setting("ROUNDS", 3) {
            for (&design, figures) in designs.iter().zip(&mut rounds) {
                let connections = self.connections(design, workload).await;
                figures.extend(self.once(design, connections, workload, 1, length).await);
            }
        }
        println!("{:34}PER SECOND           RANGE   P50 MS   P99 MS  CONNECTION MS  CPU MS", "");
        let mut medians = Vec::new();
        for (&design, mut rounds) in designs.iter().zip(rounds) {
            rounds.sort_by(|a, b| a.rate.total_cmp(&b.rate));
            let range = format!("{:.0} to {:.0}", rounds[0].rate, rounds[rounds.len() - 1].rate);
            let median @ Figures { rate, p50, p99, connection_time, cpu_time } =
                rounds[rounds.len() / 2];
            let [p50, p99, held, cpu] = [p50, p99, connection_time, cpu_time].map(|it| it * 1e3);
            let name = design.name(self.connections(design, workload).await);
            println!(
                "  {name:32}{rate:10.0} {range:>15} {p50:8.2} {p99:8.2} {held:14.3} {cpu:7.3}"
            );
            medians.push(median);
        }
        medians
    }

    /// The engine's rate in each period of one long run.
    pub async fn endure(&self, workload: Workload, periods: usize, length: Duration) -> Vec<f64> {
        println!("\nOne hot item, each reserve then claimed, in periods of {length:?}");
        let found = self.once(Design::Engine, 0, workload, periods, length).await;
        for Figures { rate, p99, .. } in &found {
            println!("  {rate:.0} per second, with a p99 of {:.2} ms", p99 * 1e3);
        }
        found.iter().map(|figures| figures.rate).collect()
    }

    async fn connections(&mut self, design: Design, workload: Workload) -> usize {
        if !design.is_one_by_one() || workload.clients == 1 {
            return 1;
        }
        let key = (design, Workload { snapshot: false, ..workload });
        if !self.best.contains_key(&key) {
            let mut best = (0.0, 0);
            for connections in CONNECTIONS {
                let rate = self.once(design, connections, key.1, 1, TRIAL).await[0].rate;
                if rate > best.0 {
                    best = (rate, connections);
                }
            }
            self.best.insert(key, best.1);
        }
        self.best[&key]
    }

    async fn once(
        &self,
        design: Design,
        connections: usize,
        workload: Workload,
        periods: usize,
        length: Duration,
    ) -> Vec<Figures> {
        let shop = self.servers.open(self.route).await;
        workload.stock.load(&shop.db, design.has_pool()).await;
        let keeper = Keeper::start(design, &shop.url).await;
        let mut seller = None;
        if workload.processes == 1 {
            seller = Some(Seller::start(design, connections, &shop.url).await);
        }
        let snapshot = shop.db.session("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ");
        let mut snapshot = snapshot.await;
        if workload.snapshot {
            let begin = sqlx::raw_sql("START TRANSACTION WITH CONSISTENT SNAPSHOT");
            begin.execute(&mut snapshot).await.unwrap();
        }
        profile::start(&shop.db).await;
        let (periods, sold) = match &seller {
            Some(seller) => load::buy(seller, workload, periods, length).await,
            None => {
                let (period, sold) =
                    block_in_place(|| processes::run(design, workload, &shop.url, length));
                (vec![period], sold)
            }
        };
        drop(snapshot);
        if design == Design::Engine {
            profile::print(&shop.db, sold).await;
        }
        match &seller {
            Some(Seller::Redis(baseline)) => baseline.check(sold, workload.claim),
            _ => keeper.check(&shop.db, sold, workload.claim).await,
        }
        if let Some(seller) = seller {
            seller.stop().await;
        }
        keeper.stop().await;
        shop.close().await;
        periods.into_iter().map(Period::figures).collect()
    }
}
