//! Builds Bundles off the async workers, and downloads the charts that they ask for from Helm
//! repositories and OCI registries. It knows nothing of Kubernetes but the API server's address,
//! which it keeps away from.
//!
//! [`Bundler`] runs `fleet-bundle` until no chart is missing. `repository` and `registry` speak
//! the two protocols through a `session`, which applies a [`HelmAccess`] to each request. All
//! builds use one `shared` set of connections, caches and semaphores.

mod access;
mod api_server;
mod bundler;
mod cache;
mod challenge;
mod error;
mod limits;
mod registry;
mod repository;
mod session;
mod shared;

pub use access::{HelmAccess, Tenant};
pub use bundler::{Built, Bundler};
pub use error::{BuildError, DownloadError};
