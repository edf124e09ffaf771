//! What a statement's text says: whose it is, and what it does to a connection.
//!
//! The [`Scanner`] passes over the text once, and splits it into comments and a digest without
//! literals. [`TagKeys`] reads the comments. The digest is looked up in a bounded cache of
//! [`Shape`]s, so it is classified once and not for every event. Most statements are not even
//! scanned: `skim` knows them again, whatever their literals.

mod access;
mod cache;
mod class;
mod comment;
mod effect;
mod ends;
mod keys;
mod scanner;
mod shape;
mod shown;
mod skim;
mod syntax;
mod tables;
mod tidy;
mod words;

pub use access::Access;
pub use cache::Shapes;
pub use comment::{listed_keys, trace_id};
pub use effect::Effect;
pub use keys::{DEFAULT_TAG_KEY, TagKeys, check_tag_key};
pub use scanner::Scanner;
pub use shape::Shape;
pub use shown::{LONGEST_SHOWN_BYTES, excerpt};
pub use tidy::tidy;
