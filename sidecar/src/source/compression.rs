//! gzip and zstd, recognised by their first bytes.

use std::io::{self, Cursor, Read};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Compression {
    None,
    Gzip,
    Zstd,
}

/// The plain bytes of `reader`, and how they were packed.
pub(super) fn unpack(mut reader: impl Read + 'static) -> io::Result<(Box<dyn Read>, Compression)> {
    let mut magic = Vec::new();
    reader.by_ref().take(4).read_to_end(&mut magic)?;
    let compression = match magic[..] {
        [0x1F, 0x8B, 0x08, _] => Compression::Gzip,
        // A frame, or the skippable frame that `pzstd` starts with.
        [0x28, 0xB5, 0x2F, 0xFD] | [0x50..=0x5F, 0x2A, 0x4D, 0x18] => Compression::Zstd,
        _ => Compression::None,
    };
    let whole = Cursor::new(magic).chain(reader);
    let plain: Box<dyn Read> = match compression {
        Compression::None => Box::new(whole),
        Compression::Gzip => Box::new(flate2::read::MultiGzDecoder::new(whole)),
        Compression::Zstd => Box::new(zstd::Decoder::new(whole)?),
    };
    Ok((plain, compression))
}
