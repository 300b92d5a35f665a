//! Checks a delivery against one of Fleet's webhook Secrets, which have a key for each host.

use std::sync::Arc;

use git_webhook::{Credential, Delivery, Provider, VerifyError};
use k8s_openapi::api::core::v1::Secret;
use kube::Client;
use operator_core::error::ApiError;
use operator_core::secrets::{self, SecretError};
use operator_core::{Key, objects};

use super::refusal::Refusal;
use crate::watches::Watches;

/// The Secret that guards a GitRepo.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Guard {
    /// The one in its spec, which must exist.
    Own(Key),
    /// The shared Secret. If it is missing, deliveries need `--allow-unsigned-webhooks`.
    Shared { key: Key, allows_unsigned: bool },
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error(transparent)]
    Secret(#[from] SecretError),
    #[error(transparent)]
    Verify(#[from] VerifyError),
}

impl Guard {
    /// Anyone can send a delivery, so the Secret is read afresh only for one that its cached copy
    /// admits. Returns whether it was verified, and not just let through unsigned.
    pub async fn check(
        &self,
        client: &Client,
        watches: &Watches,
        provider: Provider,
        delivery: &Delivery<'_>,
    ) -> Result<bool, (Refusal, String)> {
        let (Self::Own(key) | Self::Shared { key, .. }) = self;
        self.judge(watches.webhook_secret(key).await, provider, delivery)?;
        let live = objects::get(client, key).await;
        self.judge(live.map(|secret| secret.map(Arc::new)), provider, delivery)
    }

    /// Whether the cached Secret verifies a delivery that wakes nothing. It only decides what the
    /// sender is told.
    pub async fn vouches(
        &self,
        watches: &Watches,
        provider: Provider,
        delivery: &Delivery<'_>,
    ) -> bool {
        let (Self::Own(key) | Self::Shared { key, .. }) = self;
        let secret = watches.webhook_secret(key).await;
        secret.is_ok_and(|secret| verify(secret.as_deref(), key, provider, delivery).is_ok())
    }

    fn judge(
        &self,
        secret: Result<Option<Arc<Secret>>, ApiError>,
        provider: Provider,
        delivery: &Delivery<'_>,
    ) -> Result<bool, (Refusal, String)> {
        let (Self::Own(key) | Self::Shared { key, .. }) = self;
        let verified = match (secret, self) {
            (
                Ok(None),
                Self::Shared {
                    allows_unsigned: true,
                    ..
                },
            ) => return Ok(false),
            (Ok(None), Self::Shared { .. }) => {
                let cause = format!(
                    "refusing a delivery that nothing can verify; create Secret {key}, set spec.webhookSecret, or pass --allow-unsigned-webhooks"
                );
                tracing::warn!("{cause}");
                return Err((Refusal::NotAuthentic, cause));
            }
            (Ok(secret), _) => verify(secret.as_deref(), key, provider, delivery),
            (Err(error), _) => Err(SecretError::Unreadable(error).into()),
        };
        verified.map(|()| true).map_err(|fault| {
            tracing::warn!(secret = %key, "refusing a delivery: {fault}");
            let refusal = match fault {
                Fault::Secret(SecretError::Unreadable(_)) => Refusal::NotStored,
                Fault::Secret(_) | Fault::Verify(VerifyError::UnusableSecret) => {
                    Refusal::Misconfigured
                }
                Fault::Verify(_) => Refusal::NotAuthentic,
            };
            (refusal, format!("Secret {key}: {fault}"))
        })
    }
}

fn without_line_break(value: &[u8]) -> &[u8] {
    let value = value.strip_suffix(b"\n").unwrap_or(value);
    value.strip_suffix(b"\r").unwrap_or(value)
}

fn verify(
    secret: Option<&Secret>,
    key: &Key,
    provider: Provider,
    delivery: &Delivery<'_>,
) -> Result<(), Fault> {
    let entry = |name| secrets::require(secret, key, name);
    // A Secret made from a file often ends in a newline. A Git host's web form drops it and its API
    // keeps it, so try both.
    let by_token = |name| {
        let token = entry(name)?;
        let (given, trimmed) = (token.expose(), without_line_break(token.expose()));
        Ok(match delivery.verify(Credential::Token(given)) {
            Err(_) if trimmed.len() < given.len() => delivery.verify(Credential::Token(trimmed)),
            verdict => verdict,
        }?)
    };
    match provider {
        // No header announces a generic sender, so none gets here.
        Provider::GitHub | Provider::Generic => by_token("github"),
        Provider::GitLab => by_token("gitlab"),
        // Fleet takes Gitea for Gogs, whose headers it also sends.
        Provider::Gogs | Provider::Gitea => by_token("gogs"),
        Provider::BitbucketServer => by_token("bitbucket-server"),
        Provider::BitbucketCloud => Ok(delivery.verify(Credential::HookUuid(
            without_line_break(entry("bitbucket")?.expose()),
        ))?),
        Provider::AzureDevOps => {
            let (user, password) = (entry("azure-username")?, entry("azure-password")?);
            Ok(delivery.verify(Credential::Basic {
                user: without_line_break(user.expose()),
                password: without_line_break(password.expose()),
            })?)
        }
    }
}
