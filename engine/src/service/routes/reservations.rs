//! Holding stock.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::parameters::{InShop, OfReservation};
use crate::inventory::{ItemId, Line, LocationId, Reservation, ShopId};
use crate::service::extract::{Body, Path, objects};
use crate::service::pods::Pods;
use crate::service::problem::{Failures, Reply};

pub(super) fn routes() -> OpenApiRouter<Pods> {
    OpenApiRouter::new()
        .routes(routes!(reserve))
        .routes(routes!(lookup))
        .routes(routes!(change))
        .routes(routes!(release))
        .routes(routes!(extend))
}

/// Seconds, from 0.001 to 604800.
#[derive(Clone, Copy, Deserialize, ToSchema)]
struct Seconds(f64);

impl From<Seconds> for Duration {
    fn from(Seconds(seconds): Seconds) -> Self {
        // The cast saturates, and the engine refuses what is out of range.
        Self::from_millis((seconds * 1000.0).round() as u64)
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct CartLine {
    item: u64,
    #[schema(minimum = 1, maximum = 1_000_000)]
    quantity: u32,
    /// Those that can fulfil it, in order of preference.
    #[schema(min_items = 1, max_items = 20)]
    locations: Vec<u64>,
    /// Whether the quantity may come from several locations.
    #[serde(default)]
    split: bool,
}

impl From<CartLine> for Line {
    fn from(CartLine { item, quantity, locations, split }: CartLine) -> Self {
        Self { split, ..Self::new(ItemId(item), quantity, locations.into_iter().map(LocationId)) }
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Reserve {
    /// This request's key, and the reservation's name: 1 to 255 bytes.
    key: String,
    /// Lines for one item are summed.
    #[schema(min_items = 1, max_items = 100)]
    #[serde(deserialize_with = "objects")]
    lines: Vec<CartLine>,
    ttl_seconds: Seconds,
}

/// Hold all of a cart, or none of it
///
/// A retry succeeds while the reservation is held or claimed. After `sold_out`, the same key and
/// cart get that answer for two minutes.
#[utoipa::path(
    post, path = "/v1/shops/{shop}/reservations", tag = "reservations", security(("bearer" = [])),
    params(InShop), request_body = Reserve,
    responses((status = OK, description = "The reservation", body = Reservation), Failures),
)]
async fn reserve(
    State(pods): State<Pods>,
    Path(at): Path<InShop>,
    Body(body): Body<Reserve>,
) -> Reply<Reservation> {
    let ttl = body.ttl_seconds.into();
    let lines: Vec<Line> = body.lines.into_iter().map(Line::from).collect();
    let inventory = pods.of(at.shop)?;
    Ok(Json(inventory.reserve(ShopId(at.shop), &body.key, &lines, ttl).await?))
}

/// Read a reservation
#[utoipa::path(
    get, path = "/v1/shops/{shop}/reservations/{reservation}", tag = "reservations",
    security(("bearer" = [])), params(OfReservation),
    responses((status = OK, description = "The reservation", body = Reservation), Failures),
)]
async fn lookup(State(pods): State<Pods>, Path(at): Path<OfReservation>) -> Reply<Reservation> {
    let inventory = pods.of(at.shop)?;
    Ok(Json(inventory.lookup(ShopId(at.shop), &at.reservation).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ChangeReservation {
    /// This request's key: 1 to 255 bytes.
    key: String,
    /// The whole new cart.
    #[schema(min_items = 1, max_items = 100)]
    #[serde(deserialize_with = "objects")]
    lines: Vec<CartLine>,
}

/// Replace a held reservation's cart, or leave it as it is
#[utoipa::path(
    post, path = "/v1/shops/{shop}/reservations/{reservation}/change", tag = "reservations",
    security(("bearer" = [])), params(OfReservation), request_body = ChangeReservation,
    responses((status = OK, description = "The reservation", body = Reservation), Failures),
)]
async fn change(
    State(pods): State<Pods>,
    Path(at): Path<OfReservation>,
    Body(body): Body<ChangeReservation>,
) -> Reply<Reservation> {
    let lines: Vec<Line> = body.lines.into_iter().map(Line::from).collect();
    let inventory = pods.of(at.shop)?;
    Ok(Json(inventory.change(ShopId(at.shop), &at.reservation, &body.key, &lines).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Release {
    /// This request's key: 1 to 255 bytes.
    key: String,
}

/// Give a reservation's units back
#[utoipa::path(
    post, path = "/v1/shops/{shop}/reservations/{reservation}/release", tag = "reservations",
    security(("bearer" = [])), params(OfReservation), request_body = Release,
    responses((status = OK, description = "The reservation", body = Reservation), Failures),
)]
async fn release(
    State(pods): State<Pods>,
    Path(at): Path<OfReservation>,
    Body(body): Body<Release>,
) -> Reply<Reservation> {
    let inventory = pods.of(at.shop)?;
    Ok(Json(inventory.release(ShopId(at.shop), &at.reservation, &body.key).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Extend {
    /// This request's key: 1 to 255 bytes.
    key: String,
    ttl_seconds: Seconds,
}

/// Hold a reservation until at least `ttl_seconds` from now
#[utoipa::path(
    post, path = "/v1/shops/{shop}/reservations/{reservation}/extend", tag = "reservations",
    security(("bearer" = [])), params(OfReservation), request_body = Extend,
    responses((status = OK, description = "The reservation", body = Reservation), Failures),
)]
async fn extend(
    State(pods): State<Pods>,
    Path(at): Path<OfReservation>,
    Body(body): Body<Extend>,
) -> Reply<Reservation> {
    let ttl = body.ttl_seconds.into();
    let inventory = pods.of(at.shop)?;
    Ok(Json(inventory.extend(ShopId(at.shop), &at.reservation, &body.key, ttl).await?))
}
