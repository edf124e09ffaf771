//! The workloads, and what the engine is meant to reach on each.

use std::time::Duration;

use crate::compare::Bench;
use crate::design::Design::{self, *};
use crate::load::{Figures, Workload};
use crate::stock::Stock;

const HOT: Workload =
    Workload { stock: Stock::Hot, lines: 1, claim: false, clients: 64, snapshot: false };
const CLAIM: Workload = Workload { claim: true, ..HOT };
const ITEMS: Workload = Workload { stock: Stock::Catalogue, ..HOT };
const IN_MYSQL: [Design; 4] = [Engine(1), Published, Counter, CoalescedCounter(1)];

pub fn at_least(what: &str, ratio: f64, target: f64) {
    verdict(ratio >= target, format!("{what}: {ratio:.3} (at least {target})"));
}

pub fn at_most(what: &str, ratio: f64, target: f64) {
    verdict(ratio <= target, format!("{what}: {ratio:.3} (at most {target})"));
}

fn verdict(is_met: bool, text: String) {
    println!("  {:6} {text}", if is_met { "met" } else { "MISSED" });
}

pub async fn run(bench: &mut Bench<'_>, part: &str) {
    match part {
        "hot" => hot(bench, "One hot item", HOT).await,
        "claim" => hot(bench, "One hot item, each reserve then claimed", CLAIM).await,
        "snapshot" => {
            hot(bench, "One hot item, an old snapshot", Workload { snapshot: true, ..HOT }).await;
            hot(bench, "The same, then claimed", Workload { snapshot: true, ..CLAIM }).await;
        }
        "items" => spread(bench, "10,000 items", ITEMS).await,
        "carts" => spread(bench, "Five-line carts", Workload { lines: 5, ..ITEMS }).await,
        "lone" => {
            for (title, workload) in [("A lone client", HOT), ("The same, then claimed", CLAIM)] {
                let workload = Workload { clients: 1, ..workload };
                let found = bench.compare(title, workload, &[Engine(1), Published]).await;
                at_most("time per request / published", found[1].rate / found[0].rate, 1.1);
            }
        }
        "processes" => {
            let designs = [4, 16].map(|n| [Engine(n), CoalescedCounter(n)]).concat();
            bench.compare("One hot item, several instances", HOT, &designs).await;
        }
        "sold-out" => {
            let stocked = bench.compare("A stocked item", HOT, &[Engine(1)]).await[0].rate;
            for held in [1_000, 10_000, 100_000] {
                let workload = Workload { stock: Stock::AllHeld(held), ..HOT };
                let title = format!("Sold out to {held} open holds");
                let refused = bench.compare(&title, workload, &[Engine(1)]).await[0].rate;
                at_least("refusals / reserves", refused / stocked, 1.0);
            }
        }
        "endurance" => {
            let minutes = bench.endure(CLAIM, 5, Duration::from_secs(60)).await;
            at_least("last minute / first", minutes[4] / minutes[0], 0.8);
        }
        _ => unreachable!("{part}"),
    }
}

async fn hot(bench: &mut Bench<'_>, title: &str, workload: Workload) {
    let mut designs = IN_MYSQL.to_vec();
    if workload.snapshot {
        designs.pop();
    } else if bench.is_direct() {
        designs.push(Redis);
    }
    let found: Vec<Figures> = bench.compare(title, workload, &designs).await;
    let (engine, published, counter) = (&found[0], &found[1], &found[2]);
    at_least("rate / published", engine.rate / published.rate, 5.0);
    at_least("rate / counter", engine.rate / counter.rate, 8.0);
    at_most("p99 / the lower of theirs", engine.p99 / published.p99.min(counter.p99), 1.0);
    let theirs = published.connection_time.min(counter.connection_time);
    at_most("connection time / the lower of theirs", engine.connection_time / theirs, 0.25);
}

async fn spread(bench: &mut Bench<'_>, title: &str, workload: Workload) {
    let found = bench.compare(title, workload, &IN_MYSQL).await;
    at_least("rate / published", found[0].rate / found[1].rate, 2.0);
}
