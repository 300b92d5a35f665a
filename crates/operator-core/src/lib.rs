//! A small framework for Kubernetes operators, over [`kube`]'s own types.
//!
//! The operator says what should exist. The framework calls it, and supplies the rest: flags, logs,
//! traces, metrics, probes, leader election, caches, retries and the status write.
//!
//! # Writing an operator
//!
//! 1. Flatten [`ProcessArgs`](flags::ProcessArgs) into the arguments, and read them with
//!    [`flags::parse`].
//! 2. Give the error type a reason and a retry, by implementing [`Failure`](error::Failure).
//!    An operator with no errors of its own uses [`AnyFailure`](error::AnyFailure).
//! 3. Implement [`ResourceReconciler`](reconcile::ResourceReconciler) for a custom resource, or
//!    else [`Reconciler`](reconcile::Reconciler). Its `converge` reads, validates, builds and
//!    [applies](apply); its `report` is called on every way out.
//! 4. Start a [`Process`](process::Process), add the [watches](watch) that fill a
//!    [`Queue`](controller::Queue), hand it the reconciler, and run it.
//!
//! Three rules hold for every operator: only the leader's [client](process::Process::client)
//! writes, only [what is ours](ownership) is overwritten or deleted, and a write that [keeps being
//! undone](contention) is paused.
//!
//! # A whole operator
//!
//! This is `examples/note-operator.rs`.
//!
//! ```no_run
#![doc = include_str!("../examples/note-operator.rs")]
//! ```

pub mod apply;
pub mod backoff;
pub mod body;
pub mod conditions;
pub mod contention;
pub mod controller;
pub mod crd;
pub mod error;
pub mod events;
pub mod finalizers;
pub mod flags;
pub mod http;
pub mod managed_fields;
pub mod manifest;
pub mod metrics;
pub mod objects;
pub mod ownership;
mod pages;
pub mod pod;
pub mod process;
pub mod reconcile;
pub mod references;
pub mod secrets;
pub mod status;
pub mod text;
pub mod trace;
pub mod watch;

mod client;
mod identity;
mod key;
mod leader;
mod merge_patch;
mod raw;
mod recent;
mod telemetry;
mod throttle;

pub use key::Key;
pub use recent::fingerprint;
#[cfg(any(test, feature = "fuzz"))]
pub use telemetry::fuzz;
