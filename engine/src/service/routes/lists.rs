//! The lists that are read a page at a time.

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::parameters::InShop;
use crate::inventory::{self, ItemId, LedgerEntry, Level, LocationId, Paging, Reservation, ShopId};
use crate::service::extract::{Path, Query};
use crate::service::pods::Pods;
use crate::service::problem::{Failures, Reply};

const DEFAULT_LIMIT: u32 = 100;

pub(super) fn routes() -> OpenApiRouter<Pods> {
    OpenApiRouter::new()
        .routes(routes!(list_stock))
        .routes(routes!(list_ledger))
        .routes(routes!(list_reservations))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct StockQuery {
    /// The `next` of the page before.
    after: Option<String>,
    /// From 1 to 500. 100 by default.
    limit: Option<u32>,
}

#[derive(Serialize, ToSchema)]
struct StockPage {
    levels: Vec<Level>,
    /// The `after` of the next page, or null on the last.
    next: Option<String>,
}

/// List a shop's stock, by item and location
#[utoipa::path(
    get, path = "/v1/shops/{shop}/stock", tag = "stock", security(("bearer" = [])),
    params(InShop, StockQuery),
    responses((status = OK, description = "One page", body = StockPage), Failures),
)]
async fn list_stock(
    State(pods): State<Pods>,
    Path(at): Path<InShop>,
    Query(query): Query<StockQuery>,
) -> Reply<StockPage> {
    let (shop, paging) = (ShopId(at.shop), paging(query.after, query.limit));
    let page = pods.of(at.shop)?.list_stock(shop, paging).await?;
    Ok(Json(StockPage { levels: page.entries, next: page.next }))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct LedgerQuery {
    item: u64,
    /// All locations, when it is left out.
    location: Option<u64>,
    /// The `next` of the page before.
    after: Option<String>,
    /// From 1 to 500. 100 by default.
    limit: Option<u32>,
}

#[derive(Serialize, ToSchema)]
struct LedgerPage {
    entries: Vec<LedgerEntry>,
    /// The `after` of the next page, or null on the last.
    next: Option<String>,
}

/// List the changes in an item's stock, newest first
#[utoipa::path(
    get, path = "/v1/shops/{shop}/ledger", tag = "stock", security(("bearer" = [])),
    params(InShop, LedgerQuery),
    responses((status = OK, description = "One page", body = LedgerPage), Failures),
)]
async fn list_ledger(
    State(pods): State<Pods>,
    Path(at): Path<InShop>,
    Query(query): Query<LedgerQuery>,
) -> Reply<LedgerPage> {
    let (shop, paging) = (ShopId(at.shop), paging(query.after, query.limit));
    let (item, location) = (ItemId(query.item), query.location.map(LocationId));
    let page = pods.of(at.shop)?.list_ledger(shop, item, location, paging).await?;
    Ok(Json(LedgerPage { entries: page.entries, next: page.next }))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ReservationQuery {
    item: u64,
    /// `held` by default.
    #[param(inline)]
    state: Option<inventory::State>,
    /// The `next` of the page before.
    after: Option<String>,
    /// From 1 to 500. 100 by default.
    limit: Option<u32>,
}

#[derive(Serialize, ToSchema)]
struct ReservationPage {
    reservations: Vec<Reservation>,
    /// The `after` of the next page, or null on the last.
    next: Option<String>,
}

/// List an item's reservations in one state
///
/// A page may be short, or empty, and still have a `next`.
#[utoipa::path(
    get, path = "/v1/shops/{shop}/reservations", tag = "reservations", security(("bearer" = [])),
    params(InShop, ReservationQuery),
    responses((status = OK, description = "One page", body = ReservationPage), Failures),
)]
async fn list_reservations(
    State(pods): State<Pods>,
    Path(at): Path<InShop>,
    Query(query): Query<ReservationQuery>,
) -> Reply<ReservationPage> {
    let (shop, paging) = (ShopId(at.shop), paging(query.after, query.limit));
    let (item, state) = (ItemId(query.item), query.state.unwrap_or(inventory::State::Held));
    let page = pods.of(at.shop)?.list_reservations(shop, item, state, paging).await?;
    Ok(Json(ReservationPage { reservations: page.entries, next: page.next }))
}

fn paging(after: Option<String>, limit: Option<u32>) -> Paging {
    after.into_iter().fold(Paging::first(limit.unwrap_or(DEFAULT_LIMIT)), Paging::after)
}
