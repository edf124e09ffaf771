//! The other tools that one might read these logs with. Each is left out unless it is on PATH.

use std::path::Path;
use std::process::Command;

/// Its version, if it is there.
pub fn find(program: &str) -> Option<String> {
    let Ok(output) = Command::new(program).arg("--version").output() else {
        println!("{program} is not on PATH, and is left out");
        return None;
    };
    Some(String::from_utf8_lossy(&output.stdout).lines().next()?.into())
}

/// It prints `tag,seconds`. One thread takes it the least CPU time.
pub fn duckdb(log: &Path) -> Vec<String> {
    let log = log.to_string_lossy().replace('\'', "''");
    let query = include_str!("hold-time.sql");
    let script = format!("SET threads = 1; SET VARIABLE log = '{log}';\n{query}");
    ["duckdb", "-no-init", "-csv", "-noheader", "-c", &script].map(String::from).into()
}

pub fn pt_query_digest(log: &Path) -> Vec<String> {
    let log = log.to_string_lossy();
    ["pt-query-digest", "--no-version-check", "--progress", "time,3600", &log]
        .map(String::from)
        .into()
}

pub fn wc(log: &Path) -> Vec<String> {
    ["wc", "-l", &log.to_string_lossy()].map(String::from).into()
}
