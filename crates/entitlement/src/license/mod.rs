//! Signed licences, which are verified offline and so work in an air-gapped cluster.

mod command;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod token;

pub use self::command::Command;
pub use self::token::{Keys, License, Refusal, State};
