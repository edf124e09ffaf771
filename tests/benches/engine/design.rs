//! The designs that are compared, behind one interface.

use holdtime_engine::inventory::{Claim, Error, Inventory, Options, Refusal};

use crate::baseline::{InMySql, InRedis, Source};
use crate::rig::{Database, HOUR, SHOP, line};

/// The numbers are of instances that share nothing but the database, as processes would.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Design {
    Engine(usize),
    Published,
    Counter,
    CoalescedCounter(usize),
    Redis,
}

/// One unit of each item.
pub struct Cart {
    pub key: String,
    pub items: Vec<u64>,
}

impl Design {
    pub fn has_pool(self) -> bool {
        matches!(self, Self::Engine(_) | Self::Published)
    }

    pub fn is_one_by_one(self) -> bool {
        matches!(self, Self::Published | Self::Counter)
    }

    pub fn name(self, connections: usize) -> String {
        match self {
            Self::Engine(1) => "engine".to_owned(),
            Self::Engine(instances) => format!("engine x {instances}"),
            Self::Published => format!("published, {connections} connections"),
            Self::Counter => format!("counter, {connections} connections"),
            Self::CoalescedCounter(1) => "coalesced counter".to_owned(),
            Self::CoalescedCounter(instances) => format!("coalesced counter x {instances}"),
            Self::Redis => "Redis counter".to_owned(),
        }
    }
}

#[derive(Clone)]
pub enum Seller {
    Engine(Inventory),
    MySql(InMySql),
    Redis(InRedis),
}

impl Seller {
    /// Gives `false` if the cart is sold out.
    pub async fn reserve(&self, cart: Cart) -> bool {
        match self {
            Self::Engine(engine) => {
                let lines: Vec<_> = cart.items.iter().map(|&item| line(item, 1, &[1])).collect();
                match engine.reserve(SHOP, &cart.key, &lines, HOUR).await {
                    Err(Error::Refused(Refusal::SoldOut(_))) => false,
                    result => !result.unwrap().allocations.is_empty(),
                }
            }
            Self::MySql(baseline) => baseline.reserves.ask(cart).await,
            Self::Redis(baseline) => baseline.reserve(cart).await,
        }
    }

    pub async fn claim(&self, key: String) {
        match self {
            Self::Engine(it) => _ = it.claim(SHOP, &key, &key, Claim::all()).await.unwrap(),
            Self::MySql(baseline) => assert!(baseline.claims.ask(key).await),
            Self::Redis(baseline) => baseline.claim(key).await,
        }
    }
}

pub struct Running {
    sellers: Vec<Seller>,
    /// The engine itself, or one that only sweeps for a baseline.
    keeper: Inventory,
}

impl Running {
    pub async fn start(design: Design, connections: usize, url: &str) -> Self {
        let mut options = Options::default();
        options.replenisher = matches!(design, Design::Engine(_));
        let connect = async || Inventory::connect(url, options.clone()).await.unwrap();
        let (keeper, mut sellers) = (connect().await, Vec::new());
        match design {
            Design::Engine(instances) => {
                sellers.push(Seller::Engine(keeper.clone()));
                for _ in 1..instances {
                    sellers.push(Seller::Engine(connect().await));
                }
            }
            Design::Published | Design::Counter => {
                let source = if design.has_pool() { Source::Pool } else { Source::Counter };
                sellers.push(Seller::MySql(InMySql::start(url, source, connections, 1).await));
            }
            // The engine's own limits.
            Design::CoalescedCounter(instances) => {
                for _ in 0..instances {
                    sellers.push(Seller::MySql(InMySql::start(url, Source::Counter, 2, 64).await));
                }
            }
            Design::Redis => sellers.push(Seller::Redis(InRedis::start().await)),
        }
        Self { sellers, keeper }
    }

    pub fn seller(&self, client: usize) -> Seller {
        self.sellers[client % self.sellers.len()].clone()
    }

    /// A design counts only if it stored what its clients were told, and passes the engine's audit.
    pub async fn check_and_stop(self, db: &Database, reservations: u64, are_claimed: bool) {
        if let Seller::Redis(baseline) = &self.sellers[0] {
            baseline.check(reservations, are_claimed);
        } else {
            let state = if are_claimed { "claimed" } else { "held" };
            let stored = db.count(&format!("reservation_records WHERE state = '{state}'")).await;
            let audit = self.keeper.audit().await.unwrap();
            assert_eq!((stored as u64, audit.breach_count), (reservations, 0), "{audit:#?}");
        }
        for seller in self.sellers {
            if let Seller::Engine(engine) = seller {
                engine.close().await;
            }
        }
        self.keeper.close().await;
    }
}
