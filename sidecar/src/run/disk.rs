//! Watches the free space of the logs' disk. ProxySQL aborts when it cannot write a log.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::metrics::declared;

const MEASURE_EVERY: Duration = Duration::from_secs(1);
/// The rate is over so long, since retention frees whole files at a time.
const WINDOW: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(super) struct Disk {
    /// The free bytes of the fullest disk, oldest first.
    free: VecDeque<(Instant, u64)>,
}

impl Disk {
    pub fn measure(&mut self, folders: &[PathBuf]) {
        if self.free.back().is_some_and(|(at, _)| at.elapsed() < MEASURE_EVERY) {
            return;
        }
        let disks = folders.iter().filter_map(|folder| rustix::fs::statvfs(folder).ok());
        match disks.map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize)).min() {
            Some(free) => self.add(Instant::now(), free),
            None => self.free.clear(),
        }
    }

    pub fn set_metrics(&self) {
        if let Some((_, free)) = self.free.back() {
            declared::DISK_FREE.set(*free as f64);
            declared::DISK_FULL_IN.set(self.seconds_to_full().unwrap_or(f64::INFINITY));
        }
    }

    fn add(&mut self, now: Instant, free: u64) {
        self.free.push_back((now, free));
        self.free.retain(|(at, _)| now - *at <= WINDOW);
    }

    /// `None` unless the free space is shrinking.
    fn seconds_to_full(&self) -> Option<f64> {
        let (&(since, before), &(now, free)) = (self.free.front()?, self.free.back()?);
        let used = before.checked_sub(free).filter(|used| *used > 0)?;
        Some(free as f64 / used as f64 * (now - since).as_secs_f64())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_to_full_follows_the_last_ten_minutes() {
        let (mut disk, start) = (Disk::default(), Instant::now());
        let times =
            [(0, 1000), (100, 900), (600, 950), (1200, 475), (1800, 500)].map(|(second, free)| {
                disk.add(start + Duration::from_secs(second), free);
                disk.seconds_to_full()
            });
        assert_eq!(times, [None, Some(900.0), Some(11_400.0), Some(600.0), None]);
    }
}
