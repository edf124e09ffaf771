//! The rules, with no database and no clock: time and counts are arguments.

pub(super) mod allocate;
pub(super) mod cart;
pub(super) mod copy;
pub(super) mod ids;
pub(super) mod request;
pub(super) mod reservation;
pub(super) mod stock;
pub(super) mod transition;
