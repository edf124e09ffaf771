//! Finds the moment of a restart, which no log records.
//!
//! A restart shows afterwards, when thread ids come round again. It took place in a pause that no
//! session has spoken across, and it started new files.

use std::collections::VecDeque;

use crate::time::{LONG_AGO, MILLISECOND, Micros, SECOND};

/// No proxy restarts faster.
const SHORTEST_PAUSE: Micros = 20 * MILLISECOND;
const PAUSES_KEPT: usize = 1024;
/// An id is given when a client connects and logged when it has logged in, which may take
/// `connect_timeout_client`. Until then, higher ids can overtake it.
const SLOWEST_LOGIN: Micros = 15 * SECOND;
const MOST_OVERTAKEN: u64 = 10_000;

#[derive(Clone, Copy, Debug)]
struct Pause {
    /// The last record before it.
    from: Micros,
    length: Micros,
    new_file: bool,
    highest_id_before: u64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Pauses {
    /// Oldest first.
    unspanned: VecDeque<Pause>,
    latest: Option<Micros>,
    pub highest_id: u64,
}

impl Pauses {
    /// Takes in the time of a record of either log, before anything else is done with it.
    pub fn record(&mut self, at: Micros, first_in_file: bool) {
        let from = self.latest.unwrap_or(at);
        let length = at - from;
        if self.latest.is_some() && (first_in_file || length >= SHORTEST_PAUSE) {
            if self.unspanned.len() == PAUSES_KEPT {
                self.unspanned.pop_front();
            }
            let highest_id_before = self.highest_id;
            self.unspanned.push_back(Pause {
                from,
                length,
                new_file: first_in_file,
                highest_id_before,
            });
        }
        self.latest = Some(at.max(from));
    }

    /// The time of the latest record.
    pub fn latest(&self) -> Micros {
        self.latest.unwrap_or(LONG_AGO)
    }

    pub fn saw_id(&mut self, thread_id: u64) {
        self.highest_id = self.highest_id.max(thread_id);
    }

    /// A session that was alive at `since` still is, so there has been no restart meanwhile.
    pub fn span(&mut self, since: Micros) {
        while self.unspanned.pop_back_if(|pause| pause.from >= since).is_some() {}
    }

    /// The last moment before a restart that is known to have come after `since`, if any pause
    /// allows for one.
    pub fn restart_since(&mut self, since: Micros) -> Option<Micros> {
        self.take_best(|pause| pause.from >= since)
    }

    /// The last moment before a restart, if a login with this id at `now` proves one.
    pub fn restart_before_login(&mut self, thread_id: u64, now: Micros) -> Option<Micros> {
        if thread_id > self.highest_id {
            return None;
        }
        self.take_best(|pause| {
            thread_id <= pause.highest_id_before
                && ((pause.new_file && pause.length >= SHORTEST_PAUSE)
                    || now - pause.from > SLOWEST_LOGIN
                    || pause.highest_id_before - thread_id > MOST_OVERTAKEN)
        })
    }

    fn take_best(&mut self, possible: impl Fn(&Pause) -> bool) -> Option<Micros> {
        let candidates = self.unspanned.iter().filter(|pause| possible(pause));
        let best = candidates
            .max_by_key(|pause| (pause.new_file && pause.length >= SHORTEST_PAUSE, pause.length));
        let from = best?.from;
        self.unspanned.clear();
        self.highest_id = 0;
        Some(from)
    }
}
