//! `holdtime report`.

use std::num::NonZeroUsize;

use super::input::{self, LiteralArgs, PathArgs, ScopeArgs};
use crate::analysis::{Analysis, GroupBy, Reach};
use crate::error::Error;
use crate::output::{self, Page, Printable, Report};
use crate::source::Logs;
use crate::study::{Plan, Purpose};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  holdtime report /var/lib/proxysql --settings /etc/proxysql.cnf --since 10m
  holdtime report proxy-a/ proxy-b/ --pool-size 200 --format html > incident.html
  holdtime report queries.log audit.log --tag-key controller --tag-key job")]
pub(super) struct Args {
    #[command(flatten)]
    paths: PathArgs,

    #[command(flatten)]
    view: ViewArgs,

    #[command(flatten)]
    scope: ScopeArgs,
}

/// How a report is shown.
#[derive(clap::Args)]
pub(super) struct ViewArgs {
    /// How to print the report
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,

    /// What to add hold time up by
    #[arg(long, value_enum, default_value_t = GroupBy::Tag)]
    pub by: GroupBy,

    /// Rows in a table or in Markdown, and half as many findings; JSON and CSV have all
    #[arg(long, value_name = "N", default_value = "20")]
    top: NonZeroUsize,

    #[command(flatten)]
    pub literals: LiteralArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Csv,
    Markdown,
    /// One self-contained web page
    Html,
}

impl ViewArgs {
    pub fn plan(&self) -> Option<Plan> {
        match self.format {
            Format::Csv => None,
            Format::Html => self.literals.plan(Purpose::Page),
            Format::Table | Format::Json | Format::Markdown => self.literals.plan(Purpose::Report),
        }
    }
}

pub(super) fn run(args: Args) -> Result<(), Error> {
    let mut analysis = args.scope.into_analysis(args.view.by, args.view.plan())?;
    let logs = input::open(&args.paths.paths, &mut analysis)?;
    print(logs, analysis, &args.view)
}

/// Reads the logs, and prints their report.
pub(super) fn print(logs: Logs, mut analysis: Analysis, view: &ViewArgs) -> Result<(), Error> {
    let warnings = input::read(logs, &mut analysis)?;
    let format = match view.format {
        Format::Table => output::Format::Table,
        Format::Json => output::Format::Json,
        Format::Markdown => output::Format::Markdown,
        Format::Csv => {
            let report = Report::new(&analysis, warnings);
            input::warn(&report.warnings);
            return input::print(|out| output::write_csv(&report, out));
        }
        Format::Html => {
            let page = Page::new(&analysis, Reach::Whole, warnings);
            return input::print(|out| out.write_all(output::html(Some(&page))?.as_bytes()));
        }
    };
    input::print(|out| Report::new(&analysis, warnings).write(format, view.top.get(), out))
}
