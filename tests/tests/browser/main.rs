//! The web page in a real headless Chromium. Without `chromium` and `chromedriver` on PATH the tests
//! are ignored, and a line says so.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod causes;
mod chart;
mod chromium;
mod hostile;
mod incident;
mod live;
mod log;
mod phone;
mod range;
mod saved;
mod search;

use holdtime_tests::sidecar_rig as rig;
use libtest_mimic::{Arguments, Trial};

macro_rules! trials {
    ($($test:path),* $(,)?) => {
        vec![$(Trial::test(stringify!($test), || {
            let browser = chromium::Browser::start();
            $test(&browser);
            Ok(())
        })),*]
    };
}

fn main() {
    let trials = trials![
        saved::it_has_the_reports_figures_and_asks_for_nothing,
        saved::a_click_on_a_tag_shows_its_timelines,
        saved::it_works_by_keyboard,
        saved::it_is_light_or_dark_as_the_system_or_the_reader_wants,
        saved::every_kind_of_report_fits_a_phone_and_a_desk,
        chart::a_calm_pool_is_drawn_to_its_own_scale_and_names_its_limit,
        chart::a_full_pool_is_drawn_against_its_limit_with_its_waiting,
        chart::each_hostgroup_has_a_chart,
        hostile::text_from_the_log_stays_text_in_a_file,
        hostile::text_from_the_log_stays_text_when_live,
        live::it_updates_and_keeps_the_readers_place,
        live::a_tag_keeps_its_colour_when_it_is_overtaken,
        live::it_asks_nothing_while_paused_or_hidden,
        live::it_says_when_the_server_does_not_answer,
        live::it_works_behind_a_token,
        live::an_empty_log_fills_in_with_open_holds_and_budgets,
        live::an_old_log_has_the_reports_mean_and_is_not_called_live,
        chart::every_one_of_400_full_periods_is_counted_and_shaded,
        range::a_saved_page_has_the_report_of_a_dragged_or_clicked_range,
        range::a_saved_page_of_many_tags_is_bounded_and_says_what_it_lacks,
        range::the_live_page_shows_any_range_that_is_dragged_picked_or_linked,
        range::a_range_of_hours_ago_comes_from_the_history,
        live::the_demo_is_served_live,
        search::it_finds_tags_statements_and_clients,
        search::long_tags_that_begin_alike_look_different,
        incident::a_pool_that_open_holds_fill_is_full_now,
        incident::a_lock_chain_is_a_tree_with_the_roots_kill,
        incident::no_kill_is_offered_when_the_log_folder_is_gone,
        phone::a_kill_goes_with_its_hold_after_a_tap_or_a_key,
        phone::the_sorted_column_and_the_charts_values_can_be_read,
        causes::a_lock_chain_is_told_first,
        causes::the_verdict_unseen_time_and_each_side_are_shown,
    ];
    let arguments = Arguments::from_args();
    let missing = ["chromium", "chromedriver"].into_iter().find(|it| chromium::find(it).is_none());
    if let Some(program) = missing.filter(|_| !arguments.list) {
        eprintln!("NOT RUN: {} of the tests below, for want of `{program}` on PATH", trials.len());
    }
    let trials = trials.into_iter().map(|trial| trial.with_ignored_flag(missing.is_some()));
    libtest_mimic::run(&arguments, trials.collect()).exit();
}
