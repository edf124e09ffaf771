//! The file that `report --format html` writes, opened from the disk.

use serde_json::json;

use crate::chromium::{Browser, ENTER, ESCAPE, RIGHT, TAB};
use crate::rig::sidecar::holdtime;

pub fn capture(name: &str) -> String {
    format!("{}/captures/{name}", env!("CARGO_MANIFEST_DIR"))
}

pub fn open_capture(browser: &Browser, name: &str) -> String {
    let folder = capture(name);
    browser.open_saved(&["report", &folder, "--settings", &format!("{folder}/settings.json")])
}

pub fn it_has_the_reports_figures_and_asks_for_nothing(browser: &Browser) {
    let url = open_capture(browser, "flash-sale");
    let lead = "checkout_completion is the top holder with 45% of all hold time";
    browser.assert_shows("h1", &[lead, "97% of it idle in a transaction"]);
    browser.assert_shows(
        "#masthead, #range",
        &["2026-12-25 03:08:48 to 03:09:08 UTC", "19,677 events"],
    );

    let folder = capture("flash-sale");
    let mut report =
        holdtime(&["report", &folder, "--settings", &format!("{folder}/settings.json")]);
    let text = String::from_utf8(report.output().unwrap().stdout).unwrap();
    let lines = text.lines().skip_while(|line| !line.starts_with("TAG")).skip(1);
    let in_terminal: Vec<Vec<_>> = lines
        .take_while(|it| !it.starts_with('*'))
        .map(|it| it.split_whitespace().collect())
        .collect();
    let rows = browser.texts("#ranking tbody tr");
    let in_terminals_order = |row| {
        let cells: Vec<_> = str::split(row, ' ').collect();
        [0, 2, 1, 3, 4, 5, 6, 7, 9].map(|column| cells[column]).to_vec()
    };
    // The page has one unit in each column, and milliseconds as its least step in seconds.
    let seconds = |cell: &str| {
        let number: f64 = cell.trim_matches(|c: char| !c.is_ascii_digit()).parse().ok()?;
        cell.ends_with('s').then(|| if cell.ends_with("ms") { number / 1e3 } else { number })
    };
    assert_eq!((rows.len(), in_terminal.len()), (8, 8));
    for (row, line) in rows.iter().zip(&in_terminal) {
        for (shown, printed) in in_terminals_order(row).into_iter().zip(line) {
            let is_near = |(a, b): (f64, f64)| (a - b).abs() <= 0.0055;
            let is_same = seconds(shown).zip(seconds(printed)).is_some_and(is_near);
            assert!(is_same || shown == *printed, "{row} is not {line:?}");
        }
    }
    let are_names_whole = "$$('#ranking bdi').every((it) => it.scrollWidth <= it.clientWidth)";
    assert_eq!(browser.value(are_names_whole), true);

    let widest = "$$('#ranking .bar').slice(0, 3).map((bar) => [...bar.children]
        .sort((a, b) => b.offsetWidth - a.offsetWidth)[0].dataset.state)";
    assert_eq!(browser.value(widest), json!(["idle_in_transaction", "pinned", "executing"]));
    browser.assert_shows("#ranking", &["an estimate, and no part of the hold"]);
    browser.assert_shows(
        "#findings",
        &[
            "Outside work inside a transaction checkout_completion frees 1.97 connections",
            "SELECT total FROM carts WHERE id = ? FOR UPDATE",
            "Two findings can be about the same time",
        ],
    );
    browser.assert_shows(
        "#reservations",
        &[
            "6.0% of all hold time",
            "0.3% of a pool of 100",
            "494 statements",
            "checkout_completion",
        ],
    );
    browser.assert_shows("#hints", &["Reads that could leave the writer"]);
    browser.assert_shows("footer", &["pins by warnings"]);
    assert_eq!(browser.texts("#pause, #status, #now, #full-pools"), [""; 0]);

    browser.click("#ranking button[value=executing]");
    browser.until_text("#ranking tbody tr:first-child .name", "product_search");
    browser.assert_sound();
    assert_eq!(browser.requests(), [url]);
}

