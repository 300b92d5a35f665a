//! The Secrets that the operator creates, once.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{Resource, ResourceExt};

use super::{child_metadata, labels, non_empty};
use crate::api::Ironic;
use crate::linked::{Link, Role, digest};
use crate::names::{CONSENT_LABEL, MANAGED_LABEL, Names};

pub const SWITCH_CONFIG_KEY: &str = "switch-configs.conf";

/// The API credentials, without their password.
///
/// `generateName` is what marks a generated Secret, upstream's or ours, apart from a user's.
pub fn credentials(ironic: &Ironic) -> Secret {
    let name = ironic.name_any();
    Secret {
        metadata: ObjectMeta {
            name: Some(credentials_name(ironic)),
            generate_name: Some(Names(&name).credentials_prefix()),
            namespace: ironic.namespace(),
            labels: Some(labels([(CONSENT_LABEL, "true")])),
            owner_references: ironic.owner_ref(&()).map(|owner| vec![owner]),
            ..Default::default()
        },
        type_: Some("kubernetes.io/basic-auth".to_owned()),
        data: Some([("username".to_owned(), ByteString(name.into_bytes()))].into()),
        ..Default::default()
    }
}

/// The name is derived from the Ironic's UID, so that a retry cannot create a second Secret.
pub fn credentials_name(ironic: &Ironic) -> String {
    let mut suffix = digest([ironic.uid().unwrap_or_default().as_bytes()]);
    suffix.truncate(5);
    Names(&ironic.name_any()).credentials_prefix() + &suffix
}

/// An empty switch Secret, which Bare Metal Operator fills.
pub fn switch_secret(ironic: &Ironic, link: &Link) -> Secret {
    let mut data = BTreeMap::new();
    if link.role == Role::SwitchConfig {
        let placeholder = b"# No switches yet: Bare Metal Operator writes this file.\n";
        data.insert(SWITCH_CONFIG_KEY.to_owned(), ByteString(placeholder.into()));
    }
    let labels = labels([(CONSENT_LABEL, "true"), (MANAGED_LABEL, "true")]);
    Secret {
        metadata: child_metadata(ironic, link.name.clone(), labels),
        data: non_empty(data),
        ..Default::default()
    }
}
