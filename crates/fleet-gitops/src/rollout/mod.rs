//! Sums up a GitRepo's Bundles and BundleDeployments. It has no client and no clock.

mod aggregate;
mod budget;
mod deployment;
mod resources;
mod summary;
#[cfg(test)]
mod tests;

pub use self::aggregate::aggregate;
pub use self::deployment::{Deployment, Reports, State};
