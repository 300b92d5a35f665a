//! The shipped images and manifests on a real kubelet: `cargo xtask test --node`.

mod cluster;
mod duties;
mod failover;
mod gitea;
mod install;
mod prometheus;
mod push;
mod workloads;
