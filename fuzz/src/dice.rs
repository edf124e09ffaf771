//! Choices that follow from the input's hash, so that an input is a plain log or statement and
//! still fails the same way every time.

use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Long enough for quadratic time to pass the timeout.
const STRETCHED_BYTES: usize = 512 << 10;
/// Stretching every input would leave time for few of them.
const STRETCH_ONE_IN: usize = 2048;

pub struct Dice(u64);

impl Dice {
    pub fn new(input: &[u8]) -> Self {
        Self(xxh3_64_with_seed(input, 0))
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = xxh3_64_with_seed(b"next", self.0);
        (self.0 % limit as u64) as usize
    }

    /// The input with two parts repeated equally often, as an opening and its closing would be.
    pub fn nest(&mut self, input: &[u8]) -> Vec<u8> {
        let mut cuts = [(); 4].map(|()| self.below(input.len() + 1));
        cuts.sort_unstable();
        let [a, b, c, d] = cuts;
        let depth = [8, 15, 23, 45, 400][self.below(5)].min(4096 / (1 + b - a + d - c));
        let (opening, closing) = (input[a..b].repeat(depth), input[c..d].repeat(depth));
        [&input[..a], &opening, &input[b..c], &closing, &input[d..]].concat()
    }

    /// Now and then, the input with a part of it repeated many times.
    pub fn stretch(&mut self, input: &[u8]) -> Option<Vec<u8>> {
        if input.is_empty() || self.below(STRETCH_ONE_IN) > 0 {
            return None;
        }
        let start = self.below(input.len());
        let longest = [16, input.len()][self.below(2)].min(input.len() - start);
        let part = &input[start..=start + self.below(longest)];
        Some(
            [&input[..start], &part.repeat(STRETCHED_BYTES / part.len()), &input[start..]].concat(),
        )
    }
}
