//! The reading commands on a state folder or a sidecar, of one proxy and of several.

use std::fs;
use std::net::TcpListener;

use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::RowAccessor;
use serde_json::Value;

use crate::capture::{Capture, Scratch};
use crate::command::{Report, assert_near, assert_refused, holdtime, items, json, number, printed};
use crate::rig::sidecar::Sidecar;
use crate::rig::traffic::{Traffic, wall_clock};
use crate::run::assert_agrees;
use crate::run::unpacked;

const SECOND: i64 = 1_000_000;

/// A sidecar that has read all of the logs, with its state in the folder `state` beside them.
fn having_read(logs: &Scratch, more: &[&str]) -> Sidecar {
    let options = ["--log", logs.root(), "--from-start", "--state-dir", &logs.path("state")];
    let mut sidecar = Sidecar::start(&[&options, more].concat());
    sidecar.until_events(logs.report(&[]).number("events") as u64);
    sidecar
}

/// The sum over tags of the difference in hold time, as a share of all of it.
fn difference(history: &Report, logs: &Report) -> f64 {
    let (mut errors, whole) = (logs.holds(), logs.number("hold_seconds"));
    history.holds().into_iter().for_each(|(tag, time)| *errors.entry(tag).or_default() -= time);
    errors.values().map(|error| error.abs()).sum::<f64>() / whole
}

fn first_finding(report: &Report) -> [&Value; 2] {
    ["kind", "tag"].map(|field| &report.0["findings"][0][field])
}

fn unix(micros: i64) -> String {
    (micros as f64 / 1e6).to_string()
}

/// A statement every half minute, for so many hours up to the time that is given too.
fn steady(hours: i64) -> (Scratch, i64) {
    let end = wall_clock();
    let mut traffic = Traffic::new(7, end - hours * 3600 * SECOND, 1);
    traffic.binary = true;
    for n in 1..hours * 120 {
        traffic.now += 30 * SECOND;
        traffic.statement(1, &format!("/* conn_tag:tag{} */ UPDATE carts SET total = 1", n % 3));
    }
    (Scratch::with_logs(traffic.events, traffic.audit), end)
}

