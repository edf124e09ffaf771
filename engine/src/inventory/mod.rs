//! Inventory reservations on MySQL 8: no oversell, and no "sold out" while stock remains.
//!
//! An [`Inventory`] reserves a cart of [`Line`]s when payment starts, and claims the
//! [`Reservation`] when it succeeds. A "no" is an [`Error::Refused`] with a typed [`Refusal`].
//!
//! ```no_run
//! use std::time::Duration;
//! use holdtime_engine::inventory::*;
//!
//! # async fn example() -> Result<(), Error> {
//! let url = "mysql://app@db/shop";
//! migrate(url).await?;
//! let inventory = Inventory::connect(url, Options::default()).await?;
//!
//! let (shop, boots, berlin) = (ShopId(1), ItemId(42), LocationId(7));
//! inventory.change_stock(shop, "delivery-1", StockChange::set(boots, berlin, 50)).await?;
//!
//! let cart = [Line::new(boots, 2, [berlin])];
//! match inventory.reserve(shop, "cart-1", &cart, Duration::from_secs(600)).await {
//!     Ok(_) => drop(inventory.claim(shop, "cart-1", "payment-1", Claim::all()).await?),
//!     Err(Error::Refused(Refusal::SoldOut(lines))) => eprintln!("short of {lines:?}"),
//!     Err(error) => return Err(error),
//! }
//! # Ok(()) }
//! ```

// A request goes from `handle` through `admission` to `database`, and for reserves, claims and
// availability through `coalesce`, to one of the `flows`. A flow asks `model` what to do, and
// `tables` to do it. A `backend::Router` may stand before `database`.
mod admission;
pub(crate) mod backend;
mod coalesce;
mod cursors;
pub(crate) mod database;
pub(crate) mod fence;
pub(crate) mod flows;
mod handle;
mod hints;
mod lock_queue;
pub(crate) mod model;
mod options;
mod replica;
pub(crate) mod retry;
pub(crate) mod store;
pub(crate) mod tables;
pub(crate) mod tags;
mod workers;

pub use flows::audit::{Audit, Breach};
pub use handle::Inventory;
pub use model::allocate::Allocation;
pub use model::cart::Line;
pub use model::error::{Error, Refusal, Shortage};
pub use model::fulfilment::Portion;
pub use model::ids::{ItemId, LocationId, ShopId};
pub use model::listing::{LedgerEntry, Listing, Paging, Reason};
pub use model::reservation::{Reservation, State};
pub use model::stock::{Availability, BatchChanged, Level, StockChange, StockChanged};
pub use model::transition::{Claim, Claimed};
pub use options::Options;
pub use tables::schema::migrate;

// Only a path: nothing in this module uses the layer above it.
#[doc(no_inline)]
pub use crate::cutover;
