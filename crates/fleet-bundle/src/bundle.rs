//! A built Bundle, and the Kubernetes objects that store it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::helm::Pin;
use crate::{Error, values};

const API_VERSION: &str = "fleet.cattle.io/v1alpha1";

/// One Bundle and its Helm values. It has no `Debug`, since both may hold secrets.
#[derive(Clone, PartialEq)]
#[non_exhaustive]
pub struct Bundle {
    /// The name of the Bundle and of its values Secret.
    pub name: String,
    /// The GitRepo's namespace.
    pub namespace: String,
    /// The labels of both objects.
    pub labels: BTreeMap<String, String>,
    /// The Bundle's annotations.
    pub annotations: BTreeMap<String, String>,
    /// The Bundle's whole spec, without empty fields.
    pub spec: Value,
    /// The values Secret's data: JSON under `values.yaml` and under targets' names. If it is empty,
    /// there is no Secret.
    pub values: BTreeMap<String, String>,
    pub(crate) pins: Vec<Pin>,
}

impl Bundle {
    /// The type of a values Secret.
    pub const VALUES_SECRET_TYPE: &str = "fleet.cattle.io/bundle-values/v1alpha1";

    /// The Bundle object.
    pub fn manifest(&self) -> Value {
        let mut metadata = self.metadata();
        if !self.annotations.is_empty() {
            metadata["annotations"] = json!(self.annotations);
        }
        json!({ "apiVersion": API_VERSION, "kind": "Bundle", "metadata": metadata, "spec": self.spec })
    }

    /// The values Secret, if there are values. Given the stored Bundle's UID, it is owned by it.
    pub fn values_secret(&self, bundle_uid: Option<&str>) -> Option<Value> {
        if self.values.is_empty() {
            return None;
        }
        let mut metadata = self.metadata();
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
            "type": Self::VALUES_SECRET_TYPE,
            "data": values::secret_data(&self.values),
        }))
    }

    /// Whether a lock file chose the version of a dependency that was downloaded for it. If not,
    /// [`Self::check_downgrade`] cannot fail.
    pub fn has_locked_dependencies(&self) -> bool {
        !self.pins.is_empty()
    }

    /// Fails if only a lock file would take a dependency back from the version in the stored Bundle.
    pub fn check_downgrade(&self, live_spec: &Value) -> Result<(), Error> {
        self.pins
            .iter()
            .try_for_each(|pin| pin.check_downgrade(live_spec))
    }

    fn metadata(&self) -> Value {
        json!({ "name": self.name, "namespace": self.namespace, "labels": self.labels })
    }
}