#[test]
fn any_window_of_a_state_folder_alone_is_that_of_the_logs() {
    let mut random = fastrand::Rng::with_seed(17);
    for capture in ["flash-sale", "exhausted", "row-lock", "postgres-sale"].map(Capture) {
        let (logs, settings) = (unpacked(capture), capture.settings());
        let mut sidecar = having_read(&logs, &["--settings", &settings]);
        let whole = logs.report(&["--settings", &settings]);
        assert_agrees(&mut sidecar, &whole);
        let by_url = Report::of(&[&sidecar.address]);
        assert!(sidecar.terminate().success());
        let state = Scratch::new();
        fs::rename(logs.path("state"), state.path("state")).unwrap();

        for history in [by_url, Report::of(&[&state.path("state")])] {
            assert!(difference(&history, &whole) < 1e-6, "{}", capture.0);
            assert_eq!(first_finding(&history), first_finding(&whole));
            assert_eq!(history.0["quality"]["verdict"], whole.0["quality"]["verdict"]);
        }
        let start = whole.0["start"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
        for _ in 0..3 {
            let since = start.as_microsecond() + random.i64(0..10 * SECOND);
            let (since, until) = (unix(since), unix(since + random.i64(4 * SECOND..12 * SECOND)));
            let window = ["--since", &since, "--until", &until];
            let of_logs = logs.report(&[&window[..], &["--settings", &settings]].concat());
            let history = Report::of(&[&[&*state.path("state")], &window[..]].concat());
            let error = difference(&history, &of_logs);
            assert!(error < 0.01, "{} {window:?}: {error}", capture.0);
            assert_eq!(
                first_finding(&history),
                first_finding(&of_logs),
                "{} {window:?}",
                capture.0
            );
        }
    }
}

#[test]
fn explain_check_the_page_and_top_take_a_state_folder() {
    let (capture, settings) = (Capture("row-lock"), Capture("row-lock").settings());
    let logs = unpacked(capture);
    let mut sidecar = having_read(&logs, &["--settings", &settings]);
    assert_agrees(&mut sidecar, &logs.report(&["--settings", &settings]));
    assert!(sidecar.terminate().success());
    let state = logs.path("state");

    let explained = json(&["explain", "admin_price_import", &state]);
    assert!(number(&explained["worst_holds"][0]["hold_seconds"]) > 15.0, "{explained:#}");
    let budget = logs.write("budget.toml", "[tags.admin_price_import]\np99-hold = '1s'");
    let checked = holdtime(&["check", "--budget", &budget, &state]).output().unwrap();
    assert_eq!(checked.status.code(), Some(1));
    assert!(printed(&["report", &state, "--format", "html"]).contains("<html"));

    let of_logs = json(&["top", logs.root(), "--settings", &settings, "--at", "+15s"]);
    let top = json(&["top", &state, "--at", "+15s"]);
    assert_eq!(top["blockers"][0]["tag"], "admin_price_import");
    assert_eq!(top["blockers"][0]["kill"], of_logs["blockers"][0]["kill"]);
    assert_eq!(top["tags"][0]["tag"], of_logs["tags"][0]["tag"]);
    assert_near(number(&top["connections"]), number(&of_logs["connections"]), 1.0);

    assert_refused(&["top", &state, "--at", "2020-01-01T00:00Z"], &["outside the history"]);
    assert_refused(&["report", &state, "--by", "user"], &["need logs"]);
    assert_refused(&["report", &state, &capture.folder()], &["no state folder"]);
}

#[test]
fn more_than_a_day_is_kept_in_tiers_and_an_hour_is_compared_with_yesterdays() {
    let (logs, end) = steady(28);
    let mut sidecar = having_read(&logs, &["--checkpoint-interval", "100ms"]);
    let whole = logs.report(&[]);
    assert_agrees(&mut sidecar, &whole);
    let files =
        |tier: &str| fs::read_dir(logs.path(&format!("state/history/{tier}"))).unwrap().count();
    sidecar.until(|_| files("hourly") >= 28 && files("fine") <= 158);
    assert!(sidecar.terminate().success());
    assert!((150..=158).contains(&files("fine")), "{}", files("fine"));

    let state = logs.path("state");
    assert!(difference(&Report::of(&[&state]), &whole) < 1e-6);
    // So sparse a backlog is kept in steps of 25 s, but for its last 16 minutes. A window with few
    // statements must lie in those, or one at its edge is more than 1% of it.
    for (since, until) in [(100_000, 90_000), (50_017, 3_003), (934, 267)] {
        let (since, until) = (unix(end - since * SECOND), unix(end - until * SECOND));
        let window = ["--since", &since, "--until", &until];
        let error =
            difference(&Report::of(&[&[&*state], &window[..]].concat()), &logs.report(&window));
        assert!(error < 0.01, "{window:?}: {error}");
    }
    let (since, until) = (unix(end - 3600 * SECOND), unix(end));
    let compared = json(&["diff", &state, "--since", &since, "--until", &until, "--earlier", "1d"]);
    let yesterday = logs.report(&[
        "--since",
        &unix(end - 90_000 * SECOND),
        "--until",
        &unix(end - 86_400 * SECOND),
    ]);
    let (before, expected) =
        (number(&compared["before"]["hold_seconds"]), yesterday.number("hold_seconds"));
    assert_near(before, expected, expected / 100.0);

    // Any reader of Parquet gets the same sums.
    let hour =
        fs::read_dir(logs.path("state/history/hourly")).unwrap().map(|it| it.unwrap().path());
    let hour = hour.collect::<std::collections::BTreeSet<_>>().into_iter().nth(3).unwrap();
    let rows = SerializedFileReader::new(fs::File::open(hour).unwrap()).unwrap();
    let rows: Vec<_> = rows.get_row_iter(None).unwrap().map(Result::unwrap).collect();
    let held: i64 = rows.iter().flat_map(|row| (3..6).map(|it| row.get_long(it).unwrap())).sum();
    let [since, until] = [0, 1].map(|column| unix(rows[0].get_timestamp_micros(column).unwrap()));
    let of_logs = logs.report(&["--since", &since, "--until", &until]);
    assert_near(held as f64 / 1e6, of_logs.number("hold_seconds"), 1e-6);
}

#[test]
fn a_damaged_file_is_named_and_a_log_that_is_read_again_is_not_counted_twice() {
    let (logs, _) = steady(3);
    let (whole, state) = (logs.report(&[]), logs.path("state"));
    for _ in 0..2 {
        let _ = fs::remove_file(logs.path("state/checkpoint"));
        let mut sidecar = having_read(&logs, &["--checkpoint-interval", "100ms"]);
        assert_agrees(&mut sidecar, &whole);
        sidecar.until(|_| fs::read_dir(logs.path("state/history/fine")).unwrap().count() > 12);
        assert!(sidecar.terminate().success());
        assert!(difference(&Report::of(&[&state]), &whole) < 1e-6);
    }
    let files = fs::read_dir(logs.path("state/history/fine")).unwrap().map(|it| it.unwrap().path());
    let file = files.min().unwrap();
    fs::write(&file, &fs::read(&file).unwrap()[..500]).unwrap();
    let report = Report::of(&[&state, "--until", "+30m"]);
    report.assert_warns(file.file_name().unwrap().to_str().unwrap());
    assert!(report.number("hold_seconds") > 0.0);
}

#[test]
fn no_literal_is_stored() {
    let mut traffic = Traffic::new(1, wall_clock() - 60 * SECOND, 1);
    for text in ["BEGIN", "UPDATE carts SET mail = 'ann@example.com'", "COMMIT"] {
        traffic.now += SECOND;
        traffic.statement(1, &format!("/* conn_tag:checkout */ {text}"));
    }
    let logs = Scratch::with_logs(traffic.events, traffic.audit);
    let mut sidecar = having_read(&logs, &["--literals"]);
    assert_agrees(&mut sidecar, &logs.report(&[]));
    assert!(sidecar.get("/api/page").1.contains("ann@example.com"));
    assert!(sidecar.terminate().success());
    let mut stored = String::new();
    for file in fs::read_dir(logs.path("state/history/journal")).unwrap() {
        let rows =
            SerializedFileReader::new(fs::File::open(file.unwrap().path()).unwrap()).unwrap();
        stored.extend(rows.get_row_iter(None).unwrap().map(|row| row.unwrap().to_string()));
    }
    assert!(stored.contains("UPDATE carts SET mail = ?") && !stored.contains("example.com"));
}

#[test]
fn a_fleet_is_one_ranking_and_a_sidecar_that_does_not_answer_is_named() {
    let logs = ["row-lock", "metadata-lock", "failures"].map(Capture).map(unpacked);
    let whole = Report::of(&logs.each_ref().map(Scratch::root));
    let mut sidecars = logs.each_ref().map(|logs| having_read(logs, &[]));
    sidecars.iter_mut().zip(&logs).for_each(|(it, logs)| assert_agrees(it, &logs.report(&[])));
    assert!(sidecars[2].terminate().success());
    // It closes each connection, so no other test can come to have its port.
    let dead = TcpListener::bind("127.0.0.1:0").unwrap();
    let absent = dead.local_addr().unwrap().to_string();
    std::thread::spawn(move || dead.incoming().for_each(drop));

    let (first, second) = (format!("http://{}/", sidecars[0].address), &sidecars[1].address);
    let folder = logs[2].path("state");
    let sources = [&first, second, &folder, &sidecars[0].address, &absent].map(String::as_str);
    let fleet = Report::of(&sources);
    assert!(difference(&fleet, &whole) < 1e-6);
    fleet.assert_warns(&absent);
    assert_eq!(items(&fleet.0["pools"]).len(), items(&whole.0["pools"]).len());

    let hides_a_breach =
        |reason: &Value| reason["kind"] == "unread_sources" && reason["may_hide_a_breach"] == true;
    assert!(items(&fleet.0["quality"]["reasons"]).iter().any(hides_a_breach));
    assert_refused(&["report", &absent], &["cannot ask the sidecar", &absent]);
}

#[test]
fn a_chain_has_its_root_from_the_history_of_another_proxy() {
    let folder = |number| format!("{}/proxy-{number}", Capture("fleet-lock").folder());
    let [full, other, of_root] = [1, 2, 3].map(folder);
    // The backend shows only the root's last statement, which has no tag.
    let alone = Report::of(&[&full]);
    let root = &alone.0["lock_chains"][0]["root"];
    assert_eq!((&root["tag"], &root["session"]), (&"untagged".into(), &Value::Null));

    let fleet = Report::of(&[&full, &other, &of_root]);
    let chain = &fleet.0["lock_chains"][0];
    let session = &chain["root"]["session"];
    assert_eq!(
        (&chain["root"]["tag"], &chain["root"]["proxy"]),
        (&"import".into(), &of_root.clone().into())
    );
    assert_eq!(chain["kill"], format!("KILL PGSQL CONNECTION {session};"));
    assert!(number(&fleet.row("import")["blocking_seconds"]) > number(&chain["blocked_seconds"]));

    let at = chain["start"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    let at = unix(at.as_microsecond() + 4 * SECOND);
    let top = json(&["top", &full, &other, &of_root, "--at", &at]);
    let [root] = items(&top["blockers"]) else { panic!("{top:#}") };
    assert_eq!((&root["proxy"], &root["session"]), (&of_root.into(), session));
    assert_eq!(root["blocked_connections"], 13);
}
