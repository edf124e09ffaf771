//! A list whose length a statement's text decides, and must not decide freely.

use smallvec::SmallVec;

/// Keeps the first and the last `KEPT` items. Tags and transaction boundaries stand at the ends
/// of a text.
pub(super) struct Ends<T, const KEPT: usize>(SmallVec<[T; 4]>);

impl<T, const KEPT: usize> Default for Ends<T, KEPT> {
    fn default() -> Self {
        Self(SmallVec::new())
    }
}

impl<T, const KEPT: usize> Ends<T, KEPT> {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn push(&mut self, item: T) {
        // Dropping many at once keeps this linear.
        if self.0.len() == 3 * KEPT {
            self.0.drain(KEPT..2 * KEPT);
        }
        self.0.push(item);
    }

    pub fn last(&self) -> Option<&T> {
        self.0.last()
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        let (first, rest) = self.0.split_at(self.0.len().min(KEPT));
        first.iter().chain(&rest[rest.len().saturating_sub(KEPT)..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_middle_is_dropped() {
        let mut ends = Ends::<usize, 3>::default();
        for last in 0..40 {
            ends.push(last);
            let expected = (0..=last).filter(|&item| item < 3 || item + 3 > last);
            assert!(ends.iter().copied().eq(expected), "{last}");
            assert!(ends.0.len() <= 9);
        }
    }
}
