//! Health checks and metrics. They need no token, and show nothing that a caller sent.

use std::time::Duration;

use axum::Extension;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use futures_util::future::select_ok;
use metrics_exporter_prometheus::{BuildError, Matcher, PrometheusBuilder, PrometheusHandle};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::pods::Pods;
use super::problem::Problem;
use crate::telemetry::{self, Kind};

/// Samples pile up between scrapes unless they are sorted into their buckets.
const UPKEEP_PERIOD: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(crate) struct Metrics(PrometheusHandle);

impl Metrics {
    /// Installs the process's recorder.
    pub(crate) fn install() -> Result<Self, BuildError> {
        let mut builder = PrometheusBuilder::new();
        for metric in telemetry::ALL {
            if let Kind::Histogram(buckets) = metric.kind {
                builder =
                    builder.set_buckets_for_metric(Matcher::Full(metric.name.into()), buckets)?;
            }
        }
        let handle = builder.install_recorder()?;
        let upkeep = handle.clone();
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(UPKEEP_PERIOD).await;
                upkeep.run_upkeep();
            }
        });
        Ok(Self(handle))
    }
}

pub(super) fn all() -> OpenApiRouter<Pods> {
    OpenApiRouter::new().routes(routes!(healthz)).routes(routes!(readyz)).routes(routes!(metrics))
}

/// Liveness. It does not touch the database
#[utoipa::path(
    get, path = "/healthz", tag = "operations",
    responses((status = OK, description = "The process runs", body = String)),
)]
async fn healthz() -> &'static str {
    "ok\n"
}

/// Readiness
#[utoipa::path(
    get, path = "/readyz", tag = "operations",
    responses(
        (status = OK, description = "Some pod can serve", body = String),
        (status = SERVICE_UNAVAILABLE, description = "None can", body = Problem,
         content_type = "application/problem+json"),
    ),
)]
async fn readyz(State(pods): State<Pods>) -> Result<&'static str, Problem> {
    // One sick pod must not take every process out of the load balancer.
    let checks = pods.all().iter().map(|(_, inventory)| Box::pin(inventory.check()));
    select_ok(checks).await.map(|_| "ok\n").map_err(|error| {
        tracing::warn!(%error, "not ready");
        let detail = "the database cannot be used: the log has the cause";
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", detail)
    })
}

/// Metrics for Prometheus
#[utoipa::path(
    get, path = "/metrics", tag = "operations",
    responses((status = OK, description = "The text format", body = String)),
)]
async fn metrics(Extension(Metrics(handle)): Extension<Metrics>) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], handle.render())
}
