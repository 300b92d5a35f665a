//! `fleet-gitops-operator` between a real Git server and Fleet's real controller, agent and CLI,
//! gitreceiver beside Flux's source-controller, and capi-kubeconfig beside Cluster API's core controller.
//!
//! Run it with `cargo xtask test --peers DIR`.

mod cluster_api;
mod commit_status;
mod delivery;
mod flux;
mod installation;
mod jobs;
mod moves;
mod renames;
mod sources;
mod takeover;
mod workloads;
