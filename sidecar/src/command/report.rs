//! `holdtime report`.

use std::cell::RefCell;
use std::io;
use std::num::NonZeroUsize;

use holdtime_core::parse::GroupBy;
use holdtime_core::profile::Detail;
use holdtime_core::time::SECOND;

use super::scope::{LiteralArgs, PathArgs, ScopeArgs};
use super::source::{self, Wanted};
use crate::error::Error;
use crate::input::{Input, Options};
use crate::page::{self, Slices};
use crate::render::{self, Printable, Report};
use crate::summary::Summary;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  holdtime report /var/lib/proxysql --settings /etc/proxysql.cnf --since 10m
  holdtime report proxy-a/ proxy-b/ --pool-size 200 --format html > incident.html
  holdtime report http://proxy-1:9733 http://proxy-2:9733 --since 03:00 --until 03:20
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
    #[arg(long, default_value = "tag", value_parser = source::group_by())]
    pub by: GroupBy,

    /// How many rows to print, with half as many findings. JSON and CSV have all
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
    pub fn wanted(&self) -> Wanted<'static> {
        let detail = match self.format {
            Format::Csv => None,
            Format::Html => Some(Detail::AllTags),
            Format::Table | Format::Json | Format::Markdown => Some(Detail::Findings),
        };
        Wanted { by: self.by, detail, literals: self.literals.literals, is_named: None }
    }

    /// Reads logs, and prints their report.
    pub fn show(&self, input: Input, options: &Options) -> Result<(), Error> {
        let mut slices = Slices::new(input.window);
        let summary = source::read(input, options, &self.wanted(), |batch| {
            if self.format == Format::Html {
                slices.add(batch);
            }
            Ok(())
        })?;
        self.print(&summary, |whole| page::saved(whole, slices))
    }

    fn print(
        &self,
        summary: &Summary,
        page: impl FnOnce(&Summary) -> io::Result<String>,
    ) -> Result<(), Error> {
        let report = Report::of(summary);
        let format = match self.format {
            Format::Table => render::Format::Table,
            Format::Json => render::Format::Json,
            Format::Markdown => render::Format::Markdown,
            Format::Csv => {
                render::warn(&report.warnings);
                return render::print(|out| render::write_csv(&report, out));
            }
            Format::Html => return render::print(|out| out.write_all(page(summary)?.as_bytes())),
        };
        render::print(|out| report.write(format, self.top.get(), out))
    }
}

pub(super) fn run(args: Args) -> Result<(), Error> {
    let wanted = args.view.wanted();
    if let Some((mut sources, window)) = source::history(&args.paths.paths, &args.scope, &wanted)? {
        let (whole, sources) = (sources.summary(window)?, RefCell::new(sources));
        let load = |range| sources.borrow_mut().summary(range).map_err(io::Error::other);
        return args.view.print(&whole, |whole| page::saved_from(whole, SECOND, load));
    }
    let options = wanted.options(&args.scope)?;
    args.view.show(Input::open(&args.paths.paths, &options)?, &options)
}
