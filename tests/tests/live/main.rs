//! The sidecar beside a real `proxysql` and a real `promtool`. A test whose program is not on PATH is
//! ignored, and a line says so.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod admin;
mod advice;
mod doctor;
mod load;
#[allow(dead_code, reason = "the engine's tests use the rest")]
#[path = "../engine/rig/mysqld.rs"]
mod mysqld;
mod promtool;
mod proxy;
#[path = "../../rig/mod.rs"]
mod rig;
#[path = "../engine/rig/throwaway.rs"]
mod throwaway;

use libtest_mimic::{Arguments, Trial};

macro_rules! trials {
    ($($test:path),* $(,)?) => {
        vec![$(Trial::test(stringify!($test), || {
            tokio::runtime::Runtime::new().unwrap().block_on($test());
            Ok(())
        })),*]
    };
}

fn is_installed(program: &str) -> bool {
    let version = std::process::Command::new(program).arg("--version").output();
    version.is_ok_and(|output| output.status.success())
}

fn main() {
    let on_proxy = trials![
        admin::it_takes_the_settings_and_follows_their_changes,
        admin::the_process_list_shows_what_the_log_cannot,
        admin::holds_end_with_their_sessions_without_an_audit_log,
        admin::it_carries_on_while_the_proxy_is_down,
        admin::another_proxys_interface_is_not_believed,
        advice::the_kill_of_top_ends_that_hold_and_no_other,
        advice::the_statements_of_each_finding_lift_its_pin,
        doctor::its_statements_mend_a_broken_set_up,
        doctor::it_finds_a_deleted_log_and_hidden_holders,
        load::the_count_stays_near_the_proxys_through_rotations_and_kills,
    ];
    let groups = [
        (&["promtool"][..], trials![promtool::a_scrape_with_hostile_tags_is_clean]),
        (&["proxysql"], on_proxy),
        (&["proxysql", "promtool"], trials![promtool::a_scrape_with_the_admin_interface_is_clean]),
    ];
    let (arguments, mut all) = (Arguments::from_args(), Vec::new());
    for (programs, trials) in groups {
        let missing = programs.iter().find(|program| !is_installed(program));
        if let Some(program) = missing.filter(|_| !arguments.list) {
            eprintln!(
                "NOT RUN: {} of the tests below, for want of `{program}` on PATH",
                trials.len()
            );
        }
        all.extend(trials.into_iter().map(|trial| trial.with_ignored_flag(missing.is_some())));
    }
    libtest_mimic::run(&arguments, all).exit();
}
