//! The live sources together: what the proxies' admin interfaces and their backends show.

mod follow;
mod join;
mod observer;
mod reading;
mod text;

pub(crate) use follow::{BufferUse, Sources, follow};
pub(crate) use observer::{Look, Observer};
pub(crate) use reading::{READINGS_FILE, READINGS_HEADER, Reading};
pub(crate) use text::TextReader;
