//! Asks flux-operator to recompute its FluxReport, which quotes the Secret.

use std::sync::atomic::{AtomicI64, Ordering};

use jiff::Timestamp;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::{Api, Client};
use operator_core::error::ApiError;
use serde_json::json;

const NAME: &str = "flux";
const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";

pub struct FluxReport {
    api: Api<DynamicObject>,
    params: PatchParams,
    last_request: AtomicI64,
}

impl FluxReport {
    pub fn new(client: Client, namespace: &str, manager: &str) -> Self {
        let kind = GroupVersionKind::gvk("fluxcd.controlplane.io", "v1", "FluxReport");
        Self {
            api: Api::namespaced_with(client, namespace, &ApiResource::from_gvk(&kind)),
            params: PatchParams::apply(manager),
            last_request: AtomicI64::new(0),
        }
    }

    /// A failure is only logged: the report also refreshes itself every few minutes.
    pub async fn refresh(&self) {
        // flux-operator reacts only to a changed value, so two requests in one second must still
        // differ.
        let last = self.last_request.load(Ordering::Relaxed);
        let second = Timestamp::now().as_second().max(last + 1);
        self.last_request.store(second, Ordering::Relaxed);

        let patch = json!({"metadata": {"annotations": {REQUESTED_AT: second.to_string()}}});
        if let Err(cause) = self
            .api
            .patch(NAME, &self.params, &Patch::Merge(patch))
            .await
        {
            let error = ApiError::new("refresh the FluxReport", cause);
            if !error.is_not_found() {
                tracing::warn!("{error}");
            }
        }
    }
}
