//! The writes of a reconcile, other than the status.

pub mod bundles;
pub mod gitrepo;
mod handover;
mod hold;
pub mod inventory;
pub mod redeploy;
pub mod runs;
mod store;
