//! `holdtime-engine sale`.
