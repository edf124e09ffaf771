//! The two metrics of this layer. They go to the recorder that the application installs.

use std::time::Duration;

use metrics::histogram;

use super::tag::Tag;

const CONNECTION_SECONDS: &str = "holdtime_engine_connection_seconds";
const POOL_WAIT_SECONDS: &str = "holdtime_engine_pool_wait_seconds";

pub(super) fn connection_used(tag: Tag, time: Duration) {
    histogram!(CONNECTION_SECONDS, "tag" => tag.into_label()).record(time);
}

pub(super) fn pool_wait(tag: Tag, time: Duration) {
    histogram!(POOL_WAIT_SECONDS, "tag" => tag.into_label()).record(time);
}
