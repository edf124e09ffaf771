//! The workloads, and what the engine is meant to reach on each.

use std::time::Duration;

use crate::compare::Bench;
use crate::design::Design::*;
use crate::load::{Figures, Workload};
use crate::stock::Stock;

const HOT: Workload = Workload {
    stock: Stock::Hot,
    lines: 1,
    claim: false,
    clients: 64,
    snapshot: false,
    processes: 1,
};
const CLAIM: Workload = Workload { claim: true, ..HOT };
const ITEMS: Workload = Workload { stock: Stock::Catalogue, ..HOT };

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
                let found = bench.compare(title, workload, &[Engine, Published]).await;
                at_most("time per request / published", found[1].rate / found[0].rate, 1.1);
            }
        }
        "processes" => {
            for processes in [4, 16] {
                let title = format!("One hot item, {processes} processes");
                bench
                    .compare(&title, Workload { processes, ..HOT }, &[Engine, CoalescedCounter])
                    .await;
            }
        }
        "counters" => {
            counters(bench, "One hot item", HOT).await;
            counters(bench, "One hot item, each reserve then claimed", CLAIM).await;
        }
        "endurance" => {
            let minutes = bench.endure(CLAIM, 5, Duration::from_secs(60)).await;
            at_least("last minute / first", minutes[4] / minutes[0], 0.8);
        }
        _ => unreachable!("{part}"),
    }
}

async fn hot(bench: &mut Bench<'_>, title: &str, workload: Workload) {
    let designs = [Engine, Published, CoalescedCounter];
    let found =
        bench.compare(title, workload, &designs[..if workload.snapshot { 2 } else { 3 }]).await;
    beats("published", found[0], found[1], 5.0);
}

/// A counter with one transaction per request, and one in Redis.
async fn counters(bench: &mut Bench<'_>, title: &str, workload: Workload) {
    let designs = [Engine, Counter, Redis];
    let found =
        bench.compare(title, workload, &designs[..if bench.is_direct() { 3 } else { 2 }]).await;
    beats("counter", found[0], found[1], 8.0);
}

fn beats(name: &str, engine: Figures, other: Figures, times: f64) {
    at_least(&format!("rate / {name}"), engine.rate / other.rate, times);
    at_most(&format!("p99 / {name}"), engine.p99 / other.p99, 1.0);
    at_most(
        &format!("connection time / {name}"),
        engine.connection_time / other.connection_time,
        0.25,
    );
}

async fn spread(bench: &mut Bench<'_>, title: &str, workload: Workload) {
    let found = bench.compare(title, workload, &[Engine, Published, CoalescedCounter]).await;
    at_least("rate / published", found[0].rate / found[1].rate, 2.0);
}
