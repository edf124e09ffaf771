//! `holdtime diff`.

use std::fs::File;
use std::io::{self, Cursor, IsTerminal, Read};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use holdtime_core::parse::GroupBy;

use super::scope::ScopeArgs;
use super::source::{self, Wanted};
use super::units::length;
use crate::budget::share;
use crate::compare::{Comparison, Run};
use crate::error::Error;
use crate::input::Input;
use crate::render::{self, ComparisonView, Format, Printable, QualityView, name_of};
use crate::time::{self, Moment};

/// A report shows what it is within this many bytes.
const HEAD_BYTES: u64 = 4096;
const LARGEST_REPORT_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  holdtime diff logs-before/ logs-after/
  holdtime report logs/ --format json > baseline.json
  holdtime diff baseline.json /var/lib/proxysql --threshold 10% --format markdown
  holdtime diff http://proxy-1:9733 --since 1h --earlier 1d")]
pub(super) struct Args {
    /// The logs, capture or history from before the change, or a report saved with --format json
    before: PathBuf,

    /// The same, from after the change. With --earlier, more proxies of the fleet
    #[arg(required_unless_present = "earlier")]
    after: Vec<PathBuf>,

    /// Compare the period that begins at --since with the same period this much earlier, such as 1d
    #[arg(long, value_name = "TIME", requires = "since", value_parser = length)]
    earlier: Option<Duration>,

    /// Flag a tag whose time per hold changes by more than this
    #[arg(long, value_name = "PERCENT", default_value = "25%", value_parser = threshold)]
    threshold: f64,

    /// How to print the comparison
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,

    /// What to add hold time up by, in logs
    #[arg(long, default_value = "tag", value_parser = source::group_by())]
    by: GroupBy,

    /// How many rows to print, besides the tags that got worse. JSON has all
    #[arg(long, value_name = "N", default_value = "20")]
    top: NonZeroUsize,

    #[command(flatten)]
    scope: ScopeArgs,

    /// ProxySQL's settings for AFTER, if the fix changed them
    #[arg(long, value_name = "FILE", help_heading = "Model")]
    after_settings: Option<PathBuf>,
}

pub(super) fn run(args: Args) -> Result<(), Error> {
    let mut later = args.scope.clone();
    later.model.settings = args.after_settings.or(later.model.settings);
    let name = |path: &PathBuf| path.display().to_string();
    let [(before_name, before), (after_name, after)] = match (args.earlier, &args.after[..]) {
        (Some(by), _) => {
            let paths = [&[args.before], &args.after[..]].concat();
            let names = paths.iter().map(name).collect::<Vec<_>>().join(", ");
            let (earlier, later) = periods(args.scope, later, by)?;
            let run = |scope| {
                let summary =
                    source::summary(&paths, scope, &Wanted { by: args.by, ..Wanted::default() });
                summary.map(|it| Run::of(&it, QualityView::of(&it).warnings()))
            };
            [(format!("{names}, earlier"), run(&earlier)?), (names, run(&later)?)]
        }
        (None, [after]) if *after == args.before && after.as_os_str() == "-" => {
            return Err(Error::Usage("only one of the two can be standard input".into()));
        }
        (None, [after]) => [
            (name(&args.before), side(&args.before, &args.scope, args.by)?),
            (name(after), side(after, &later, args.by)?),
        ],
        (None, _) => {
            return Err(Error::Usage("diff takes two paths, unless --earlier is given".into()));
        }
    };
    if let Some((name, side)) =
        [(&before_name, &before), (&after_name, &after)].iter().find(|it| it.1.is_empty())
    {
        let warnings = side.warnings.join(" ");
        return Err(Error::Usage(format!(
            "nothing was held in {name}, so there is nothing to compare. {warnings}"
        )));
    }
    if before.by != after.by {
        return Err(Error::Usage(format!(
            "BEFORE is added up by {}, and AFTER by {}; give the same --by for both",
            name_of(before.by),
            name_of(after.by)
        )));
    }
    let comparison = Comparison::new((before_name, before), (after_name, after), args.threshold);
    render::print(|out| ComparisonView::of(comparison).write(args.format, args.top.get(), out))
}

