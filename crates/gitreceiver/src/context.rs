//! What reconciles share.

use kube::Client;
use operator_core::watch::Cache;

use crate::api::GitReceiver;

pub struct Context {
    pub client: Client,
    pub receivers: Cache<GitReceiver>,
    pub is_listening: bool,
}
