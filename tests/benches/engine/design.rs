//! The designs that are compared, behind one interface.

use holdtime_engine::inventory::{Claim, Error, Inventory, Options, Refusal};
use serde::{Deserialize, Serialize};

use crate::baseline::{InMySql, InRedis, Source};
use crate::rig::{Database, HOUR, SHOP, line};

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Design {
    Engine,
    Published,
    Counter,
    CoalescedCounter,
    Redis,
}

/// One unit of each item.
pub struct Cart {
    pub key: String,
    pub items: Vec<u64>,
}

impl Design {
    pub fn has_pool(self) -> bool {
        matches!(self, Self::Engine | Self::Published)
    }

    pub fn is_one_by_one(self) -> bool {
        matches!(self, Self::Published | Self::Counter)
    }

    pub fn name(self, connections: usize) -> String {
        match self {
            Self::Engine => "engine".to_owned(),
            Self::Published => format!("published, {connections} connections"),
            Self::Counter => format!("counter, {connections} connections"),
            Self::CoalescedCounter => "coalesced counter".to_owned(),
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
    /// `connections` is for a design with one transaction per request.
    pub async fn start(design: Design, connections: usize, url: &str) -> Self {
        let in_mysql = async |source, connections, batch| {
            Self::MySql(InMySql::start(url, source, connections, batch).await)
        };
        match design {
            Design::Engine => {
                Self::Engine(Inventory::connect(url, Options::default()).await.unwrap())
            }
            Design::Published => in_mysql(Source::Pool, connections, 1).await,
            Design::Counter => in_mysql(Source::Counter, connections, 1).await,
            // The engine's own limits.
            Design::CoalescedCounter => in_mysql(Source::Counter, 2, 64).await,
            Design::Redis => Self::Redis(InRedis::start().await),
        }
    }

    pub async fn stop(self) {
        if let Self::Engine(engine) = self {
            engine.close().await;
        }
    }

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

/// An engine that sells nothing. It sweeps for a baseline, and audits every design.
pub struct Keeper(Inventory);

impl Keeper {
    pub async fn start(design: Design, url: &str) -> Self {
        let mut options = Options::default();
        (options.replenisher, options.sweeper) = (false, design != Design::Engine);
        Self(Inventory::connect(url, options).await.unwrap())
    }

    /// A design counts only if it stored what its clients were told, and passes the engine's audit.
    pub async fn check(&self, db: &Database, reservations: u64, are_claimed: bool) {
        let state = if are_claimed { "claimed" } else { "held" };
        let stored = db.count(&format!("reservation_records WHERE state = '{state}'")).await;
        let audit = self.0.audit().await.unwrap();
        assert_eq!((stored as u64, audit.breach_count), (reservations, 0), "{audit:#?}");
    }

    pub async fn stop(self) {
        self.0.close().await;
    }
}
