//! gzip and zstd, recognised by their first bytes.

use std::io::{self, Cursor, Read};

/// Bytes from a file or a pipe.
pub type Stream = Box<dyn Read + Send>;

/// The plain bytes of `reader`, and whether they were compressed.
pub fn unpack(mut reader: impl Read + Send + 'static) -> io::Result<(Stream, bool)> {
    let mut magic = Vec::new();
    reader.by_ref().take(4).read_to_end(&mut magic)?;
    let whole = Cursor::new(magic.clone()).chain(reader);
    Ok(match magic[..] {
        [0x1F, 0x8B, 0x08, _] => (Box::new(flate2::read::MultiGzDecoder::new(whole)), true),
        // A frame, or the skippable frame that `pzstd` starts with.
        [0x28, 0xB5, 0x2F, 0xFD] | [0x50..=0x5F, 0x2A, 0x4D, 0x18] => {
            (Box::new(zstd::Decoder::new(whole)?), true)
        }
        _ => (Box::new(whole), false),
    })
}
