//! Compiles the manual's Rust examples. The other tests are in `tests/`.

#[cfg(doctest)]
#[doc = include_str!("../../docs/tagging.md")]
struct Tagging;

#[cfg(doctest)]
#[doc = include_str!("../../docs/reservations.md")]
struct Reservations;

#[cfg(doctest)]
#[doc = include_str!("../../docs/cutover.md")]
struct Cutover;

#[cfg(doctest)]
#[doc = include_str!("../stored/rust-examples-1.md")]
struct Released;
