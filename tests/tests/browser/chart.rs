//! The chart is read back from the screen, by its own axes, and compared with its data.

use serde_json::{Value, json};

use crate::chromium::Browser;
use crate::log::{Log, SECOND, SELECT};
use crate::saved::open_capture;

/// Takes the plot and the hostgroup. Gives, for each column, the point in the middle of each layer
/// that is thick enough to hit, and lists where the screen has something other than the data.
const SURVEY: &str = "
    const [quantity, id] = arguments;
    const { chart } = JSON.parse($('#data').textContent);
    const { series } = chart.hostgroups.find((it) => it.hostgroup === id);
    series.sort((a, b) => (b.tag === 'unseen') - (a.tag === 'unseen'));
    const ticks = $$(`#${quantity} .tick`).map((it) =>
        [Number(it.textContent), it.firstChild.getBoundingClientRect().y]);
    const [[, zero], [most, atMost]] = [ticks[0], ticks.at(-1)];
    const y = (value) => zero + value / most * (atMost - zero);
    const { left, width } = $(`#${quantity}`).getBoundingClientRect();
    const [hits, wrong] = [[], []];
    for (let column = 0; column < chart.columns; column++) {
        const x = Math.round(left + (column + 0.5) / chart.columns * width);
        const expect = (at, wanted) => {
            const area = document.elementFromPoint(x, at).closest('.area');
            const found = area && (area.dataset.tag ?? 'others');
            if (found !== wanted) wrong.push({ column, at, wanted, found });
        };
        let floor = 0;
        for (const { tag, [quantity]: values } of series) {
            const [bottom, top] = [y(floor), y(floor += values[column] ?? 0)];
            if (bottom - top < 4) continue;
            for (const at of [bottom - 1.5, top + 1.5]) expect(at, tag ?? 'others');
            hits.push({ tag, column, value: values[column], point: [x, Math.round((bottom + top) / 2)] });
        }
        expect(y(floor) - 1.5, null);
    }
    const limit = $(`#${quantity} .limit line`)?.getBoundingClientRect().y;
    return { hits, wrong, most, limit: (limit - zero) / (atMost - zero) * most || null };
";

#[track_caller]
fn survey(browser: &Browser, quantity: &str, hostgroup: u32) -> Value {
    let survey = browser.run(SURVEY, json!([quantity, hostgroup]));
    assert_eq!(survey["wrong"], json!([]));
    assert!(survey["hits"].as_array().unwrap().len() > 100);
    survey
}

#[track_caller]
fn assert_near(value: &Value, wanted: f64) {
    assert!((value.as_f64().unwrap() - wanted).abs() < 0.05, "{value} is not {wanted}");
}

pub fn a_calm_pool_is_drawn_to_its_own_scale_and_names_its_limit(browser: &Browser) {
    open_capture(browser, "flash-sale");
    let held = survey(browser, "held", 0);
    assert_eq!(held["most"], 10);
    assert!(held["limit"].as_f64().unwrap() > 10.0);
    browser.assert_shows(".limit", &["limit 100, far above this scale"]);
    assert_eq!(browser.texts("#waiting, .band"), [""; 0]);

    let mut hits = held["hits"].as_array().unwrap().iter();
    let hit = hits.find(|it| it["tag"] == "order_audit" && it["value"] == 2).unwrap();
    browser.point_at(&hit["point"]);
    browser.until_text("#readout [data-current]", "order_audit");
    browser.assert_shows("#readout", &["order_audit 2.00 0"]);
    browser.click_there();
    browser.until_text("#opened", "order_audit");
}

pub fn a_full_pool_is_drawn_against_its_limit_with_its_waiting(browser: &Browser) {
    browser.open_saved(&["demo"]);
    assert_near(&survey(browser, "held", 0)["limit"], 6.0);
    assert_eq!(survey(browser, "waiting", 0)["limit"], Value::Null);

    // How many seconds each edge of each band is off, by the labels of the time axis.
    let errors = browser.value(
        "(() => {
            const { start, step_seconds: step, hostgroups: [{ full }] } = JSON.parse($('#data').textContent).chart;
            const starts = full.flatMap((share, column) => share > 0 ? [start + column * step] : []);
            const [[t0, x0], [t1, x1]] = $$('.time-axis g').map((it) =>
                [Date.parse(`2026-12-25T${it.textContent}Z`), it.firstChild.getBoundingClientRect().x]);
            const error = (x, time) => (t0 + (x - x0) / (x1 - x0) * (t1 - t0)) / 1000 - time;
            return $$('#held .band').map((it) => it.getBoundingClientRect()).flatMap((box, index) =>
                [error(box.left, starts[index]), error(box.right, starts[index] + step)]);
        })()",
    );
    assert!(!errors.as_array().unwrap().is_empty());
    errors.as_array().unwrap().iter().for_each(|error| assert_near(error, 0.0));
    browser.assert_shows(
        "#full-pools [open]",
        &["03:10:27 to 03:10:3", "Held by checkout_completion 6", "Waited product_page"],
    );
    browser.assert_sound();
}

pub fn each_hostgroup_has_a_chart(browser: &Browser) {
    open_capture(browser, "exhausted-two-hostgroups");
    for (hostgroup, limit) in [(0, 4.0), (1, 6.0)] {
        browser.click(&format!("#chart button[value='{hostgroup}']"));
        browser.until_text("[aria-pressed=true]", &format!("hostgroup {hostgroup}"));
        browser.assert_shows("[aria-pressed=true]", &["full"]);
        assert_near(&survey(browser, "held", hostgroup)["limit"], limit);
    }
}

pub fn every_one_of_400_full_periods_is_counted_and_shaded(browser: &Browser) {
    let mut log = Log::new(4000 * SECOND);
    log.now -= log.now % SECOND;
    for _ in 0..400 {
        let start = log.now;
        log.transaction(1, "checkout", SELECT, 4 * SECOND - SECOND / 50);
        log.sent_at(start + SECOND / 100, 2, "browse", "SELECT name FROM products WHERE id = 7");
        log.now = start + 8 * SECOND;
    }
    log.statement(2, "browse", "SELECT 1");
    browser.open_saved(&["report", log.folder(), "--pool-size", "1"]);
    browser.assert_shows(".key-figures", &["Pool full 26.7m 50% of the time"]);
    browser.assert_shows("#full-pools", &["100 of 400"]);
    let is_each_tenth_shaded = "Array.from({ length: 10 }, (_, tenth) => {
        const { left, width } = $('#held').getBoundingClientRect();
        return $$('#held .band').some((it) =>
            Math.floor(10 * (it.getBoundingClientRect().left + 1 - left) / width) === tenth);
    })";
    assert_eq!(browser.value(is_each_tenth_shaded), json!([true; 10].to_vec()));
    browser.assert_sound();
}
