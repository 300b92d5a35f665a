use serde_json::json;

use super::{Descriptor, Listener, Objects, Work};
use crate::{Object, kinds};

pub(super) const DESCRIPTOR: Descriptor = Descriptor {
    name: "gitreceiver",
    libraries: &["git-webhook"],
    other_targets: &[],
    acts_on: &["fleet-gitops"],
    confined_by: &["--namespace"],
    listener: Some(Listener {
        flag: "--receiver-bind-address",
        is_on_by_default: false,
    }),
    test_flags: &[],
    work_flags: &[],
    work: Work::Objects(Objects {
        kind: kinds::GIT_RECEIVER,
        spec: |name, _| json!({"type": "github", "secretRef": {"name": name}}),
        needs_token: true,
        is_done: |receiver, _| receiver.condition("Ready")["status"] == "True",
        child: None,
        failing: || json!({"secretRef": {"name": "missing"}}),
        typical_count: 1000,
    }),
    creates: &[],
    binary_limit: 12.0,
};
