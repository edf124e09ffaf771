//! `holdtime export`.

use std::fs::{File, Permissions};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use holdtime_core::parse::GroupBy;

use super::scope::{LiteralArgs, PathArgs, ScopeArgs};
use super::source::{self, Wanted};
use crate::error::Error;
use crate::export::{Exporter, Format};
use crate::input::{Input, Options};
use crate::render::text::{counted, printable};
use crate::render::{self, QualityView};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  holdtime export /var/lib/proxysql --output holds.parquet
  holdtime export /var/lib/proxysql --since 10m | jq 'select(.hold_seconds > 1)'")]
pub(super) struct Args {
    #[command(flatten)]
    paths: PathArgs,

    /// The file to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// The file's format [default: parquet if FILE ends in .parquet, and otherwise jsonl]
    #[arg(long, value_enum)]
    format: Option<Format>,

    #[command(flatten)]
    literals: LiteralArgs,

    #[command(flatten)]
    scope: ScopeArgs,
}

pub(super) fn run(args: Args) -> Result<(), Error> {
    let output = args.output.filter(|path| path.as_os_str() != "-");
    let extension = output.as_ref().and_then(|path| path.extension());
    let is_parquet = extension.is_some_and(|it| it.eq_ignore_ascii_case("parquet"));
    if args.format.is_none() && extension.is_some_and(|it| it.eq_ignore_ascii_case("csv")) {
        return Err(Error::Usage("export writes Parquet or JSON Lines, and no CSV".into()));
    }
    let format = args.format.unwrap_or(if is_parquet { Format::Parquet } else { Format::Jsonl });
    if format == Format::Parquet && output.is_none() && io::stdout().is_terminal() {
        return Err(Error::Usage("Parquet is not for a terminal; give --output FILE".into()));
    }
    let options = args.scope.options(GroupBy::Tag, true, args.literals.literals)?;
    let input = Input::open(&args.paths.paths, &options)?;
    let Some(path) = output else {
        return export(input, &options, format, io::stdout()).map(drop);
    };
    let rows = replace(&path, |file| export(input, &options, format, file))?;
    let _ = writeln!(
        io::stderr(),
        "{} in {}",
        counted(rows, "hold"),
        printable(&path.to_string_lossy())
    );
    Ok(())
}

fn export(
    input: Input,
    options: &Options,
    format: Format,
    out: impl Write + Send,
) -> Result<u64, Error> {
    let mut exporter = Exporter::new(format, input.window, BufWriter::new(out));
    let summary = source::read(input, options, &Wanted::default(), |batch| exporter.add(batch))?;
    let rows = exporter.finish().map_err(Error::Write)?;
    render::warn(&QualityView::of(&summary).warnings());
    Ok(rows)
}

/// What was at `path` stays until all is written.
fn replace<T>(path: &Path, write: impl FnOnce(&File) -> Result<T, Error>) -> Result<T, Error> {
    let failed = |source| Error::Create { path: path.into(), source };
    if path.exists() && !path.is_file() {
        return write(&File::options().write(true).open(path).map_err(failed)?);
    }
    if holdtime_log::is_log(path) {
        return Err(Error::Usage(format!("--output {} is a log of ProxySQL's", path.display())));
    }
    let path = &path.canonicalize().unwrap_or_else(|_| path.into());
    let mode = path.metadata().map_or(Permissions::from_mode(0o666), |it| it.permissions());
    let mut builder = tempfile::Builder::new();
    let file =
        builder.prefix(".holdtime-").permissions(mode).tempfile_in(holdtime_log::folder(path));
    let file = file.map_err(|error| failed(error.kind().into()))?;
    let result = write(file.as_file())?;
    file.persist(path).map_err(|error| failed(error.error))?;
    Ok(result)
}
