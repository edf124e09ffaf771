//! Reads the small files that options name.

use std::path::Path;

use crate::error::Error;
use crate::text_file;

pub(super) fn read_text(path: &Path) -> Result<String, Error> {
    text_file::read(path).map_err(Error::reading(path))
}

/// The inner error is what is wrong with its syntax.
pub(super) fn read_toml(path: &Path) -> Result<Result<toml::Table, String>, Error> {
    let text = read_text(path)?;
    Ok(text.parse::<toml::Table>().map_err(|error| {
        // Its own text would show the line, which may have a password in it by mistake.
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        format!("line {}: {}", 1 + before.matches('\n').count(), error.message())
    }))
}
