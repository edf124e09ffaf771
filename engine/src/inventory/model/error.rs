//! Why a request did not take effect, by what the caller can do about it.

use serde::{Deserialize, Serialize};

use super::ids::ItemId;

/// A request that did not succeed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The answer is no. Nothing changed.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The request is malformed or past a limit. Nothing changed.
    #[error("{0}")]
    Invalid(String),
    /// The key already belongs to a request with other content. Nothing changed.
    #[error("the key was already used for a different request")]
    KeyReused,
    /// Too many requests are waiting, and this one was not started. Try again soon.
    #[error("too many requests are waiting for the database")]
    Overloaded,
    /// The database could not be reached, or was too slow. A write may or may not have taken
    /// effect: send it again with the same key.
    #[error("the database is unavailable: {}", explain(.0))]
    Unavailable(#[source] sqlx::Error),
    /// The schema is missing or out of date.
    #[error("{0}")]
    Schema(String),
    /// A cut-over cannot take this step now, for each of these reasons.
    #[error("{}", .0.join("; "))]
    NotReady(Vec<String>),
    /// A failure that a retry will not mend, such as a missing privilege.
    #[error("the database failed: {0}")]
    Database(#[source] sqlx::Error),
}

/// A sound request that the stock, or the reservation's state, does not allow.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// Each line that could not be filled.
    #[error("sold out: {}", list(.0))]
    SoldOut(Vec<Shortage>),
    /// The reservation's time ran out.
    #[error("the reservation has expired")]
    Expired,
    /// A claim with another key took effect.
    #[error("the reservation was already claimed")]
    AlreadyClaimed,
    /// A release with another key took effect.
    #[error("the reservation was already released")]
    AlreadyReleased,
    /// A forced cut in stock ended the reservation.
    #[error("the reservation was revoked by a cut in stock")]
    Revoked,
    /// The shop has no such reservation, or it has been pruned.
    #[error("there is no reservation with this key")]
    NotFound,
    /// The reservation has no claim to ship or cancel.
    #[error("the reservation has not been claimed")]
    NotClaimed,
    /// Fewer units are left to ship than were asked for.
    #[error("these units were already shipped")]
    AlreadyShipped,
    /// Fewer claimed units are left than were asked for.
    #[error("these units were already cancelled")]
    AlreadyCancelled,
    /// A `set` may rest on a count from before a sale.
    #[error(
        "the stock has changed, and {on_hand} units are on hand: \
         count again and give that as `expected_on_hand`, or use `overwrite`"
    )]
    StaleCount {
        /// Units on hand.
        on_hand: u64,
    },
    /// One change of a batch was refused, and so none was made.
    #[error("change {index}: {cause}")]
    InBatch {
        /// Its position, from 0.
        index: usize,
        /// Why it was refused.
        cause: Box<Refusal>,
    },
    /// In a cut-over, a cut would leave less on hand than is held.
    #[error("{held} units are held: force the cut to revoke the newest reservations")]
    BelowHeld {
        /// Units in reservations that have not expired.
        held: u64,
    },
    /// An adjustment or a shipment would take away more than there is.
    #[error("only {on_hand} units are on hand")]
    BelowZero {
        /// Units on hand.
        on_hand: u64,
    },
}

/// A line that could not be filled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "service", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Shortage {
    /// The line's item.
    #[cfg_attr(feature = "service", schema(value_type = u64))]
    pub item: ItemId,
    /// The sum of the item's lines.
    pub requested: u32,
    /// The most that the line could have had at that moment.
    pub available: u32,
    /// The item has never been stocked at any of the line's locations. An id may be wrong.
    #[serde(default)]
    pub never_stocked: bool,
}

/// sqlx's own words for these point at the pool's size and at the network.
fn explain(error: &sqlx::Error) -> String {
    match error {
        sqlx::Error::PoolTimedOut => {
            "no connection in time: the server cannot be reached, or all are in use".to_owned()
        }
        sqlx::Error::Io(cause) => cause.to_string(),
        _ => error.to_string(),
    }
}

fn list(shortages: &[Shortage]) -> String {
    let describe = |Shortage { item, requested, available, never_stocked }: &Shortage| {
        if *never_stocked {
            return format!("item {item} has never been stocked at these locations");
        }
        format!("item {item} has {available} of {requested}")
    };
    shortages.iter().map(describe).collect::<Vec<_>>().join(", ")
}

impl Error {
    pub(crate) fn timed_out() -> Self {
        let cause = "no answer in time: a row is locked, or the server is slow";
        Self::Unavailable(std::io::Error::new(std::io::ErrorKind::TimedOut, cause).into())
    }

    pub(crate) fn unavailable(cause: impl Into<String>) -> Self {
        Self::Unavailable(std::io::Error::other(cause.into()).into())
    }

    /// The `outcome` of the metrics, and the `code` of the HTTP API.
    pub(crate) fn code(&self) -> &'static str {
        match self {
            Self::Refused(refusal) => refusal.code(),
            Self::Invalid(_) => "invalid",
            Self::KeyReused => "key_reused",
            Self::Overloaded => "overloaded",
            Self::Unavailable(_) | Self::NotReady(_) => "unavailable",
            Self::Schema(_) | Self::Database(_) => "internal",
        }
    }
}

impl Refusal {
    fn code(&self) -> &'static str {
        match self {
            Self::SoldOut(_) => "sold_out",
            Self::Expired => "expired",
            Self::AlreadyClaimed => "already_claimed",
            Self::AlreadyReleased => "already_released",
            Self::Revoked => "revoked",
            Self::NotFound => "not_found",
            Self::NotClaimed => "not_claimed",
            Self::AlreadyShipped => "already_shipped",
            Self::AlreadyCancelled => "already_cancelled",
            Self::StaleCount { .. } => "stale_count",
            Self::InBatch { cause, .. } => cause.code(),
            Self::BelowHeld { .. } => "below_held",
            Self::BelowZero { .. } => "below_zero",
        }
    }
}
