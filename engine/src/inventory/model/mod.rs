//! The rules, with no database and no clock: time and counts are arguments.

pub(crate) mod allocate;
pub(crate) mod cart;
pub(crate) mod copy;
pub(crate) mod error;
pub(crate) mod fulfilment;
pub(crate) mod ids;
pub(crate) mod key;
pub(crate) mod listing;
pub(crate) mod request;
pub(crate) mod reservation;
pub(crate) mod stock;
pub(crate) mod transition;
