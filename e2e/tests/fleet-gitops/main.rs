//! Black-box tests of `fleet-gitops-operator`, with a real Git server.

mod deletion;
mod fixture;
mod jobs;
mod lifecycle;
mod listener;
mod polling;
mod process;
mod restrictions;
mod rollout;
mod scale;
mod secrets;
mod webhook;
