//! Turns a commit into Bundles: fetches the files that `fleet-bundle` reads, and downloads the charts
//! that it asks for. It knows nothing of Kubernetes but the API server's address, which it keeps
//! away from.
//!
//! [`Bundler`] runs `fleet-bundle` in a [`Workspace`] until nothing is missing, and puts each Bundle
//! on disk. `repository`, `registry` and `git_chart` get charts through a `session`, which applies a
//! [`HelmAccess`] to each request. `artifact` stores Bundles' files in a registry. All builds use one
//! `shared` set of connections and caches.

mod access;
mod api_server;
mod artifact;
mod built;
mod bundler;
mod cache;
mod challenge;
mod error;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod git_chart;
mod limits;
mod registry;
mod repository;
mod session;
mod shared;
mod trees;
mod workspace;

pub use access::{HelmAccess, Tenant};
pub use artifact::OciStorage;
pub use built::{Built, Packed};
pub use bundler::Bundler;
pub use error::{BuildError, DownloadError};
pub use workspace::{Workspace, compute};
