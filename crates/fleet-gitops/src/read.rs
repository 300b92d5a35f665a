//! Reads a GitRepo and what it refers to.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use operator_core::error::ApiError;
use operator_core::secrets::content_hash;
use operator_core::watch::Undecodable;
use operator_core::{Key, flags, objects};

use crate::api::{GitRepo, GitRepoSpec, Text};
use crate::context::Context;
use crate::error::Error;
use crate::restrictions::Rules;
use crate::trigger::SecretHashes;
use crate::turns::Turn;

const DEFAULT_CLIENT_SECRET: &str = "gitcredential";
/// Where this Secret exists, Fleet stores the contents of Bundles in a registry.
const DEFAULT_OCI_SECRET: &str = "ocistorage";
const RANCHER_NAMESPACE: &str = "cattle-system";
/// The Secrets that hold Rancher's certificates, each with its key.
const RANCHER_CA: [(&str, &str); 2] = [
    ("tls-ca", "cacerts.pem"),
    ("tls-ca-additional", "ca-additional.pem"),
];

/// What a key stands for, as far as this shard is concerned.
pub enum Found {
    Nothing,
    Undecodable(Arc<Undecodable>),
    GitRepo(Box<GitRepo>),
}

/// Reads the GitRepo from the API server, unless `turn` or the cache has a copy that is safe to use.
#[tracing::instrument(name = "read", skip_all)]
pub async fn gitrepo(context: &Context, key: &Key, turn: &mut Turn<'_>) -> Result<Found, ApiError> {
    let shard = &context.settings.shard;
    let is_ours = |meta: &ObjectMeta| shard.owns(meta);
    match context.watches.gitrepos.try_get(key) {
        Err(broken) if is_ours(&broken.metadata) => Ok(Found::Undecodable(broken)),
        Ok(Some(cached)) if shard.is(cached.shard.as_ref()) => {
            let arrival = || cached.arrival.as_deref().cloned();
            let stored = match turn.inherit(&cached.metadata).or_else(arrival) {
                Some(copy) => Some(copy),
                None => objects::get_lean::<GitRepo>(&context.client, key).await?,
            };
            let stored = stored.filter(|repo| is_ours(&repo.metadata));
            Ok(stored.map_or(Found::Nothing, |repo| Found::GitRepo(Box::new(repo))))
        }
        _ => Ok(Found::Nothing),
    }
}

/// The spec with its namespace's defaults, if its namespace's rules allow it.
pub fn admitted(context: &Context, repo: &GitRepo) -> Result<GitRepoSpec, Error> {
    let namespace = repo.metadata.namespace.text();
    let restrictions = readable(context.watches.restrictions.in_namespace(namespace))?;
    let policies = readable(context.watches.policies.in_namespace(namespace))?;
    let rules = Rules::new(
        restrictions.iter().map(Arc::as_ref).collect(),
        policies.iter().map(Arc::as_ref).collect(),
    );
    Ok(rules.admit(&repo.spec)?)
}

fn readable<K>(rules: Vec<Result<K, Arc<Undecodable>>>) -> Result<Vec<K>, Error> {
    rules
        .into_iter()
        .map(|rule| rule.map_err(Error::UndecodableRule))
        .collect()
}

/// The Secrets and shared settings that bear on one GitRepo.
#[derive(Default)]
pub struct Referenced {
    /// The one that `clientSecretName` names, or else the namespace's default.
    pub client: Option<Arc<Secret>>,
    /// The Helm Secret in force.
    pub helm: Option<Arc<Secret>>,
    pub hashes: SecretHashes,
    pub known_hosts: String,
    pub rancher_ca: Vec<u8>,
    /// Only the native builder asks; a Job looks for itself.
    pub has_default_oci_secret: bool,
}

/// Also arranges for a pass when any of them appears, changes or goes.
pub async fn referenced(context: &Context, repo: &GitRepo) -> Result<Referenced, Error> {
    let (key, spec) = (Key::of(repo), &repo.spec);
    let named_client = spec.client_secret_name.non_empty();
    let own = [
        named_client.or(Some(DEFAULT_CLIENT_SECRET)),
        spec.helm_secret_name.non_empty(),
        spec.helm_secret_name_for_paths.non_empty(),
        (context.native.is_some() && context.settings.job.oci_storage)
            .then_some(DEFAULT_OCI_SECRET),
    ];
    let own = own.map(|name| name.map(|name| key.sibling(name)));
    let ranchers = RANCHER_CA.map(|(name, _)| Key::new(RANCHER_NAMESPACE, name));
    context
        .watches
        .secrets
        .track(&key, own.iter().flatten().cloned().chain(ranchers));

    let [client, helm, helm_for_paths, oci] = own;
    let prefers_paths = helm_for_paths.is_some();
    let client = secret(context, client).await?;
    let helm = secret(context, helm).await?;
    let helm_for_paths = secret(context, helm_for_paths).await?;
    Ok(Referenced {
        hashes: SecretHashes {
            client: named_client.and(client.as_deref()).map(content_hash),
            helm: helm.as_deref().map(content_hash),
            helm_for_paths: helm_for_paths.as_deref().map(content_hash),
        },
        known_hosts: known_hosts(context, &key, client.as_deref()).await?,
        rancher_ca: rancher_ca(context).await?,
        has_default_oci_secret: secret(context, oci).await?.is_some(),
        helm: if prefers_paths { helm_for_paths } else { helm },
        client,
    })
}

async fn secret(context: &Context, key: Option<Key>) -> Result<Option<Arc<Secret>>, ApiError> {
    match key {
        Some(key) => context.watches.secrets.get(&key).await,
        None => Ok(None),
    }
}

/// The credential's own host keys, or else those for all of Fleet. They are never merged.
async fn known_hosts(
    context: &Context,
    gitrepo: &Key,
    client: Option<&Secret>,
) -> Result<String, ApiError> {
    const ENTRY: &str = "known_hosts";
    let shared = Key::new(&context.settings.namespace, "known-hosts");
    context.watches.config_maps.track(gitrepo, [shared.clone()]);

    if let Some(own) = client
        .and_then(|secret| text(secret, ENTRY))
        .filter(|own| !own.is_empty())
    {
        return Ok(own);
    }
    let config_map = context.watches.config_maps.get(&shared).await?;
    let hosts = config_map
        .as_ref()
        .and_then(|config_map| config_map.data.as_ref()?.get(ENTRY));
    Ok(hosts.cloned().unwrap_or_default())
}

async fn rancher_ca(context: &Context) -> Result<Vec<u8>, Error> {
    let mut pem = Vec::new();
    for (name, entry) in RANCHER_CA {
        let key = Key::new(RANCHER_NAMESPACE, name);
        let Some(secret) = context.watches.secrets.get(&key).await? else {
            continue;
        };
        let certificates =
            text(&secret, entry).ok_or(Error::NoCertificates { secret: key, entry })?;
        // Two certificates on one line are no certificate.
        if pem.last().is_some_and(|last| *last != b'\n') {
            pem.push(b'\n');
        }
        pem.extend(certificates.into_bytes());
    }
    Ok(pem)
}

/// Whether a Secret's entry says true. One made from a file often ends in a newline.
pub fn is_on(secret: &Secret, entry: &str) -> bool {
    text(secret, entry).is_some_and(|value| flags::boolean(value.trim()).unwrap_or(false))
}

/// A Secret's entry, if it has that key.
pub fn text(secret: &Secret, entry: &str) -> Option<String> {
    let bytes = &secret.data.as_ref()?.get(entry)?.0;
    Some(String::from_utf8_lossy(bytes).into_owned())
}
