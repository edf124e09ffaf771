//! `holdtime-engine cutover`.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::process::ExitCode;

use serde_json::json;

use super::database::{Databases, Redis};
use super::each::{self, Finding, Format};
use super::pods::Pod;
use crate::cutover::{Mode, Operator, OperatorOptions, Reconciled, Status};
use crate::inventory::Error;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Say whether a pod is ready for its next mode, and exit 1 if it is not
    #[command(after_help = "Example:\n  holdtime-engine cutover status --pods pods.toml")]
    Status {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        soak: Soak,
    },
    /// Move a pod one mode forward or back
    #[command(
        after_help = "Example:\n  holdtime-engine cutover mode shadow --pods pods.toml --pod eu-1"
    )]
    Mode {
        mode: Mode,
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        soak: Soak,
        #[command(flatten)]
        repairs: Repairs,
        /// Skip the checks and the reconcile. This may oversell
        #[arg(long)]
        force: bool,
        /// Act on every pod that has a Redis
        #[arg(long, conflicts_with = "pod")]
        all: bool,
    },
    /// The kill switch: let Redis decide again, once it is known to have every write
    #[command(after_help = "Example:\n  holdtime-engine cutover kill --pods pods.toml --pod eu-1")]
    Kill {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        repairs: Repairs,
        /// Switch at once, even if Redis may lack writes. This may oversell
        #[arg(long)]
        force: bool,
        /// Act on every pod that has a Redis
        #[arg(long, conflicts_with = "pod")]
        all: bool,
    },
    /// Compare the two stores and repair them, and exit 1 if a difference is left
    #[command(
        after_help = "Example:\n  holdtime-engine cutover reconcile --pods pods.toml --pod eu-1"
    )]
    Reconcile {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        repairs: Repairs,
        /// Change and pause nothing, and exit 1 on any difference
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(clap::Args)]
pub(super) struct Target {
    #[command(flatten)]
    databases: Databases,
    #[command(flatten)]
    redis: Redis,
    /// How to print the result
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

#[derive(clap::Args)]
pub(super) struct Soak {
    /// How long the stores must have agreed, to go on from shadow or mirror
    #[arg(long, value_name = "TIME", default_value_t = OperatorOptions::default().soak.into())]
    soak: humantime::Duration,
}

#[derive(clap::Args)]
pub(super) struct Repairs {
    /// The longest that writes may wait in one pause, up to a minute
    #[arg(long, value_name = "TIME", default_value_t = OperatorOptions::default().max_pause.into())]
    max_pause: humantime::Duration,
    /// The --retention that `serve` uses, in case none is running
    #[arg(long, value_name = "TIME", default_value_t = OperatorOptions::default().retention.into())]
    retention: humantime::Duration,
}

pub(super) async fn run(command: Command) -> Result<ExitCode, String> {
    let (target, soak, repairs, is_aimed) = match &command {
        Command::Status { target, soak } => (target, Some(soak), None, true),
        Command::Mode { target, soak, repairs, all, .. } => {
            (target, Some(soak), Some(repairs), *all)
        }
        Command::Kill { target, repairs, all, .. } => (target, None, Some(repairs), *all),
        Command::Reconcile { target, repairs, .. } => (target, None, Some(repairs), true),
    };
    let Target { databases, redis, format } = target;
    let mut options = OperatorOptions::default();
    options.soak = soak.map_or(options.soak, |it| *it.soak);
    if let Some(Repairs { max_pause, retention }) = repairs {
        (options.max_pause, options.retention) = (**max_pause, **retention);
    }

    let mut pods = databases.load(Some(redis))?;
    if !databases.are_named() {
        pods.retain(|pod| !matches!(pod.redis(), Ok(None)));
        match pods.len() {
            0 => return Err("no pod has a `redis_url`".to_owned()),
            2.. if !is_aimed => return Err("say which pod with --pod, or give --all".to_owned()),
            _ => {}
        }
    }
    each::run(&pods, databases.is_a_file(), *format, |pod| on(pod, &command, &options)).await
}

async fn on(pod: &Pod, command: &Command, options: &OperatorOptions) -> Result<Finding, Error> {
    let no_redis = "there is no Redis: give --redis-url, or `redis_url` in the file of pods";
    let redis = pod.redis()?.ok_or(Error::Invalid(no_redis.to_owned()))?;
    let operator = Operator::new(&pod.database_url, options.clone(), redis)?;
    let result = match *command {
        Command::Status { .. } => operator.status().await.map(|it| status(&it)),
        Command::Mode { mode, force, .. } => set_mode(&operator, mode, force).await,
        Command::Kill { force, .. } => operator.kill(force).await.map(|doubts| killed(&doubts)),
        Command::Reconcile { dry_run: true, .. } => {
            operator.compare().await.map(|it| reconciled(&it, true))
        }
        Command::Reconcile { .. } => operator.reconcile().await.map(|it| reconciled(&it, false)),
    };
    operator.close().await;
    match result {
        Err(Error::NotReady(reasons)) => Ok(Finding {
            text: list("Not done:", &reasons),
            json: json!({"reasons": reasons}),
            passed: false,
        }),
        result => result,
    }
}

async fn set_mode(operator: &Operator, mode: Mode, force: bool) -> Result<Finding, Error> {
    operator.set_mode(mode, force).await?;
    let mut finding = Finding {
        text: format!("The mode is {mode}.\n"),
        json: json!({"mode": mode}),
        passed: true,
    };
    if mode != Mode::MySql
        && let Ok(Status { warnings, .. }) = operator.status().await
        && !warnings.is_empty()
    {
        finding.text += &list("Warning:", &warnings);
        finding.json["warnings"] = json!(warnings);
    }
    Ok(finding)
}

fn list(heading: &str, lines: &[String]) -> String {
    lines.iter().fold(heading.to_owned(), |text, line| text + "\n  - " + line) + "\n"
}

fn kinds(counts: &BTreeMap<String, u64>) -> String {
    let kinds: Vec<String> = counts.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
    if kinds.is_empty() { "none".to_owned() } else { kinds.join(", ") }
}

fn status(status: &Status) -> Finding {
    let Status { mode, next, reasons, processes, backlog, reconciled_at, copies, .. } = status;
    let mut text = format!("The mode is {mode}. Engine processes: {processes}.\n");
    if matches!(mode, Mode::Shadow | Mode::Mirror) {
        let since = reconciled_at.map_or("they started".to_owned(), |at| format!("{at:.0}"));
        let differences = kinds(&status.differences);
        let _ = writeln!(
            text,
            "Writes compared since {since}: {copies}. Differences: {differences}. Backlog: {backlog}."
        );
    }
    if !status.warnings.is_empty() {
        text += &list("Warning:", &status.warnings);
    }
    text += &match (next, reasons.is_empty()) {
        (Some(next), true) => format!("Ready for {next}."),
        (Some(next), false) => list(&format!("Not ready for {next}:"), reasons),
        (None, _) => list("The cut-over is complete.", reasons),
    };
    if reasons.iter().any(|reason| reason.contains("reconcile") || reason.contains("stopped")) {
        text +=
            "Find the cause in the processes' logs, and run `holdtime-engine cutover reconcile`.";
    }
    let mut json = json!(status);
    json["ready"] = json!(reasons.is_empty());
    Finding { text, json, passed: reasons.is_empty() }
}

fn killed(doubts: &[String]) -> Finding {
    let mut text = "Redis decides.\n".to_owned();
    if !doubts.is_empty() {
        text += &list("It may lack writes, and sell their units again:", doubts);
        text += "Run `holdtime-engine cutover reconcile` as soon as MySQL answers.";
    }
    Finding { text, json: json!({"doubts": doubts}), passed: true }
}

fn reconciled(report: &Reconciled, is_dry: bool) -> Finding {
    let Reconciled { reservations, items, differences, problem_count, .. } = report;
    let verb = if is_dry { "Differences" } else { "Repaired" };
    let mut text = format!("Reservations compared: {reservations}. Items: {items}.\n");
    text += &list(&format!("{verb}: {}.", kinds(differences)), &report.examples);
    if *problem_count > 0 {
        text += &list(&format!("Beyond repair: {problem_count}."), &report.problems);
    }
    if report.unchecked_items > 0 {
        let _ = writeln!(text, "Items too busy to compare exactly: {}.", report.unchecked_items);
    }
    if report.paused_seconds > 0.0 {
        let _ = writeln!(text, "Writes were paused for up to {:.2} s.", report.paused_seconds);
    }
    let passed = report.is_clean() && (!is_dry || differences.is_empty());
    Finding { text, json: json!(report), passed }
}
