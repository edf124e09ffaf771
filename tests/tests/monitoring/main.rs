//! The dashboards and rules on a real Prometheus, which scrapes real sidecars and engines. A test
//! whose program is not on PATH is ignored, and a line says so.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod admin;
mod coverage;
mod dashboard;
mod engines;
mod fleet;
mod player;
mod prometheus;
mod sales;
mod troubles;

use holdtime_tests::engine_rig;
use holdtime_tests::sidecar_rig::{self as rig, capture, command, proxy};
use libtest_mimic::{Arguments, Trial};

macro_rules! trial {
    ($test:path) => {
        Trial::test(stringify!($test), || {
            tokio::runtime::Runtime::new().unwrap().block_on($test());
            Ok(())
        })
    };
}

fn is_installed(program: &str) -> bool {
    let version = std::process::Command::new(program).arg("--version").output();
    version.is_ok_and(|output| output.status.success())
}

fn main() {
    let trials = [
        (
            &["prometheus"][..],
            trial!(fleet::the_panels_show_the_truth_and_each_fault_has_its_alert),
        ),
        (&["prometheus", "proxysql"], trial!(admin::a_stuck_pool_shows_in_the_panels_and_alerts)),
    ];
    let arguments = Arguments::from_args();
    let trials = trials.map(|(programs, trial)| {
        let missing = programs.iter().find(|program| !is_installed(program));
        if let Some(program) = missing.filter(|_| !arguments.list) {
            eprintln!("NOT RUN: {}, for want of `{program}` on PATH", trial.name());
        }
        trial.with_ignored_flag(missing.is_some())
    });
    libtest_mimic::run(&arguments, trials.into()).exit();
}
