//! A web application in which one layer tags every statement with its route.
//!
//! ```sh
//! cargo run -p holdtime-engine --example axum -- mysql://app:password@127.0.0.1:6033/shop 127.0.0.1:3000
//! curl 127.0.0.1:3000/products/7
//! curl -X POST 127.0.0.1:3000/checkout
//! holdtime report /var/lib/proxysql   # ranks POST:/checkout above GET:/products/:id
//! ```

#![allow(clippy::disallowed_types, reason = "the application has a plain pool of its own")]

use std::error::Error;
use std::time::Duration;

use axum::Router;
use axum::extract::{MatchedPath, Path, Request, State};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn};
use axum::response::Response;
use axum::routing::{get, post};
use holdtime_engine::tagging::{Pool, Tag};
use sqlx::MySqlPool;
use sqlx::mysql::MySqlConnectOptions;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let (Some(url), Some(address)) = (arguments.next(), arguments.next()) else {
        return Err("usage: axum DATABASE_URL LISTEN_ADDRESS".into());
    };
    // With these two on, sqlx's first statement pins each connection behind ProxySQL.
    let options: MySqlConnectOptions = url.parse()?;
    let options = options.pipes_as_concat(false).no_engine_substitution(false);
    let existing = MySqlPool::connect_with(options).await?;

    let app = Router::new()
        .route("/products/{id}", get(product))
        .route("/checkout", post(checkout))
        .route_layer(from_fn(tag_by_route))
        .with_state(Pool::wrap(existing, Tag::from_static("background")));
    let listener = tokio::net::TcpListener::bind(address).await?;
    eprintln!("listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, app).await?)
}

/// The layer. No handler mentions a tag.
async fn tag_by_route(route: MatchedPath, request: Request, next: Next) -> Response {
    Tag::for_route(request.method().as_str(), route.as_str()).scope(next.run(request)).await
}

async fn product(State(pool): State<Pool>, Path(id): Path<i64>) -> Result<String, StatusCode> {
    let name = sqlx::query_scalar("SELECT CONCAT('product ', ?)").bind(id).fetch_one(&pool);
    name.await.map_err(failed)
}

/// Its one query is fast, but it holds a connection while it waits for the payment provider.
async fn checkout(State(pool): State<Pool>) -> Result<(), StatusCode> {
    let mut tx = pool.begin().await.map_err(failed)?;
    sqlx::query("SELECT 'the cart'").execute(&mut *tx).await.map_err(failed)?;
    tokio::time::sleep(Duration::from_millis(500)).await;
    tx.commit().await.map_err(failed)
}

fn failed(error: sqlx::Error) -> StatusCode {
    eprintln!("{error}");
    StatusCode::INTERNAL_SERVER_ERROR
}
