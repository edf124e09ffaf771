//! `holdtime top`, its route, and who may see that.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::capture::{Capture, Scratch};
use crate::command::{assert_near, assert_refused, holdtime, items, json, number, printed, stdout};
use crate::rig::sidecar::{PATIENCE, Sidecar};
use crate::rig::traffic::{Traffic, wall_clock};
use crate::terminal::Terminal;

const TOKEN: &str = "0123456789abcdef";

/// Two checkouts that have been open for 30 and 20 s, and a lock that pins.
fn stuck() -> Scratch {
    let mut traffic = Traffic::new(1, wall_clock() - 30_000_000, 3);
    for (session, tag, text) in [
        (1, "checkout", "BEGIN"),
        (1, "checkout", "UPDATE carts SET mail = 'ann@example.com' /*trace_id:abc123*/"),
        (2, "checkout", "BEGIN"),
        (3, "job", r"SELECT GET_LOCK(1, 1) AS `\u001b[2J`"),
    ] {
        traffic.now += if session == 1 { 10 } else { 10_000_000 };
        traffic.statement(session, &format!("/* conn_tag:{tag} */ {text}"));
    }
    Scratch::with_logs(traffic.events, traffic.audit)
}

fn serving(logs: &Scratch, more: &[&str]) -> Sidecar {
    let mut sidecar = Sidecar::spawn(&mut holdtime(
        &[&["run", "--log", logs.root(), "--from-start"], more].concat(),
    ));
    sidecar.address = sidecar.address.replace("0.0.0.0", "127.0.0.1");
    sidecar.until_events(4);
    sidecar
}

fn status(sidecar: &Sidecar, path: &str, headers: &str) -> u16 {
    let (mut stream, mut answer) = (TcpStream::connect(&sidecar.address).unwrap(), String::new());
    write!(stream, "GET {path} HTTP/1.0\r\n{headers}\r\n\r\n").unwrap();
    stream.read_to_string(&mut answer).unwrap();
    let status = answer[9..12].parse().unwrap();
    assert!(
        path.starts_with("/api") && status == 200
            || !answer.contains("carts") && !answer.contains("10.0.0.")
    );
    status
}

