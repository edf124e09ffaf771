//! The formats that every result has, and printing.

use std::io::{self, BufWriter, Write};

use super::document::Document;
use super::{markdown, terminal, text};
use crate::error::Error;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(crate) enum Format {
    Table,
    Json,
    Markdown,
}

pub(crate) trait Printable: serde::Serialize + Sized {
    /// `top` limits its rows.
    fn document(&self, top: usize) -> Document;

    fn write(&self, format: Format, top: usize, out: &mut dyn Write) -> io::Result<()> {
        match format {
            Format::Table => terminal::write(&self.document(top), terminal::WIDTH, out),
            Format::Markdown => markdown::write(&self.document(top), out),
            Format::Json => writeln!(out, "{}", text::json(self)?),
        }
    }
}

/// To standard output, with styles only where they are wanted.
pub(crate) fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Error> {
    let mut out = BufWriter::new(anstream::stdout().lock());
    write(&mut out).and_then(|()| out.flush()).map_err(Error::Write)
}

/// To standard error, for a format that has no place for warnings.
pub(crate) fn warn(warnings: &[String]) {
    for warning in warnings {
        let _ = writeln!(anstream::stderr(), "warning: {}", text::printable(warning));
    }
}
