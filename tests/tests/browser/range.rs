//! The whole page follows the range in its link.

use serde_json::{Value, json};

use crate::chromium::Browser;
use crate::live::open_log;
use crate::log::{Log, SECOND, SELECT};
use crate::rig::sidecar::{Sidecar, holdtime};
use crate::saved::{capture, open_capture};

/// The page has what `report` says of the range in the page's link.
#[track_caller]
fn assert_is_the_report_of_its_range(browser: &Browser, folder: &str) {
    let (since, until) = (browser.linked("since"), browser.linked("until"));
    let mut command = holdtime(&["report", folder, "--since", &since, "--until", &until]);
    command.args(["--settings", &format!("{folder}/settings.json"), "--format", "json"]);
    let report: Value = serde_json::from_slice(&command.output().unwrap().stdout).unwrap();
    browser.until_text("h1", report["summary"].as_str().unwrap());
    let tags = |list: &str| -> Vec<&str> {
        report[list].as_array().unwrap().iter().map(|it| it["tag"].as_str().unwrap()).collect()
    };
    assert_eq!(browser.texts("#ranking tbody .name"), tags("tags"));
    assert_eq!(browser.texts("#findings summary .tag"), tags("findings"));
    assert!(!browser.texts("#notices")[0].contains("nearest range"));
    browser.assert_sound();
}

pub fn a_saved_page_has_the_report_of_a_dragged_or_clicked_range(browser: &Browser) {
    let (url, folder) = (open_capture(browser, "exhausted"), capture("exhausted"));
    let whole = browser.texts("h1");
    browser.stroke("mouse", "#held", &[0.85, 0.9, 0.99]);
    assert_is_the_report_of_its_range(browser, &folder);
    assert_eq!((browser.texts("#drawer").len(), browser.texts("h1") == whole), (0, false));

    // A tag's panel is of that range too, and a reload keeps both.
    browser.click("h1 a");
    browser.until("$('.hold')");
    browser.reload();
    let since = browser.linked("since").replace('T', " ");
    let starts = browser.texts(".hold summary .aside");
    assert!(!starts.is_empty() && starts.iter().all(|it| it[..18] >= since[..18]), "{starts:?}");
    browser.click("#drawer header a");
    browser.until("!$('#drawer')");

    let narrow = browser.texts("#range");
    browser.click("#zoom-out");
    browser.until(&format!("$('#range').innerText !== {}", json!(narrow[0])));
    assert_is_the_report_of_its_range(browser, &folder);
    browser.click("#reset");
    browser.until_text("h1", &whole[0]);

    browser.click("#full-pools .period");
    assert_is_the_report_of_its_range(browser, &folder);
    browser.assert_shows("#range", &["03:10:27 to 03:10:3"]);
    browser.back();
    browser.until_text("h1", &whole[0]);
    browser.stroke("mouse", "#held", &[0.0]);
    browser.value(
        "void $$('.full-run').sort((a, b) => b.getBBox().width - a.getBBox().width)[0]
            .setAttribute('id', 'longest')",
    );
    browser.stroke("mouse", "#longest", &[0.5]);
    assert_is_the_report_of_its_range(browser, &folder);
    assert!(browser.requests().iter().all(|it| it.starts_with(&url)));
}

pub fn a_saved_page_of_many_tags_is_bounded_and_says_what_it_lacks(browser: &Browser) {
    let mut log = Log::new(20_000 * SECOND);
    for turn in 0..6000 {
        let (tag, idle) = (format!("job_{}", turn * 7 % 250), SECOND + turn * 7919 % SECOND);
        log.transaction(1, &tag, &format!("SELECT c{} FROM t FOR UPDATE", turn % 11), idle);
    }
    let url = browser.open_saved(&["report", log.folder()]);
    let bytes = std::fs::metadata(url.strip_prefix("file://").unwrap()).unwrap().len();
    assert!(bytes < 5_500_000, "{bytes}");
    browser.assert_shows("#ranking", &["Show all 250"]);

    let end = log.now / SECOND;
    browser.open(&format!("{url}#since={}&until={}", end - 3000, end - 2990));
    browser.until_text("#notices", "This is the nearest range that the file has to");
    browser.open(&format!("{url}#since=2001-01-01T00:00:00Z&until=2001-01-02T00:00:00Z"));
    browser.until_text("#notices", "This file has nothing in that range");
    browser.assert_sound();
}

