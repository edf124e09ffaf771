//! Finding one tag among many, and telling it from the others.

use std::collections::BTreeSet;

use crate::chromium::{Browser, ENTER};
use crate::live::open_log;
use crate::log::{Log, SECOND, SELECT};

pub fn it_finds_tags_statements_and_clients(browser: &Browser) {
    let mut log = Log::new(400 * SECOND);
    (0..250).for_each(|job| log.transaction(1, &format!("job_{job}"), SELECT, SECOND));
    log.transaction(1, "refund", "SELECT id FROM vouchers FOR UPDATE", 5 * SECOND);
    log.statement(2, "Lightest", "SELECT 1");
    log.client = "10.9.8.7:55".into();
    log.begin(3, "export", SELECT);
    let _sidecar = open_log(browser, &log, &[]);
    browser.until_text("#open-holds", "export");
    for (text, tag) in [("VOUCHERS", "refund"), ("10.9.8.7", "export"), ("lightes", "Lightest")] {
        browser.press('/');
        browser.value("$('#search').select()");
        browser.type_text(text);
        browser.until(&format!("$$('#ranking tbody .name').map((it) => it.innerText) == '{tag}'"));
        browser.assert_shows("#matches", &["Found in 1 tag", tag]);
        browser.value("document.activeElement.blur()");
    }
    browser.assert_shows("#open-holds", &["None matches the search"]);
    browser.reload();
    browser.until_text("#matches", "Lightest");
    assert_eq!(browser.value("$('#search').value"), "lightes");
    browser.press('/');
    browser.press(ENTER);
    browser.until_text("#drawer", "Held 1.00ms in 1 hold");
    browser.assert_sound();
}

pub fn long_tags_that_begin_alike_look_different(browser: &Browser) {
    let mut log = Log::new(100 * SECOND);
    for (part, action) in [("Cart", "show"), ("Cart", "edit"), ("Gift", "show"), ("Gift", "edit")] {
        let tag = format!(
            "Storefront::Api::V2::Internal::Checkout::{part}::LineItemsWithDiscountsAndTaxes\
             Controller#{action}_with_all_associations_preloaded_for_the_mobile_client"
        );
        log.transaction(1, &tag, SELECT, 5 * SECOND);
    }
    browser.open_saved(&["report", log.folder()]);
    for width in [380, 1440] {
        browser.resize(width);
        for place in ["#ranking", "#chart .legend", "#findings"] {
            let names = BTreeSet::from_iter(browser.texts(&format!("{place} .tag")));
            assert_eq!(names.len(), 4, "{names:?}");
        }
        let are_whole = "$$('.tag bdi').every((it) => it.scrollWidth <= it.clientWidth)";
        assert_eq!(browser.value(are_whole), true);
        browser.assert_sound();
    }
}
