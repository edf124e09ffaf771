//! Expands a path on the command line to the files that it stands for.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use crate::error::Error;

pub(crate) enum Listing {
    /// It must be a log.
    File,
    /// It can be read only once: standard input, a pipe.
    Stream,
    /// A folder's files, or those of a log's base name. Whatever is no log is passed over.
    Files(Vec<PathBuf>),
}

pub(crate) fn list(path: &Path) -> Result<Listing, Error> {
    if path == Path::new("-") {
        return Ok(Listing::Stream);
    }
    match fs::metadata(path) {
        Ok(metadata) if metadata.is_dir() => entries(path, Path::is_file).map(Listing::Files),
        Ok(metadata) if metadata.is_file() => Ok(Listing::File),
        Ok(_) => Ok(Listing::Stream),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let prefix = format!("{}.", name(path));
            let is_member = |file: &Path| name(file).starts_with(&prefix) && file.is_file();
            match entries(folder(path), is_member) {
                Ok(files) if !files.is_empty() => Ok(Listing::Files(files)),
                _ => Err(Error::reading(path)(error)),
            }
        }
        Err(error) => Err(Error::reading(path)(error)),
    }
}

pub(crate) fn subfolders(path: &Path) -> Vec<PathBuf> {
    entries(path, Path::is_dir).unwrap_or_default()
}

/// The folder that a file is in: `.` for a bare name.
pub fn folder(file: &Path) -> &Path {
    file.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub(crate) fn name(path: &Path) -> std::borrow::Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

pub(crate) fn uncompressed(name: &str) -> &str {
    [".gz", ".zst", ".zstd"].iter().find_map(|end| name.strip_suffix(end)).unwrap_or(name)
}

/// The base name and number of `queries.log.00000042`, compressed or not.
pub(crate) fn numbered(name: &str) -> Option<(&str, u64)> {
    let (base, digits) = uncompressed(name).rsplit_once('.')?;
    Some((base, digits.parse().ok().filter(|_| digits.len() == 8)?))
}

fn entries(folder: &Path, wanted: impl Fn(&Path) -> bool) -> Result<Vec<PathBuf>, Error> {
    let listing = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let paths = listing.map_err(Error::reading(folder))?.into_iter().map(|entry| entry.path());
    let mut paths: Vec<_> = paths.filter(|path| wanted(path)).collect();
    paths.sort();
    Ok(paths)
}

pub(crate) fn true_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}
