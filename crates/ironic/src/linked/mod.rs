//! The Secrets and ConfigMaps that a spec names, and the little that building needs to know of
//! them.

mod check;

use std::collections::{BTreeMap, BTreeSet};

use aws_lc_rs::digest::{Context, SHA256};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::ObjectMeta;
use operator_core::apply::Claim;

use self::check::Inspection;
pub use self::check::faults;
use crate::api::{IronicSpec, SourceKind};
use crate::names::{CONSENT_LABEL, Names};

/// Bare Metal Operator puts this label on each Secret that it reads. From the TLS Secret, it trusts
/// only `tls.crt`.
const READ_BY_CLIENT_LABEL: &str = "environment.metal3.io";

/// What an object is used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Api,
    Tls,
    BmcCa,
    TrustedCa,
    Database,
    DatabaseTls,
    SwitchConfig,
    SwitchCredentials,
}

/// The CA bundles. Ironic reads them only when it starts, and upstream does not restart it when
/// they change.
pub const CA_ROLES: [Role; 2] = [Role::BmcCa, Role::TrustedCa];

/// The objects whose change restarts Ironic's own pod. CA bundles count only with a database,
/// because without one a restart erases Ironic's state.
pub fn restarting_roles(spec: &IronicSpec) -> Vec<Role> {
    let mut roles = vec![Role::Api, Role::Tls];
    if spec.database.is_some() {
        roles.extend(CA_ROLES);
        roles.extend([Role::Database, Role::DatabaseTls]);
    }
    roles
}

impl Role {
    pub const ALL: [Self; 8] = [
        Self::Api,
        Self::Tls,
        Self::BmcCa,
        Self::TrustedCa,
        Self::Database,
        Self::DatabaseTls,
        Self::SwitchConfig,
        Self::SwitchCredentials,
    ];

    /// Whether the object is for the networking service, which shares it with Bare Metal Operator.
    pub fn is_for_switches(self) -> bool {
        matches!(self, Self::SwitchConfig | Self::SwitchCredentials)
    }

    /// The pod annotation whose change restarts the pods that use the object.
    pub fn annotation(self) -> &'static str {
        match self {
            Self::Api => "ironic.metal3.io/api-secret-version",
            Self::Tls => "ironic.metal3.io/tls-secret-version",
            Self::BmcCa => "ironic.metal3.io/bmc-ca-version",
            Self::TrustedCa => "ironic.metal3.io/trusted-ca-version",
            Self::Database => "ironic.metal3.io/database-secret-version",
            Self::DatabaseTls => "ironic.metal3.io/database-tls-version",
            Self::SwitchConfig => "ironic.metal3.io/switch-config-version",
            Self::SwitchCredentials => "ironic.metal3.io/switch-credentials-version",
        }
    }

    /// Whether the object must have the consent label. A database's Secrets need not: upstream
    /// mounts them without it, so existing installations lack it.
    pub fn needs_consent(self) -> bool {
        !matches!(self, Self::Database | Self::DatabaseTls)
    }
}

/// One object that the pods mount.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Link {
    pub role: Role,
    pub kind: SourceKind,
    pub name: String,
    /// The field that names it. `None` for a Secret that the operator creates.
    pub field: Option<&'static str>,
}

impl Link {
    /// Whether the object carries the consent that it needs.
    pub fn may_use(&self, object: &ObjectMeta, adopt_secrets: bool) -> bool {
        !self.role.needs_consent()
            || Claim::Labelled(CONSENT_LABEL, "true").covers(object)
            || (adopt_secrets && self.kind == SourceKind::Secret)
    }
}

/// Every object that the pods of this Ironic mount, except API credentials that are yet to be
/// generated.
pub fn links(names: Names<'_>, spec: &IronicSpec) -> Vec<Link> {
    let link = |role, kind, name: &str, field| {
        (!name.is_empty()).then(|| Link {
            role,
            kind,
            name: name.to_owned(),
            field: Some(field),
        })
    };
    let secret = |role, name: &str, field| link(role, SourceKind::Secret, name, field);
    let switch = |role, name: &str, field, default| {
        let generated = Link {
            role,
            kind: SourceKind::Secret,
            name: default,
            field: None,
        };
        let enabled = spec.networking_service.enabled;
        enabled.then(|| secret(role, name, field).unwrap_or(generated))
    };
    let (tls, database) = (&spec.tls, spec.database.as_ref());
    let links = [
        secret(Role::Api, &spec.api_credentials_name, "apiCredentialsName"),
        secret(Role::Tls, &tls.certificate_name, "tls.certificateName"),
        match &tls.bmc_ca {
            Some(ca) => link(Role::BmcCa, ca.kind, &ca.name, "tls.bmcCA.name"),
            None => secret(Role::BmcCa, &tls.bmc_ca_name, "tls.bmcCAName"),
        },
        match &tls.trusted_ca {
            Some(ca) => link(Role::TrustedCa, ca.kind, &ca.name, "tls.trustedCA.name"),
            None => link(
                Role::TrustedCa,
                SourceKind::ConfigMap,
                &tls.trusted_ca_name,
                "tls.trustedCAName",
            ),
        },
        database.and_then(|database| {
            let field = "database.credentialsName";
            secret(Role::Database, &database.credentials_name, field)
        }),
        database.and_then(|database| {
            let field = "database.tlsCertificateName";
            secret(Role::DatabaseTls, &database.tls_certificate_name, field)
        }),
        switch(
            Role::SwitchConfig,
            &spec.networking_service.switch_config_secret_name,
            "networkingService.switchConfigSecretName",
            names.switch_config(),
        ),
        switch(
            Role::SwitchCredentials,
            &spec.networking_service.switch_credentials_secret_name,
            "networkingService.switchCredentialsSecretName",
            names.switch_credentials(),
        ),
    ];
    links.into_iter().flatten().collect()
}

