//! What the page says of locks, of time that no source shows, and of its evidence.

use crate::chromium::Browser;
use crate::saved::{capture, open_capture};

pub fn a_lock_chain_is_told_first(browser: &Browser) {
    open_capture(browser, "row-lock");
    browser
        .assert_shows("h1", &["admin_price_import held a lock for", "add_to_cart filled the pool"]);
    assert_eq!(browser.texts("#findings summary .tag")[0], "admin_price_import");
    browser.assert_shows(".chain > .who", &["admin_price_import held a row lock", "inferred"]);
    browser.assert_shows(".chain .tree", &["add_to_cart blocked for"]);
    browser.assert_shows(".key-figures", &["Blocked", "behind locks"]);
    for (measure, first) in [("blocking", "admin_price_import"), ("blocked", "add_to_cart")] {
        browser.click(&format!("#ranking button[value={measure}]"));
        browser.until(&format!("$('#ranking [aria-sort] button').value === '{measure}'"));
        assert_eq!(browser.texts("#ranking tbody .name")[0], first);
    }

    // A range in mid-incident still has the root's hold, which ends after it.
    browser.stroke("mouse", "#held", &[0.4, 0.45, 0.5]);
    browser.linked("since");
    browser.click("h1 a");
    browser.until_text("#opened", "admin_price_import");
    browser.assert_shows("#drawer", &["Blocking others", "Lock chains", "Worst holds"]);
    for width in [380, 1440] {
        browser.resize(width);
        browser.assert_sound();
    }
}

pub fn the_verdict_unseen_time_and_each_side_are_shown(browser: &Browser) {
    open_capture(browser, "log-on-late");
    browser.assert_shows("#verdict", &["Evidence: estimated"]);
    browser.assert_shows("#ranking", &["“unseen” is time that was surely held"]);
    browser.click("#verdict");
    assert_eq!(browser.value("document.activeElement.id"), "evidence");
    browser.assert_sound();

    browser.open_saved(&["report", &capture("reads-not-logged")]);
    browser.assert_shows("#notices", &["The evidence is unusable"]);

    browser.open_saved(&["report", &capture("flash-sale"), &capture("postgres-sale")]);
    assert_eq!(browser.texts("#chart .choice button"), ["hostgroup 0", "PostgreSQL hostgroup 0"]);
    browser.assert_shows("#pools", &["PostgreSQL hostgroup 0"]);
    browser.assert_sound();
}
