//! Which commit a GitRepo should deploy. The poller asks the remotes, and a webhook only says when.

mod hint;
mod limits;
mod poller;
mod schedule;
#[cfg(test)]
mod tests;
pub mod webhook;

pub use self::hint::Verdict;
pub use self::poller::{Poller, Sighting, Tip, Wish, reference};
