//! What is common to all requests: a place in the queue, a deadline, and their metrics.

use std::time::{Duration, Instant};

use tokio::sync::{Semaphore, SemaphorePermit, TryAcquireError};

use super::model::reservation::Outcome;
use super::{Error, Options};
use crate::telemetry::Pod;

/// Revoking takes time for each hold, and an attempt that is cut short has done nothing.
const TIMEOUTS_PER_FORCED_CUT: u32 = 30;

/// Each kind of request has a limit on how many may wait.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    /// It may have half of the ordinary places, so that shoppers never shut out buyers.
    Browse,
    Ordinary,
    ForcedCut,
    /// A claim, a release or an extension. These have as many places again, all to themselves: a
    /// buyer who has paid is not turned away for a crowd that has not.
    Settle,
}

pub(super) struct Admission {
    places: Semaphore,
    places_to_browse: Semaphore,
    places_to_settle: Semaphore,
    timeout: Duration,
    pod: Pod,
}

struct Pending<'a> {
    pod: &'a Pod,
    _places: (SemaphorePermit<'a>, Option<SemaphorePermit<'a>>),
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        self.pod.pending(-1.0);
    }
}

impl Admission {
    pub(super) fn new(options: &Options) -> Self {
        let places = options.max_pending as usize;
        Self {
            places: Semaphore::new(places),
            places_to_browse: Semaphore::new(places.div_ceil(2)),
            places_to_settle: Semaphore::new(places),
            timeout: options.timeout,
            pod: Pod::new(options.pod.as_deref()),
        }
    }

    /// Runs a request on the engine's connections, or refuses it at once if too many are waiting.
    pub(super) async fn admit<T>(
        &self,
        operation: &'static str,
        class: Class,
        work: impl Future<Output = Outcome<T>>,
    ) -> Result<T, Error> {
        let admitted = async {
            let _pending = self.enter(class).map_err(|_| Error::Overloaded)?;
            work.await
        };
        let timeouts = if class == Class::ForcedCut { TIMEOUTS_PER_FORCED_CUT } else { 1 };
        self.measure_within(self.timeout * timeouts, operation, admitted).await
    }

    fn enter(&self, class: Class) -> Result<Pending<'_>, TryAcquireError> {
        let _places = match class {
            Class::Browse => {
                (self.places_to_browse.try_acquire()?, Some(self.places.try_acquire()?))
            }
            Class::Ordinary | Class::ForcedCut => (self.places.try_acquire()?, None),
            Class::Settle => (self.places_to_settle.try_acquire()?, None),
        };
        self.pod.pending(1.0);
        Ok(Pending { pod: &self.pod, _places })
    }

    /// Runs a request on the caller's connection.
    pub(super) async fn measure<T>(
        &self,
        operation: &'static str,
        work: impl Future<Output = Outcome<T>>,
    ) -> Result<T, Error> {
        self.measure_within(self.timeout, operation, work).await
    }

    async fn measure_within<T>(
        &self,
        limit: Duration,
        operation: &'static str,
        work: impl Future<Output = Outcome<T>>,
    ) -> Result<T, Error> {
        let start = Instant::now();
        let outcome = tokio::time::timeout(limit, work).await;
        let outcome = outcome.unwrap_or_else(|_| Err(Error::timed_out()));
        let label = match &outcome {
            Ok(answer) if answer.replayed => "replayed",
            Ok(_) => "ok",
            Err(error) => error.code(),
        };
        self.pod.request(operation, label, start.elapsed());
        outcome.map(|answer| answer.value)
    }
}
