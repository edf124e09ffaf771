//! Reads the small files that people write: settings, budgets, passwords.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

const MAX_BYTES: u64 = 16 << 20;

/// UTF-8, or what the file's byte order mark says.
pub(crate) fn read(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        return Err(io::Error::other("it is larger than 16 MiB"));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
