//! gitreceiver-operator, from outside.

#![cfg(test)]

mod argo;
mod faults;
mod fixture;
mod gitea;
mod hook;
mod hosts;
mod limits;
mod replicas;
mod responses;
mod status;
mod tokens;
mod waking;
