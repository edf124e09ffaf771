//! The page as `run` serves it.

use serde_json::json;

use crate::chromium::Browser;
use crate::log::{Log, SECOND, SELECT};
use crate::rig::sidecar::{Sidecar, holdtime};

/// Its figures keep changing, since a transaction is open.
fn busy_log() -> Log {
    let mut log = Log::new(30 * SECOND);
    (0..5).for_each(|_| log.transaction(1, "checkout_completion", SELECT, 5 * SECOND));
    log.begin(1, "checkout_completion", SELECT);
    log
}

fn open_busy_log(browser: &Browser) -> (Sidecar, Log) {
    let log = busy_log();
    let sidecar = open_log(browser, &log, &[]);
    browser.until_text("h1", "checkout_completion is the top holder");
    (sidecar, log)
}

pub fn open_log(browser: &Browser, log: &Log, options: &[&str]) -> Sidecar {
    let sidecar = Sidecar::start(&[&["--log", log.folder(), "--from-start"], options].concat());
    browser.open(&format!("http://{}/", sidecar.address));
    sidecar
}

#[track_caller]
fn until_changed(browser: &Browser, selector: &str) {
    let text = format!("$('{selector}').textContent");
    browser.until(&format!("{text} !== {}", browser.value(&text)));
}

/// A timer of the page's own, so the page's would have fired twice however slow the machine is.
pub fn let_two_polls_pass(browser: &Browser) {
    browser.value(
        "new Promise((done) => { let left = 2; setInterval(() => --left || done(), 2100) })",
    );
}

pub fn it_updates_and_keeps_the_readers_place(browser: &Browser) {
    let (sidecar, _log) = open_busy_log(browser);
    browser.until_text("#status", "Live");
    browser.click("#ranking tbody a");
    browser.until_text("#opened", "checkout_completion");
    browser.value(
        "(() => {
            $('.shape summary').click();
            $('.shape summary').focus();
            $('#drawer .body').scrollTop = 120;
            getSelection().selectAllChildren($('.totals p'));
        })()",
    );
    let place = || {
        browser.value(
            "[location.hash, scrollY > 0, $('#drawer .body').scrollTop, $('.shape').open,
                document.activeElement === $('.shape summary'), String(getSelection())]",
        )
    };
    let before = place();
    assert!(before[5].as_str().unwrap().starts_with("Held ") && before[1] == true, "{before}");
    until_changed(browser, "#ranking tbody");
    until_changed(browser, "#ranking tbody");
    assert_eq!(place(), before);
    assert_eq!(browser.value("$$('[data-kept]').map((it) => it.className)"), json!(["totals"]));

    browser.value("getSelection().removeAllRanges()");
    until_changed(browser, ".totals p");
    browser.assert_sound();
    let own = ["", "api/page", "api/page?tag=checkout_completion"]
        .map(|path| format!("http://{}/{path}", sidecar.address));
    let requests = browser.requests();
    assert!(requests.len() > 3 && requests.iter().all(|url| own.contains(url)), "{requests:?}");
}

pub fn a_tag_keeps_its_colour_when_it_is_overtaken(browser: &Browser) {
    let mut log = Log::new(60 * SECOND);
    log.transaction(1, "early", SELECT, 5 * SECOND);
    log.now += 10 * SECOND;
    log.statement(1, "early", "SELECT 1");
    let _sidecar = open_log(browser, &log, &[]);
    let colour = |tag: &str| {
        let area = format!("$('.area[data-opens$={tag}]')");
        browser.until(&area);
        browser.value(&format!("getComputedStyle({area}).fill"))
    };
    let before = colour("early");
    log.transaction(2, "late", SELECT, 30 * SECOND);
    browser.until_text("h1", "late is the top holder");
    assert_ne!(colour("late"), before);
    assert_eq!(colour("early"), before);
}

pub fn it_asks_nothing_while_paused_or_hidden(browser: &Browser) {
    let _running = open_busy_log(browser);
    browser.value(
        "(() => {
            const real = fetch;
            window.fetch = (...args) => { window.asked++; return real(...args) };
        })()",
    );
    let assert_asks_nothing = || {
        browser.value("window.asked = 0");
        let_two_polls_pass(browser);
        assert_eq!(browser.value("window.asked"), 0);
    };
    browser.click("#pause");
    browser.assert_shows("#status", &["Paused"]);
    let figures = browser.texts("#ranking");
    assert_asks_nothing();
    assert_eq!(browser.texts("#ranking"), figures);
    // Old figures are not called live while the new ones are on their way.
    let status = browser.value("($('#pause').click(), $('#status').innerText)");
    assert!(status.as_str().unwrap().starts_with("Updating, "), "{status}");
    until_changed(browser, "#ranking tbody");
    browser.until("$('#status').innerText === 'Live'");
    assert_ne!(browser.value("window.asked"), 0);

    // A headless tab is always visible.
    browser.value(
        "void Object.defineProperty(document, 'hidden', { value: true, configurable: true })",
    );
    assert_asks_nothing();
    browser.value("delete document.hidden");
    until_changed(browser, "#ranking tbody");
}

