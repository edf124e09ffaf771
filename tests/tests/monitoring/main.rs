//! The dashboards and rules on a real Prometheus.

fn main() {}
