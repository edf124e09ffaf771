//! The live page while a pool is full.

use serde_json::json;

use crate::chromium::Browser;
use crate::live::open_log;
use crate::log::{Log, SECOND, SELECT};
use crate::rig::sidecar::Sidecar;

/// Sessions 1 to 4 have had a transaction open for twenty seconds.
pub fn four_open_transactions() -> Log {
    let mut log = Log::new(20 * SECOND);
    (1..=3).for_each(|session| log.begin(session, "checkout", SELECT));
    log.begin(4, "import", SELECT);
    log.now += 20 * SECOND;
    log.statement(4, "import", SELECT);
    log
}

pub fn a_pool_that_open_holds_fill_is_full_now(browser: &Browser) {
    let mut log = four_open_transactions();
    let sidecar = Sidecar::start(&["--log", log.folder(), "--from-start", "--pool-size", "4"]);
    browser.open(&format!("http://{}/#tag=checkout", sidecar.address));
    browser.until_text(".notice.full", "Full now: 4 of 4 connections in hostgroup 0.");
    browser.assert_shows(".notice.full", &["checkout holds 3"]);
    browser
        .until(r"/Pool full\s+\S+\s+(9\d|>99|100)% of the time/.test($('.key-figures').innerText)");
    assert_eq!(
        browser.value("document.title"),
        format!("Full now · checkout · {} · holdtime", sidecar.address)
    );

    // The link's tag has the focus, and its worst holds are those that are still open.
    assert_eq!(browser.value("document.activeElement.matches('#drawer .body')"), true);
    browser.assert_shows("#open-now", &["3 holds", "KILL CONNECTION 1;", "KILL CONNECTION 3;"]);
    browser.until("$$('.hold summary .alarm').length === 3");
    browser.assert_shows(".hold", &["still open", "idle in the transaction"]);
    browser.assert_sound();

    log.statement(1, "checkout", "COMMIT");
    browser.until_text("#now", "3 of 4 in hostgroup 0");
    assert_eq!(browser.texts(".notice.full"), [""; 0]);
}

pub fn a_lock_chain_is_a_tree_with_the_roots_kill(browser: &Browser) {
    let log = four_open_transactions();
    let _sidecar = open_log(browser, &log, &[]);
    browser.until_text("#open-holds", "KILL CONNECTION 4;");
    // Only a backend knows who blocks whom now, so the sidecar's own holds are put in a chain here.
    browser.value(
        "(() => {
            const real = fetch;
            window.fetch = async (...args) => {
                const page = await (await real(...args)).json();
                const node = (session, lock, blocks = []) => ({
                    ...page.live.top.holds.find((it) => it.session === session),
                    ...(lock && { lock, state: 'executing', running_seconds: session }),
                    blocks,
                    blocked_connections: blocks.reduce((sum, it) => sum + 1 + it.blocked_connections, 0),
                });
                page.live.top.blockers = [node(4, null, [node(1, 'metadata', [node(2, 'row'), node(3, 'row')])])];
                return Response.json(page);
            };
        })()",
    );
    browser.until_text("#blockers .open-hold", "blocks 3 connections");
    assert_eq!(browser.texts("#blockers .kill code"), ["KILL CONNECTION 4;"]);
    assert_eq!(
        browser.texts("#blockers .tree .who"),
        [
            "checkout waits for a metadata lock for 1.00s, session 1",
            "2 × checkout waits for a row lock for up to 3.00s"
        ]
    );
    assert_eq!(browser.value("$$('#blockers .tree .tree li').length"), json!(1));
    for width in [380, 1440] {
        browser.resize(width);
        browser.assert_sound();
    }
}

pub fn no_kill_is_offered_when_the_log_folder_is_gone(browser: &Browser) {
    let log = four_open_transactions();
    let _sidecar = open_log(browser, &log, &["--pool-size", "4"]);
    browser.until_text("#open-holds", "KILL CONNECTION 4;");
    std::fs::remove_dir_all(log.folder()).unwrap();
    browser.until_text("[role=alert]", "no KILL is offered");
    browser.assert_shows("[role=alert]", &["folder"]);
    browser.assert_shows("#status", &["Source gone"]);
    assert_eq!(browser.texts(".kill code, .notice.full"), [""; 0]);
    browser.assert_sound();
}
