//! `holdtime demo --serve`: plays a capture over and over, as if it were being written now.

use holdtime_core::hold::Batch;
use holdtime_core::time::{MILLISECOND, Micros};
use holdtime_log::{Item, Progress, Record, Series};

use crate::error::Error;
use crate::input::Proxy;
use crate::time;

pub(super) const NOTICE: &str =
    "This is a demonstration: twenty seconds of a real ProxySQL's log, played over and over.";
const BETWEEN_LAPS: Micros = 100 * MILLISECOND;
/// So many are over at the start, so that there is something to see.
const LAPS_AHEAD: Micros = 2;
/// More than the capture has.
const SESSIONS_PER_LAP: u64 = 1000;

/// Each file's name and bytes.
type Files = [(&'static str, &'static [u8]); 2];

pub(crate) struct Demo {
    files: Files,
    /// What is left of this lap.
    logs: Vec<Series>,
    lap_length: Micros,
    /// What is added to this lap's times and session ids.
    shift: (Micros, u64),
}

impl Demo {
    pub fn new(files: Files) -> Result<Self, Error> {
        let mut logs = open(files)?;
        let first = logs.iter().map(Series::first_time).min().unwrap_or(0);
        logs.iter_mut().for_each(|log| while log.read(|_| ()) != Progress::End {});
        let lap_length = logs.iter().map(Series::read_to).max().unwrap_or(0) - first + BETWEEN_LAPS;
        let shift = (time::now() - LAPS_AHEAD * lap_length - first, 0);
        Ok(Self { files, logs: open(files)?, lap_length, shift })
    }

    /// Hands the proxy all that is due.
    pub(super) fn play(&mut self, proxy: &mut Proxy, mut take: impl FnMut(&Batch, Micros)) {
        let now = time::now();
        while let Some((read_to, index)) = self.logs.iter().map(Series::read_to).zip(0..).min() {
            let (by, ids) = self.shift;
            if read_to + by > now {
                break;
            }
            proxy.settle(read_to + by).iter().for_each(|batch| take(batch, read_to + by));
            let log = self.logs[index].log();
            let progress = self.logs[index].read(|mut item| {
                if let Item::Record { record, first_in_file, .. } = &mut item {
                    *first_in_file &= ids == 0;
                    match record {
                        Record::Statement(it) => {
                            (it.start, it.end, it.thread_id) =
                                (it.start + by, it.end + by, it.thread_id + ids)
                        }
                        Record::Audit(it) => {
                            (it.at, it.thread_id) = (it.at + by, it.thread_id + ids)
                        }
                    }
                }
                proxy.take(log, item);
            });
            if progress == Progress::End {
                self.logs.remove(index);
            }
            if self.logs.is_empty() {
                // After the machine has slept, the laps that it missed are left out.
                let missed = (now - read_to - by - LAPS_AHEAD * self.lap_length).max(0);
                self.shift = (by + self.lap_length + missed, ids + SESSIONS_PER_LAP);
                self.logs = open(self.files).unwrap_or_default();
            }
        }
        proxy.advance(now).iter().for_each(|batch| take(batch, now));
    }
}

fn open(files: Files) -> Result<Vec<Series>, Error> {
    Ok(holdtime_log::open_streams(files)?.proxies.into_iter().flat_map(|it| it.series).collect())
}
