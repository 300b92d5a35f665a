//! The Secret's format.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ObjectReference, Secret};
use kube::Resource;
use kube::api::ObjectMeta;
use operator_core::{Key, secrets};
use secrecy::{ExposeSecret, SecretString};

use crate::vendor::{InvalidToken, Vendor};

const VENDOR: &str = "vendor";
pub const TOKEN: &str = "token";
/// `STATE` and `CLAIMS` are written only when the token is a licence.
pub const STATE: &str = "state";
pub const CLAIMS: &str = "claims";

/// What the `token` key holds.
#[derive(Debug)]
pub enum Token {
    Absent,
    Valid(SecretString),
    Invalid(InvalidToken),
}

impl Token {
    pub fn check(secret: Option<&Secret>, vendor: &dyn Vendor, installation: &str) -> Self {
        let Some(value) = secret.and_then(|secret| secrets::value(secret, TOKEN)) else {
            return Self::Absent;
        };
        let Ok(token) = str::from_utf8(value.expose()) else {
            return Self::Invalid(InvalidToken::Malformed);
        };
        match vendor.verify(token, installation) {
            Ok(()) => Self::Valid(token.into()),
            Err(why) => Self::Invalid(why),
        }
    }
}

/// The Secret of one installation.
pub struct Layout {
    pub key: Key,
    manager: String,
    vendor: String,
}

impl Layout {
    pub fn new(namespace: &str, manager: &str, vendor: &str) -> Self {
        Self {
            key: Key::new(namespace, format!("{manager}-entitlement")),
            manager: manager.into(),
            vendor: vendor.into(),
        }
    }

    /// What Events refer to, whether or not the Secret exists.
    pub fn reference(&self) -> ObjectReference {
        self.build(None).object_ref(&())
    }

    /// A new Secret.
    pub fn build(&self, token: Option<&SecretString>) -> Secret {
        let labels = [
            ("app.kubernetes.io/name", self.manager.as_str()),
            ("app.kubernetes.io/component", "entitlement"),
            ("app.kubernetes.io/managed-by", self.manager.as_str()),
        ];
        let mut secret = Secret {
            metadata: ObjectMeta {
                namespace: Some(self.key.namespace.clone()),
                name: Some(self.key.name.clone()),
                labels: Some(labels.map(|(k, v)| (k.into(), v.into())).into()),
                ..ObjectMeta::default()
            },
            type_: Some("Opaque".into()),
            ..Secret::default()
        };
        self.repair(&mut secret, token);
        secret
    }

    /// Whether the Secret's token, which our vendor refuses for `why`, is another vendor's rather
    /// than a damaged or outdated one of ours.
    pub fn is_another_vendors(&self, secret: &Secret, why: InvalidToken) -> bool {
        match secrets::value(secret, VENDOR) {
            None => why == InvalidToken::Malformed,
            Some(vendor) if vendor.expose() != self.vendor.as_bytes() => true,
            // The Secret names our vendor, but a JWT is a signed token that we could not recreate.
            Some(_) => secrets::value(secret, TOKEN).is_some_and(|token| is_jwt(token.expose())),
        }
    }

    /// Sets the keys `vendor` and `token`, and drops the state and claims of another vendor's
    /// licence.
    ///
    /// Without a new `token`, the stored one stays, since our own settings may be at fault. Only
    /// another vendor's token is removed, because the FluxReport would attribute it to our vendor.
    pub fn repair(&self, secret: &mut Secret, token: Option<&SecretString>) {
        let data = secret.data.get_or_insert_default();
        let vendor = ByteString(self.vendor.clone().into());
        let previous_vendor = data.insert(VENDOR.into(), vendor.clone());
        if previous_vendor
            .as_ref()
            .is_some_and(|other| other.0.ends_with(b"license") && *other != vendor)
        {
            data.retain(|key, _| key != STATE && key != CLAIMS);
        }
        if let Some(token) = token {
            data.insert(TOKEN.into(), ByteString(token.expose_secret().into()));
        } else if previous_vendor.is_some_and(|other| !other.0.is_empty() && other != vendor) {
            data.remove(TOKEN);
        }
    }

    pub fn needs_repair(&self, secret: &Secret, token: Option<&SecretString>) -> bool {
        let mut repaired = secret.clone();
        self.repair(&mut repaired, token);
        repaired != *secret
    }
}

/// Three parts, of which the first is a JSON object in base64.
fn is_jwt(token: &[u8]) -> bool {
    token.starts_with(b"eyJ") && token.split(|&byte| byte == b'.').count() == 3
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The data after a repair, with entries written as `key=value`.
    fn repaired(entries: &[&str], token: Option<&str>) -> Vec<String> {
        let data = entries.iter().filter_map(|entry| entry.split_once('='));
        let mut secret = Secret {
            data: Some(
                data.map(|(k, v)| (k.into(), ByteString(v.into())))
                    .collect(),
            ),
            ..Secret::default()
        };
        let token = token.map(SecretString::from);
        Layout::new("ns", "manager", "ours").repair(&mut secret, token.as_ref());
        let entries = secret.data.unwrap().into_iter();
        entries
            .map(|(key, value)| format!("{key}={}", String::from_utf8(value.0).unwrap()))
            .collect()
    }

    #[test]
    fn a_repair_restores_both_keys_and_keeps_others() {
        let expected = ["note=mine", "token=good", "vendor=ours"];
        assert_eq!(repaired(&["note=mine"], Some("good")), expected);
        let tampered = ["note=mine", "token=bad", "vendor=other"];
        assert_eq!(repaired(&tampered, Some("good")), expected);
    }

    #[test]
    fn a_doubtful_token_stays_until_there_is_a_better_one() {
        let stored = ["token=doubtful", "vendor=ours"];
        assert_eq!(repaired(&stored, None), stored);
        assert_eq!(repaired(&["token=doubtful"], None), stored);
        assert_eq!(repaired(&["token=doubtful", "vendor="], None), stored);
    }

    #[test]
    fn another_vendors_token_is_not_relabelled_as_ours() {
        let stored = ["token=theirs", "vendor=other"];
        assert_eq!(repaired(&stored, None), ["vendor=ours"]);
    }
}
