//! The report: its figures, its opening sentence and its layout.

mod figures;
mod layout;
mod opening;
mod pools;
mod tags;

pub(crate) use self::figures::Report;
pub(super) use self::layout::scope;
pub(super) use self::opening::main_state;
pub(crate) use self::opening::name_of;
pub(super) use self::tags::Row;
