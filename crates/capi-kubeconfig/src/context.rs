//! What reconciles share.

use std::sync::Once;

use k8s_openapi::api::core::v1::Secret;
use operator_core::apply::Applier;
use operator_core::events::Events;
use operator_core::references::References;

use crate::cluster::ClusterSource;
use crate::cluster_operator::StatusReporter;
use crate::kubeconfig::Destination;
use crate::metrics::Metrics;
use crate::token_request::TokenRequester;
use crate::token_secret::TokenSecret;

pub struct Context {
    pub cluster: ClusterSource,
    pub destination: Destination,
    pub tokens: Tokens,
    pub secrets: References<Secret>,
    pub applier: Applier,
    pub events: Events,
    pub metrics: Metrics,
    pub cluster_operator: Option<StatusReporter>,
    pub first_reconcile: Once,
}

/// Where tokens come from.
pub enum Tokens {
    Request(TokenRequester),
    Secret(TokenSecret),
}
