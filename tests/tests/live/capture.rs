//! `holdtime capture`: what it changes, refuses, records and puts back.

use std::fs;
use std::path::Path;
use std::process::{Child, Output, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::proxy::{CLIENT_PASSWORD, PASSWORD, Proxy, eventually, run};
use crate::recording::is_change;
use crate::rig::sidecar::holdtime;
use crate::stage::{Mode, Stage, command};

const VARIABLES: &str = "\
    SELECT variable_name || '=' || variable_value FROM global_variables WHERE variable_name LIKE 'mysql-%' \
    UNION ALL SELECT variable_name || '=' || variable_value FROM runtime_global_variables \
    WHERE variable_name LIKE 'mysql-%' UNION ALL SELECT COUNT(*) FROM stats_mysql_query_events ORDER BY 1";
const ITSELF_AS_PEER: &str = "\
    INSERT INTO proxysql_servers (hostname, port) SELECT '127.0.0.1', substr(variable_value, 11) \
    FROM global_variables WHERE variable_name = 'admin-mysql_ifaces'";

struct Capture {
    child: Child,
    folder: TempDir,
}

impl Capture {
    /// It goes on until it is stopped.
    async fn start(admin: &str, more: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let mut command = command("capture", admin, more);
        command.args(["--for", "10m", "--format", "json", "--output"]).arg(folder.path());
        let capture = Self {
            child: command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap(),
            folder,
        };
        capture.until(r#"{"snapshot""#, 1).await;
        capture
    }

    async fn until(&self, text: &str, times: usize) {
        eventually(async || contents(self.folder.path()).matches(text).count() >= times).await;
    }

    fn stop(self, signal: Signal) -> (Output, TempDir) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
        (self.child.wait_with_output().unwrap(), self.folder)
    }
}

fn contents(folder: &Path) -> String {
    fs::read_dir(folder)
        .unwrap()
        .map(|file| fs::read_to_string(file.unwrap().path()).unwrap())
        .collect()
}

fn said(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

#[track_caller]
fn report(output: &Output) -> Value {
    assert!(output.status.success(), "{}", said(output));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn held(report: &Value, tag: &str) -> f64 {
    let row = report["tags"].as_array().unwrap().iter().find(|row| row["tag"] == tag);
    row.map_or(0.0, |row| row["hold_seconds"].as_f64().unwrap())
}

pub async fn it_records_no_values_and_leaves_the_proxy_as_it_was(mode: Mode) {
    let mut stage = Stage::new(mode, "capture", None).await;
    let _earlier = stage
        .client(&["BEGIN", "/* conn_tag:earlier */ SELECT 'ann@example.com' FROM carts"])
        .await;
    let before = match &stage.proxy {
        Some(proxy) => proxy.admin(&[VARIABLES]).await,
        None => Vec::new(),
    };
    let (port, watcher) = (stage.port("capture"), stage.database.watcher().await);
    let capture = Capture::start(&port.address, &["--backend-user", &watcher]).await;
    if let Some(proxy) = &stage.proxy {
        let mut client = proxy
            .client(&[
                "BEGIN",
                "/* conn_tag:pay, to:ann@example.com */ INSERT carts VALUES (987654, 1)",
            ])
            .await;
        assert!(
            sqlx::query("INSERT carts VALUES (987654, ?)")
                .bind(1)
                .execute(&mut client)
                .await
                .is_err()
        );
        run(&mut client, "SELECT SLEEP(0.1), 'ann@example.com'").await;
        run(&mut client, "COMMIT").await;
    }
    capture.until("COMMIT", 1).await;
    capture.until("earlier", 3).await;
    let (output, folder) = capture.stop(Signal::TERM);
    stage.save(&port, "capture");

    let printed = report(&output);
    assert!(held(&printed, "earlier") > 0.0 && held(&printed, "pay") >= 0.1, "{printed:#}");
    let again = holdtime(&["report", "--format", "json"]).arg(folder.path()).output().unwrap();
    let packed = TempDir::new().unwrap();
    for file in fs::read_dir(folder.path()).unwrap().map(Result::unwrap) {
        let to = packed.path().join(file.file_name().into_string().unwrap() + ".zst");
        fs::write(to, zstd::encode_all(fs::File::open(file.path()).unwrap(), 1).unwrap()).unwrap();
    }
    let unpacked = holdtime(&["report", "--format", "json"]).arg(packed.path()).output().unwrap();
    assert_eq!(report(&unpacked)["tags"], printed["tags"]);
    assert_eq!(report(&again)["tags"], printed["tags"]);
    let contents = contents(folder.path());
    assert!(
        ["example.com", "(987654", PASSWORD, CLIENT_PASSWORD]
            .iter()
            .all(|secret| !contents.contains(secret))
    );
    assert!(
        said(&output).contains("mysql-eventslog_default_log = 1")
            && said(&output).contains("Put back")
    );

    let exchanges = port.exchanges.lock().unwrap().clone();
    let changes: Vec<_> = exchanges
        .iter()
        .filter(|it| is_change(it))
        .map(|it| it["query"].as_str().unwrap())
        .collect();
    assert!(exchanges.iter().all(|it| it["error"].is_null()) && changes.len() == 6, "{changes:#?}");
    assert!(
        changes[2].contains("default_log' THEN '0'")
            && changes[4]
                .contains("THEN '10000' WHEN 'mysql-eventslog_buffer_history_size' THEN '0'")
    );
    if let Some(proxy) = &stage.proxy {
        assert_eq!(proxy.admin(&[VARIABLES]).await, before);
    }
}

pub async fn it_refuses_what_is_not_its_own_to_change(mode: Mode) {
    const LOAD: &str = "LOAD MYSQL VARIABLES TO RUNTIME";
    let stage = Stage::new(mode, "", None).await;
    let scratch = TempDir::new().unwrap();
    let folder = scratch.path().join("new");
    for (name, set_up, cause, undo) in [
        (
            "waiting-edit",
            &["SET mysql-wait_timeout = 1"][..],
            "waiting edits of mysql-wait_timeout",
            &["SAVE MYSQL VARIABLES FROM RUNTIME"][..],
        ),
        (
            "log-by-rule",
            &["SET mysql-eventslog_filename = 'rules.log'", LOAD],
            "every statement to rules.log",
            &["SET mysql-eventslog_filename = ''", LOAD],
        ),
        (
            "cluster",
            &[ITSELF_AS_PEER, "LOAD PROXYSQL SERVERS TO RUNTIME"],
            "--cluster allows that",
            &["DELETE FROM proxysql_servers", "LOAD PROXYSQL SERVERS TO RUNTIME"],
        ),
        (
            "buffer-by-rule",
            &["SET mysql-eventslog_buffer_history_size = 100", LOAD],
            "eventslog_default_log is 0",
            &[],
        ),
    ] {
        stage.admin(set_up).await;
        let port = stage.port(name);
        let output = command("capture", &port.address, &["--for", "1s", "--output"])
            .arg(&folder)
            .output()
            .unwrap();
        stage.save(&port, name);
        assert!(
            output.status.code() == Some(2) && said(&output).contains(cause) && !folder.exists(),
            "{}",
            said(&output)
        );
        assert!(!port.exchanges.lock().unwrap().iter().any(is_change));
        stage.admin(undo).await;
    }
}

pub async fn the_next_run_undoes_a_killed_one_and_a_live_one_keeps_its_buffer() {
    let proxy = Proxy::start(&["eventslog_table_memory_size=777"], "").await;
    let before = proxy.admin(&[VARIABLES]).await;
    let first = Capture::start(&proxy.address(), &[]).await;
    let second = command("capture", &proxy.address(), &["--output", &proxy.path("second")])
        .output()
        .unwrap();
    assert!(
        second.status.code() == Some(2) && said(&second).contains("another reader"),
        "{}",
        said(&second)
    );
    let _client = proxy.client(&["/* conn_tag:kept */ BEGIN"]).await;
    first.until("kept", 1).await;
    let (_, folder) = first.stop(Signal::KILL);
    assert_ne!(proxy.admin(&[VARIABLES]).await, before);
    assert!(
        report(&holdtime(&["report", "--format", "json"]).arg(folder.path()).output().unwrap())["events"]
            == 1
    );

    let next = Capture::start(&proxy.address(), &["--snapshots-only"]).await;
    next.until(r#"{"snapshot""#, 3).await;
    let (output, _) = next.stop(Signal::HUP);
    assert!(
        said(&output).contains("An earlier capture was killed")
            && report(&output).to_string().contains("sampled")
    );
    assert_eq!(proxy.admin(&[VARIABLES]).await, before);
}

pub async fn an_edit_that_someone_makes_meanwhile_is_not_loaded() {
    let proxy = Proxy::start(&[], "").await;
    let capture = Capture::start(&proxy.address(), &[]).await;
    proxy.admin(&["SET mysql-wait_timeout = 12345"]).await;
    let (output, _) = capture.stop(Signal::INT);
    assert!(
        output.status.code() == Some(2) && said(&output).contains("edited mysql-wait_timeout"),
        "{}",
        said(&output)
    );
    let running = async |name| {
        proxy.admin(&[&format!("SELECT variable_value FROM runtime_global_variables WHERE variable_name = 'mysql-{name}'")]).await
    };
    assert_ne!(running("wait_timeout").await, ["12345"]);
    proxy.admin(&["LOAD MYSQL VARIABLES TO RUNTIME"]).await;
    assert_eq!(
        [running("wait_timeout").await, running("eventslog_buffer_history_size").await],
        [["12345"], ["0"]]
    );
}

pub async fn it_goes_on_through_a_hang_and_a_restart() {
    let mut proxy = Proxy::start(&[], "").await;
    let before = proxy.admin(&[VARIABLES]).await;
    let capture = Capture::start(&proxy.address(), &[]).await;
    let mut client = proxy.client(&["/* conn_tag:before */ BEGIN"]).await;
    proxy.signal(Signal::STOP);
    tokio::time::sleep(std::time::Duration::from_secs(8)).await;
    proxy.signal(Signal::CONT);
    run(&mut client, "COMMIT").await;
    capture.until("COMMIT", 1).await;
    proxy.restart().await;
    eventually(async || {
        proxy.client(&["/* conn_tag:after */ SELECT SLEEP(0.01)"]).await;
        fs::read_to_string(capture.folder.path().join("queries.log.00000001"))
            .unwrap()
            .contains("after")
    })
    .await;
    let (output, _) = capture.stop(Signal::QUIT);
    let (report, said) = (report(&output), said(&output));
    assert!(held(&report, "before") >= 8.0 && held(&report, "after") > 0.0, "{report:#}");
    assert!(said.contains("no answer within 5 s") && said.contains("has restarted"), "{said}");
    assert_eq!(proxy.admin(&[VARIABLES]).await, before);
}

pub async fn what_overflows_the_buffer_is_counted_and_reaches_the_verdict() {
    let proxy = Proxy::start(&["eventslog_buffer_history_size=20 eventslog_table_memory_size=10 eventslog_default_log=1"], "").await;
    let capture = Capture::start(&proxy.address(), &["--literals"]).await;
    let mut client = proxy.client(&[]).await;
    kill_process(Pid::from_child(&capture.child), Signal::STOP).unwrap();
    for _ in 0..100 {
        run(&mut client, "SELECT 'ann'").await;
    }
    kill_process(Pid::from_child(&capture.child), Signal::CONT).unwrap();
    capture.until(r#"{"lost""#, 1).await;
    let (output, folder) = capture.stop(Signal::INT);
    assert!(said(&output).contains("10 statements (90 more were lost)"), "{}", said(&output));
    assert!(
        report(&output)["quality"]["verdict"] == "unusable"
            && contents(folder.path()).contains("'ann'")
    );
}

pub async fn neither_a_large_burst_nor_the_last_statement_is_lost() {
    let proxy = Proxy::start(&[], "").await;
    let capture = Capture::start(&proxy.address(), &[]).await;
    let mut client = proxy.client(&[]).await;
    kill_process(Pid::from_child(&capture.child), Signal::STOP).unwrap();
    for _ in 0..11_000 {
        run(&mut client, "SET autocommit=1").await;
    }
    run(&mut client, "SELECT COUNT(*) FROM carts").await;
    kill_process(Pid::from_child(&capture.child), Signal::CONT).unwrap();
    capture.until("FROM carts", 1).await;
    // It is stopped before its next dump.
    run(&mut client, "SELECT 1").await;
    let (output, _folder) = capture.stop(Signal::INT);
    assert!(said(&output).contains("11,002 statements and"), "{}", said(&output));
}

pub async fn run_drains_a_buffer_that_is_on_and_samples_one_that_is_not() {
    let proxy = Proxy::start(&[], "").await;
    let _earlier = proxy.client(&["/* conn_tag:earlier */ BEGIN"]).await;
    let watcher = proxy.database.watcher().await;
    let more = ["--listen", "127.0.0.1:0", "--admin-interval", "200ms", "--backend-user", &watcher];
    let mut sidecar =
        crate::rig::sidecar::Sidecar::spawn(&mut command("run", &proxy.address(), &more));
    assert_eq!(sidecar.until(|scrape| scrape.held("earlier") > 1.0).sum("events_total", ""), 0.0);
    sidecar.until_it_says("sampled from snapshots");

    proxy
        .admin(&[
            "SET mysql-eventslog_buffer_history_size = 1000",
            "SET mysql-eventslog_default_log = 1",
            "LOAD MYSQL VARIABLES TO RUNTIME",
        ])
        .await;
    eventually(async || {
        proxy.client(&["/* conn_tag:brief */ SELECT SLEEP(0.001)"]).await;
        sidecar.scrape().sum("events_total", "") > 0.0
    })
    .await;
    let so_far = sidecar.until(|scrape| scrape.held("brief") > 0.0).held("earlier");
    sidecar.until(|scrape| {
        scrape.held("earlier") > so_far + 1.0 && scrape.sum("open_holds", "earlier") == 1.0
    });
}
