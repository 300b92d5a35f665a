//! Finds a Job's pod. Pods are not watched, since a cluster has so many.

use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, ObjectMeta};
use kube::{Api, Client};
use operator_core::Key;
use operator_core::error::ApiError;
use operator_core::ownership::Claim;

use crate::api::Text;

#[tracing::instrument(name = "read pods", skip_all)]
pub async fn newest(client: &Client, job: &ObjectMeta) -> Result<Option<Pod>, ApiError> {
    let key = Key::from(job);
    let params = ListParams::default().labels(&format!("job-name={}", key.name));
    let api = Api::<Pod>::namespaced(client.clone(), &key.namespace);
    let pods = api.list(&params).await;
    let pods = pods.map_err(|error| ApiError::new(format!("list the pods of Job {key}"), error))?;
    // An earlier attempt had the same name, and its pod may still be there.
    let own = pods
        .into_iter()
        .filter(|pod| Claim::ControlledBy(job.uid.text()).covers(&pod.metadata));
    Ok(own.max_by_key(|pod| pod.metadata.creation_timestamp.clone()))
}
