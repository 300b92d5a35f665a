//! The caches of Jobs, Bundles, values Secrets and BundleDeployments, without those of other
//! shards' GitRepos.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, PartialObjectMeta};
use kube::{Resource, ResourceExt};
use operator_core::objects::Kind;
use operator_core::process::Process;
use operator_core::watch::{Cache, Change, Watch};
use operator_core::{Key, fingerprint};

use super::job::CachedJob;
use super::router::{Router, terms};
use crate::api::{Bundle, READY, Shard, identity, keys};
use crate::rollout::{Deployment, Reports};

const BY_GITREPO: &str = "gitrepo";

/// A values Secret, whose data is never downloaded.
pub type Values = PartialObjectMeta<Secret>;

#[derive(Clone)]
pub struct Children {
    pub jobs: Cache<CachedJob>,
    bundles: Cache<Bundle>,
    values: Cache<Values>,
    deployments: Cache<Deployment>,
}

impl Children {
    pub(super) fn watch(process: &mut Process, router: &Router) -> Self {
        Self {
            jobs: process.watch(jobs(router.clone())),
            bundles: process.watch(bundles(router.clone())),
            values: process.watch(values(router.clone())),
            deployments: process.watch(deployments(router.clone())),
        }
    }

    /// False for a moment after a GitRepo has changed shards.
    pub fn is_complete(&self) -> bool {
        self.jobs.is_complete()
            && self.bundles.is_complete()
            && self.values.is_complete()
            && self.deployments.is_complete()
    }

    /// The GitRepo's Jobs, without those of an earlier GitRepo of the same name.
    pub fn jobs_of(&self, gitrepo: &ObjectMeta) -> Vec<Arc<CachedJob>> {
        let mut jobs = self.jobs.find(BY_GITREPO, &Key::from(gitrepo).to_string());
        jobs.retain(|job| job.gitrepo_uid == fingerprint(gitrepo.uid.as_ref()));
        jobs
    }

    pub fn bundles_of(&self, gitrepo: &Key) -> Vec<Arc<Bundle>> {
        self.bundles.find(BY_GITREPO, &gitrepo.to_string())
    }

    pub fn values_of(&self, gitrepo: &Key) -> Vec<Arc<Values>> {
        self.values.find(BY_GITREPO, &gitrepo.to_string())
    }

    pub fn deployments_of(&self, gitrepo: &Key) -> Vec<Arc<Deployment>> {
        self.deployments.find(BY_GITREPO, &gitrepo.to_string())
    }

    /// The GitRepos for which `shard` started a Job that is still running.
    pub fn with_running_jobs(&self, shard: &Shard) -> Vec<Key> {
        let mut jobs = self.jobs.list();
        jobs.retain(|job| shard.is(job.shard.as_ref()) && !job.has_ended);
        jobs.iter().filter_map(|job| job.gitrepo.clone()).collect()
    }

    pub(super) fn relist(&self) {
        self.jobs.relist();
        self.bundles.relist();
        self.values.relist();
        self.deployments.relist();
    }
}

/// Filters by the GitRepo's shard and not by the object's own label, because after a GitRepo moves,
/// its objects keep the old label until the next build.
fn of_this_shard<K: Kind>(
    router: &Router,
    selector: &str,
    owner: fn(&K) -> Option<Key>,
) -> Watch<K> {
    let filter = router.clone();
    Watch::all()
        .labels(selector)
        .after(&router.gitrepos)
        .retain(move |object| owner(object).is_some_and(|key| filter.owns(&key) != Some(false)))
        .index(BY_GITREPO, move |object| terms(owner(object)))
}

fn jobs(router: Router) -> Watch<CachedJob> {
    let owner: fn(&CachedJob) -> _ = |job| job.gitrepo.clone();
    of_this_shard(&router, keys::GENERATION, owner).on_change(move |change| {
        if change.touches(|job| &job.has_ended)
            || change.touches(|job| &job.metadata.uid)
            || change.touches(|job| &job.metadata.deletion_timestamp)
        {
            // Also for a GitRepo that has gone: its reconcile frees the Job's slot.
            for key in change.versions().filter_map(owner) {
                router.queue.add(key);
            }
        }
    })
}

fn bundles(router: Router) -> Watch<Bundle> {
    // Small pages: until it is decoded, a Bundle holds all its files.
    let watch = of_this_shard::<Bundle>(&router, keys::REPO_NAME, labelled_owner).page_size(20);
    let watch = watch.trim(|bundle| {
        trim(&mut bundle.metadata);
        let status = bundle.status.as_mut();
        if let Some(conditions) = status.and_then(|status| status.conditions.as_mut()) {
            conditions.retain(|condition| condition.type_ == READY);
            conditions.shrink_to_fit();
        }
    });
    watch.on_change(move |change| {
        wake_if_lost(&router, change);
        if change.touches(|bundle| &bundle.status)
            || change.touches(ResourceExt::labels)
            || change.touches(|bundle| &bundle.metadata.deletion_timestamp)
        {
            router.wake_soon(change.versions().filter_map(labelled_owner));
        }
    })
}

fn values(router: Router) -> Watch<Values> {
    of_this_shard::<Values>(&router, keys::REPO_NAME, labelled_owner)
        .fields(&format!(
            "type={}",
            fleet_bundle::Bundle::VALUES_SECRET_TYPE
        ))
        .trim(|values| trim(&mut values.metadata))
        .on_change(move |change| {
            wake_if_lost(&router, change);
            if change.touches(ResourceExt::labels) {
                router.wake_soon(change.versions().filter_map(labelled_owner));
            }
        })
}

fn deployments(router: Router) -> Watch<Deployment> {
    let owner: fn(&Deployment) -> _ = |deployment| deployment.report.gitrepo.clone();
    let reports = Reports::default();
    of_this_shard(&router, keys::REPO_NAME, owner)
        .trim(move |deployment| reports.share(deployment))
        .on_change(move |change| {
            if change.touches(|deployment| &deployment.report)
                || change.touches(|deployment| &deployment.cluster)
            {
                router.wake_soon(change.versions().filter_map(owner));
            } else if let Some((old, new)) = change.old.zip(change.new) {
                new.seen_at.keep(&old.seen_at);
            }
        })
}

/// Reconciles at once when an object is deleted, because a workload may be down until it is
/// restored. Other changes wait for `ROLLOUT_DELAY`.
fn wake_if_lost<K: Kind>(router: &Router, change: &Change<'_, K>) {
    let lost = change.old.filter(|_| change.new.is_none());
    if let Some(key) = lost.and_then(labelled_owner) {
        router.wake(key);
    }
}

fn trim(meta: &mut ObjectMeta) {
    let only = |map: &mut Option<std::collections::BTreeMap<String, _>>, kept: [&str; 2]| {
        let mut map = map.take()?;
        map.retain(|key, _| kept.contains(&key.as_str()));
        Some(map).filter(|map| !map.is_empty())
    };
    *meta = ObjectMeta {
        labels: only(&mut meta.labels, [keys::REPO_NAME, keys::BUILT_COMMIT]),
        annotations: only(
            &mut meta.annotations,
            [keys::TOOK_OVER_AT, keys::REDEPLOYED_AT],
        ),
        generation: meta.generation,
        ..identity(std::mem::take(meta))
    };
}

fn labelled_owner<K: Resource>(object: &K) -> Option<Key> {
    Some(Key::from(object.meta()).sibling(object.labels().get(keys::REPO_NAME)?))
}
