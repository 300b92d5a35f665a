//! Decides whether the Secret is ours to write. One that is not is never deleted either.

use operator_core::ownership::{self, Claim};
use operator_core::secrets::SecretValue;
use tracing::instrument;

use super::read::Published;
use crate::NAME;
use crate::api::{OVERWRITE, SECRET_TYPE};
use crate::error::Error;

const CONSENT: Claim<'static> = Claim::Consent(OVERWRITE, "true");
const OURS_OR_CONSENT: Claim<'static> = Claim::AnyOf(&[Claim::WrittenBy(NAME), CONSENT]);

/// Returns the claim under which to write it.
#[instrument(skip_all)]
pub fn validate(published: &Published) -> Result<Claim<'static>, Error> {
    let Some(live) = &published.secret else {
        // If someone creates the Secret before our write, this claim keeps us from overwriting it.
        return Ok(OURS_OR_CONSENT);
    };
    let secret = published.key.clone();
    let owner = ownership::owner_name(&live.metadata);
    let claim = match (Content::of(published), &owner) {
        (Content::Ours, _) | (Content::Nothing, None) => Claim::Named,
        // The Secret's owner wrote this kubeconfig, so an earlier write of ours gives us no claim.
        (Content::Another, Some(_)) => CONSENT,
        (Content::Another, None) | (Content::Nothing, Some(_)) => OURS_OR_CONSENT,
    };
    let found = live.type_.clone().unwrap_or_default();
    if !claim.permits(&live.metadata) {
        Err(match owner {
            Some(owner) => Error::OwnedByAnother { secret, owner },
            None => Error::WrittenByAnother(secret),
        })
    } else if found != SECRET_TYPE {
        Err(Error::WrongSecretType { secret, found })
    } else if live.immutable == Some(true) {
        Err(Error::SecretImmutable(secret))
    } else {
        Ok(claim)
    }
}

/// Whose kubeconfig the Secret holds.
enum Content {
    /// It has the user name that we and cluster-capi-operator write. Unlike managed fields, that
    /// survives a restore from backup.
    Ours,
    Another,
    Nothing,
}

impl Content {
    fn of(published: &Published) -> Self {
        let value = published.value.as_ref().map(SecretValue::expose);
        match &published.credential {
            Some(credential) if credential.kubeconfig.has_our_user() => Self::Ours,
            // Search the text, because kubectl accepts some kubeconfigs that our parser refuses.
            _ if String::from_utf8_lossy(value.unwrap_or_default()).contains("clusters") => {
                Self::Another
            }
            _ => Self::Nothing,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use k8s_openapi::ByteString;
    use k8s_openapi::api::core::v1::Secret;
    use operator_core::Key;
    use operator_core::error::Failure;
    use serde_json::{Value, json};

    use super::*;
    use crate::api::VALUE;

    const OURS: &str = "{clusters: [], users: [{name: cluster-capi-operator}]}";
    const THEIRS: &str = "{clusters: [], users: [{name: admin}]}";
    const UNPARSABLE: &str = "clusters: [";

    /// The reason of the refusal, or `""`.
    fn refusal(value: &str, marks: &[&str]) -> &'static str {
        let mut metadata = json!({});
        for &mark in marks {
            let (field, content): (_, Value) = match mark {
                "written" => ("managedFields", json!([{"manager": NAME}])),
                "consent" => ("annotations", json!({OVERWRITE: "true"})),
                _ => (
                    "ownerReferences",
                    json!([{
                        "apiVersion": "x/v1", "kind": "Cluster", "name": "a", "uid": "1",
                        "controller": mark == "controlled",
                    }]),
                ),
            };
            metadata[field] = content;
        }
        let secret = Secret {
            metadata: serde_json::from_value(metadata).unwrap(),
            type_: Some(SECRET_TYPE.into()),
            data: Some([(VALUE.into(), ByteString(value.into()))].into()),
            ..Secret::default()
        };
        let published = Published::new(Key::new("a", "b"), Some(Arc::new(secret)));
        validate(&published).map_or_else(|error| error.reason(), |_| "")
    }

    #[test]
    fn what_we_or_upstream_made_is_ours_and_so_is_what_consents() {
        for (value, marks) in [
            (OURS, &[][..]),
            (OURS, &["owned"]),
            ("", &[]),
            ("", &["owned", "written"]),
            (THEIRS, &["written"]),
            (THEIRS, &["consent"]),
            (THEIRS, &["owned", "consent"]),
        ] {
            assert_eq!(refusal(value, marks), "", "{value} {marks:?}");
        }
    }

    #[test]
    fn another_kubeconfig_or_another_controllers_secret_is_not() {
        for (value, marks) in [
            (THEIRS, &[][..]),
            (UNPARSABLE, &[]),
            (THEIRS, &["owned", "written"]),
            ("", &["owned"]),
            (OURS, &["controlled", "written", "consent"]),
        ] {
            assert_eq!(refusal(value, marks), "NotOwned", "{value} {marks:?}");
        }
    }
}
