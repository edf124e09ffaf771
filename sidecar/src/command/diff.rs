//! `holdtime diff`.

use std::fs::File;
use std::io::{self, Cursor, IsTerminal, Read};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use holdtime_core::parse::GroupBy;

use super::scope::ScopeArgs;
use super::source::{self, Wanted};
use crate::budget::share;
use crate::compare::{Comparison, Run};
use crate::error::Error;
use crate::input::Input;
use crate::render::{self, ComparisonView, Format, Printable, QualityView, name_of};

/// A report shows what it is within this many bytes.
const HEAD_BYTES: u64 = 4096;
const LARGEST_REPORT_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  holdtime diff logs-before/ logs-after/
  holdtime report logs/ --format json > baseline.json
  holdtime diff baseline.json /var/lib/proxysql --threshold 10% --format markdown")]
pub(super) struct Args {
    /// Logs, as one path of `holdtime report`, or a report saved with --format json
    before: PathBuf,

    /// The same, from after the change
    after: PathBuf,

    /// Flag a tag whose time per hold changes by more than this
    #[arg(long, value_name = "PERCENT", default_value = "25%", value_parser = threshold)]
    threshold: f64,

    /// How to print the comparison
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,

    /// What to add hold time up by, in logs
    #[arg(long, default_value = "tag", value_parser = source::group_by())]
    by: GroupBy,

    /// Rows in a table or in Markdown, besides any that are worse; JSON has all
    #[arg(long, value_name = "N", default_value = "20")]
    top: NonZeroUsize,

    #[command(flatten)]
    scope: ScopeArgs,

    /// ProxySQL's settings for AFTER, if the change was to them
    #[arg(long, value_name = "FILE", help_heading = "Model")]
    after_settings: Option<PathBuf>,
}

pub(super) fn run(args: Args) -> Result<(), Error> {
    if args.before == args.after && args.before.as_os_str() == "-" {
        return Err(Error::Usage("only one of the two can be standard input".into()));
    }
    let mut later = args.scope.clone();
    later.model.settings = args.after_settings.or(later.model.settings);
    let (before, after) =
        (side(&args.before, &args.scope, args.by)?, side(&args.after, &later, args.by)?);
    if let Some((path, side)) =
        [(&args.before, &before), (&args.after, &after)].iter().find(|it| it.1.is_empty())
    {
        let (path, warnings) = (path.display(), side.warnings.join(" "));
        return Err(Error::Usage(format!(
            "nothing was held in {path}, so there is nothing to compare. {warnings}"
        )));
    }
    if before.by != after.by {
        return Err(Error::Usage(format!(
            "BEFORE is added up by {}, and AFTER by {}; give the same --by for both",
            name_of(before.by),
            name_of(after.by)
        )));
    }
    let name = |path: &Path| path.display().to_string();
    let comparison =
        Comparison::new((name(&args.before), before), (name(&args.after), after), args.threshold);
    render::print(|out| ComparisonView::of(comparison).write(args.format, args.top.get(), out))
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
