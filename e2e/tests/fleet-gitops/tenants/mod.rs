//! What someone who may only write GitRepos, or push to their repository, cannot make the operator do.

mod addresses;
mod anonymous;
mod charts;
mod credentials;
mod fleet_yaml;
mod job;
mod namespaces;
mod refusals;
