//! A sqlx pool and transaction through which every statement carries `/* conn_tag:… */`.
//!
//! A [`Tag`] names a business process. A [`Pool`] [wraps](Pool::wrap) the application's own, or is
//! made by [`PoolOptions`]. It, its [`Connection`]s and its [`Transaction`]s work wherever sqlx
//! takes an `Executor` or an `Acquire`.
//!
//! ```no_run
//! use holdtime_engine::tagging::{PoolOptions, Tag};
//!
//! const CHECKOUT: Tag = Tag::from_static("checkout_completion");
//!
//! # async fn example() -> Result<(), sqlx::Error> {
//! let pool = PoolOptions::new(Tag::from_static("shop")).connect("mysql://app@db/shop").await?;
//!
//! // An explicit tag. BEGIN and COMMIT carry it too.
//! let mut tx = pool.tagged(CHECKOUT).begin().await?;
//! sqlx::query("UPDATE orders SET paid = TRUE WHERE id = ?").bind(7).execute(&mut tx).await?;
//! tx.commit().await?;
//!
//! // The tag of an enclosing scope.
//! let count = sqlx::query_scalar("SELECT COUNT(*) FROM orders").fetch_one(&pool);
//! let orders: i64 = CHECKOUT.scope(count).await?;
//! # Ok(()) }
//! ```
//!
//! A statement takes the first of: the tag given to [`Pool::tagged`], the innermost
//! [`Tag::scope`], and the pool's own tag. It runs in a `mysql` tracing span with a `conn_tag`
//! field.
//!
//! A transaction keeps the tag that it began with, and a scope that is entered inside it puts its own
//! tag on its statements.
//!
//! | what happens | the transaction | the connection |
//! |---|---|---|
//! | The guard is dropped | is rolled back | then returns to the pool |
//! | A savepoint's guard is dropped | goes back to the savepoint | stays with it |
//! | A future is dropped in mid-statement | refuses later statements and `commit` | is closed |
//! | Deadlock, or lock wait time-out | refuses later statements and `commit` | returns after ROLLBACK |
//! | The connection is lost, or the server turns read-only | refuses later statements and `commit` | is closed |
//! | Any other error | goes on | stays with it |
//!
//! If the connection is lost during `commit`, the commit may have happened. BEGIN,
//! `START TRANSACTION`, `XA START` and `SET autocommit` are refused as plain statements: use `begin`.
//!
//! Any future here may be dropped at any await. An open transaction is then rolled back before
//! its connection is used again, and a connection that was in mid-statement is closed.
//!
//! # Statements with no tag
//!
//! A function that takes sqlx's `Acquire` works, but its statements carry no tag. That trait must
//! hand out sqlx's own `MySqlConnection`, which has no hook for changing a statement's text.
//!
//! The sidecar charges a whole transaction to the tag of its BEGIN. So such statements count for the
//! right tag if the function is given a [`Transaction`], or calls `begin` on what it is given. If it
//! calls `acquire` outside a transaction, they count as untagged. To tag each statement, let the
//! function take an `Executor` or a `&mut` [`Connection`].

#![expect(clippy::disallowed_types, reason = "this is the layer that tags raw connections")]

mod connection;
mod failure;
mod isolation;
mod lease;
mod metrics;
mod options;
mod pool;
mod server;
mod shared;
mod spares;
mod statement;
mod tag;
mod text;
mod transaction;

pub use connection::Connection;
#[cfg(feature = "inventory")]
pub(crate) use failure::{Damage, error_number};
pub use isolation::Isolation;
pub use options::PoolOptions;
pub use pool::Pool;
pub use tag::{InvalidTag, Tag};
pub use text::Placement;
pub use transaction::Transaction;