#[test]
fn a_sidecar_its_route_and_its_log_show_the_same_holders() {
    let logs = stuck();
    let sidecar = serving(&logs, &["--listen", "127.0.0.1:0"]);
    let route = serde_json::from_str(&sidecar.get("/api/top").1).unwrap();
    for top in [route, json(&["top", &sidecar.address]), json(&["top", logs.root()])] {
        let tags = items(&top["tags"])
            .iter()
            .map(|it| format!("{} {} {}", it["tag"], it["in_transaction"], it["pinned"]));
        assert_eq!(tags.collect::<Vec<_>>(), [r#""checkout" 2 0"#, r#""job" 0 1"#]);
        let kills: Vec<_> = items(&top["holds"]).iter().map(|hold| &hold["kill"]).collect();
        assert_eq!(kills, ["KILL CONNECTION 1;", "KILL CONNECTION 2;", "KILL CONNECTION 3;"]);
        let oldest = &top["holds"][0];
        let facts = ["last_statement", "client", "trace_id"].map(|key| &oldest[key]);
        assert_eq!(facts, ["UPDATE carts SET mail = ?", "10.0.0.1:10001", "abc123"]);
        assert!(
            number(&oldest["idle_seconds"]) >= 20.0 && top["holds"][2]["pin_cause"] == "get_lock"
        );
        assert!(top["kill_on"].as_str().unwrap().contains("admin port"));
    }
    let text = printed(&["top", &format!("http://{}/", sidecar.address)]);
    assert!(text.contains("KILL CONNECTION 1; -- on the admin port of ProxySQL"), "{text}");
    assert!(text.contains("in MySQL that id is someone else"), "{text}");
    let text = printed(&["top", logs.root(), "--literals"]);
    assert!(text.contains(r"`\u{1b}[2J`") && text.contains("@example.com"), "{text}");
}

#[test]
fn a_moment_of_an_old_log_has_the_holds_that_the_proxy_had() {
    for (name, least_waiting) in [("flash-sale", 0), ("exhausted", 1)] {
        let (capture, mut waiting) = (Capture(name), 0);
        let (folder, settings, attached) =
            (capture.folder(), capture.settings(), capture.attached());
        for second in [8, 13, 18] {
            let at = attached.iter().map(|(from, _)| from).min().unwrap() + second * 1_000_000;
            let top = json(&[
                "top",
                &folder,
                "--settings",
                &settings,
                "--at",
                &(at as f64 / 1e6).to_string(),
            ]);
            let truth = attached.iter().filter(|(from, to)| (*from..*to).contains(&at)).count();
            // A hold may begin or end within the precision of the two clocks.
            assert_near(number(&top["connections"]), truth as f64, 1.0);
            assert!(top["warnings"].to_string().contains("This is the past"));
            waiting += top["waiting_requests"].as_u64().unwrap();
        }
        assert_eq!(waiting.min(1), least_waiting, "{name}");
    }
    // Single statements fill this pool, and are logged only a second later.
    let slow = Capture("exhausted-slowdown");
    let top = json(&["top", &slow.folder(), "--pool-size", "30", "--at", "+15s"]);
    assert!(top["tags"][0]["tag"] == "stock_lookup" && number(&top["tags"][0]["running"]) > 20.0);
    assert!(top["holds"][0]["running_seconds"].is_number());

    let folder = Capture("flash-sale").folder();
    assert_eq!(json(&["top", &folder])["connections"], 0);
    assert_refused(&["top", &folder, "--at", "2020-01-01T00:00Z"], &["no statement before"]);
}

#[test]
fn a_lock_pile_up_of_the_past_has_its_root_first_and_its_victims_under_their_tags() {
    let capture = Capture("row-lock");
    let args = ["top", &capture.folder(), "--settings", &capture.settings(), "--at", "+15s"];
    let top = json(&args);
    let root = &top["blockers"][0];
    assert!(
        root["tag"] == "admin_price_import" && number(&root["blocked_connections"]) > 20.0,
        "{top:#}"
    );
    for victim in items(&root["blocks"]) {
        let facts = ["tag", "state", "lock"].map(|key| &victim[key]);
        assert_eq!(facts, ["add_to_cart", "executing", "row"]);
    }
    assert!(items(&top["holds"]).iter().all(|hold| hold["tag"] != "untagged"));
    let text = printed(&args);
    assert_eq!(text.find("KILL CONNECTION"), text.find(root["kill"].as_str().unwrap()), "{text}");
}

#[test]
fn a_stray_timestamp_hides_no_hold() {
    let mut traffic = Traffic::new(1, 1_700_000_000_000_000, 2);
    for second in 0..20 {
        let stray = if second == 5 { 86_400_000_000 } else { 0 };
        traffic.now += 1_000_000 + stray;
        traffic.statement(
            if second == 10 { 2 } else { 1 },
            if second == 10 { "BEGIN" } else { "SELECT 1" },
        );
        traffic.now -= stray;
    }
    let logs = Scratch::with_logs(traffic.events, traffic.audit);
    for more in [&[][..], &["--at", "+16.5s"]] {
        assert_eq!(json(&[&["top", logs.root()], more].concat())["holds"][0]["session"], 2);
    }
}

#[test]
fn a_sidecar_that_began_at_the_logs_end_says_what_it_cannot_see() {
    let logs = stuck();
    let sidecar = Sidecar::start(&["--log", logs.root()]);
    assert!(printed(&["top", &sidecar.address]).contains("Holds that were open then are"));
}

#[test]
fn the_screen_follows_pauses_outlives_its_sidecar_and_restores_the_terminal() {
    let logs = stuck();
    let mut sidecar = serving(&logs, &["--listen", "127.0.0.1:0"]);
    let mut terminal =
        Terminal::open(holdtime(&["top", &sidecar.address, "--interval", "100ms"]), (80, 16));
    let screen = terminal.until("KILL CONNECTION 1;");
    assert!(
        screen.starts_with("3 connections held") && screen.contains("(1 to 1 of 3)"),
        "{screen}"
    );
    terminal.press("jj");
    assert!(terminal.until("KILL CONNECTION 3;").contains("GET_LOCK"));
    terminal.press(" ");
    terminal.until("PAUSED");
    sidecar.kill();
    terminal.press(" ");
    terminal.until("These figures are old");
    terminal.press("q");
    assert!(terminal.ends_well_and_restored());

    let mut terminal = Terminal::open(holdtime(&["top", logs.root()]), (120, 40));
    terminal.until("KILL CONNECTION 3;");
    terminal.terminate();
    assert!(terminal.ends_well_and_restored());
}

#[test]
fn off_loopback_statements_and_clients_need_a_token_and_metrics_do_not() {
    let (logs, private) = (stuck(), ["/", "/api/top", "/api/page"]);
    let closed = serving(&logs, &["--listen", "0.0.0.0:0"]);
    let token = logs.write("token", format!("{TOKEN}\n"));
    let guarded = serving(&logs, &["--listen", "0.0.0.0:0", "--token-file", &token]);
    let local = serving(&logs, &["--listen", "127.0.0.1:0"]);
    let bearer = format!("Authorization: Bearer {TOKEN}");
    for (sidecar, headers, expected) in [
        (&closed, "Host: localhost", 403),
        (&closed, &bearer, 403),
        (&guarded, "Host: localhost", 401),
        (&guarded, &bearer[..bearer.len() - 1], 401),
        (&guarded, "Authorization: Basic bWU6d3Jvbmc=", 401),
        (&guarded, &bearer, 200),
        (&guarded, "Authorization: Basic bWU6MDEyMzQ1Njc4OWFiY2RlZg==", 200),
        (&local, "Host: localhost:1", 200),
        (&local, "Host: [::1]:1", 200),
        (&local, "Host: shop.example", 403),
    ] {
        assert_eq!(private.map(|path| status(sidecar, path, headers)), [expected; 3], "{headers}");
        assert_eq!(["/metrics", "/healthz"].map(|path| status(sidecar, path, headers)), [200; 2]);
    }
    assert_refused(&["top", &guarded.address], &["needs its token"]);
    assert_refused(&["top", &closed.address], &["only on loopback"]);
    let by_variable = holdtime(&["top", &guarded.address]).env("HOLDTIME_TOKEN", TOKEN).output();
    assert!(stdout(by_variable.unwrap()).contains("KILL") && !guarded.log().contains(TOKEN));
    let short = logs.write("short", "secret");
    assert_refused(
        &["run", "--log", logs.root(), "--listen", "127.0.0.1:0", "--token-file", &short],
        &["16 to"],
    );
}

#[test]
fn the_demo_plays_its_capture_into_the_page_and_the_metrics() {
    let mut demo = Sidecar::spawn(&mut holdtime(&["demo", "--serve", "--listen", "127.0.0.1:0"]));
    let page = |demo: &Sidecar| serde_json::from_str::<Value>(&demo.get("/api/page").1).unwrap();
    let (first, started) = (page(&demo), Instant::now());
    assert_eq!(first["report"]["findings"][0]["tag"], "checkout_completion");
    assert_eq!(first["chart"]["hostgroups"][0]["limit"], 6);
    while page(&demo)["report"]["events"] == first["report"]["events"] {
        assert!(started.elapsed() < PATIENCE);
        std::thread::sleep(Duration::from_millis(100));
    }
    let scrape = demo.scrape();
    assert!(scrape.held("checkout_completion") > 80.0);
    assert_eq!(scrape.sum("log_faults_total", "") + scrape.sum("proxy_restarts_total", ""), 0.0);
}