pub fn a_click_on_a_tag_shows_its_timelines(browser: &Browser) {
    open_capture(browser, "flash-sale");
    assert_eq!(browser.texts("#drawer"), [""; 0]);
    browser.click("#ranking tbody tr .bar");
    browser.until_text("#opened", "checkout_completion");
    browser.assert_shows(
        ".hold[open]",
        &[
            "397ms session 19, client 127.0.0.1:34638 2026-12-25 03:09:03.003 UTC",
            "FOR UPDATE 0.74ms 393ms idle in the transaction 394ms 0.64ms inventory_claim",
        ],
    );
    browser.assert_shows(".gap", &["40.7s idle between this SELECT and that UPDATE"]);
    browser.assert_shows(".shape", &["in 494 transactions, 86.3ms each, 97% idle"]);
    browser.assert_shows("#drawer", &["Tags inside its transactions", "inventory_claim 494 252ms"]);
    // The long gaps of the first two holds are 393 ms and 227 ms, on a scale of 397 ms.
    let gaps = "$$('.hold .strip').slice(0, 2).map((strip) =>
        Math.round(100 * strip.children[3].offsetWidth / strip.offsetWidth))";
    assert_eq!(browser.value(gaps), json!([99, 57]));

    for place in ["#chart .legend", "#findings"] {
        browser.click("#drawer header a");
        browser.until("!$('#drawer')");
        browser.click(&format!("{place} a[href$=order_audit]"));
        browser.until_text("#opened", "order_audit");
    }
    browser.assert_sound();
    browser.reload();
    browser.assert_shows("#drawer", &["order_audit", "Pins Pinned Cause After 23.6s", "pinned ("]);
}

pub fn it_works_by_keyboard(browser: &Browser) {
    open_capture(browser, "flash-sale");
    let tab_to = |selector: &str| {
        let is_reached = (0..60).any(|_| {
            browser.press(TAB);
            browser.run("return document.activeElement.matches(arguments[0])", json!([selector]))
                == true
        });
        assert!(is_reached, "{selector}");
    };
    tab_to("#plots");
    browser.press(RIGHT);
    browser.press(RIGHT);
    browser.assert_shows("#readout", &["03:08:48.3 UTC", "Total, of 100"]);

    let link = "#ranking a[href$=product_search]";
    tab_to(link);
    browser.press(ENTER);
    browser.until_text("#opened", "product_search");
    browser.press(TAB);
    assert_eq!(browser.value("document.activeElement.matches('.hold summary')"), true);
    browser.press(ESCAPE);
    browser.until(&format!("!$('#drawer') && document.activeElement === $('{link}')"));
}

pub fn it_is_light_or_dark_as_the_system_or_the_reader_wants(browser: &Browser) {
    open_capture(browser, "flash-sale");
    let prefer = |scheme| {
        let features = json!([{ "name": "prefers-color-scheme", "value": scheme }]);
        browser.devtools("Emulation.setEmulatedMedia", json!({ "features": features }));
    };
    let are_ground_and_text_bright = || {
        browser.value(
            r"['backgroundColor', 'color'].map((it) =>
                getComputedStyle(document.body)[it].match(/\d+/g).every((part) => part > 128))",
        )
    };
    let (light, dark) = (json!([true, false]), json!([false, true]));
    prefer("light");
    assert_eq!(are_ground_and_text_bright(), light);
    prefer("dark");
    assert_eq!(are_ground_and_text_bright(), dark);
    browser.click("#theme");
    assert_eq!(are_ground_and_text_bright(), light);
    browser.reload();
    assert_eq!(are_ground_and_text_bright(), light);
}

pub fn every_kind_of_report_fits_a_phone_and_a_desk(browser: &Browser) {
    let cases: [(&str, &[&str], &str, &str); 6] = [
        ("sysbench", &[], ".notice", "100% of hold time has no conn_tag tag"),
        ("flash-sale", &[], "#chart", "limit is unknown"),
        ("exhausted", &["--by", "digest"], ".limit", " (inferred)"),
        ("behaviours-3.0", &[], "#ranking", "Show all"),
        ("read-write-split", &[], "#chart", "all others"),
        ("failures", &["--pool-size", "2"], "#full-pools", "timeout"),
    ];
    for (name, options, selector, text) in cases {
        browser.open_saved(&[&["report", &capture(name)], options].concat());
        browser.assert_shows(selector, &[text]);
        browser.click("h1 a");
        browser.until("$('.hold')");
        browser.value("$$('details').forEach((it) => { it.open = true })");
        for width in [380, 1024, 1600] {
            browser.resize(width);
            browser.assert_sound();
        }
    }
}
