//! The page under a finger.

use crate::chromium::{Browser, TAB};
use crate::incident::four_open_transactions;
use crate::live::open_log;
use crate::saved::open_capture;

pub fn a_kill_goes_with_its_hold_after_a_tap_or_a_key(browser: &Browser) {
    browser.become_a_phone();
    let mut log = four_open_transactions();
    let _sidecar = open_log(browser, &log, &[]);
    browser.until("$$('.kill code').length === 4");
    browser.stroke("touch", ".kill button", &[0.5]);
    browser.until("$('#toast').innerText");
    let kills = "$$('.kill code').map((it) => it.innerText.replace(/\\D/g, ''))";
    log.statement(1, "checkout", "COMMIT");
    browser.until(&format!("{kills} == '2,3,4' && $$('#open-holds li').length === 3"));

    browser.value("$('.open-hold a').focus()");
    browser.press(TAB);
    assert_eq!(browser.value("document.activeElement.matches('.kill :focus-visible')"), true);
    browser.value("getSelection().selectAllChildren($('.kill code'))");
    log.statement(2, "checkout", "COMMIT");
    browser.until(&format!("{kills} == '3,4' && $$('#open-holds li').length === 2"));
    browser.assert_sound();
}

pub fn the_sorted_column_and_the_charts_values_can_be_read(browser: &Browser) {
    browser.become_a_phone();
    open_capture(browser, "exhausted");
    let sorted =
        "$$('#ranking [aria-sort]').filter((it) => it.offsetWidth).map((it) => it.innerText)";
    assert_eq!(browser.value(sorted)[0], "Held");
    browser.click(".sorter option[value=executing]");
    browser.until(&format!("{sorted} == 'Executing'"));
    browser.reload();
    assert_eq!(browser.value(sorted)[0], "Executing");
    assert_eq!(browser.texts("#ranking tbody .name")[0], "product_search");
    let units = r"new Set($$('#ranking tbody tr').map((row) =>
        row.cells[$('#ranking [aria-sort]').cellIndex].innerText.replace(/[<\d.]/g, '')))";
    assert_eq!(browser.value(&format!("[...{units}].join()")), "s");
    assert_eq!(
        browser.value("document.title"),
        "checkout_completion · 2026-12-25 03:10:21 to 03:10:41 UTC · holdtime"
    );

    browser.stroke("touch", "#held", &[0.5]);
    browser.until_text("#readout", "Total, of 6");
    let is_on_screen = "(({ left, right, top, bottom }) =>
        left >= 0 && right <= innerWidth && top >= 0 && bottom <= innerHeight)
        ($('.values').getBoundingClientRect())";
    assert_eq!(browser.value(is_on_screen), true);
    assert_eq!(browser.texts("#drawer"), [""; 0]);
    browser.stroke("touch", "#held", &[0.3, 0.4, 0.6, 0.8]);
    assert!(browser.linked("since").starts_with("2026-12-25T03:10:27"));
    browser.assert_sound();
}
