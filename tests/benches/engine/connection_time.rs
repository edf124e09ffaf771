//! The time for which connections were in use: the engine's own metric, and the baselines' count.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use metrics::{
    Counter, Gauge, Histogram, HistogramFn, Key, KeyName, Metadata, Recorder, SharedString, Unit,
};

static NANOSECONDS: AtomicU64 = AtomicU64::new(0);

pub fn install() {
    assert!(metrics::set_global_recorder(Sum).is_ok());
}

pub fn add(time: Duration) {
    NANOSECONDS.fetch_add(time.as_nanos() as u64, Ordering::Relaxed);
}

pub fn so_far() -> Duration {
    Duration::from_nanos(NANOSECONDS.load(Ordering::Relaxed))
}

struct Sum;

impl HistogramFn for Sum {
    fn record(&self, seconds: f64) {
        add(Duration::from_secs_f64(seconds));
    }
}

impl Recorder for Sum {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, _: &Key, _: &Metadata<'_>) -> Counter {
        Counter::noop()
    }

    fn register_gauge(&self, _: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::noop()
    }

    fn register_histogram(&self, key: &Key, _: &Metadata<'_>) -> Histogram {
        match key.name() {
            "holdtime_engine_connection_seconds" => Histogram::from_arc(Arc::new(Self)),
            _ => Histogram::noop(),
        }
    }
}
