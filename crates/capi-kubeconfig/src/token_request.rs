//! `--token-source=request`: short-lived tokens that overlap, so the kubeconfig always works.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::authentication::v1::{TokenRequest, TokenRequestSpec};
use k8s_openapi::api::core::v1::{ConfigMap, ServiceAccount};
use kube::api::PostParams;
use kube::{Api, Client};
use operator_core::Key;
use operator_core::controller::Queue;
use operator_core::error::ApiError;
use operator_core::process::{Process, Rights};
use operator_core::watch::{Cache, Watch};
use parking_lot::Mutex;
use secrecy::SecretString;
use tokio::time::Instant;
use tracing::instrument;

use crate::args::Args;
use crate::credential::{Credential, Offer};
use crate::error::Error;
use crate::kubeconfig::{Destination, Kubeconfig, Target};
use crate::renewal::{self, Cause, Decision, Grant, Policy};

/// A token this new is reused if it has to be written again. A failing write then requests no
/// further tokens, and the repeated content lets us detect another writer that undoes it.
const REUSE_PERIOD: Duration = Duration::from_mins(1);

pub struct TokenRequester {
    client: Client,
    account: Key,
    ca: Key,
    accounts: Cache<ServiceAccount>,
    config_maps: Cache<ConfigMap>,
    policy: Policy,
    newest: Mutex<Option<(Instant, Credential)>>,
}

impl TokenRequester {
    pub fn watch(process: &mut Process, args: &Args, queue: &Queue, job: &Key) -> Self {
        let account = Key::new(&args.namespace, &args.request.service_account);
        process.require(Rights::on(&account).to(&["create"], "serviceaccounts/token"));
        let ca = account.sibling(&args.request.ca_config_map);
        Self {
            client: process.client(),
            accounts: process.watch(Watch::one(&account).enqueue_key(queue, job.clone())),
            config_maps: process.watch(Watch::one(&ca).enqueue_key(queue, job.clone())),
            account,
            ca,
            policy: Policy {
                lifetime: args.request.token_lifetime,
                renew_at: args.request.token_renew_at,
            },
            newest: Mutex::default(),
        }
    }

    /// The published token if it is still right, else a new one.
    pub async fn offer(
        &self,
        destination: &Destination,
        cluster: &str,
        published: Option<&Credential>,
    ) -> Result<Offer, Error> {
        let account_uid = self
            .accounts
            .get(&self.account)
            .and_then(|account| account.metadata.uid.clone())
            .ok_or_else(|| Error::ServiceAccountMissing(self.account.clone()))?;
        let target = destination.target(cluster, self.read_ca()?);
        let decide = |credential: Option<&Credential>| {
            let candidate = credential.and_then(|c| Some((&c.kubeconfig, c.grant.as_ref()?)));
            let now = Timestamp::now();
            renewal::decide(candidate, &target, &account_uid, self.policy, now)
        };

        let cause = match decide(published) {
            Decision::Keep { token, grant } => return Ok(self.wrap(&target, &token, grant, None)),
            Decision::Renew(cause) => cause,
        };
        let newest = self.newest.lock().clone();
        let recent = newest.filter(|(minted, _)| minted.elapsed() < REUSE_PERIOD);
        if let Decision::Keep { token, grant } = decide(recent.as_ref().map(|(_, c)| c)) {
            return Ok(self.wrap(&target, &token, grant, Some(cause)));
        }
        let (token, grant) = self.mint(account_uid).await?;
        let offer = self.wrap(&target, &token, grant, Some(cause));
        *self.newest.lock() = Some((Instant::now(), offer.credential.clone()));
        Ok(offer)
    }

    fn read_ca(&self) -> Result<String, Error> {
        self.config_maps
            .get(&self.ca)
            .and_then(|map| map.data.as_ref()?.get("ca.crt").cloned())
            .filter(|ca| !ca.trim().is_empty())
            .ok_or_else(|| Error::CaMissing(self.ca.clone()))
    }

    fn wrap(
        &self,
        target: &Target,
        token: &SecretString,
        grant: Grant,
        cause: Option<Cause>,
    ) -> Offer {
        Offer {
            due_in: Some(grant.renewal_in(self.policy, Timestamp::now())),
            credential: Credential {
                kubeconfig: Kubeconfig::new(target, token),
                grant: Some(grant),
            },
            cause,
        }
    }

    #[instrument(skip_all)]
    async fn mint(&self, account_uid: String) -> Result<(SecretString, Grant), Error> {
        // No audience means the API server's own.
        let request = TokenRequest {
            spec: TokenRequestSpec {
                expiration_seconds: self.policy.lifetime.as_secs().try_into().ok(),
                ..TokenRequestSpec::default()
            },
            ..TokenRequest::default()
        };
        let issued_at = Timestamp::now();
        let status =
            Api::<ServiceAccount>::namespaced(self.client.clone(), &self.account.namespace)
                .create_token_request(&self.account.name, &PostParams::default(), &request)
                .await
                .map_err(|cause| {
                    let action = format!("request a token for ServiceAccount {}", self.account);
                    Error::TokenRequest(ApiError::new(action, cause))
                })?
                .status
                .filter(|status| !status.token.is_empty())
                .ok_or(Error::EmptyTokenResponse)?;

        let token = SecretString::from(status.token);
        let grant = Grant {
            issued_at,
            expires_at: status.expiration_timestamp.0,
            account_uid,
            checksum: renewal::checksum(&token),
        };
        Ok((token, grant))
    }
}
