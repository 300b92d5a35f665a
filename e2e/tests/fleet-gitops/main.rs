//! Black-box tests of `fleet-gitops-operator`, with a real Git server.

mod fixture;
mod lifecycle;
