//! The writes of a reconcile, other than the status.

mod artifacts;
pub mod bundles;
pub mod gitrepo;
mod handover;
pub mod hold;
mod image_scans;
pub mod inventory;
pub mod redeploy;
pub mod runs;
mod store;
pub mod survey;
