//! Hashes that go into checkpoints, and so are the same in every release and on every machine.

use xxhash_rust::xxh3::xxh3_64_with_seed;

/// `seed` is a number, or an earlier hash, that the result also depends on.
pub(crate) fn stable(seed: u64, bytes: &[u8]) -> u64 {
    xxh3_64_with_seed(bytes, seed)
}
