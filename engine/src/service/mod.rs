//! The JSON API. `server` accepts connections, `guard` lets requests in, `extract` reads them,
//! `routes` and `probes` answer them from `pods`, and `problem` words every failure.

mod extract;
mod guard;
mod pods;
mod probes;
mod problem;
mod routes;
mod server;

use axum::extract::{MatchedPath, Request};
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn, from_fn_with_state};
use axum::response::Response;
use axum::routing::get;
use axum::{Extension, Router};
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa_axum::router::OpenApiRouter;

pub(crate) use self::guard::Token;
pub(crate) use self::pods::{Pods, Shops};
pub(crate) use self::probes::Metrics;
use self::problem::Problem;
pub(crate) use self::server::serve;
use crate::telemetry;

#[derive(OpenApi)]
#[openapi(
    info(
        title = "holdtime-engine",
        description = "Inventory reservations. Every write has a `key` of the caller's choosing: \
            after a 503 or a lost answer, send the same request again."
    ),
    components(schemas(Problem))
)]
struct Api;

/// With no token, the API answers only to a loopback name.
pub(crate) fn router(pods: Pods, metrics: Metrics, token: Option<Token>) -> Router {
    let api = routes::all().route_layer(from_fn_with_state(token, guard::check));
    let (router, mut document) = OpenApiRouter::with_openapi(Api::openapi())
        .merge(api)
        .merge(probes::all())
        .split_for_parts();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("bearer", bearer);
    let document = serde_json::to_string_pretty(&document).unwrap_or_default();

    router
        .route("/openapi.json", get(([(header::CONTENT_TYPE, "application/json")], document)))
        .fallback(async || {
            Problem::new(StatusCode::NOT_FOUND, "no_route", "the routes are in /openapi.json")
        })
        .method_not_allowed_fallback(async || {
            Problem::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "no_route",
                "this route takes another method",
            )
        })
        .layer((from_fn(count), Extension(metrics)))
        .with_state(pods)
}

async fn count(request: Request, next: Next) -> Response {
    // The pattern and never the path, which would make a label of each key.
    let route = request.extensions().get().map_or("other", MatchedPath::as_str).to_owned();
    let response = next.run(request).await;
    telemetry::response(route, response.status().as_u16());
    response
}
