//! What a statement's text says: whose it is, and what it does to a connection.
//!
//! The [`Scanner`] passes over the text once, and splits it into comments and a digest without
//! literals. [`tag`] reads the comments. The digest is looked up in a bounded cache of [`Shape`]s,
//! so the SQL parser runs once per distinct shape and never per event. Most statements are not
//! even scanned: `skim` knows them again, whatever their literals.

mod access;
mod class;
mod ends;
mod scanner;
mod shape;
mod shown;
mod skim;
pub mod tag;
mod words;

pub use access::Access;
pub use scanner::Scanner;
pub use shape::{Effect, Shape, Shapes, TextPin};
pub use shown::{LONGEST_SHOWN_BYTES, excerpt, tidy};
