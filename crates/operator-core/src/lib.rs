//! What every Quintet operator needs around its reconciler.
//!
//! These are small modules beside [`kube`], not a framework over it. An operator's `run` starts a
//! [`Process`](process::Process), adds its [watches](watch) and its [controller], and runs it:
//!
//! ```no_run
//! use k8s_openapi::api::core::v1::ConfigMap;
//! use operator_core::controller::{Controller, Next, Queue};
//! use operator_core::error::ApiError;
//! use operator_core::flags::ProcessArgs;
//! use operator_core::process::{self, Identity, Process};
//! use operator_core::watch::Watch;
//!
//! async fn run(args: ProcessArgs) -> Result<(), process::Error> {
//!     let identity = Identity::new("greeter-operator", env!("CARGO_PKG_VERSION"));
//!     let mut process = Process::start(identity, &args).await?;
//!
//!     let queue = Queue::new();
//!     let greetings = process.watch(Watch::<ConfigMap>::all().labels("greeting").enqueue(&queue));
//!
//!     process.controller(Controller::new("greeter", "ConfigMap", &queue), move |key| {
//!         let greeting = greetings.get(&key);
//!         async move {
//!             tracing::info!(exists = greeting.is_some(), "hello");
//!             Ok::<_, ApiError>(Next::Wait)
//!         }
//!     });
//!     process.run().await
//! }
//! ```

pub mod apply;
pub mod backoff;
pub mod body;
pub mod conditions;
pub mod controller;
pub mod crd;
pub mod error;
pub mod events;
pub mod finalizers;
pub mod flags;
pub mod http;
pub mod managed_fields;
pub mod metrics;
pub mod objects;
pub mod process;
pub mod reconcile;
pub mod references;
pub mod secrets;
pub mod status;
pub mod text;
pub mod watch;

mod client;
mod key;
mod leader;
mod merge_patch;
mod recent;
mod telemetry;

pub use key::Key;
pub use recent::fingerprint;
