//! A closed loop: each client sends its next request when its last is answered.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use crate::connection_time;
use crate::design::{Cart, Running};
use crate::stock::Stock;

const WARM_UP: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Workload {
    pub stock: Stock,
    pub lines: u64,
    pub claim: bool,
    pub clients: usize,
    /// Another connection keeps one open, so that InnoDB cannot purge.
    pub snapshot: bool,
}

/// Times are in seconds, for one reserve with its claim.
#[derive(Clone, Copy)]
pub struct Figures {
    pub rate: f64,
    pub p50: f64,
    pub p99: f64,
    pub connection_time: f64,
    /// Of the whole machine: clients, proxy, server and kernel.
    pub cpu_time: f64,
}

/// Gives the figures of each period, and how many reservations there must now be.
pub async fn run(
    running: &Running,
    workload: Workload,
    periods: usize,
    length: Duration,
) -> (Vec<Figures>, u64) {
    let held = workload.stock.hold_all(running).await;
    let (start, next) = (Instant::now() + WARM_UP, Arc::new(AtomicU64::new(0)));
    let end = start + length * periods as u32;
    let clients: Vec<_> = (0..workload.clients)
        .map(|client| {
            let (seller, next) = (running.seller(client), Arc::clone(&next));
            tokio::spawn(async move {
                let mut answers = Vec::new();
                while let sent = Instant::now()
                    && sent < end
                {
                    let number = next.fetch_add(1, Ordering::Relaxed);
                    let items = workload.stock.items(number, workload.lines);
                    let key = format!("cart-{number}");
                    let is_held = seller.reserve(Cart { key: key.clone(), items }).await;
                    assert_eq!(is_held, held.is_none(), "{key}");
                    if workload.claim {
                        seller.claim(key).await;
                    }
                    answers.push((Instant::now(), sent.elapsed()));
                }
                answers
            })
        })
        .collect();

    let mut marks = Vec::new();
    for period in 0..=periods {
        tokio::time::sleep_until((start + length * period as u32).into()).await;
        marks.push((Instant::now(), connection_time::so_far(), busy_seconds()));
    }
    let mut answers = Vec::new();
    for client in clients {
        answers.extend(client.await.unwrap());
    }
    answers.sort_by_key(|(_, latency)| *latency);
    let figures = marks.array_windows().map(|&[(from, before, busy_before), (to, after, busy)]| {
        let within = answers.iter().filter(|(at, _)| (from..to).contains(at));
        let latencies: Vec<f64> = within.map(|(_, latency)| latency.as_secs_f64()).collect();
        let count = latencies.len();
        Figures {
            rate: count as f64 / (to - from).as_secs_f64(),
            p50: latencies[count / 2],
            p99: latencies[count * 99 / 100],
            connection_time: (after - before).as_secs_f64() / count as f64,
            cpu_time: (busy - busy_before) / count as f64,
        }
    });
    (figures.collect(), held.unwrap_or(answers.len() as u64))
}

fn busy_seconds() -> f64 {
    let stat = std::fs::read_to_string("/proc/stat").unwrap();
    let ticks: Vec<f64> = stat.split_whitespace().skip(1).map_while(|it| it.parse().ok()).collect();
    let [user, nice, system, _idle, _iowait, irq, softirq, ..] = ticks[..] else {
        panic!("{stat}")
    };
    (user + nice + system + irq + softirq) / 100.0
}
