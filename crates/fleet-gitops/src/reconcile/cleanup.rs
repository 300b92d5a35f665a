//! Deletes what must be gone before a GitRepo's finalizer is removed. The garbage collector takes
//! the rest.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Namespace;
use kube::api::{ListParams, ObjectMeta, PartialObjectMeta, PartialObjectMetaExt};
use kube::{Api, Client, Resource};
use operator_core::controller::Next;
use operator_core::error::ApiError;
use operator_core::events::Event;
use operator_core::objects::Kind;
use operator_core::ownership::{self, Claim};
use operator_core::{Key, objects};

use super::apply::{bundles, inventory};
use super::validate::doomed_namespace;
use crate::api::{Bundle, GitRepo, GitRepoSpec, ImageScan, Record, Text, keys};
use crate::context::Context;
use crate::error::Error;

const RECHECK: Next = Next::After(Duration::from_secs(2));

/// `admitted` is the spec, if it can be read and is allowed.
#[tracing::instrument(name = "clean up", skip_all)]
pub async fn run(
    context: &Context,
    gitrepo: &ObjectMeta,
    admitted: Option<&GitRepoSpec>,
) -> Result<Next, Error> {
    let (key, client, jobs) = (Key::from(gitrepo), &context.client, &context.builder.jobs);

    // A Job that is still running would write its Bundles back.
    let runs = jobs
        .observe(gitrepo, BTreeSet::new(), &Record::default())
        .await?;
    for run in &runs {
        jobs.delete(gitrepo, run).await?;
    }
    if !runs.is_empty() || are_all_going(&context.watches.children.bundles_of(&key)) {
        return Ok(RECHECK);
    }
    let own = inventory::bundles(client, &key)
        .await?
        .into_values()
        .collect();
    if delete_all::<Bundle>(client, own, bundles::claim(&key)).await? {
        return Ok(RECHECK);
    }
    if context.settings.job.image_scan {
        // These ImageScans name the GitRepo in their spec, and a Bundle or the GitRepo owns them.
        let claim = Claim::AnyOf(&[
            Claim::Named,
            Claim::OwnedByKind("Bundle"),
            Claim::OwnedByKind("GitRepo"),
        ]);
        if delete_all::<ImageScan>(client, image_scans(client, &key).await?, claim).await? {
            return Ok(RECHECK);
        }
    }

    let system_namespace = &context.settings.namespace;
    if let Some(name) = admitted.and_then(|spec| doomed_namespace(spec, system_namespace))
        && let Some(why) = delete_namespace(client, name, &key).await?
    {
        let note = format!("the Namespace {name} stays, because {why}");
        let regarding: PartialObjectMeta<GitRepo> = gitrepo.clone().into_request_partial();
        let event = Event::warning("NamespaceKept", note).action("DeleteNamespace");
        context
            .events
            .publish_once(&regarding.object_ref(&()), event)
            .await;
    }
    Ok(Next::Wait)
}

/// Another controller's finalizer can hold a Bundle for long, and listing it again gains nothing.
fn are_all_going(bundles: &[Arc<Bundle>]) -> bool {
    let is_going = |bundle: &Arc<Bundle>| bundle.metadata.deletion_timestamp.is_some();
    !bundles.is_empty() && bundles.iter().all(is_going)
}

/// Returns whether there was anything to wait for.
async fn delete_all<K: Kind>(
    client: &Client,
    mut objects: Vec<ObjectMeta>,
    claim: Claim<'_>,
) -> Result<bool, ApiError> {
    objects.retain(|meta| claim.permits(meta));
    for meta in &objects {
        ownership::delete::<K>(client, meta, claim).await?;
    }
    Ok(!objects.is_empty())
}

async fn image_scans(client: &Client, gitrepo: &Key) -> Result<Vec<ObjectMeta>, ApiError> {
    let api = Api::<ImageScan>::namespaced(client.clone(), &gitrepo.namespace);
    let scans = api.list(&ListParams::default()).await;
    let scans =
        scans.map_err(|error| ApiError::new(format!("list the ImageScans of {gitrepo}"), error))?;
    let own = scans
        .into_iter()
        .filter(|scan| scan.spec.gitrepo_name.text() == gitrepo.name);
    Ok(own.map(|scan| scan.metadata).collect())
}

/// Returns why the namespace stays, if it does. It usually exists only on other clusters, so its
/// absence is no fault.
async fn delete_namespace(
    client: &Client,
    name: &str,
    gitrepo: &Key,
) -> Result<Option<String>, ApiError> {
    let (annotation, value) = (keys::DELETABLE_BY, gitrepo.to_string());
    let consent = format!("the annotation {annotation}={value}");
    let claim = Claim::Consent(annotation, &value);
    match objects::get::<Namespace>(client, &Key::new("", name)).await {
        Ok(None) => Ok(None),
        Ok(Some(namespace)) if claim.permits(&namespace.metadata) => {
            ownership::delete::<Namespace>(client, &namespace.metadata, claim).await?;
            Ok(None)
        }
        Ok(Some(namespace)) if claim.covers(&namespace.metadata) => {
            Ok(Some("another controller owns it".into()))
        }
        Ok(Some(_)) => Ok(Some(format!("it lacks {consent}"))),
        // The role in Fleet's own chart may not read Namespaces, which must not block the deletion.
        Err(error) if error.is_forbidden() => Ok(Some(format!(
            "the operator may not read it, to look for {consent}"
        ))),
        Err(error) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_ordinary_namespace_is_deleted_and_only_on_request() {
        let spec = |name: &str| GitRepoSpec {
            target_namespace: Some(name.into()),
            delete_namespace: true,
            ..GitRepoSpec::default()
        };
        assert_eq!(doomed_namespace(&spec("shop"), "system"), Some("shop"));
        for name in [
            "",
            "default",
            "fleet-local",
            "kube-public",
            "system",
            "shop/secrets/token",
            "Shop",
        ] {
            assert_eq!(doomed_namespace(&spec(name), "system"), None, "{name}");
        }
        assert_eq!(
            doomed_namespace(
                &GitRepoSpec {
                    keep_resources: true,
                    ..spec("shop")
                },
                "system"
            ),
            None
        );
        assert_eq!(
            doomed_namespace(
                &GitRepoSpec {
                    delete_namespace: false,
                    ..spec("shop")
                },
                "system"
            ),
            None
        );
    }
}
