//! The commands that run in place of the operator.

pub mod bundle;
pub mod diff;
