//! All words, units and layout of the reading commands.
//!
//! Each result is one structure, which is also its JSON. For people it is laid out as a
//! [`Document`], which the terminal and Markdown share. Names and statements come from the log, so
//! every format escapes them.

mod checks;
mod comparison;
mod csv;
mod document;
mod explanation;
mod findings;
mod format;
mod markdown;
mod quality;
mod report;
mod terminal;
mod terms;
pub(crate) mod text;
pub(crate) mod top;

pub(crate) use self::checks::{CheckRow, Verdicts};
pub(crate) use self::comparison::ComparisonView;
pub(crate) use self::csv::write as write_csv;
pub(crate) use self::document::{Block, Document, Layout};
pub(crate) use self::explanation::{Details, Explanation};
pub(crate) use self::format::{Format, Printable, print, warn};
pub(crate) use self::quality::{QualityView, likely_tag_key};
pub(crate) use self::report::{Report, name_of};
pub(crate) use self::terminal::{WIDTH, write as write_terminal};
pub(crate) use self::terms::{kill, statement_text};
