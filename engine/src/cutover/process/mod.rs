//! An engine process's part in a cut-over.
//!
//! The `router` takes a request through the `gate` to the authority, and answers it. Only then does
//! the `follower` get it. The `watcher` keeps the gate up to date, and the `sampler` looks for
//! silent drift.

mod differences;
mod follower;
mod gate;
mod router;
mod sampler;
mod shared;
mod watcher;
