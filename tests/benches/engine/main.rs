//! The engine beside other designs, on throwaway servers: `cargo bench --bench engine [PART]...`.
//!
//! docs/speed.md has the method. A PART is `direct`, `proxy`, or a name in `PARTS`. `BENCH_ROUNDS`
//! and `BENCH_SECONDS` change how long each design runs.

#![allow(clippy::unwrap_used, clippy::print_stdout, reason = "it is a benchmark")]

mod baseline;
mod compare;
mod connection_time;
mod design;
mod kill;
mod load;
mod servers;
mod stock;
mod tagging;
mod targets;

use std::process::ExitCode;

use holdtime_tests::engine_rig as rig;
use servers::{Route, Servers};

const ROUTES: [&str; 2] = ["direct", "proxy"];
const PARTS: [&str; 11] = [
    "hot",
    "claim",
    "items",
    "carts",
    "lone",
    "snapshot",
    "processes",
    "sold-out",
    "endurance",
    "tagging",
    "kill",
];

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(format!("BENCH_{name}")).map_or(default, |text| text.parse().unwrap())
}

#[tokio::main]
async fn main() -> ExitCode {
    let asked: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let known = [&ROUTES[..], &PARTS].concat();
    if let Some(word) = asked.iter().find(|word| !known.contains(&word.as_str())) {
        eprintln!("error: {word:?} is not one of {}", known.join(", "));
        return ExitCode::from(2);
    }
    let chosen = |name: &str, among: &[&str]| {
        asked.iter().any(|word| word == name) || !asked.iter().any(|word| among.contains(&&**word))
    };

    connection_time::install();
    let servers = Servers::start().await;
    for (name, route) in ROUTES.into_iter().zip([Route::Direct, Route::Proxy]) {
        if !chosen(name, &ROUTES) {
            continue;
        }
        if route == Route::Proxy && !servers::has_proxysql() {
            println!("\nNothing was run through ProxySQL: there is no `proxysql` on PATH.");
            continue;
        }
        let mut bench = compare::Bench::new(&servers, route);
        for part in PARTS.into_iter().filter(|part| chosen(part, &PARTS)) {
            match part {
                "processes" | "endurance" | "tagging" | "kill" if route == Route::Proxy => {}
                "tagging" => tagging::run(&servers).await,
                "kill" => kill::run().await,
                _ => targets::run(&mut bench, part).await,
            }
        }
    }
    ExitCode::SUCCESS
}
