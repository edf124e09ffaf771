//! Selling held stock, and what follows a sale.

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::parameters::OfReservation;
use crate::inventory::{Claim, ItemId, LocationId, Portion, Reservation, ShopId};
use crate::service::extract::{Body, Path, optional_objects};
use crate::service::pods::Pods;
use crate::service::problem::{Failures, Reply};

pub(super) fn routes() -> OpenApiRouter<Pods> {
    OpenApiRouter::new().routes(routes!(claim)).routes(routes!(ship)).routes(routes!(cancel))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ClaimLine {
    item: u64,
    quantity: u32,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ClaimReservation {
    /// This request's key: 1 to 255 bytes.
    key: String,
    /// What to claim; all other units are given back. Everything, when it is left out.
    #[serde(default, deserialize_with = "optional_objects")]
    lines: Option<Vec<ClaimLine>>,
    /// Take free stock for a released reservation too, and refuse with `sold_out` if there is too little.
    #[serde(default)]
    or_from_free_stock: bool,
    /// Leave the units on hand, as committed, until they are shipped.
    #[serde(default)]
    unshipped: bool,
}

impl ClaimReservation {
    fn claim(&self) -> Claim {
        let claim = self.lines.as_ref().map_or_else(Claim::all, |lines| {
            Claim::only(lines.iter().map(|line| (ItemId(line.item), line.quantity)))
        });
        let claim = if self.unshipped { claim.unshipped() } else { claim };
        if self.or_from_free_stock { claim.or_from_free_stock() } else { claim }
    }
}

/// Sell a reservation's units, and give back any that are not claimed
///
/// If it has expired or was revoked, the units come from free stock at the cart's locations.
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

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct PortionLine {
    item: u64,
    quantity: u32,
    /// The most preferred locations, when it is left out.
    location: Option<u64>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ClaimedUnits {
    /// This request's key: 1 to 255 bytes.
    key: String,
    /// All that are left, when it is left out.
    #[serde(default, deserialize_with = "optional_objects")]
    lines: Option<Vec<PortionLine>>,
}

impl ClaimedUnits {
    fn portion(&self) -> Portion {
        let line = |it: &PortionLine| (ItemId(it.item), it.location.map(LocationId), it.quantity);
        self.lines
            .as_ref()
            .map_or_else(Portion::all, |it| Portion::from_locations(it.iter().map(line)))
    }
}

/// Take committed units off the shelf
#[utoipa::path(
    post, path = "/v1/shops/{shop}/reservations/{reservation}/ship", tag = "reservations",
    security(("bearer" = [])), params(OfReservation), request_body = ClaimedUnits,
    responses((status = OK, description = "The reservation", body = Reservation), Failures),
)]
async fn ship(
    State(pods): State<Pods>,
    Path(at): Path<OfReservation>,
    Body(body): Body<ClaimedUnits>,
) -> Reply<Reservation> {
    let inventory = pods.of(at.shop)?;
    Ok(Json(inventory.ship(ShopId(at.shop), &at.reservation, &body.key, body.portion()).await?))
}

/// Put claimed units back on sale, once
#[utoipa::path(
    post, path = "/v1/shops/{shop}/reservations/{reservation}/cancel", tag = "reservations",
    security(("bearer" = [])), params(OfReservation), request_body = ClaimedUnits,
    responses((status = OK, description = "The reservation", body = Reservation), Failures),
)]
async fn cancel(
    State(pods): State<Pods>,
    Path(at): Path<OfReservation>,
    Body(body): Body<ClaimedUnits>,
) -> Reply<Reservation> {
    let inventory = pods.of(at.shop)?;
    Ok(Json(inventory.cancel(ShopId(at.shop), &at.reservation, &body.key, body.portion()).await?))
}
