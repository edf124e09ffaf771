//! `holdtime check`.

use std::path::PathBuf;

use holdtime_core::parse::GroupBy;

use super::scope::{PathArgs, ScopeArgs};
use super::source::{self, Wanted};
use crate::budget::{Budget, Measure};
use crate::error::Error;
use crate::render::{self, CheckRow, Format, Printable, Report, Verdicts};

#[derive(clap::Args)]
#[command(
    after_help = r#"Exits with 1 if a limit is breached, and with 2 if the logs cannot tell. A budget:

  untagged-share = "5%"

  [tags.checkout_completion]
  p99-hold = "50ms"
  mean-connections = 1.5
  idle-share = "60%"

  [tags."inventory_*"]
  p99-hold = "25ms"

Example:
  holdtime check --budget budget.toml load-test-logs/ --since +30s"#
)]
pub(super) struct Args {
    /// A TOML file of limits
    #[arg(long, value_name = "FILE")]
    budget: PathBuf,

    #[command(flatten)]
    paths: PathArgs,

    /// How to print the result
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,

    /// What the budget's tags name
    #[arg(long, default_value = "tag", value_parser = source::group_by())]
    by: GroupBy,

    #[command(flatten)]
    scope: ScopeArgs,
}

pub(super) fn run(args: Args) -> Result<(), Error> {
    let refuse = |cause: &str| Err(Error::Usage(cause.into()));
    let budget = Budget::read(&args.budget)?;
    if budget.limits_untagged_share() && args.by != GroupBy::Tag {
        return refuse("untagged-share cannot be checked with another --by than tag");
    }
    let wanted =
        Wanted { by: args.by, is_named: Some(&|tag| budget.names(tag)), ..Wanted::default() };
    let summary = source::summary(&args.paths.paths, &args.scope, &wanted)?;
    let (report, checks) = (Report::of(&summary), budget.check(&summary));
    if report.hold_seconds == 0.0 {
        let warnings = report.warnings.join(" ");
        return refuse(&format!("nothing was held, so there is nothing to check. {warnings}"));
    }
    let missing = report.quality.texts(|reason| reason.may_hide_a_breach);
    if !missing.is_empty() {
        let tested = checks.iter().filter(|check| check.budget != Measure::Present);
        let breaches = tested.filter_map(|check| CheckRow::of(check).reason);
        return refuse(&format!(
            "the budget cannot be checked, because what is missing could hide a breach:\n{}{}",
            missing.join("\n"),
            breaches.map(|it| format!("\nBreached in what is there: {it}")).collect::<String>(),
        ));
    }
    if checks.is_empty() {
        return refuse("no tag of the budget is in the log, so there is nothing to check");
    }
    let verdicts = Verdicts::new(&checks, report);
    let printed = render::print(|out| verdicts.write(args.format, usize::MAX, out));
    if verdicts.passed { printed } else { Err(Error::CheckFailed) }
}
