//! Options from flags, the environment and a TOML file.

use crate::capture::{Capture, EVENTS, Scratch};
use crate::command::{assert_refused, holdtime, number};
use crate::rig::sidecar::Sidecar;

#[test]
fn a_flag_goes_before_the_environment_and_that_before_the_file() {
    let scratch = Scratch::with_logs(Capture("failures").bytes(EVENTS), "");
    let file = format!(
        "\u{feff}# Windows wrote this.\r\nlog = [{:?}]\r\nlisten = '127.0.0.1:0'\r\nfrom_start = true\r\n\
         max-tags = 1\r\ntag-key = ['route', 'conn_tag']\r\nwatch = '1s'\r\n",
        scratch.root()
    );
    let file = scratch.write("etc/holdtime.toml", file);
    let holds: f64 = scratch.report(&[]).rows().iter().map(|row| number(&row["holds"])).sum();
    let tags = |variable: &str, flags: &[&str]| {
        let mut command = holdtime(&[&["run"], flags].concat());
        command.env("HOLDTIME_CONFIG", &file).env("HOLDTIME_MAX_TAGS", variable);
        let scrape = Sidecar::spawn(&mut command)
            .until(|it| it.sum("hold_duration_seconds_count", "") >= holds);
        let is_tag =
            |series: &&String| !series.contains("untagged") && !series.contains("(over cap)");
        scrape
            .0
            .keys()
            .filter(|series| series.starts_with("holdtime_hold_seconds_total"))
            .filter(is_tag)
            .count()
    };
    assert_eq!([tags("", &[]), tags("2", &[]), tags("2", &["--max-tags", "3"])], [1, 2, 3]);
}

#[test]
fn the_environment_alone_is_enough() {
    let scratch = Scratch::with_logs(Capture("failures").bytes(EVENTS), "");
    let logs = format!("{}, {}", scratch.path("queries.log"), scratch.path("audit.log"));
    let variables = [
        ("HOLDTIME_LOG", &*logs),
        ("HOLDTIME_LISTEN", "127.0.0.1:0"),
        ("HOLDTIME_FROM_START", "True"),
    ];
    Sidecar::spawn(holdtime(&["run"]).envs(variables)).until_events(32);
}

#[test]
fn an_error_names_its_source_and_shows_no_password() {
    let scratch = Scratch::new();
    let refused = |file: &str, variable: (&str, &str), causes: &[&str]| {
        let file = scratch.write("holdtime.toml", file);
        let mut command = holdtime(&["run", "--log", scratch.root(), "--config", &file]);
        let output = command.env(variable.0, variable.1).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(
            causes.iter().all(|cause| message.contains(cause)) && !message.contains("hunter2"),
            "{message}"
        );
        assert_eq!(output.status.code(), Some(2));
    };
    let none = ("HOLDTIME_LISTEN", "");
    refused("lisen = 'x'", none, &["holdtime.toml", "no option \"lisen\""]);
    refused("admin-password = 'hunter2'", none, &["no option \"admin-password\""]);
    refused("\nadmin-password = hunter2", none, &["line 2"]);
    refused("listen = 9733", none, &["holdtime.toml", "listen: expected a host and a port"]);
    refused("listen = ['a', 'b']", none, &["listen: expected one value"]);
    refused("log-format = 'xml'", none, &["expected text or json"]);
    refused(
        "",
        ("HOLDTIME_ADMIN_INTERVAL", "5"),
        &["HOLDTIME_ADMIN_INTERVAL: expected a length of time"],
    );
    refused("", ("HOLDTIME_FROM_START", "maybe"), &["HOLDTIME_FROM_START: expected true or false"]);
    refused("", ("HOLDTIME_ADMIN", "mysql://admin:hunter2@localhost:6032"), &["no URL"]);
    refused("admin = 'localhost'", none, &["needs a password", "HOLDTIME_ADMIN_PASSWORD"]);
    assert_refused(&["run", "--config", &scratch.path("absent")], &["cannot read", "absent"]);
    assert_refused(&["run"], &["--log"]);
}
