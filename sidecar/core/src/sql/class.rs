//! Classes of bytes, as tables: every byte of every statement is looked up.

macro_rules! class {
    ($(#[$doc:meta])* $name:ident, $bytes:pat) => {
        $(#[$doc])*
        #[inline]
        pub(super) fn $name(byte: u8) -> bool {
            static TABLE: [bool; 256] = {
                let (mut table, mut byte) = ([false; 256], 0);
                while byte < table.len() {
                    table[byte] = matches!(byte as u8, $bytes);
                    byte += 1;
                }
                table
            };
            TABLE[usize::from(byte)]
        }
    };
}

class!(is_word, b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'$' | 0x80..);
class!(
    /// Of a pair in a comment.
    is_key,
    b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'$' | 0x80.. | b'.' | b'-'
);
class!(
    /// Of such a pair, if it has no quotes.
    ends_value,
    b' ' | b'\t' | b'\n' | b'\x0C' | b'\r' | b',' | b';'
);

/// Where the run of `class` that begins at `at` ends.
#[inline(always)]
pub(super) fn run_end(text: &[u8], mut at: usize, class: impl Fn(u8) -> bool) -> usize {
    // One check of the bounds serves for all of a chunk.
    while let Some(chunk) = text[at..].first_chunk::<8>() {
        match chunk.iter().position(|&byte| !class(byte)) {
            Some(length) => return at + length,
            None => at += chunk.len(),
        }
    }
    at + text[at..].iter().take_while(|&&byte| class(byte)).count()
}
