//! `holdtime explain`.

use std::num::NonZeroUsize;

use super::input::{self, LiteralArgs, PathArgs, ScopeArgs};
use crate::analysis::GroupBy;
use crate::error::Error;
use crate::output::{Explanation, Format, Printable, Report};
use crate::study::Purpose;

const TAGS_NAMED: usize = 12;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  holdtime explain checkout_completion /var/lib/proxysql --since 10m
  holdtime explain untagged /var/lib/proxysql --format markdown
  holdtime explain 10.0.4.17 /var/lib/proxysql --by client --holds 10")]
pub(super) struct Args {
    /// A tag of the report, or `untagged`
    tag: String,

    #[command(flatten)]
    paths: PathArgs,

    /// How to print the explanation
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,

    /// What TAG names
    #[arg(long, value_enum, default_value_t = GroupBy::Tag)]
    by: GroupBy,

    /// How many gaps, transactions and statements to list
    #[arg(long, value_name = "N", default_value = "8")]
    top: NonZeroUsize,

    /// How many of the worst holds to show
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u16).range(..=1000))]
    holds: u16,

    #[command(flatten)]
    literals: LiteralArgs,

    #[command(flatten)]
    scope: ScopeArgs,
}

pub(super) fn run(args: Args) -> Result<(), Error> {
    let purpose = Purpose::Explain { tag: args.tag.clone(), holds: args.holds.into() };
    let mut analysis = args.scope.into_analysis(args.by, args.literals.plan(purpose))?;
    let warnings = input::read(input::open(&args.paths.paths, &mut analysis)?, &mut analysis)?;
    let explanation = Explanation::new(&args.tag, &analysis, warnings, args.top.get())
        .map_err(|report| Error::Usage(unknown_tag(&args.tag, &report)))?;
    input::print(|out| explanation.write(args.format, usize::MAX, out))
}

fn unknown_tag(tag: &str, report: &Report) -> String {
    if report.tags.is_empty() {
        return format!(
            "\"{tag}\" held nothing, and nor did any other. {}",
            report.warnings.join(" ")
        );
    }
    let (mut names, wanted): (Vec<_>, _) =
        (report.tags.iter().map(|row| row.tag.as_str()).collect(), tag.to_lowercase());
    names.sort_by_cached_key(|name| !name.to_lowercase().contains(&wanted));
    let more = if names.len() > TAGS_NAMED { ", and more" } else { "" };
    names.truncate(TAGS_NAMED);
    format!("\"{tag}\" is not in this part of the logs. There are: {}{more}.", names.join(", "))
}
