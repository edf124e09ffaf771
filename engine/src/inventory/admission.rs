//! What is common to all requests: a place in the queue, a deadline, and their metrics.

use std::time::{Duration, Instant};

use tokio::sync::{Semaphore, SemaphorePermit};

use super::model::reservation::Outcome;
use super::{Error, Options};
use crate::telemetry::Pod;

pub(super) struct Admission {
    places: Semaphore,
    places_for_reads: Semaphore,
    timeout: Duration,
    pod: Pod,
}

struct Pending<'a> {
    pod: &'a Pod,
    _place: SemaphorePermit<'a>,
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
            places_for_reads: Semaphore::new(places.div_ceil(2)),
            timeout: options.timeout,
            pod: Pod::new(options.pod.as_deref()),
        }
    }

    /// Reads of availability may have half of the places, so that shoppers never shut out buyers.
    pub(super) fn place_for_a_read(&self) -> Result<SemaphorePermit<'_>, Error> {
        self.places_for_reads.try_acquire().map_err(|_| Error::Overloaded)
    }

    /// Runs a request on the engine's connections, or refuses it at once if too many are waiting.
    pub(super) async fn admit<T>(
        &self,
        operation: &'static str,
        work: impl Future<Output = Outcome<T>>,
    ) -> Result<T, Error> {
        let admitted = async {
            let _place = self.places.try_acquire().map_err(|_| Error::Overloaded)?;
            let _pending = Pending { pod: &self.pod, _place };
            self.pod.pending(1.0);
            work.await
        };
        self.measure(operation, admitted).await
    }

    pub(super) async fn measure<T>(
        &self,
        operation: &'static str,
        work: impl Future<Output = Outcome<T>>,
    ) -> Result<T, Error> {
        let start = Instant::now();
        let outcome = tokio::time::timeout(self.timeout, work).await;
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
