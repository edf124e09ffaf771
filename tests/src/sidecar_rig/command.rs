//! Runs the binary, and reads its JSON report.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::{Output, Stdio};

use serde_json::Value;

pub use super::sidecar::holdtime;

#[track_caller]
pub fn stdout(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
pub fn printed(args: &[&str]) -> String {
    stdout(holdtime(args).output().unwrap())
}

/// Of a command that has `--format json`.
#[track_caller]
pub fn json(args: &[&str]) -> Value {
    serde_json::from_str(&printed(&[args, &["--format", "json"]].concat())).unwrap()
}

#[track_caller]
pub fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

#[track_caller]
pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

/// Checks that the command is refused with exit status 2, and a message that has each of `parts`.
#[track_caller]
pub fn assert_refused(args: &[&str], parts: &[&str]) {
    let output = holdtime(args).output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(2), &b""[..]), "{message}");
    assert!(parts.iter().all(|part| message.contains(part)), "{parts:?} in {message}");
}

#[derive(Debug, PartialEq)]
pub struct Report(pub Value);

impl Report {
    #[track_caller]
    pub fn of(args: &[&str]) -> Self {
        Self(json(&[&["report"], args].concat()))
    }

    pub fn of_piped(bytes: &[u8], args: &[&str]) -> Self {
        let mut command = holdtime(&[&["report", "--format", "json", "-"], args].concat());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(bytes).unwrap();
        Self(serde_json::from_str(&stdout(child.wait_with_output().unwrap())).unwrap())
    }

    pub fn number(&self, field: &str) -> f64 {
        self.0[field].as_f64().unwrap()
    }

    pub fn rows(&self) -> &[Value] {
        self.0["tags"].as_array().unwrap()
    }

    #[track_caller]
    pub fn row(&self, tag: &str) -> &Value {
        self.rows().iter().find(|row| row["tag"] == tag).unwrap()
    }

    pub fn top(&self) -> &str {
        self.rows()[0]["tag"].as_str().unwrap()
    }

    pub fn holds(&self) -> BTreeMap<String, f64> {
        let hold = |row: &Value| {
            (row["tag"].as_str().unwrap().into(), row["hold_seconds"].as_f64().unwrap())
        };
        self.rows().iter().map(hold).collect()
    }

    pub fn warns(&self, text: &str) -> bool {
        self.0["warnings"]
            .as_array()
            .unwrap()
            .iter()
            .any(|warning| warning.as_str().unwrap().contains(text))
    }

    #[track_caller]
    pub fn assert_warns(&self, text: &str) {
        assert!(self.warns(text), "no {text:?} in {:#}", self.0["warnings"]);
    }
}

#[track_caller]
pub fn assert_near(value: f64, expected: f64, tolerance: f64) {
    assert!((value - expected).abs() <= tolerance, "{value} is not {expected} ± {tolerance}");
}
