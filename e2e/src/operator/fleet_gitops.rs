use serde_json::json;

use super::{Descriptor, Listener, Objects, Work};
use crate::kinds;

pub(super) const DESCRIPTOR: Descriptor = Descriptor {
    name: "fleet-gitops",
    libraries: &[
        "build-pool",
        "bundle-builder",
        "fleet-bundle",
        "git-remote",
        "git-webhook",
    ],
    other_targets: &["charts", "git-remote"],
    acts_on: &[],
    confined_by: &["--namespace", "--shard-id"],
    listener: Some(Listener {
        flag: "--listen",
        is_on_by_default: true,
    }),
    // Most tests write the Job's status themselves, to choose when and how a build ends. The image
    // is given because there is no fleet-controller Deployment to take it from.
    test_flags: &[
        ("--bundle-builder", "job"),
        ("--gitjob-image", "rancher/fleet:dev"),
    ],
    work_flags: &[("--bundle-builder", "native")],
    work: Work::Objects(Objects {
        kind: kinds::GIT_REPO,
        spec: |_, repository| json!({"repo": repository, "branch": "main"}),
        needs_token: false,
        is_done: |repo, commit| {
            repo["status"]["commit"] == commit && repo["status"]["gitJobStatus"] == "Current"
        },
        child: Some(kinds::BUNDLE),
        failing: || json!({"branch": "missing"}),
        typical_count: 200,
    }),
    creates: &["bundles"],
    // It carries clients for Git, SSH and Helm.
    binary_limit: 24.0,
};
