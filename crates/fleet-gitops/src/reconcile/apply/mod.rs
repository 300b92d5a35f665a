//! The writes of a reconcile, other than the status.

pub mod bundles;
pub mod gitrepo;
mod handover;
pub mod inventory;
pub mod redeploy;
mod store;

pub use self::store::{Outcome, Store};
