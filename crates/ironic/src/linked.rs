//! The Secrets and ConfigMaps that a spec names, and the little that building needs to know of them.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};

use crate::{
    api::{IronicSpec, SourceKind},
    names::Names,
};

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

impl Role {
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

    /// Upstream mounts a database's Secrets without the label, so running installations lack it.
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

/// Every object that the pods of this Ironic mount, but for API credentials yet to be generated.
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
    pub digest: String,
}

pub type Contents = BTreeMap<Role, Content>;

impl Content {
    pub fn of_secret(secret: &Secret) -> Self {
        let data = secret.data.iter().flatten();
        let entries = data.map(|(key, value)| (key.as_str(), value.0.as_slice()));
        let name = secret.metadata.name.as_deref().unwrap_or_default();
        Self::new(SourceKind::Secret, name, &entries.collect())
    }

    pub fn of_config_map(config_map: &ConfigMap) -> Self {
        let data = config_map.data.iter().flatten();
        let entries = data.map(|(key, value)| (key.as_str(), value.as_bytes()));
        let name = config_map.metadata.name.as_deref().unwrap_or_default();
        Self::new(SourceKind::ConfigMap, name, &entries.collect())
    }

    pub fn new(kind: SourceKind, name: &str, data: &BTreeMap<&str, &[u8]>) -> Self {
        Self {
            kind,
            name: name.to_owned(),
            keys: data.keys().map(|&key| key.to_owned()).collect(),
            digest: digest(data.iter().flat_map(|(key, value)| [key.as_bytes(), value])),
        }
    }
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
    use super::*;

    #[test]
    fn digests_equal_upstreams() {
        let digest = |data| Content::new(SourceKind::Secret, "a", &data).digest;
        assert_eq!(digest(BTreeMap::new()), "cbf29ce484222325");
        let data = [("username", &b"ironic"[..]), ("password", &b"pw"[..])];
        assert_eq!(digest(data.into()), "79e0e99bc2d5266b");
    }
}
