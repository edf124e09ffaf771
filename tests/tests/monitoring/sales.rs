//! Two proxies' captured sales, and the panels against their ground truth.
//!
//! In the first period one proxy has the flash sale. In the second it has the same with its fault
//! fixed, and the other has it in an exhausted pool.

use std::collections::BTreeMap;

use crate::capture::{Capture, Scratch};
use crate::dashboard::Dashboard;
use crate::player::{Player, first_login};
use crate::prometheus::{Prometheus, STEP, sleep_until};

const BEFORE: Capture = Capture("flash-sale");
const FIXED: Capture = Capture("flash-sale-fixed");
const EXHAUSTED: Capture = Capture("exhausted");
const CULPRIT: &str = "checkout_completion";
const STACK: &str = "Connections held, by tag";
const OTHERS: &str = "all other tags";

/// In seconds: a lead, a capture, the time that the sidecar takes to settle it, and a rate's window.
pub const PERIOD: i64 = 42;
const LEAD: i64 = 4;
/// The middle of the second period's captures.
pub const PEAK: i64 = PERIOD + LEAD + 14;
const TOLERANCE: f64 = 0.03;

pub struct Sales {
    roomy: Player,
    exhausted: Player,
    _budget: Scratch,
}

impl Sales {
    pub fn start() -> Self {
        let budget = Scratch::new();
        let file = budget.write("budget.toml", format!("[tags.{CULPRIT}]\np99-hold = \"50ms\""));
        Self {
            roomy: Player::start(&[BEFORE, FIXED], &["--settings", &BEFORE.settings()]),
            exhausted: Player::start(&[EXHAUSTED], &["--pool-size", "6", "--budget", &file]),
            _budget: budget,
        }
    }

    pub fn targets(&self) -> [(&str, &str); 2] {
        [("roomy", &self.roomy.sidecar.address), ("exhausted", &self.exhausted.sidecar.address)]
    }

    /// Returns at the end of the second period.
    pub async fn play(mut self, start: i64) -> Self {
        let roomy = async {
            self.roomy.play(BEFORE, start + LEAD).await;
            self.roomy.play(FIXED, start + PERIOD + LEAD).await;
        };
        let exhausted = async {
            // Reading it must not hold up the other.
            sleep_until(start + PERIOD - 12).await;
            self.exhausted.play(EXHAUSTED, start + PERIOD + LEAD).await;
        };
        tokio::join!(roomy, exhausted);
        sleep_until(start + 2 * PERIOD + 1).await;
        self
    }
}

/// Of the captures together, by tag.
fn truth(captures: &[Capture], figure: &str) -> BTreeMap<String, f64> {
    let mut sums = BTreeMap::new();
    for capture in captures {
        for (tag, figures) in capture.expected()["tags"].as_object().unwrap() {
            *sums.entry(tag.clone()).or_default() += figures[figure].as_f64().unwrap_or(0.0);
        }
    }
    sums
}

/// The sum over a stack's bands of |area − true seconds|, as a share of all true seconds.
async fn assert_stack(view: &Dashboard<'_>, title: &str, truth: BTreeMap<String, f64>, of: &str) {
    let mut bands = view.graphs(title).await;
    bands.remove("pool limit");
    let whole: f64 = truth.values().sum();
    let mut errors: BTreeMap<_, _> = bands.iter().map(|(tag, it)| (&**tag, it.area())).collect();
    for (tag, seconds) in &truth {
        *errors.entry(if bands.contains_key(tag) { tag } else { OTHERS }).or_default() -= seconds;
    }
    let error = errors.values().map(|error| error.abs()).sum::<f64>() / whole;
    eprintln!("{title}: {:.1}% off the true {whole:.1} s of {of}", 100.0 * error);
    assert!(error < TOLERANCE, "{errors:#?}");
}

#[track_caller]
pub fn assert_near(shown: f64, truth: f64) {
    crate::command::assert_near(shown, truth, TOLERANCE * truth);
}

/// `rate` divides by the time between a period's first and last samples, which is up to a step short.
#[track_caller]
fn assert_mean(shown: f64, seconds: f64) {
    assert_near(shown, shown.clamp(seconds / PERIOD as f64, seconds / (PERIOD - STEP) as f64));
}

pub async fn check_the_stacks(prometheus: &Prometheus, start: i64) {
    let open =
        async |from| Dashboard::open(prometheus, "holdtime-holders", from, from + PERIOD).await;
    let (first, second) = (open(start).await, open(start + PERIOD).await);
    let both = second.with("instance", &["roomy", "exhausted"]);
    let exhausted = second.with("instance", &["exhausted"]);
    for (view, captures, name) in [
        (&first.with("instance", &["roomy"]), &[BEFORE][..], "flash-sale"),
        (&second.with("instance", &["roomy"]), &[FIXED], "flash-sale-fixed"),
        (&exhausted, &[EXHAUSTED], "exhausted"),
        (&both, &[FIXED, EXHAUSTED], "two proxies"),
        (&both.with("top", &["2"]), &[FIXED, EXHAUSTED], "two proxies, with two tags shown"),
    ] {
        assert_stack(view, STACK, truth(captures, "hold_seconds"), name).await;
    }
    let few = exhausted.with("top", &["2"]).graphs(STACK).await;
    assert!(few.keys().eq([OTHERS, CULPRIT, "pool limit", "product_search"]), "{few:?}");
    assert!(exhausted.with("hostgroup", &["7"]).graphs(STACK).await.is_empty());

    let waits = truth(&[EXHAUSTED], "waiting_seconds");
    let waiting = "Waiting for a connection, by tag (estimate)";
    assert_stack(&exhausted, waiting, waits, "exhausted").await;
    let states = ["executing", "idle_in_transaction", "pinned"].map(|state| {
        (state.to_owned(), truth(&[EXHAUSTED], &format!("{state}_seconds")).values().sum())
    });
    assert_stack(&exhausted, "Connections held, by state", states.into(), "exhausted").await;

    let settings: serde_json::Value =
        serde_json::from_slice(&std::fs::read(BEFORE.settings()).unwrap()).unwrap();
    let limits = [exhausted.graphs(STACK).await, both.graphs(STACK).await];
    let limits = limits.map(|graphs| graphs["pool limit"].last());
    assert_eq!(limits, [6.0, 6.0 + settings["max_connections"].as_f64().unwrap()]);
}

