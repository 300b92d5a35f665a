use super::{Descriptor, Work};

pub(super) const DESCRIPTOR: Descriptor = Descriptor {
    name: "entitlement",
    libraries: &[],
    other_targets: &[],
    acts_on: &[],
    confined_by: &["RUNTIME_NAMESPACE"],
    listener: None,
    test_flags: &[],
    work_flags: &[],
    work: Work::Secret {
        name: "flux-operator-entitlement",
        key: "token",
    },
    creates: &["secrets"],
    // It carries AWS's SDK.
    binary_limit: 24.0,
};
