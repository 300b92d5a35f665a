//! What must go before a deleted GitRepo may. The garbage collector takes the rest.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Namespace;
use kube::Api;
use kube::api::{DeleteParams, ListParams, ObjectMeta, VersionMatch};
use operator_core::controller::Next;
use operator_core::error::ApiError;
use operator_core::objects::Kind;
use operator_core::{Key, finalizers, flags, objects};

use crate::api::{Bundle, GitRepo, GitRepoSpec, ImageScan, Text, keys};
use crate::context::Context;
use crate::error::Error;
use crate::{jobs, names};

const RECHECK: Next = Next::After(Duration::from_secs(2));
const PROTECTED_NAMESPACES: [&str; 5] = [
    "default",
    "fleet-local",
    "fleet-default",
    "cattle-fleet-system",
    "cattle-fleet-clusters-system",
];

/// `admitted` is the spec, if it can be read and is allowed.
#[tracing::instrument(name = "clean up", skip_all)]
pub async fn run(
    context: &Context,
    gitrepo: &ObjectMeta,
    admitted: Option<&GitRepoSpec>,
) -> Result<Next, Error> {
    let key = Key::from(gitrepo);
    context.forget(&key);
    if !finalizers::has(gitrepo, keys::FINALIZER) {
        return Ok(Next::Wait);
    }

    // A Job that is still running would write its Bundles back.
    let jobs = jobs::owned(context, gitrepo, BTreeSet::new()).await?;
    for job in jobs
        .iter()
        .filter(|job| job.metadata.deletion_timestamp.is_none())
    {
        jobs::delete(context, &job.metadata, &jobs::phase(job)).await?;
    }
    if !jobs.is_empty()
        || only_waits_for_bundles(context, &key)
        || delete_all::<Bundle>(context, bundles(context, &key, None).await?).await?
    {
        return Ok(RECHECK);
    }
    if context.settings.job.image_scan
        && delete_all::<ImageScan>(context, image_scans(context, &key).await?).await?
    {
        return Ok(RECHECK);
    }
    if let Some(namespace) =
        admitted.and_then(|spec| doomed_namespace(spec, &context.settings.namespace))
    {
        delete_namespace(context, namespace).await?;
    }
    finalizers::remove::<GitRepo>(&context.client, gitrepo, keys::FINALIZER).await?;
    Ok(Next::Wait)
}

/// Another controller's finalizer can hold a Bundle for long, and listing it again gains nothing.
fn only_waits_for_bundles(context: &Context, gitrepo: &Key) -> bool {
    let bundles = context.watches.share.bundles_of(gitrepo);
    let is_going = |bundle: &Arc<Bundle>| bundle.metadata.deletion_timestamp.is_some();
    !bundles.is_empty() && bundles.iter().all(is_going)
}

/// Returns whether there was anything to wait for.
async fn delete_all<K: Kind>(
    context: &Context,
    objects: Vec<ObjectMeta>,
) -> Result<bool, ApiError> {
    for meta in objects
        .iter()
        .filter(|meta| meta.deletion_timestamp.is_none())
    {
        objects::delete::<K>(&context.client, meta).await?;
    }
    Ok(!objects.is_empty())
}

/// Listed afresh, because a Bundle that the cache has yet to see would stay deployed for ever.
///
/// Given the version of a Bundle that was just written, the API server can answer from memory.
pub async fn bundles(
    context: &Context,
    gitrepo: &Key,
    since: Option<&str>,
) -> Result<Vec<ObjectMeta>, ApiError> {
    // No Bundle can have so long a label, and the API server would refuse the selector.
    if gitrepo.name.len() > names::MAX_LEN {
        return Ok(Vec::new());
    }
    let mut params = ListParams::default().labels(&format!("{}={}", keys::REPO_NAME, gitrepo.name));
    if let Some(version) = since {
        params = params.at(version).matching(VersionMatch::NotOlderThan);
    }
    let bundles = Api::<Bundle>::namespaced(context.client.clone(), &gitrepo.namespace)
        .list_metadata(&params)
        .await;
    let bundles =
        bundles.map_err(|error| ApiError::new(format!("list the Bundles of {gitrepo}"), error))?;
    Ok(bundles.into_iter().map(|bundle| bundle.metadata).collect())
}

async fn image_scans(context: &Context, gitrepo: &Key) -> Result<Vec<ObjectMeta>, ApiError> {
    let api = Api::<ImageScan>::namespaced(context.client.clone(), &gitrepo.namespace);
    let scans = api.list(&ListParams::default()).await;
    let scans =
        scans.map_err(|error| ApiError::new(format!("list the ImageScans of {gitrepo}"), error))?;
    let own = scans
        .into_iter()
        .filter(|scan| scan.spec.gitrepo_name.text() == gitrepo.name);
    Ok(own.map(|scan| scan.metadata).collect())
}

fn doomed_namespace<'a>(spec: &'a GitRepoSpec, system_namespace: &str) -> Option<&'a str> {
    let name = spec.target_namespace.non_empty()?;
    // The name goes into a URL, and one with a slash in it would address some other object.
    let is_valid = flags::dns_label(name).is_ok();
    let is_protected = PROTECTED_NAMESPACES.contains(&name)
        || name.starts_with("kube-")
        || name == system_namespace;
    (spec.delete_namespace && !spec.keep_resources && is_valid && !is_protected).then_some(name)
}

/// The namespace usually exists only on other clusters, so its absence is no fault.
async fn delete_namespace(context: &Context, name: &str) -> Result<(), ApiError> {
    let deleted = Api::<Namespace>::all(context.client.clone())
        .delete(name, &DeleteParams::default())
        .await;
    match deleted.map_err(|error| ApiError::new(format!("delete Namespace {name}"), error)) {
        Err(error) if !error.is_not_found() && !error.is_conflict() => Err(error),
        _ => Ok(()),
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
