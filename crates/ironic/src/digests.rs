//! Digests that record, in a workload's labels, what its pods were built from.
//!
//! They are labels because changing an annotation increments a Deployment's generation.

use aws_lc_rs::digest::{SHA256, digest};
use serde::Serialize;

use crate::api::{IronicSpec, Overrides};

/// The length of a digest, short enough that three fit in one label value.
const BYTES: usize = 10;

pub fn of(value: &impl Serialize) -> String {
    // Only a map whose keys are not strings cannot be encoded.
    let encoded = serde_json::to_vec(value).unwrap_or_default();
    hex::encode(&digest(&SHA256, &encoded).as_ref()[..BYTES])
}

/// The spec's digest. `credentials`, the API Secret in use, replaces `apiCredentialsName`, so that
/// a deployment tool that resets that field does not change the digest.
pub fn of_spec(spec: &IronicSpec, credentials: &str) -> String {
    of(&IronicSpec {
        api_credentials_name: credentials.to_owned(),
        ..spec.clone()
    })
}

/// The lists that need the `Overrides` gate and are not empty, each with its digest.
pub fn of_gated_lists(overrides: &Overrides) -> Vec<(&'static str, String)> {
    let mode = overrides.mode();
    let (containers, init) = (&overrides.containers, &overrides.init_containers);
    let mut lists = Vec::new();
    for (field, list) in [("containers", containers), ("initContainers", init)] {
        lists.extend((!list.is_empty()).then(|| (field, of(&(field, mode, list)))));
    }
    let volumes = &overrides.volumes;
    lists.extend((!volumes.is_empty()).then(|| ("volumes", of(volumes))));
    lists
}

/// [`of_gated_lists`] as a label's value.
pub fn of_overrides(overrides: &Overrides) -> Option<String> {
    let digests = of_gated_lists(overrides).into_iter();
    digests
        .map(|(_, digest)| digest)
        .reduce(|all, digest| format!("{all}.{digest}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{ironic, specs};

    /// If these digests changed, upgrading the operator would restart every Ironic. So a field that
    /// is added to the spec must not be serialized while it is unset.
    #[test]
    fn stored_digests_stay_valid() {
        let everything = ironic(&specs()["everything"]).spec;
        let overrides = ironic(&specs()["override-containers"]).spec.overrides;
        let found = [
            of_spec(&IronicSpec::default(), "credentials"),
            of_spec(&everything, "credentials"),
            of_overrides(&overrides).unwrap(),
        ];
        let stored = [
            "53982a937acbbb9b01a4",
            "9077e2532d2efdc2b49d",
            "80bf62fb350c37305f34.bfaa908316fb50e396f5.ddbb5a2e835691e6cdb0",
        ];
        assert_eq!(found, stored);
    }
}
