//! Reads what a GitRepo refers to.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;
use kube::api::ObjectMeta;
use operator_core::error::ApiError;
use operator_core::secrets::content_hash;
use operator_core::watch::Undecodable;
use operator_core::{Key, flags};

use crate::api::{GitRepo, SecretHashes, Text, keys};
use crate::args::{BundleBuilder, Settings};
use crate::credentials::{BadSecret, Credentials, DEFAULT_CLIENT_SECRET, text};
use crate::error::Error;
use crate::restrictions::Rules;
use crate::watches::{Referenced, Watches};

/// Where this Secret exists, Fleet stores the contents of Bundles in a registry.
const DEFAULT_OCI_SECRET: &str = "ocistorage";
/// If this ConfigMap exists, every GitRepo in its namespace needs signed commits.
const SIGNERS: &str = "git-signers";
const RANCHER_NAMESPACE: &str = "cattle-system";
/// The Secrets that hold Rancher's certificates, each with its key.
const RANCHER_CA: [(&str, &str); 2] = [
    ("tls-ca", "cacerts.pem"),
    ("tls-ca-additional", "ca-additional.pem"),
];

/// The GitRepoRestrictions and Policies of the GitRepo's namespace.
pub fn rules(watches: &Watches, gitrepo: &ObjectMeta) -> Result<Rules, Error> {
    let namespace = gitrepo.namespace.text();
    let restrictions = readable(watches.restrictions.in_namespace(namespace))?;
    let policies = readable(watches.policies.in_namespace(namespace))?;
    Ok(Rules::new(
        restrictions.iter().map(Arc::as_ref).collect(),
        policies.iter().map(Arc::as_ref).collect(),
    ))
}

fn readable<K>(rules: Vec<Result<K, Arc<Undecodable>>>) -> Result<Vec<K>, Error> {
    let rules = rules.into_iter();
    rules
        .map(|rule| rule.map_err(Error::UndecodableRule))
        .collect()
}

/// Reads the Secrets and ConfigMaps that a GitRepo uses, and arranges for a reconcile when any of
/// them is created, changed or deleted.
pub async fn credentials(
    referenced: &Referenced,
    settings: &Settings,
    repo: &GitRepo,
) -> Result<Credentials, Error> {
    let (key, spec) = (Key::of(repo), &repo.spec);
    let named_client = spec.client_secret_name.non_empty();
    let asks_for_oci = settings.bundle_builder == BundleBuilder::Native && settings.job.oci_storage;
    let own = [
        named_client.or(Some(DEFAULT_CLIENT_SECRET)),
        spec.helm_secret_name.non_empty(),
        spec.helm_secret_name_for_paths.non_empty(),
        asks_for_oci.then(|| {
            spec.oci_registry_secret
                .non_empty()
                .unwrap_or(DEFAULT_OCI_SECRET)
        }),
        annotated(repo, keys::COMMIT_STATUS).filter(|_| !referenced.is_for_person),
    ];
    let own = own.map(|name| name.map(|name| key.sibling(name)));
    let ranchers = RANCHER_CA.map(|(name, _)| Key::new(RANCHER_NAMESPACE, name));
    referenced
        .secrets
        .track(&key, own.iter().flatten().cloned().chain(ranchers));

    let known_hosts_map = Key::new(&settings.namespace, "known-hosts");
    let signer_maps = [Some(SIGNERS), annotated(repo, keys::SIGNERS)]
        .map(|name| name.map(|name| key.sibling(name)));
    referenced.config_maps.track(
        &key,
        signer_maps
            .into_iter()
            .flatten()
            .chain([known_hosts_map.clone()]),
    );

    let [client, helm, helm_for_paths, oci, commit_status] = own;
    let prefers_paths = helm_for_paths.is_some();
    let client = secret(referenced, client).await?;
    let helm = secret(referenced, helm).await?;
    let helm_for_paths = secret(referenced, helm_for_paths).await?;
    Ok(Credentials {
        hashes: SecretHashes {
            client: named_client.and(client.as_deref()).map(content_hash),
            helm: helm.as_deref().map(content_hash),
            helm_for_paths: helm_for_paths.as_deref().map(content_hash),
        },
        known_hosts: known_hosts(referenced, &known_hosts_map, client.as_deref()).await?,
        signers: signers(referenced, repo).await?,
        commit_status: secret(referenced, commit_status).await?,
        rancher_ca: rancher_ca(referenced).await?,
        oci: secret(referenced, oci).await?,
        helm: if prefers_paths { helm_for_paths } else { helm },
        client,
    })
}

/// The name that an annotation gives, if an object could have it.
fn annotated<'a>(repo: &'a GitRepo, annotation: &str) -> Option<&'a str> {
    let name = repo.annotations().get(annotation)?;
    flags::dns_subdomain(name).is_ok().then_some(name)
}

/// The namespace's ConfigMap of signers if there is one, and the GitRepo's own even if it is
/// missing.
async fn signers(
    referenced: &Referenced,
    repo: &GitRepo,
) -> Result<Vec<(String, Option<Arc<ConfigMap>>)>, ApiError> {
    let get = async |name| {
        referenced
            .config_maps
            .get(&Key::of(repo).sibling(name))
            .await
    };
    let mut all = Vec::from_iter(
        get(SIGNERS)
            .await?
            .map(|found| (SIGNERS.to_owned(), Some(found))),
    );
    if let Some(written) = repo.annotations().get(keys::SIGNERS) {
        let found = match annotated(repo, keys::SIGNERS) {
            Some(name) => get(name).await?,
            None => None,
        };
        all.push((written.clone(), found));
    }
    Ok(all)
}

async fn secret(
    referenced: &Referenced,
    key: Option<Key>,
) -> Result<Option<Arc<Secret>>, ApiError> {
    match key {
        Some(key) => referenced.secrets.get(&key).await,
        None => Ok(None),
    }
}

/// The credential's own host keys, or else those for all of Fleet. They are never merged.
async fn known_hosts(
    referenced: &Referenced,
    shared: &Key,
    client: Option<&Secret>,
) -> Result<String, ApiError> {
    const ENTRY: &str = "known_hosts";
    let own = client.and_then(|secret| text(secret, ENTRY));
    if let Some(own) = own.filter(|own| !own.is_empty()) {
        return Ok(own);
    }
    let config_map = referenced.shared(&referenced.config_maps, shared).await?;
    let hosts = config_map
        .as_ref()
        .and_then(|config_map| config_map.data.as_ref()?.get(ENTRY));
    Ok(hosts.cloned().unwrap_or_default())
}

async fn rancher_ca(referenced: &Referenced) -> Result<Vec<u8>, Error> {
    let mut pem = Vec::new();
    for (name, entry) in RANCHER_CA {
        let key = Key::new(RANCHER_NAMESPACE, name);
        let Some(secret) = referenced.shared(&referenced.secrets, &key).await? else {
            continue;
        };
        let certificates =
            text(&secret, entry).ok_or(BadSecret::NoCertificates { secret: key, entry })?;
        // PEM is invalid if one certificate starts on the last line of another.
        if pem.last().is_some_and(|last| *last != b'\n') {
            pem.push(b'\n');
        }
        pem.extend(certificates.into_bytes());
    }
    Ok(pem)
}
