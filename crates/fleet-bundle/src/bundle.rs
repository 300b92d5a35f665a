//! A built Bundle, and the Kubernetes objects that store it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::budget::Budget;
use crate::helm::Pin;
use crate::{Bounds, Deployed, Error, ImageScan, values};

const API_VERSION: &str = "fleet.cattle.io/v1alpha1";

/// One Bundle and its Helm values. It has no `Debug`, since both may hold secrets.
///
/// As a [`Value`], the spec takes many times the memory of its text. So a Bundle that was put aside
/// as JSON is read back with a [`RawValue`](serde_json::value::RawValue).
#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Bundle<Spec = Value> {
    /// The name of the Bundle and of its values Secret.
    pub name: String,
    /// The GitRepo's namespace.
    pub namespace: String,
    /// The labels of both objects.
    pub labels: BTreeMap<String, String>,
    /// The Bundle's annotations.
    pub annotations: BTreeMap<String, String>,
    /// The Bundle's whole spec, without empty fields.
    pub spec: Spec,
    /// The values Secret's data: JSON under `values.yaml` and under targets' names. If it is empty,
    /// there is no Secret.
    pub values: BTreeMap<String, String>,
    /// The ImageScans that go with it.
    pub image_scans: Vec<ImageScan>,
    /// With OCI storage, the artifact that `spec.contentsId` names.
    pub contents: Option<String>,
    pub(crate) pins: Vec<Pin>,
}

impl Bundle {
    /// The type of a values Secret.
    pub const VALUES_SECRET_TYPE: &str = "fleet.cattle.io/bundle-values/v1alpha1";

    /// The Bundle object.
    pub fn manifest(&self) -> Value {
        json!({ "apiVersion": API_VERSION, "kind": "Bundle", "metadata": self.metadata(), "spec": self.spec })
    }
}

impl<Spec> Bundle<Spec> {
    /// The metadata of the Bundle object.
    pub fn metadata(&self) -> Value {
        let mut metadata = self.labelled();
        if !self.annotations.is_empty() {
            metadata["annotations"] = json!(self.annotations);
        }
        metadata
    }

    /// The ImageScan objects.
    pub fn image_scan_manifests(&self) -> impl Iterator<Item = Value> {
        self.image_scans.iter().map(|ImageScan { name, spec }| {
            let mut metadata = self.metadata();
            metadata["name"] = name.as_str().into();
            json!({ "apiVersion": API_VERSION, "kind": "ImageScan", "metadata": metadata, "spec": spec })
        })
    }

    /// The values Secret, if there are values. With `bundle_uid`, the stored Bundle becomes its
    /// owner.
    pub fn values_secret(&self, bundle_uid: Option<&str>) -> Option<Value> {
        if self.values.is_empty() {
            return None;
        }
        let mut metadata = self.labelled();
        if let Some(uid) = bundle_uid {
            metadata["ownerReferences"] = json!([{
                "apiVersion": API_VERSION,
                "kind": "Bundle",
                "name": self.name,
                "uid": uid,
                "controller": true,
                "blockOwnerDeletion": true,
            }]);
        }
        Some(json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": metadata,
            "type": Bundle::VALUES_SECRET_TYPE,
            "data": values::secret_data(&self.values),
        }))
    }

    /// Fails if a lock file pins a dependency to an older version than the stored Bundle has, while
    /// Chart.yaml still allows the newer one.
    pub fn check_downgrade(&self, live: &Deployed, bounds: Bounds) -> Result<(), Error> {
        Budget::within(bounds, |budget| {
            let mut pins = self.pins.iter();
            pins.try_for_each(|pin| pin.check_downgrade(&live.resources, budget))
        })
    }

    fn labelled(&self) -> Value {
        json!({ "name": self.name, "namespace": self.namespace, "labels": self.labels })
    }
}
