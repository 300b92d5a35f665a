//! The writes to a GitRepo itself, other than its status. Each is conditional on the version that
//! was read.

use kube::{Client, ResourceExt};
use operator_core::error::ApiError;
use operator_core::{Key, finalizers, objects};
use serde_json::{Map, Value, json};
use tracing::{Instrument, info_span};

use crate::api::{GitRepo, GitRepoSpec, SecretHashes, Text, keys};
use crate::error::Error;
use crate::reconcile::findings::Findings;

/// Writes the namespace's defaults into the spec, and removes the label with a person's name that
/// older Rancher versions left behind.
pub async fn adopt(
    client: &Client,
    repo: &mut GitRepo,
    admitted: &GitRepoSpec,
) -> Result<(), ApiError> {
    if *admitted == repo.spec && !repo.labels().contains_key(keys::CREATED_BY_DISPLAY_NAME) {
        return Ok(());
    }
    let mut patch = json!({"metadata": {"labels": {keys::CREATED_BY_DISPLAY_NAME: null}}});
    for (field, value) in [
        ("serviceAccount", &admitted.service_account),
        ("clientSecretName", &admitted.client_secret_name),
    ] {
        if let Some(value) = value.non_empty() {
            patch["spec"][field] = value.into();
        }
    }
    merge(client, repo, patch)
        .instrument(info_span!("adopt"))
        .await
}

pub async fn add_finalizer(client: &Client, repo: &mut GitRepo) -> Result<(), ApiError> {
    if finalizers::has(&repo.metadata, keys::FINALIZER) {
        return Ok(());
    }
    let patch = finalizers::patch_to_add(&repo.metadata, keys::FINALIZER);
    merge(client, repo, patch).await
}

/// Updates the annotations that hold the Secrets' hashes. A Helm Secret's new hash is recorded only
/// once a build has it, because the difference is what triggers that build.
pub async fn annotate(
    client: &Client,
    repo: &mut GitRepo,
    findings: &Findings,
) -> Result<(), Error> {
    let Some(current) = findings.secrets.clone().filter(|_| !findings.awaits_answer) else {
        return Ok(());
    };
    let recorded = SecretHashes::from_annotations(repo.annotations());
    let progress = findings
        .progress
        .as_ref()
        .filter(|progress| progress.is_durable);
    let of_build = progress.and_then(|progress| progress.trigger.as_ref());
    let built = of_build
        .map_or(&recorded, |trigger| &trigger.secrets)
        .clone();
    let hashes = SecretHashes {
        client: current.client,
        helm: current.helm.and(built.helm),
        helm_for_paths: current.helm_for_paths.and(built.helm_for_paths),
    };
    if hashes != recorded {
        let annotations = hashes
            .annotations()
            .map(|(key, hash)| (key.to_owned(), json!(hash)));
        let patch = json!({"metadata": {"annotations": Map::from_iter(annotations)}});
        merge(client, repo, patch).await?;
    }
    Ok(())
}

/// Patches the GitRepo. `repo` keeps the status that was read, because the response is decoded
/// without the rollout fields.
async fn merge(client: &Client, repo: &mut GitRepo, mut patch: Value) -> Result<(), ApiError> {
    patch["metadata"]["resourceVersion"] = json!(repo.metadata.resource_version);
    let stored: GitRepo = objects::merge(client, &Key::of(repo), &patch).await?;
    (repo.metadata, repo.spec) = (stored.metadata, stored.spec);
    Ok(())
}
