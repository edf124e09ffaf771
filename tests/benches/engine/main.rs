//! The engine beside other designs, on throwaway servers: `cargo bench --bench engine [PART]...`.
//!
//! docs/engine-speed.md has the method. A PART is `direct`, `proxy`, or a name in the lists below.
//! `BENCH_ROUNDS` and `BENCH_SECONDS` change how long each design runs, and `BENCH_PROFILE=1` shows
//! what each kind of the engine's statements costs MySQL.

#![allow(clippy::unwrap_used, clippy::print_stdout, reason = "it is a benchmark")]

mod baseline;
mod bulk_load;
mod compare;
mod connection_time;
mod design;
mod holds;
mod kill;
mod load;
mod processes;
mod profile;
mod servers;
mod stock;
mod tagging;
mod targets;

use std::process::ExitCode;

use holdtime_tests::engine_rig as rig;
use servers::{Route, Servers};

const ROUTES: [&str; 2] = ["direct", "proxy"];
/// With no part named, these run on both routes.
const HOT_PARTS: [&str; 4] = ["hot", "claim", "snapshot", "lone"];
/// And these on the direct one.
const OTHER_PARTS: [&str; 6] = ["items", "carts", "processes", "holds", "load", "tagging"];
/// These run only when they are named.
const LONG_PARTS: [&str; 3] = ["counters", "endurance", "kill"];

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(format!("BENCH_{name}")).map_or(default, |text| text.parse().unwrap())
}

#[tokio::main]
async fn main() -> ExitCode {
    let asked: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    connection_time::install();
    if let [argument, job] = &asked[..]
        && argument == processes::ARGUMENT
    {
        processes::sell(job).await;
        return ExitCode::SUCCESS;
    }
    let parts = [&HOT_PARTS[..], &OTHER_PARTS, &LONG_PARTS].concat();
    let known = [&ROUTES[..], &parts].concat();
    if let Some(word) = asked.iter().find(|word| !known.contains(&word.as_str())) {
        eprintln!("error: {word:?} is not one of {}", known.join(", "));
        return ExitCode::from(2);
    }
    let chosen = |among: &[&'static str], usual: &[&'static str]| {
        let named =
            Vec::from_iter(among.iter().copied().filter(|&it| asked.iter().any(|word| word == it)));
        if named.is_empty() { usual.to_vec() } else { named }
    };

    let servers = Servers::start().await;
    for (name, route) in ROUTES.into_iter().zip([Route::Direct, Route::Proxy]) {
        if !chosen(&ROUTES, &ROUTES).contains(&name) {
            continue;
        }
        if route == Route::Proxy && !servers::has_proxysql() {
            println!("\nNothing was run through ProxySQL: there is no `proxysql` on PATH.");
            continue;
        }
        let mut bench = compare::Bench::new(&servers, route);
        let more = if route == Route::Direct { &OTHER_PARTS[..] } else { &[] };
        for part in chosen(&parts, &[&HOT_PARTS, more].concat()) {
            match part {
                "endurance" | "tagging" | "kill" if route == Route::Proxy => {}
                "tagging" => tagging::run(&servers).await,
                "holds" => holds::run(&servers, route).await,
                "load" => bulk_load::run(&servers, route).await,
                "kill" => kill::run().await,
                _ => targets::run(&mut bench, part).await,
            }
        }
    }
    ExitCode::SUCCESS
}
