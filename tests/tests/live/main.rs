//! The sidecar beside a real `proxysql`, MySQL, PostgreSQL and `promtool`. A test whose program is
//! missing is ignored, and a line says so. Those that take a `Mode` also run with no proxy, on
//! what a real one has answered.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod admin;
mod advice;
mod capture;
mod doctor;
mod load;
mod postgres;
mod promtool;
mod recording;
mod sale;
mod stage;
mod top;

use holdtime_tests::engine_rig::throwaway;
use holdtime_tests::sidecar_rig::{self as rig, proxy};
use libtest_mimic::{Arguments, Trial};

use crate::stage::Mode::{Real, Recorded};

macro_rules! trials {
    ($($module:ident::$test:ident $(($mode:expr))?),* $(,)?) => {
        vec![$(Trial::test(concat!(stringify!($module), "::", stringify!($test) $(, "::", stringify!($mode))?), || {
            tokio::runtime::Runtime::new().unwrap().block_on($module::$test($($mode)?));
            Ok(())
        })),*]
    };
}

fn is_installed(program: &str) -> bool {
    if program == "postgres" {
        return postgres::programs().is_some();
    }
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
        sale::a_claim_in_the_callers_transaction_leaves_no_pin,
        sale::the_script_tells_the_story,
        capture::it_records_no_values_and_leaves_the_proxy_as_it_was(Real),
        capture::it_refuses_what_is_not_its_own_to_change(Real),
        top::every_holder_has_its_tag_and_the_roots_kill_is_first(Real),
        top::a_metadata_lock_has_its_middle_link_and_a_root_outside_the_proxy(Real),
        capture::the_next_run_undoes_a_killed_one_and_a_live_one_keeps_its_buffer,
        capture::an_edit_that_someone_makes_meanwhile_is_not_loaded,
        capture::it_goes_on_through_a_hang_and_a_restart,
        capture::what_overflows_the_buffer_is_counted_and_reaches_the_verdict,
        capture::neither_a_large_burst_nor_the_last_statement_is_lost,
        capture::run_drains_a_buffer_that_is_on_and_samples_one_that_is_not,
        top::a_chain_crosses_three_proxies_over_tls,
    ];
    let recorded = trials![
        capture::it_records_no_values_and_leaves_the_proxy_as_it_was(Recorded),
        capture::it_refuses_what_is_not_its_own_to_change(Recorded),
        top::every_holder_has_its_tag_and_the_roots_kill_is_first(Recorded),
        top::a_metadata_lock_has_its_middle_link_and_a_root_outside_the_proxy(Recorded),
        top::a_proxy_or_backend_that_does_not_answer_is_named_and_the_rest_is_shown,
    ];
    let groups = [
        (&[][..], recorded),
        (
            &["postgres"],
            trials![top::the_postgresql_side_has_its_pins_its_root_and_its_kill(Recorded)],
        ),
        (
            &["proxysql", "postgres"],
            trials![
                top::the_postgresql_side_has_its_pins_its_root_and_its_kill(Real),
                doctor::with_no_log_it_turns_the_buffer_on_and_asks_the_backends_of_both_sides
            ],
        ),
        (&["promtool"], trials![promtool::a_scrape_with_hostile_tags_is_clean]),
        (&["proxysql"], on_proxy),
        (&["proxysql", "promtool"], trials![promtool::a_scrape_with_the_admin_interface_is_clean]),
    ];
    let (arguments, mut all) = (Arguments::from_args(), Vec::new());
    for (programs, trials) in groups {
        let missing = programs.iter().find(|program: &&&str| !is_installed(program));
        if let Some(program) = missing.filter(|_| !arguments.list) {
            eprintln!("NOT RUN: {} of the tests below, for want of `{program}`", trials.len());
        }
        all.extend(trials.into_iter().map(|trial| trial.with_ignored_flag(missing.is_some())));
    }
    libtest_mimic::run(&arguments, all).exit();
}
