//! `holdtime explain`.

use std::num::NonZeroUsize;

use holdtime_core::parse::{GroupBy, printable_name};
use holdtime_core::profile::Detail;
use holdtime_core::tag::Tag;

use super::scope::{LiteralArgs, PathArgs, ScopeArgs};
use super::source::{self, Wanted};
use crate::error::Error;
use crate::render::{self, Explanation, Format, Printable};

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
    #[arg(long, default_value = "tag", value_parser = source::group_by())]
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
    let tag = Tag::new(&printable_name(args.tag.as_bytes()));
    let wanted = Wanted {
        by: args.by,
        detail: Some(Detail::Tag(tag.clone(), args.holds.into())),
        literals: args.literals.literals,
        is_named: Some(&|it| *it == tag),
    };
    let summary = source::summary(&args.paths.paths, &args.scope, &wanted)?;
    let mut explanation = Explanation::of(&summary, &tag, args.top.get()).map_err(Error::Usage)?;
    explanation.details.worst_holds.truncate(args.holds.into());
    render::print(|out| explanation.write(args.format, usize::MAX, out))
}
