//! The part of `fleet.cattle.io/v1alpha1` that this operator reads and writes.

mod bundle;
mod condition;
mod gitrepo;
pub mod keys;
mod policy;
mod rollout;
mod shard;
mod trigger;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
use kube::api::ObjectMeta;
use operator_core::crd::keep_unknown_fields;

pub use self::{bundle::*, condition::*, gitrepo::*, policy::*, rollout::*, shard::*, trigger::*};

/// The CRDs of every Fleet kind in use. They keep unknown fields, which Fleet's other parts need.
pub fn crds() -> Vec<CustomResourceDefinition> {
    [
        GitRepo::crd(),
        Bundle::crd(),
        BundleDeployment::crd(),
        GitRepoRestriction::crd(),
        Policy::crd(),
        ImageScan::crd(),
    ]
    .into_iter()
    .map(keep_unknown_fields)
    .collect()
}

/// Keeps only the metadata that identifies an object, its version, and whether it is being deleted.
pub fn identity(meta: ObjectMeta) -> ObjectMeta {
    ObjectMeta {
        namespace: meta.namespace,
        name: meta.name,
        uid: meta.uid,
        resource_version: meta.resource_version,
        deletion_timestamp: meta.deletion_timestamp,
        ..ObjectMeta::default()
    }
}

/// Reads an optional string as Fleet does, to which absent, null and empty are one thing.
pub trait Text {
    /// The value, or `""`.
    fn text(&self) -> &str;

    /// The value, unless it is empty.
    fn non_empty(&self) -> Option<&str> {
        Some(self.text()).filter(|text| !text.is_empty())
    }
}

impl Text for Option<String> {
    fn text(&self) -> &str {
        self.as_deref().unwrap_or_default()
    }
}

/// Whether Fleet would leave `value` out of its JSON.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn is_blank(value: &impl Text) -> bool {
    value.text().is_empty()
}