/// The two scopes with the same window, but that the first one's is earlier `by` so much.
fn periods(
    mut earlier: ScopeArgs,
    mut later: ScopeArgs,
    by: Duration,
) -> Result<(ScopeArgs, ScopeArgs), Error> {
    if [later.since, later.until].iter().flatten().any(|it| matches!(it, Moment::AfterLogStart(_)))
    {
        return Err(Error::Usage("with --earlier, give --since and --until without a +".into()));
    }
    let window =
        time::window(later.since, later.until.or(Some(Moment::Ago(0))), 0).map_err(Error::Usage)?;
    for (scope, by) in [(&mut earlier, by.as_micros() as i64), (&mut later, 0)] {
        (scope.since, scope.until) =
            (Some(Moment::At(window.since - by)), Some(Moment::At(window.until - by)));
    }
    Ok((earlier, later))
}

fn side(path: &Path, scope: &ScopeArgs, by: GroupBy) -> Result<Run, Error> {
    let unusable = |cause: &str| Error::Saved { path: path.into(), cause: cause.into() };
    let text = |bytes: &[u8]| encoding_rs::UTF_8.decode(bytes).0.into_owned();
    let (mut head, mut file) = (Vec::new(), open(path)?);
    if let Some(file) = &mut file
        && file.take(HEAD_BYTES).read_to_end(&mut head).map_err(Error::reading(path))? == 0
    {
        return Err(unusable("it is empty"));
    }
    if let Some(file) = file.as_mut().filter(|_| Run::is_saved_report(&text(&head))) {
        if scope.has_filters() {
            return Err(unusable("--since, --until and the filters work only on logs"));
        }
        file.take(LARGEST_REPORT_BYTES).read_to_end(&mut head).map_err(Error::reading(path))?;
        if head.len() as u64 > LARGEST_REPORT_BYTES {
            return Err(unusable("it is larger than 64 MiB"));
        }
        return Run::parse(&text(&head)).map_err(|cause| unusable(&cause));
    }
    let wanted = Wanted { by, ..Wanted::default() };
    let summary = match file.filter(|_| !path.is_file()) {
        Some(rest) => {
            let (name, options) = (path.to_string_lossy(), wanted.options(scope)?);
            let input = Input::of_streams([(&*name, Cursor::new(head).chain(rest))], &options)?;
            source::read(input, &options, &wanted, |_| Ok(()))
        }
        None => source::summary(&[path.into()], scope, &wanted),
    };
    let summary = summary.map_err(|error| match error {
        Error::NoStatements(_) if path.is_file() => Error::Usage(format!(
            "{} is neither a ProxySQL events log nor a report saved with --format json",
            path.display()
        )),
        error => error,
    })?;
    Ok(Run::of(&summary, QualityView::of(&summary).warnings()))
}

/// `None` for a folder or a log's base name.
fn open(path: &Path) -> Result<Option<Box<dyn Read + Send>>, Error> {
    Ok(match path.to_str() {
        Some("-") if !io::stdin().is_terminal() => Some(Box::new(io::stdin())),
        _ if path.is_dir() || !path.exists() => None,
        _ => Some(Box::new(File::open(path).map_err(Error::reading(path))?)),
    })
}

/// A bare 0.25 is a fraction and a bare 25 a percentage, but a bare 1.5 could be either.
fn threshold(text: &str) -> Result<f64, &'static str> {
    match share(text).ok_or("expected a share, such as 25%")? {
        value if text.ends_with('%') || value < 1.0 => Ok(value),
        value @ 5.0.. => Ok(value / 100.0),
        _ => Err("it could be a factor or a percentage; write it with its % sign"),
    }
}
