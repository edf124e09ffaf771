//! Findings, lock chains and hints in words. Their fields are part of the JSON formats.

mod chains;
mod finding;
mod fix;
mod hints;
pub(super) mod layout;

pub(super) use self::chains::ChainView;
pub(super) use self::finding::FindingView;
pub(super) use self::hints::HintView;
