//! The `/v1` routes, each beside its body. Their doc comments are the OpenAPI document's text.
//!
//! A field that is not known is refused: a misspelt `force` must not be passed over.

mod claims;
mod lists;
mod parameters;
mod reservations;
mod stock;

use utoipa_axum::router::OpenApiRouter;

use super::pods::Pods;

pub(super) fn all() -> OpenApiRouter<Pods> {
    stock::routes().merge(reservations::routes()).merge(claims::routes()).merge(lists::routes())
}
