//! Times, in microseconds since the Unix epoch.

pub(crate) type Micros = i64;

pub(crate) const MILLISECOND: Micros = 1_000;
pub(crate) const SECOND: Micros = 1_000_000;

/// The year 2200. A record's times lie between zero and this; any other is damage.
pub const LATEST_TIMESTAMP: i64 = 7_258_118_400 * SECOND;

/// Two files of one proxy can overlap by this much. A worker keeps a record for up to 1 s and then
/// polls for up to 2 s before it writes it; the rest is a margin for a busy machine.
pub(crate) const LATENESS: Micros = 5 * SECOND;

/// The times of the last two records that a log has given.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct LastTimes([Option<Micros>; 2]);

impl LastTimes {
    pub fn new(last: Option<Micros>) -> Self {
        Self([last; 2])
    }

    #[inline]
    pub fn push(&mut self, time: Micros) {
        self.0 = [self.0[1], Some(time)];
    }

    pub fn last(self) -> Option<Micros> {
        self.0[1]
    }

    /// The earlier of the two, so that one stray timestamp does not count as progress.
    pub fn reached(self) -> Option<Micros> {
        self.0.into_iter().flatten().min()
    }
}