/// The stack's height at each step, against the proxy's own notes of each attach and detach.
pub async fn check_the_shape(prometheus: &Prometheus, start: i64) {
    let from = start + PERIOD;
    let view = Dashboard::open(prometheus, "holdtime-holders", from, from + PERIOD).await;
    let mut bands = view.with("instance", &["exhausted"]).graphs(STACK).await;
    bands.remove("pool limit");
    let height = |step: usize| bands.values().map(|band| band.values[step]).sum::<f64>();

    let (zero, attached) = (first_login(EXHAUSTED) - LEAD * 1_000_000, EXHAUSTED.attached());
    let window = 4 * STEP * 1_000_000;
    let truth = |end: i64| {
        let inside = |&(from, to): &(i64, i64)| (to.min(end) - from.max(end - window)).max(0);
        attached.iter().map(inside).sum::<i64>() as f64 / window as f64
    };
    let steps = 0..=PERIOD / STEP;
    let mean_error = |delay: i64| {
        let error =
            |step| (height(step as usize) - truth(zero + step * STEP * 1_000_000 - delay)).abs();
        steps.clone().map(error).sum::<f64>() / steps.clone().count() as f64
    };
    // The sidecar is a little behind the log, and a scrape up to a step behind that.
    let delays = (0..=40).map(|tenths| tenths * 100_000);
    let delay = delays.min_by(|a, b| mean_error(*a).total_cmp(&mean_error(*b))).unwrap();
    let (error, seconds) = (mean_error(delay), delay as f64 / 1e6);
    let peak = steps.map(|step| height(step as usize)).fold(0.0, f64::max);
    eprintln!(
        "{STACK}: {seconds:.1} s late, {error:.2} off at a mean step, at most {peak:.2} of 6"
    );
    assert!(error < 0.4);
}

pub async fn check_the_ranking(prometheus: &Prometheus, start: i64) {
    let (from, to) = (start + PERIOD, start + 2 * PERIOD);
    let view = Dashboard::open(prometheus, "holdtime-holders", from, to).await;
    let view = view.with("instance", &["exhausted"]);
    let cells = view.figures("Ranking over the time range").await;
    let [held, idle] =
        ["hold_seconds", "idle_in_transaction_seconds"].map(|it| truth(&[EXHAUSTED], it));
    assert_mean(cells[&format!("A {CULPRIT}")], held[CULPRIT]);
    assert_near(cells[&format!("B {CULPRIT}")], held[CULPRIT] / held.values().sum::<f64>());
    assert_near(cells[&format!("C {CULPRIT}")], idle[CULPRIT] / held[CULPRIT]);
    assert!(view.ending(start + PEAK).figures("Top holder").await.keys().eq([CULPRIT]));
}

pub async fn check_the_comparison(prometheus: &Prometheus, start: i64) {
    let (from, to, earlier) = (start + PERIOD, start + 2 * PERIOD, format!("{PERIOD}s"));
    let view = Dashboard::open(prometheus, "holdtime-tag", from, to).await;
    let view = view.with("instance", &["roomy"]).with("earlier", &[&earlier]);
    let view = view.with("tag", &[CULPRIT]);
    let held = view.figures("Connections held").await;
    let seconds = |capture| truth(&[capture], "hold_seconds")[CULPRIT];
    assert_mean(held["this range"], seconds(FIXED));
    assert_mean(held[&format!("{earlier} earlier")], seconds(BEFORE));
    let holds = |capture: Capture| capture.report(&[]).row(CULPRIT)["holds"].as_f64().unwrap();
    let [before, fixed] = [BEFORE, FIXED].map(|capture| seconds(capture) / holds(capture));
    assert_near(-view.figures("Change per hold").await["Change per hold"], 1.0 - fixed / before);
}

pub async fn check_the_alerts(prometheus: &Prometheus) {
    prometheus.until_alert("HoldtimePoolFull", &format!("holder is \"{CULPRIT}\"")).await;
    prometheus.until_alert("HoldtimeBudgetBreached", &format!("\"{CULPRIT}\" is over")).await;
    // A loaded machine can miss a scrape, be slow to begin, or write much else to its disk.
    let matchers = r#"instance="roomy", alertname!~"Holdtime(SidecarDown|LogDiskFilling)", reason!="silent_log""#;
    let others = prometheus.alerts_so_far(matchers).await;
    assert!(others.is_empty(), "{others:?}");
}
