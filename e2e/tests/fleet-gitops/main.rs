//! Black-box tests of `fleet-gitops-operator`, with a real Git server.

mod cached_reads;
mod commit_status;
mod convergence;
mod deletion;
mod diff;
mod fixture;
mod hosts;
mod jobs;
mod lifecycle;
mod limits;
mod listener;
mod native;
mod native_charts;
mod new_gitrepos;
mod polling;
mod process;
mod restrictions;
mod rollout;
mod scale;
mod secrets;
mod signatures;
mod tenants;
mod traces;
mod webhook;
