//! The tags of the engine's own statements.

use crate::tagging::Tag;

pub(super) const RESERVE: Tag = Tag::from_static("inventory_reserve");
pub(super) const CLAIM: Tag = Tag::from_static("inventory_claim");
pub(super) const RELEASE: Tag = Tag::from_static("inventory_release");
pub(super) const EXTEND: Tag = Tag::from_static("inventory_extend");
pub(super) const CHANGE: Tag = Tag::from_static("inventory_change");
pub(super) const SHIP: Tag = Tag::from_static("inventory_ship");
pub(super) const CANCEL: Tag = Tag::from_static("inventory_cancel");
pub(super) const REFILL: Tag = Tag::from_static("inventory_refill");
pub(super) const EXPIRE: Tag = Tag::from_static("inventory_expire");
pub(super) const STOCK: Tag = Tag::from_static("inventory_stock");
pub(super) const FOLD: Tag = Tag::from_static("inventory_fold");
pub(super) const PRUNE: Tag = Tag::from_static("inventory_prune");
pub(crate) const LOOKUP: Tag = Tag::from_static("inventory_lookup");
pub(super) const AVAILABILITY: Tag = Tag::from_static("inventory_availability");
pub(super) const AUDIT: Tag = Tag::from_static("inventory_audit");
pub(super) const COPY: Tag = Tag::from_static("inventory_copy");
pub(crate) const CUTOVER: Tag = Tag::from_static("inventory_cutover");
pub(crate) const RECONCILE: Tag = Tag::from_static("inventory_reconcile");
pub(super) const CONNECT: Tag = Tag::from_static("inventory_connect");
pub(super) const LIST: Tag = Tag::from_static("inventory_list");
pub(super) const WATCHDOG: Tag = Tag::from_static("inventory_watchdog");
pub(super) const MIGRATE: Tag = Tag::from_static("inventory_migrate");
