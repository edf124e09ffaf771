//! What commands read and print, and how they exit.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

/// Bad usage, or a database that cannot be used. clap exits with it too.
pub(super) const UNUSABLE: u8 = 2;

/// A small file in UTF-8, less any byte order mark.
pub(super) fn read_text(path: &Path, max_bytes: u64) -> Result<String, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes));
    if read.map_err(|error| error.to_string())? as u64 > max_bytes {
        return Err(format!("the file may have {max_bytes} bytes"));
    }
    let text = String::from_utf8(bytes).map_err(|_| "the file is not UTF-8")?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

pub(super) fn complain(message: &str) {
    let _ = writeln!(io::stderr(), "error: {}", message.replace(char::is_control, " "));
}

pub(super) fn print(text: &str) -> Result<(), String> {
    match io::stdout().write_all(text.as_bytes()) {
        // A closed pipe means that the reader has seen enough, as `head` does.
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(format!("cannot write: {error}"))
        }
        _ => Ok(()),
    }
}

/// A line on standard error. If that is closed, the command goes on.
pub(super) fn say(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}
