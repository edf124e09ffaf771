//! Running a command on each pod at once, so that a sick one neither delays nor stops the others.

use std::process::ExitCode;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde_json::{Map, Value, json};

use super::console::{UNUSABLE, complain, print};
use super::pods::Pod;
use crate::inventory::Error;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Format {
    Text,
    Json,
}

/// What a command found on one pod.
pub(super) struct Finding {
    pub(super) text: String,
    pub(super) json: Value,
    /// If not, the exit status is 1.
    pub(super) passed: bool,
}

/// With `by_name`, the output says which pod each finding is of.
pub(super) async fn run<'p, F: Future<Output = Result<Finding, Error>>>(
    pods: &'p [Pod],
    by_name: bool,
    format: Format,
    work: impl Fn(&'p Pod) -> F,
) -> Result<ExitCode, String> {
    let work = &work;
    let mut results: FuturesUnordered<_> =
        pods.iter().map(|pod| async move { (pod, work(pod).await) }).collect();
    let (mut status, mut all) = (0, Map::new());
    while let Some((pod, result)) = results.next().await {
        let (name, result) = (&pod.name, result.map_err(|error| pod.explain(error)));
        let Finding { text, json, passed } = match result {
            Ok(finding) => finding,
            Err(cause) if !by_name => return Err(cause),
            Err(cause) => {
                complain(&format!("pod {name}: {cause}"));
                all.insert(name.clone(), json!({"error": cause}));
                status = UNUSABLE;
                continue;
            }
        };
        status = status.max(u8::from(!passed));
        // Keys and the names of processes come from the stores.
        let lines = text.lines().map(|line| line.replace(char::is_control, " "));
        let prefix = if by_name { format!("{name}: ") } else { String::new() };
        match format {
            Format::Text => {
                print(&lines.map(|line| format!("{prefix}{line}\n")).collect::<String>())?
            }
            Format::Json if by_name => _ = all.insert(name.clone(), json),
            Format::Json => print(&format!("{json:#}\n"))?,
        }
    }
    if by_name && format == Format::Json {
        print(&format!("{:#}\n", json!({"pods": all})))?;
    }
    Ok(ExitCode::from(status))
}
