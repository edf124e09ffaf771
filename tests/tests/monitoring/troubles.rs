//! Two sidecars to which everything happens, and the alert for each thing.

use std::net::TcpListener;
use std::time::Duration;

use crate::capture::{Capture, EVENTS, Scratch};
use crate::dashboard::Dashboard;
use crate::player::Player;
use crate::prometheus::{Prometheus, STEP, now, sleep_until};
use crate::rig::sidecar::Sidecar;
use crate::rig::traffic::{Traffic, wall_clock};
use crate::sales::assert_near;

const FAILURES: Capture = Capture("failures");
/// The first would also match the second, if it were taken for a pattern.
const ODD_TAGS: [&str; 6] =
    ["a.c", "abc", r"App\Jobs\Pay", r#""} or up{x="#, "it's $job {{tag}}", "(é|[&="];

pub struct Troubles {
    troubled: Player,
    state: Scratch,
    starved: Sidecar,
    backlog: Scratch,
    /// An admin interface that takes connections, and never answers.
    _deaf: TcpListener,
}

fn odd_millis(index: usize) -> u64 {
    100 + 50 * index as u64
}

fn tagged(tag: &str) -> String {
    let encoded: String = tag.bytes().map(|byte| format!("%{byte:02X}")).collect();
    format!("/* conn_tag='{encoded}' */ SELECT 1")
}

impl Troubles {
    pub async fn start() -> Self {
        let (state, deaf) = (Scratch::new(), TcpListener::bind("127.0.0.1:0").unwrap());
        let (admin, password) = (deaf.local_addr().unwrap(), state.write("password", "secret"));
        let options = [
            ["--admin", &admin.to_string()],
            ["--admin-password-file", &password],
            ["--state-dir", &state.path("state")],
            ["--checkpoint-interval", "1s"],
        ];
        let mut troubled = Player::start(&[FAILURES], options.as_flattened());
        for tag in ODD_TAGS.into_iter().chain(["back`tick"]) {
            troubled.session(&[&tagged(tag)], 200).await;
        }
        let backlog = Scratch::with_logs("", "");
        let starved = Sidecar::start(&["--log", backlog.root(), "--from-start"]);
        Self { troubled, state, starved, backlog, _deaf: deaf }
    }

    pub fn targets(&self) -> [(&str, &str); 2] {
        [("troubled", &self.troubled.sidecar.address), ("starved", &self.starved.address)]
    }

    pub async fn happen(&mut self, prometheus: &Prometheus, start: i64) {
        sleep_until(start + 2 * STEP).await;
        for (index, tag) in ODD_TAGS.into_iter().enumerate() {
            self.troubled.session(&[&tagged(tag)], odd_millis(index)).await;
        }
        self.troubled.play(FAILURES, now() + 1).await;
        for _ in 0..10 {
            self.troubled.logs.append(EVENTS, "garbage\n");
            self.troubled.session(&["SELECT 1"], 0).await;
        }
        let left_open = ["/* conn_tag:forgotten */ BEGIN", "/* conn_tag:pool_hog_a */ SELECT 1"];
        self.troubled.session(&left_open, 0).await;
        std::fs::rename(self.state.path("state"), self.state.path("gone")).unwrap();
        for (alert, summary) in [
            ("HoldtimePoolTimeouts", "got no connection on troubled"),
            ("HoldtimeRecordsSkipped", "troubled skipped about"),
            ("HoldtimeAdminUnusable", "troubled does not answer"),
            ("HoldtimeStateErrors", "troubled cannot save"),
        ] {
            prometheus.until_alert(alert, summary).await;
        }
        tokio::select! {
            () = prometheus.until_alert("HoldtimeSidecarBehind", "sidecar starved is") => {}
            () = self.starve() => {}
        }
        self.starved.kill();
        for (alert, summary) in [
            ("HoldtimeSidecarDown", "starved cannot be scraped"),
            ("HoldtimeSidecarBlind", "troubled may not see its proxy's traffic: silent_log"),
            ("HoldtimeOldHold", r#""forgotten" has held a connection of hostgroup 0 on troubled"#),
        ] {
            prometheus.until_alert(alert, summary).await;
        }
    }

    /// Stops it while an old log grows, again and again: a scrape must come while it catches up.
    async fn starve(&self) {
        let mut traffic = Traffic::new(1, wall_clock() - 3_600_000_000, 10);
        (traffic.binary, traffic.session_length) = (true, u32::MAX);
        loop {
            self.starved.signal("STOP");
            (0..100_000).for_each(|_| traffic.step(10));
            self.backlog.append(EVENTS, std::mem::take(&mut traffic.events));
            tokio::time::sleep(Duration::from_secs(STEP as u64)).await;
            self.starved.signal("CONT");
            sleep_until(now() + STEP).await;
        }
    }
}

pub async fn check_the_panels(prometheus: &Prometheus, start: i64) {
    let view = Dashboard::open(prometheus, "holdtime-tag", start, now() - STEP).await;
    let offered = &view.offered["tag"];
    assert!(ODD_TAGS.iter().all(|tag| offered.contains(*tag)) && !offered.contains("back`tick"));
    for (index, tag) in ODD_TAGS.into_iter().enumerate() {
        let graphs = view.with("tag", &[tag]).graphs("Connections held").await;
        assert_near(graphs["this range"].area(), odd_millis(index) as f64 / 1000.0);
    }

    let view = Dashboard::open(prometheus, "holdtime-holders", now() - 20, now() - STEP).await;
    let unsized_too = view.with("instance", &["exhausted", "troubled"]);
    let graphs = unsized_too.graphs("Connections held, by tag").await;
    assert!(!graphs.contains_key("pool limit"), "one of the pools has no known size");
    assert_near(graphs["forgotten"].last(), 1.0);

    let view = Dashboard::open(prometheus, "holdtime-trust", start, now() - STEP).await;
    let view = view.with("instance", &["troubled", "starved"]);
    let doubts = view.graphs("Sidecars in doubt, by reason").await;
    assert!(["not scraped", "over 30 s silent"].iter().all(|it| doubts[*it].values.contains(&1.0)));
    assert_eq!((doubts["not scraped"].values[0], doubts["sampled log"].area()), (0.0, 0.0));
    assert_eq!(view.figures("Sidecars in doubt").await["Sidecars in doubt"], 2.0);
}
