//! The `/v1` routes. Their doc comments are the OpenAPI document's text.

use axum::Json;
use axum::extract::State;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::bodies::{
    AdjustStock, ClaimReservation, Extend, InShop, Items, OfReservation, Release, Reserve, SetStock,
};
use super::extract::{Body, Path, Query};
use super::pods::Pods;
use super::problem::{Failures, Problem};
use crate::inventory::{Availability, Line, Reservation, ShopId, StockChanged};

type Reply<T> = Result<Json<T>, Problem>;

pub(super) fn all() -> OpenApiRouter<Pods> {
    OpenApiRouter::new()
        .routes(routes!(set_stock))
        .routes(routes!(adjust_stock))
        .routes(routes!(availability))
        .routes(routes!(reserve))
        .routes(routes!(lookup))
        .routes(routes!(claim))
        .routes(routes!(release))
        .routes(routes!(extend))
}

/// Set the units on hand of one item at one location
#[utoipa::path(
    post, path = "/v1/shops/{shop}/stock/set", tag = "stock", security(("bearer" = [])),
    params(InShop), request_body = SetStock,
    responses((status = OK, description = "What the change did", body = StockChanged), Failures),
)]
async fn set_stock(
    State(pods): State<Pods>,
    Path(at): Path<InShop>,
    Body(body): Body<SetStock>,
) -> Reply<StockChanged> {
    let inventory = pods.of(at.shop)?;
    Ok(Json(inventory.change_stock(ShopId(at.shop), &body.key, body.change()).await?))
}

/// Add to the units on hand of one item at one location, or take from them
#[utoipa::path(
    post, path = "/v1/shops/{shop}/stock/adjust", tag = "stock", security(("bearer" = [])),
    params(InShop), request_body = AdjustStock,
    responses((status = OK, description = "What the change did", body = StockChanged), Failures),
)]
async fn adjust_stock(
    State(pods): State<Pods>,
    Path(at): Path<InShop>,
    Body(body): Body<AdjustStock>,
) -> Reply<StockChanged> {
    let inventory = pods.of(at.shop)?;
    Ok(Json(inventory.change_stock(ShopId(at.shop), &body.key, body.change()).await?))
}

/// Read the stock of some items, from the replica if there is one
#[utoipa::path(
    get, path = "/v1/shops/{shop}/availability", tag = "stock", security(("bearer" = [])),
    params(InShop, Items),
    responses((status = OK, description = "Their stock", body = Availability), Failures),
)]
async fn availability(
    State(pods): State<Pods>,
    Path(at): Path<InShop>,
    Query(items): Query<Items>,
) -> Reply<Availability> {
    let inventory = pods.of(at.shop)?;
    Ok(Json(inventory.availability(ShopId(at.shop), &items.ids()?).await?))
}

/// Hold all of a cart, or none of it
///
/// A retry gives the reservation as it is now, which may no longer be `held`.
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

/// Take a reservation's units out of stock, and give back any that are not claimed
#[utoipa::path(
    post, path = "/v1/shops/{shop}/reservations/{reservation}/claim", tag = "reservations",
    security(("bearer" = [])), params(OfReservation), request_body = ClaimReservation,
    responses((status = OK, description = "The reservation", body = Reservation), Failures),
)]
async fn claim(
    State(pods): State<Pods>,
    Path(at): Path<OfReservation>,
    Body(body): Body<ClaimReservation>,
) -> Reply<Reservation> {
    let inventory = pods.of(at.shop)?;
    Ok(Json(inventory.claim(ShopId(at.shop), &at.reservation, &body.key, body.claim()).await?))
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
