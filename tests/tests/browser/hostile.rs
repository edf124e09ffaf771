//! Whoever can send a statement chooses what is in the log.

use serde_json::json;

use crate::chromium::Browser;
use crate::log::{Log, SECOND};
use crate::rig::sidecar::Sidecar;

const MARKUP: &str = "<img src=x onerror=window.ran=1>";

/// Each as it is sent, and as it must be shown. The first holds most.
fn tags() -> Vec<(String, String)> {
    let long = format!("{MARKUP}{}", "W".repeat(480));
    let plain = [
        &long,
        "</script><script>window.ran=1</script>",
        MARKUP,
        "<!--<script>",
        "\"' onfocus='window.ran=1' x=\"",
        "__proto__",
        "constructor",
        "/*DATA*/ /*SCRIPT*/ /*STYLE*/",
        "a&tag=b#c%zz+d",
    ];
    let escaped = ("a\x1b[2J\n\u{202e}é\u{9b}".into(), r"a\u{1b}[2J\n\u{202e}é\u{9b}".into());
    plain.map(|tag| (tag.into(), tag.into())).into_iter().chain([escaped]).collect()
}

/// Each tag has had one transaction, and has another open.
fn hostile_log() -> Log {
    let mut log = Log::new(100 * SECOND);
    log.client = format!("{MARKUP}\u{202e}{}", "c".repeat(200));
    log.user = format!("</script>{}", "u".repeat(200));
    let sql =
        format!("SELECT `{}`, `</script>{MARKUP}\u{202e}` FROM t FOR UPDATE", "x".repeat(900));
    for (index, (tag, _)) in (1..).zip(tags()) {
        log.transaction(index, &tag, &sql, if index == 1 { 20 * SECOND } else { 5 * SECOND });
    }
    for (index, (tag, _)) in (1..).zip(tags()) {
        log.begin(index, &tag, &sql);
    }
    log
}

fn assert_harmless(browser: &Browser) {
    let harm = r"[window.ran ?? null, $$('img, [onerror], [onfocus]').length, document.scripts.length,
        /[\x00-\x1f\x7f-\x9f\u202e]/.test($('#page').textContent)]";
    assert_eq!(browser.value(harm), json!([null, 0, 2, false]));
    for width in [380, 1440] {
        browser.resize(width);
        browser.assert_sound();
    }
}

fn assert_each_tag_opens(browser: &Browser) {
    assert_eq!(browser.texts("#ranking tbody tr").len(), tags().len());
    assert_harmless(browser);
    for (_, shown) in tags() {
        // The sidecar has escaped the control characters in a tag's name.
        let encoded: String = url::form_urlencoded::byte_serialize(shown.as_bytes()).collect();
        let link = format!("#ranking a[href='#tag={encoded}']");
        browser.assert_shows(&link, &[&shown.chars().take(20).collect::<String>()]);
        browser.click(&link);
        browser.until_text("#drawer", &shown);
        let statement = format!("`</script>{MARKUP}\\u{{202e}}`");
        browser.assert_shows(".hold", &["client <img src=x", "</script>uuu", "trace", &statement]);
        assert_harmless(browser);
        browser.click("#drawer header a");
        browser.until("!$('#drawer')");
    }
}

pub fn text_from_the_log_stays_text_in_a_file(browser: &Browser) {
    let log = hostile_log();
    let url = browser.open_saved(&["report", log.folder(), "--literals"]);
    assert_each_tag_opens(browser);
    assert_eq!(browser.requests(), [url.as_str()]);

    // A link can name any tag.
    browser.open(&format!("{url}#tag=%3Cimg+src%3Dx%3E%E2%80%AE%ff%"));
    browser.until_text("#drawer", "It has held no connection");
    browser.assert_shows("#opened", &[r"<img src=x>\u{202e}"]);
    assert_harmless(browser);
}

pub fn text_from_the_log_stays_text_when_live(browser: &Browser) {
    let log = hostile_log();
    let sidecar = Sidecar::start(&["--log", log.folder(), "--from-start", "--literals"]);
    browser.open(&format!("http://{}/", sidecar.address));
    browser.until_text("#open-holds", "Show all 10");
    browser.click("#open-holds .more");
    browser.until("$$('#open-holds li').length === 10 && $('.area')");
    browser.assert_shows("#open-holds", &["__proto__", "<!--<script>", "client <img src=x"]);
    assert_each_tag_opens(browser);
}
