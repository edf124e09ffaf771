//! Where one tag's hold time went.

mod details;
mod figures;
mod layout;
mod timeline;

pub(crate) use self::details::Details;
pub(crate) use self::figures::Explanation;
