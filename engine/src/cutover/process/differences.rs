//! Counting where the follower did not agree, and sampling it into the log.

use std::fmt::Display;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::cutover::roster::{Tally, UNANSWERED};
use crate::last_time::LastTime;
use crate::telemetry::{LOG_PAUSE, Pod};

#[derive(Clone, Copy)]
pub(super) enum Kind {
    /// The follower had no units for what the authority gave.
    Refused,
    /// The follower has another outcome, or another request, under the same key.
    State,
    OnHand,
    Held,
    /// The write was never copied.
    Dropped,
    /// The authority did not answer, so there was nothing to copy.
    Unknown,
}

const NAMES: [&str; 6] = ["refused", "state", "on_hand", "held", "dropped", UNANSWERED];

pub(super) struct Differences {
    pod: Pod,
    tally: Mutex<Tally>,
    logged: [LastTime; NAMES.len()],
}

impl Differences {
    pub(super) fn new(pod: &Pod) -> Self {
        NAMES.into_iter().for_each(|kind| pod.differences(kind, 0));
        pod.copies(0);
        let logged = NAMES.map(|_| LastTime::never());
        Self { pod: pod.clone(), tally: Mutex::default(), logged }
    }

    pub(super) fn note(&self, kind: Kind, detail: impl Display) {
        let name = NAMES[kind as usize];
        *self.tally().differences.entry(name.to_owned()).or_default() += 1;
        self.pod.differences(name, 1);
        if self.logged[kind as usize].first_in(LOG_PAUSE) {
            tracing::warn!(pod = self.pod.name(), kind = name, "the stores differ: {detail}");
        }
    }

    pub(super) fn note_copy(&self) {
        self.tally().copies += 1;
        self.pod.copies(1);
    }

    pub(super) fn note_outage(&self) {
        self.tally().outages += 1;
    }

    pub(super) fn tally(&self) -> MutexGuard<'_, Tally> {
        self.tally.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
