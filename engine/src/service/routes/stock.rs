//! Changing stock, and reading availability.

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::parameters::InShop;
use crate::inventory::{
    Availability, BatchChanged, Error, ItemId, LocationId, ShopId, StockChange, StockChanged,
};
use crate::service::extract::{Body, Path, Query, objects};
use crate::service::pods::Pods;
use crate::service::problem::{Failures, Reply};

/// Room for 1,000 changes with every field, and indented.
const MAX_BATCH_BYTES: usize = 512 * 1024;

pub(super) fn routes() -> OpenApiRouter<Pods> {
    OpenApiRouter::new()
        .routes(routes!(set_stock))
        .routes(routes!(adjust_stock))
        .routes(routes!(change_stock_batch))
        .routes(routes!(availability))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct SetStock {
    /// This request's key: 1 to 255 bytes.
    key: String,
    item: u64,
    location: u64,
    /// Held and committed units included.
    on_hand: u64,
    /// Refuse the change unless this many units are on hand.
    expected_on_hand: Option<u64>,
    /// Set the count even if units were sold since the last set or adjustment.
    #[serde(default)]
    overwrite: bool,
    /// Revoke the reservations that there is no room for, keeping the oldest.
    #[serde(default)]
    force: bool,
}

/// Set the units on hand of one item at one location
///
/// If units were sold since the last set or adjustment, it needs `expected_on_hand` or `overwrite`.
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
    let change = StockChange::set(ItemId(body.item), LocationId(body.location), body.on_hand);
    let change = with_options(change, body.expected_on_hand, body.overwrite, body.force);
    let inventory = pods.of(at.shop)?;
    Ok(Json(inventory.change_stock(ShopId(at.shop), &body.key, change).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct AdjustStock {
    /// This request's key: 1 to 255 bytes.
    key: String,
    item: u64,
    location: u64,
    /// Units to add, or below zero to take away.
    delta: i64,
    /// Revoke the reservations that there is no room for, keeping the oldest.
    #[serde(default)]
    force: bool,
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
    let change = StockChange::adjust(ItemId(body.item), LocationId(body.location), body.delta);
    let change = with_options(change, None, false, body.force);
    let inventory = pods.of(at.shop)?;
    Ok(Json(inventory.change_stock(ShopId(at.shop), &body.key, change).await?))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct StockBatch {
    /// This request's key: 1 to 255 bytes.
    key: String,
    /// Each at another item or location.
    #[schema(min_items = 1, max_items = 1000)]
    #[serde(deserialize_with = "objects")]
    changes: Vec<BatchChange>,
    /// As if each change without `expected_on_hand` had `overwrite`.
    #[serde(default)]
    overwrite: bool,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct BatchChange {
    item: u64,
    location: u64,
    /// The new count. Give this or `delta`.
    on_hand: Option<u64>,
    /// Units to add, or below zero to take away.
    delta: Option<i64>,
    /// Refuse the change unless this many units are on hand.
    expected_on_hand: Option<u64>,
    /// Set the count even if units were sold since the last set or adjustment.
    #[serde(default)]
    overwrite: bool,
    /// Revoke the reservations that there is no room for, keeping the oldest.
    #[serde(default)]
    force: bool,
}

impl StockBatch {
    fn changes(&self) -> Result<Vec<StockChange>, Error> {
        let change = |(index, it): (usize, &BatchChange)| {
            let (item, location) = (ItemId(it.item), LocationId(it.location));
            let change = match (it.on_hand, it.delta) {
                (Some(on_hand), None) => StockChange::set(item, location, on_hand),
                (None, Some(delta)) => StockChange::adjust(item, location, delta),
                _ => Err(Error::Invalid(format!(
                    "change {index}: give either `on_hand` or `delta`"
                )))?,
            };
            let overwrite = it.overwrite || self.overwrite && it.expected_on_hand.is_none();
            Ok(with_options(change, it.expected_on_hand, overwrite, it.force))
        };
        self.changes.iter().enumerate().map(change).collect()
    }
}

/// Make up to 1,000 changes in stock, all or none
#[utoipa::path(
    post, path = "/v1/shops/{shop}/stock/batch", tag = "stock", security(("bearer" = [])),
    params(InShop), request_body = StockBatch,
    responses((status = OK, description = "What the changes did", body = BatchChanged), Failures),
)]
async fn change_stock_batch(
    State(pods): State<Pods>,
    Path(at): Path<InShop>,
    Body(body): Body<StockBatch, MAX_BATCH_BYTES>,
) -> Reply<BatchChanged> {
    let (inventory, changes) = (pods.of(at.shop)?, body.changes()?);
    Ok(Json(inventory.change_stock_batch(ShopId(at.shop), &body.key, &changes).await?))
}

fn with_options(
    change: StockChange,
    expected: Option<u64>,
    overwrite: bool,
    force: bool,
) -> StockChange {
    let change = expected.map_or(change, |on_hand| change.expecting(on_hand));
    let change = if overwrite { change.overwrite() } else { change };
    if force { change.force() } else { change }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Items {
    /// 1 to 100 item ids, separated by commas.
    #[param(example = "42,43")]
    items: String,
}

impl Items {
    fn ids(&self) -> Result<Vec<ItemId>, Error> {
        let bad = |_| Error::Invalid("`items` must be item ids, separated by commas".to_owned());
        self.items.split(',').map(|id| id.trim().parse().map(ItemId).map_err(bad)).collect()
    }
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
