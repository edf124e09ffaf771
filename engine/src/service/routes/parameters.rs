//! The parameters in a route's path.

use serde::Deserialize;
use utoipa::IntoParams;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct InShop {
    /// The shop's id.
    pub(super) shop: u64,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct OfReservation {
    /// The shop's id.
    pub(super) shop: u64,
    /// The key that it was reserved with, percent-encoded.
    pub(super) reservation: String,
}
