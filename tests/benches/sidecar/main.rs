//! The sidecar beside its peers, against its targets: `cargo bench --bench sidecar`.
//!
//! After `--`, `report`, `run` or `holds` gives one part alone, and `keep` leaves the logs for a
//! profiler.
//! A wrong answer is a panic. A missed target is only printed.

#![allow(clippy::unwrap_used, clippy::print_stdout, reason = "it is a benchmark")]

mod capture;
mod cost;
mod open_holds;
mod peers;
mod report;
mod run;
mod sale;
mod target;

use holdtime_tests::sidecar_rig as rig;

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    if arguments.first().is_some_and(|first| first == cost::GO_BETWEEN) {
        return cost::go_between(&arguments[1..]);
    }
    let has = |word: &str| arguments.iter().any(|argument| argument == word);
    let mut folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    folder.disable_cleanup(has("keep"));
    println!("The logs are in {}", folder.path().display());

    let (capture, mut targets) = (capture::Capture::load("flash-sale"), Vec::new());
    let is_wanted = |part: &str| has(part) || !["report", "run", "holds"].into_iter().any(has);
    if is_wanted("report") {
        targets.extend(report::measure(&capture, folder.path()));
    }
    if is_wanted("run") {
        targets.extend(run::measure(&capture, folder.path()));
    }
    if is_wanted("holds") {
        targets.extend(open_holds::measure(folder.path()));
    }
    target::print(&targets);
}