/// An object's keys and a digest of its data, without the values.
#[derive(Clone, Debug)]
pub struct Content {
    pub kind: SourceKind,
    pub name: String,
    pub keys: BTreeSet<String>,
    digest: String,
    /// A digest salted with the Secret's UID. `None` for a ConfigMap.
    salted_digest: Option<String>,
    inspection: Inspection,
    /// Whether Bare Metal Operator trusts this exact certificate and not its issuer. After a
    /// renewal it then refuses the old certificate at once.
    pub is_pinned: bool,
}

pub type Contents = BTreeMap<Role, Content>;

impl Content {
    pub fn of_secret(secret: &Secret) -> Self {
        let data = secret.data.iter().flatten();
        let entries = data.map(|(key, value)| (key.as_str(), value.0.as_slice()));
        let name = secret.metadata.name.as_deref().unwrap_or_default();
        let data = entries.collect();
        let uid = secret.metadata.uid.as_deref().unwrap_or_default();
        let content = Self::new(SourceKind::Secret, name, &data);
        let labels = secret.metadata.labels.as_ref();
        Self {
            salted_digest: Some(salted_digest(uid, &data)),
            is_pinned: content.inspection.is_lone_certificate
                && labels.is_some_and(|labels| labels.contains_key(READ_BY_CLIENT_LABEL)),
            ..content
        }
    }

    pub fn of_config_map(config_map: &ConfigMap) -> Self {
        let data = config_map.data.iter().flatten();
        let entries = data.map(|(key, value)| (key.as_str(), value.as_bytes()));
        let name = config_map.metadata.name.as_deref().unwrap_or_default();
        let mut content = Self::new(SourceKind::ConfigMap, name, &entries.collect());
        // These are mounted too, though upstream's digest leaves them out.
        let binary = config_map
            .binary_data
            .iter()
            .flatten()
            .map(|(key, value)| (key.as_str(), value.0.as_slice()));
        content
            .inspection
            .certificates
            .extend(Inspection::of(&binary.collect()).certificates);
        content
    }

    pub fn new(kind: SourceKind, name: &str, data: &BTreeMap<&str, &[u8]>) -> Self {
        Self {
            kind,
            name: name.to_owned(),
            keys: data.keys().map(|&key| key.to_owned()).collect(),
            digest: digest(data.iter().flat_map(|(key, value)| [key.as_bytes(), value])),
            salted_digest: None,
            inspection: Inspection::of(data),
            is_pinned: false,
        }
    }

    /// The value of the role's annotation.
    pub fn version(&self, role: Role) -> &str {
        // Recreating a Secret changes its UID and so its salted digest, which restarts the pod. So
        // the salt is used only where a restart loses no state. The API Secret needs none, because
        // its digest covers the random salt in `htpasswd`.
        let is_salted =
            matches!(role, Role::Database | Role::DatabaseTls) || role.is_for_switches();
        let salted = self.salted_digest.as_ref().filter(|_| is_salted);
        salted.unwrap_or(&self.digest)
    }

    /// Whether an annotation, ours or upstream's, stands for this content.
    pub fn has_digest(&self, digest: &str) -> bool {
        self.digest == digest || self.salted_digest.as_deref() == Some(digest)
    }
}

/// The salt is the Secret's UID, so that someone who can read only pods cannot use the digest to
/// test guesses at a password.
fn salted_digest(uid: &str, data: &BTreeMap<&str, &[u8]>) -> String {
    let mut hash = Context::new(&SHA256);
    let entries = data.iter().flat_map(|(key, value)| [key.as_bytes(), value]);
    for part in [uid.as_bytes()].into_iter().chain(entries) {
        hash.update(format!("{}:", part.len()).as_bytes());
        hash.update(part);
    }
    hex::encode(hash.finish())
}

/// FNV-1a, as upstream: any other digest would restart the pods at a takeover.
pub fn digest<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> String {
    let bytes = parts.into_iter().flatten();
    let hash = bytes.fold(0xcbf2_9ce4_8422_2325_u64, |hash, &byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    });
    format!("{hash:016x}")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn digests_equal_upstreams() {
        let digest = |data| Content::new(SourceKind::Secret, "a", &data).digest;
        assert_eq!(digest(BTreeMap::new()), "cbf29ce484222325");
        let data = [("username", &b"ironic"[..]), ("password", &b"pw"[..])];
        assert_eq!(digest(data.into()), "79e0e99bc2d5266b");
    }

    #[test]
    fn the_annotations_of_database_and_switch_secrets_are_salted_with_the_secrets_uid() {
        let version = |role, uid: &str, password: &str| {
            let secret = json!({"metadata": {"uid": uid}, "data": {"password": password}});
            let secret: Secret = serde_json::from_value(secret).unwrap();
            Content::of_secret(&secret).version(role).to_owned()
        };
        for role in [
            Role::Database,
            Role::DatabaseTls,
            Role::SwitchConfig,
            Role::SwitchCredentials,
        ] {
            let expected = "8c5d8df5ed87bcb762ba2a5a203bdbfb51fc1fa175f421afa0ccb4575e5fba81";
            assert_eq!(version(role, "1", "cHc="), expected);
            assert_ne!(version(role, "2", "cHc="), expected);
            assert_ne!(version(role, "1", "cHcy"), expected);
        }
        for role in [Role::Api, Role::BmcCa, Role::TrustedCa] {
            assert_eq!(version(role, "1", "cHc="), version(role, "2", "cHc="));
        }
    }
}
