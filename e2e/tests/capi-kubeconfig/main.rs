//! Black-box tests of `capi-kubeconfig-operator`.

mod cluster_operator;
mod infrastructure;
mod openshift;
mod output;
mod ownership;
mod startup;
mod support;
mod token_request;
mod token_secret;
