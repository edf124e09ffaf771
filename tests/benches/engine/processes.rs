//! Sellers that are processes of their own, each with its share of the clients.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::design::{Design, Seller};
use crate::load::{self, Period, Workload};

/// The first argument of such a process. The second is its `Job`.
pub const ARGUMENT: &str = "--seller";

type Job = (Design, Workload, String, Duration);

/// Gives what they saw together, and how many reservations they made.
pub fn run(design: Design, workload: Workload, url: &str, length: Duration) -> (Period, u64) {
    let job = serde_json::to_string(&(design, workload, url, length)).unwrap();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([ARGUMENT, &job]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut sellers = Vec::from_iter((0..workload.processes).map(|_| command.spawn().unwrap()));
    let outputs = sellers.iter_mut().map(|it| BufReader::new(it.stdout.take().unwrap()).lines());
    let mut outputs = Vec::from_iter(outputs);
    let mut line_from_each =
        || Vec::from_iter(outputs.iter_mut().map(|lines| lines.next().unwrap().unwrap()));

    // All have connected before any starts.
    line_from_each();
    sellers.iter_mut().for_each(|it| writeln!(it.stdin.take().unwrap()).unwrap());
    let results = line_from_each();
    sellers.iter_mut().for_each(|it| assert!(it.wait().unwrap().success()));
    let results = results.iter().map(|line| serde_json::from_str::<(Period, u64)>(line).unwrap());
    results.reduce(|(all, sold), (one, more)| (all.and(one), sold + more)).unwrap()
}

/// The life of one of them.
pub async fn sell(job: &str) {
    let (design, workload, url, length): Job = serde_json::from_str(job).unwrap();
    let seller = Seller::start(design, 0, &url).await;
    println!("ready");
    std::io::stdin().lines().next().unwrap().unwrap();
    let (mut periods, sold) = load::buy(&seller, workload, 1, length).await;
    println!("{}", serde_json::to_string(&(periods.remove(0), sold)).unwrap());
    seller.stop().await;
}