pub fn the_live_page_shows_any_range_that_is_dragged_picked_or_linked(browser: &Browser) {
    let mut log = Log::new(200 * SECOND);
    // Links have whole seconds, so the shares would depend on when in a second the log begins.
    log.now -= log.now % SECOND;
    let start = log.now / SECOND;
    for (tag, transactions) in [("early", 5), ("late", 10)] {
        (0..transactions).for_each(|_| log.transaction(1, tag, SELECT, 10 * SECOND));
    }
    let sidecar = open_log(browser, &log, &[]);
    browser.until_text("h1", "late is the top holder with 67%");
    browser.stroke("mouse", "#held", &[0.3, 0.2, 0.02]);
    browser.until_text("h1", "early is the top holder with 100%");
    assert_eq!(browser.texts("#ranking tbody .name, #findings summary .tag"), ["early"; 2]);
    browser.reload();
    browser.until_text("h1", "early is the top holder with 100%");

    browser.click("#range");
    let pick = "$$('#picker input').forEach((it, index) => {
        it.value = new Date(arguments[index] * 1000).toISOString().slice(0, 19) })";
    browser.run(pick, json!([start + 60, start + 90]));
    browser.click("#picker button");
    browser.until_text("h1", "late is the top holder with 100%");
    browser.assert_shows("#range", &["30.0s"]);
    browser.click("#range");
    browser.click("#picker a[href='#since=1h']");
    browser.until_text("h1", "late is the top holder with 67%");

    // As a dashboard links, and as an alert does.
    let page = format!("http://{}/", sidecar.address);
    browser.open(&format!("{page}#tag=early&since={start}000&until={}000", start + 20));
    browser.until_text("#drawer", "100% of all hold time");
    browser.open(&format!("{page}#tag=late&at={}", start - 200));
    browser.until_text("#drawer", "50% of all hold time");
    browser.open(&format!("{page}#since=1000&until=2000"));
    browser.until_text("h1", "The sidecar has nothing in this range");
    browser.open(&format!("{page}#since=teatime"));
    browser.until_text("#notices", "since=teatime is not a time");
    browser.until_text("h1", "late is the top holder with 67%");
    browser.assert_sound();
}

pub fn a_range_of_hours_ago_comes_from_the_history(browser: &Browser) {
    let (mut log, state) = (Log::new(5 * 3600 * SECOND), tempfile::TempDir::new().unwrap());
    let night = log.now / SECOND;
    (0..5).for_each(|_| log.transaction(1, "nightly_export", SELECT, 10 * SECOND));
    log.now += 4 * 3600 * SECOND;
    (0..10).for_each(|_| log.transaction(2, "checkout", SELECT, 10 * SECOND));
    let state = ["--state-dir", state.path().to_str().unwrap()];
    let mut first =
        Sidecar::start(&[&["--log", log.folder(), "--from-start"], &state[..]].concat());
    first.until_events(60);
    assert!(first.terminate().success());

    let no_logs = Log::new(0);
    let sidecar = Sidecar::start(&[&["--log", no_logs.folder()], &state[..]].concat());
    browser.open(&format!("http://{}/#since=6h", sidecar.address));
    browser.until_text("h1", "checkout is the top holder with 67%");
    browser.open(&format!("http://{}/#since={night}&until={}", sidecar.address, night + 60));
    browser.until_text("h1", "nightly_export is the top holder with 100%");
    browser.click("h1 a");
    browser.until("$('.hold')");
    browser.assert_sound();
}
