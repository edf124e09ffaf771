//! Prometheus's own linter on real scrapes.

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

use crate::proxy::{AUDITING, CLIENT_PASSWORD, LOGGING, Proxy, run};
use crate::rig::sidecar::{Sidecar, documented_metrics};
use crate::rig::traffic::{Traffic, wall_clock};

/// What the linter has against the text.
fn complaints(text: &str) -> Option<String> {
    let mut promtool = Command::new("promtool");
    promtool.args(["check", "metrics"]).stdin(Stdio::piped()).stderr(Stdio::piped());
    let mut child = promtool.spawn().unwrap();
    child.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    (!output.status.success()).then(|| String::from_utf8_lossy(&output.stderr).into_owned())
}

pub async fn a_scrape_with_hostile_tags_is_clean() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| format!("{}/{name}", folder.path().display());
    let mut traffic = Traffic::new(1, wall_clock(), 5);
    (0..100).for_each(|_| traffic.step(100));
    for tag in ["a%22} 1%0Aup{x=%22", "%5C", "%5C%22", "%5Cn", "%0D%00%1B[2J", "%FF%FE", "{{x}}"] {
        traffic.statement(9, &format!("/* conn_tag='{tag}' */ BEGIN"));
        traffic.statement(9, "/* conn_tag:nested */ SELECT GET_LOCK('a', 1)");
        traffic.statement(9, "COMMIT");
        traffic.now += 1000;
    }
    fs::write(path("queries.log.00000001"), [b"garbage\n", &traffic.events[..]].concat()).unwrap();
    let mut sidecar =
        Sidecar::start(&["--log", &path(""), "--state-dir", &path("state"), "--from-start"]);
    let all = ["## Holds", "## The sidecar"].map(documented_metrics);
    sidecar.until(|scrape| all.iter().all(|names| names.is_subset(&scrape.names())));
    let text = sidecar.get("/metrics").1;
    assert_eq!(complaints(&text), None);
    assert!(complaints(&text.replace("\\\"", "\"")).is_some(), "the linter minds a bare quote");
}

pub async fn a_scrape_with_the_admin_interface_is_clean() {
    let proxy = Proxy::start(&[LOGGING, AUDITING], "").await;
    fs::write(proxy.path("backend"), CLIENT_PASSWORD).unwrap();
    let (watcher, password) = (proxy.database.watcher().await, proxy.path("backend"));
    let mut sidecar =
        proxy.sidecar("admin", &["--backend-user", &watcher, "--backend-password-file", &password]);
    let _holders = [
        proxy.client(&["SELECT 1/0"]).await,
        proxy.client(&["BEGIN", "INSERT carts VALUES (1, 1)"]).await,
    ];
    let mut blocked = proxy.client(&[]).await;
    let running = tokio::spawn(async move { run(&mut blocked, "DELETE FROM carts").await });
    sidecar.until(|scrape| documented_metrics("## The admin interface").is_subset(&scrape.names()));
    assert_eq!(complaints(&sidecar.get("/metrics").1), None);
    running.abort();
}
