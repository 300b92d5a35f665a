//! The part of Bare Metal Operator's BareMetalHost that we read. Its CRD is not ours to ship.

use kube::CustomResource;
use serde::{Deserialize, Serialize};

#[derive(CustomResource, Clone, Debug, Default, Deserialize, Serialize)]
#[kube(
    group = "metal3.io",
    version = "v1alpha1",
    kind = "BareMetalHost",
    namespaced,
    status = "HostStatus",
    schema = "disabled"
)]
pub struct HostSpec {}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HostStatus {
    operational_status: String,
    provisioning: Provisioning,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
struct Provisioning {
    state: String,
}

impl BareMetalHost {
    /// The operation in progress on this host, if a restart of Ironic would interrupt it.
    pub fn work(&self) -> Option<&str> {
        let status = self.status.as_ref()?;
        match (&*status.operational_status, &*status.provisioning.state) {
            ("detached", _) => None,
            (work @ "servicing", _)
            | (_, work @ ("inspecting" | "preparing" | "provisioning" | "deprovisioning")) => {
                Some(work)
            }
            _ => None,
        }
    }
}
