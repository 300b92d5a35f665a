use serde_json::json;

use super::{Descriptor, Objects, Work};
use crate::{Object, kinds};

pub(super) const DESCRIPTOR: Descriptor = Descriptor {
    name: "ironic",
    libraries: &[],
    other_targets: &[],
    acts_on: &[],
    confined_by: &["--namespace"],
    listener: None,
    test_flags: &[],
    work_flags: &[],
    work: Work::Objects(Objects {
        kind: kinds::IRONIC,
        spec: |_, _| json!({}),
        needs_token: false,
        is_done: |ironic, _| ironic.condition("Ready")["reason"] == "DeploymentInProgress",
        child: Some(kinds::SERVICE),
        failing: || json!({"apiCredentialsName": "missing"}),
        typical_count: 20,
    }),
    creates: &["secrets"],
    binary_limit: 12.0,
};
