//! A closed loop: each client sends its next request when its last is answered.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::connection_time;
use crate::design::{Cart, Seller};
use crate::stock::Stock;

const WARM_UP: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Workload {
    pub stock: Stock,
    pub lines: u64,
    pub claim: bool,
    pub clients: usize,
    /// Another connection keeps one open, so that InnoDB cannot purge.
    pub snapshot: bool,
    /// The clients are divided among this many.
    pub processes: usize,
}

/// What was seen in one period. Times are in seconds.
#[derive(Serialize, Deserialize)]
pub struct Period {
    length: f64,
    latencies: Vec<f64>,
    connection_time: f64,
    /// Of the whole machine: clients, proxy, server and kernel.
    cpu_time: f64,
}

/// Times are in seconds, for one reserve with its claim.
#[derive(Clone, Copy)]
pub struct Figures {
    pub rate: f64,
    pub p50: f64,
    pub p99: f64,
    pub connection_time: f64,
    pub cpu_time: f64,
}

impl Period {
    /// Adds what another process saw at the same time.
    pub fn and(mut self, other: Self) -> Self {
        self.latencies.extend(other.latencies);
        self.connection_time += other.connection_time;
        self
    }

    pub fn figures(mut self) -> Figures {
        self.latencies.sort_by(f64::total_cmp);
        let count = self.latencies.len();
        Figures {
            rate: count as f64 / self.length,
            p50: self.latencies[count / 2],
            p99: self.latencies[count * 99 / 100],
            connection_time: self.connection_time / count as f64,
            cpu_time: self.cpu_time / count as f64,
        }
    }
}

/// Runs one process's clients. Gives each period, and how many reservations they made.
pub async fn buy(
    seller: &Seller,
    workload: Workload,
    periods: usize,
    length: Duration,
) -> (Vec<Period>, u64) {
    let (seller, process) = (seller.clone(), std::process::id());
    run(workload.clients / workload.processes, periods, length, move |number| {
        let seller = seller.clone();
        async move {
            let items = workload.stock.items(number, workload.lines);
            let key = format!("cart-{process}-{number}");
            assert!(seller.reserve(Cart { key: key.clone(), items }).await, "{key}");
            if workload.claim {
                seller.claim(key).await;
            }
        }
    })
    .await
}

/// Gives each period, and how many requests were sent. Each request gets a number of its own.
pub async fn run<F: Future<Output = ()> + Send>(
    clients: usize,
    periods: usize,
    length: Duration,
    request: impl Fn(u64) -> F + Clone + Send + 'static,
) -> (Vec<Period>, u64) {
    let (start, next) = (Instant::now() + WARM_UP.min(length), Arc::new(AtomicU64::new(0)));
    let end = start + length * periods as u32;
    let clients: Vec<_> = (0..clients)
        .map(|_| {
            let (request, next) = (request.clone(), Arc::clone(&next));
            tokio::spawn(async move {
                let mut answers = Vec::new();
                while let sent = Instant::now()
                    && sent < end
                {
                    request(next.fetch_add(1, Ordering::Relaxed)).await;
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
    let periods = marks.array_windows().map(|&[(from, before, busy_before), (to, after, busy)]| {
        let within = answers.iter().filter(|(at, _)| (from..to).contains(at));
        Period {
            length: (to - from).as_secs_f64(),
            latencies: within.map(|(_, latency)| latency.as_secs_f64()).collect(),
            connection_time: (after - before).as_secs_f64(),
            cpu_time: busy - busy_before,
        }
    });
    (periods.collect(), answers.len() as u64)
}

fn busy_seconds() -> f64 {
    let stat = std::fs::read_to_string("/proc/stat").unwrap();
    let ticks: Vec<f64> = stat.split_whitespace().skip(1).map_while(|it| it.parse().ok()).collect();
    let [user, nice, system, _idle, _iowait, irq, softirq, ..] = ticks[..] else {
        panic!("{stat}")
    };
    (user + nice + system + irq + softirq) / 100.0
}
