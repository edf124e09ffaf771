//! The properties that the fuzz targets check.

mod dice;
pub mod log;
pub mod statement;
