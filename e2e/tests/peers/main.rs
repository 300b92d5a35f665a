//! `fleet-gitops-operator` between a real Git server and Fleet's real controller, agent and CLI.
//!
//! Run it with `cargo xtask test --peers DIR`.

mod delivery;
mod installation;
mod jobs;
mod kubelet;
mod moves;
mod renames;
mod sources;
mod takeover;
mod workloads;
