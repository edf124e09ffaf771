//! Two periods, tag by tag.
//!
//! More traffic means more holds, and a regression means longer ones. So the verdict goes by the
//! time of one hold, and the totals stand beside it.

mod comparison;
mod run;
mod verdict;

pub(crate) use self::comparison::{Change, Comparison, Figures, Side, change};
pub(crate) use self::run::Run;
pub(crate) use self::verdict::Verdict;