pub fn it_says_when_the_server_does_not_answer(browser: &Browser) {
    let (mut sidecar, _log) = open_busy_log(browser);
    let until_stale = || {
        browser.until_text("[role=alert]", "The server does not answer. These figures are old");
        browser.assert_shows("#status", &["Stale"]);
        browser.assert_shows("#ranking", &["checkout_completion"]);
        browser.assert_shows("#open-holds", &["No KILL is offered"]);
        assert_eq!(browser.texts(".kill code"), [""; 0]);
    };
    sidecar.signal("STOP");
    until_stale();
    sidecar.signal("CONT");
    browser.until("$('#status').innerText === 'Live' && !$('[role=alert]')");
    sidecar.kill();
    until_stale();
}

pub fn it_works_behind_a_token(browser: &Browser) {
    const TOKEN: &str = "a-token-for-this-test";
    let log = busy_log();
    let mut command = Sidecar::command(&["--log", log.folder(), "--from-start"]);
    let sidecar = Sidecar::spawn(command.env("HOLDTIME_TOKEN", TOKEN));
    assert!(sidecar.get("/api/page").0.contains(" 401 "));
    browser.open(&format!("http://anyone:{TOKEN}@{}/", sidecar.address));
    browser.until_text("h1", "checkout_completion is the top holder");
    browser.value("window.isSameDocument = true");
    browser.click("h1 a");
    browser.until_text("#opened", "checkout_completion");
    until_changed(browser, ".totals p");
    browser.click("#drawer header a");
    browser.until("!$('#drawer')");
    assert_eq!(browser.value("window.isSameDocument"), true);
    browser.assert_sound();
}

pub fn an_empty_log_fills_in_with_open_holds_and_budgets(browser: &Browser) {
    let (mut log, budget) = (Log::new(30 * SECOND), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&budget, "[tags.checkout]\np99-hold = \"50ms\"").unwrap();
    let _sidecar = open_log(browser, &log, &["--budget", budget.path().to_str().unwrap()]);
    browser.until_text("h1", "No statement yet");
    assert!(!browser.texts("#page")[0].contains("1970"));
    browser.assert_sound();

    log.transaction(41, "checkout", SELECT, 2 * SECOND);
    log.begin(42, "checkout", SELECT);
    browser.until_text("#open-holds", "KILL CONNECTION 42;");
    browser.assert_shows(
        "#open-holds",
        &[
            "checkout in a transaction SELECT total FROM carts WHERE id = ? FOR UPDATE",
            "client 10.0.0.7:4242",
            "trace trace42",
            "on the admin port of ProxySQL",
            "in the database, the same number is someone else",
        ],
    );
    browser.assert_shows("#now", &["1 in hostgroup 0", "checkout 1"]);
    browser.until_text("#budgets", "1 of 1 breached");
    browser.assert_shows("#notices", &["checkout: p99 hold is ", "the budget is 50ms"]);

    browser.devtools("Browser.grantPermissions", json!({ "permissions": ["clipboardReadWrite"] }));
    browser.click(".kill button");
    browser.until_text("#toast", "Copied");
    assert_eq!(browser.value("navigator.clipboard.readText()"), "KILL CONNECTION 42;");

    // The row keeps its place for as long as the pointer is on it, but not its KILL.
    log.statement(42, "checkout", "COMMIT");
    browser.until_text("#now", "0 in hostgroup 0");
    browser.assert_shows("#open-holds li", &["checkout", "This hold has ended"]);
    assert_eq!(browser.texts(".kill code"), [""; 0]);
    browser.point_at(&json!([1, 1]));
    browser.until_text("#open-holds", "No connection is held");
    browser.assert_sound();
}

pub fn an_old_log_has_the_reports_mean_and_is_not_called_live(browser: &Browser) {
    let mut log = Log::new(3600 * SECOND);
    log.begin(1, "checkout", SELECT);
    log.transaction(2, "checkout", SELECT, 10 * SECOND);
    log.statement(1, "checkout", "COMMIT");
    let _sidecar = open_log(browser, &log, &[]);
    browser.until_text("#notices", "The newest statement is 6");
    browser.assert_shows("#status", &["Log 6", "m old"]);
    // The range ends within a tenth of a second of the log, however long the sidecar then runs.
    let is_right = "Math.abs($('.key-figures strong').innerText - 2) < 0.025";
    browser.until(is_right);
    let_two_polls_pass(browser);
    assert_eq!(browser.value(is_right), true, "{:?}", browser.texts("#headline"));
    browser.assert_sound();
}

pub fn the_demo_is_served_live(browser: &Browser) {
    let demo = Sidecar::spawn(&mut holdtime(&["demo", "--serve", "--listen", "127.0.0.1:0"]));
    browser.open(&format!("http://{}/", demo.address));
    browser.until_text("h1", "checkout_completion is the top holder");
    browser.until_text("body", "This is a demonstration");
    until_changed(browser, "#ranking tbody");
    browser.assert_sound();
}
