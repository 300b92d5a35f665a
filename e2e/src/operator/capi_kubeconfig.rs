use super::{Descriptor, Work};

pub(super) const DESCRIPTOR: Descriptor = Descriptor {
    name: "capi-kubeconfig",
    libraries: &[],
    other_targets: &[],
    acts_on: &[],
    confined_by: &["--namespace"],
    listener: None,
    test_flags: &[],
    work_flags: &[
        ("--token-source", "request"),
        ("--cluster-name", "management"),
        ("--cluster-operator", ""),
        // Behind a test's proxy, the API server's address is plain HTTP, which the operator refuses
        // to put into a kubeconfig.
        ("--server", "https://api.invalid:6443"),
    ],
    work: Work::Secret {
        name: "management-kubeconfig",
        key: "value",
    },
    creates: &["secrets", "token"],
    binary_limit: 12.0,
};
