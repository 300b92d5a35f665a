//! What is watched, how little of it is kept, and which changes start which pass.

mod job;
mod listing;

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use git_webhook::RepoUrl;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;
use kube::api::ObjectMeta;
use operator_core::controller::{Next, Queue};
use operator_core::objects::Kind;
use operator_core::process::Process;
use operator_core::references::References;
use operator_core::watch::{Cache, Change, Watch};
use operator_core::{Key, fingerprint};
use parking_lot::Mutex;

pub use self::job::JobSighting;
pub use self::listing::Listing;
use crate::api::{Bundle, GitRepoRestriction, Policy, READY, keys};
use crate::args::{Settings, Shard};
use crate::context::Queues;
use crate::plan::Phase;
use crate::rollout::{Deployment, Reports};

const BY_URL: &str = "url";
const BY_GITREPO: &str = "gitrepo";
/// A rollout changes many deployments in a burst, and this gathers them into one status write.
const ROLLOUT_DELAY: Duration = Duration::from_secs(3);
/// A build that is over this soon is never shown as `GitUpdating`, which saves two status writes.
const BUILD_DELAY: Duration = Duration::from_secs(1);
/// How many of other shards' deleted GitRepos are remembered, in case one returns in this shard.
const MOST_DEPARTED: usize = 1024;

/// For a pass that finds its [`Share`] incomplete.
pub const AFTER_RELIST: Next = Next::After(Duration::from_millis(250));

pub struct Watches {
    /// Those of every shard, since any replica may get any webhook.
    pub gitrepos: Cache<Listing>,
    pub restrictions: Cache<GitRepoRestriction>,
    pub policies: Cache<Policy>,
    pub secrets: References<Secret>,
    pub config_maps: References<ConfigMap>,
    pub share: Share,
}

/// What GitRepos lead to, less whatever belongs to those of other shards.
#[derive(Clone)]
pub struct Share {
    pub jobs: Cache<JobSighting>,
    bundles: Cache<Bundle>,
    deployments: Cache<Deployment>,
}

/// Turns changes of other kinds into passes of this shard's GitRepos.
#[derive(Clone)]
struct Router {
    gitrepos: Cache<Listing>,
    shard: Shard,
    queues: Queues,
}

impl Watches {
    pub fn start(process: &mut Process, settings: &Settings, queues: &Queues) -> Self {
        let share = Arc::<OnceLock<Share>>::default();
        let own = gitrepos(settings.shard.clone(), queues.clone(), Arc::clone(&share));
        let router = Router {
            gitrepos: process.watch(own),
            shard: settings.shard.clone(),
            queues: queues.clone(),
        };
        let share = share.get_or_init(|| Share {
            jobs: process.watch(jobs(router.clone())),
            bundles: process.watch(bundles(router.clone())),
            deployments: process.watch(deployments(router.clone())),
        });
        let waker = |queue: Queue| move |key| queue.add(key);
        Self {
            restrictions: process.watch(rules(router.clone())),
            policies: process.watch(rules(router.clone())),
            secrets: process.references(None, waker(queues.lifecycle.clone())),
            config_maps: process
                .references(Some(&settings.namespace), waker(queues.lifecycle.clone())),
            share: share.clone(),
            gitrepos: router.gitrepos,
        }
    }

    /// The GitRepos, of any shard, whose repository is `url` on any port.
    pub fn gitrepos_at(&self, url: &RepoUrl) -> Vec<Arc<Listing>> {
        self.gitrepos.find(BY_URL, &listing::address(url))
    }
}

impl Share {
    /// False for a moment after a GitRepo has changed shards.
    pub fn is_complete(&self) -> bool {
        self.bundles.is_complete() && self.deployments.is_complete()
    }

    /// Without those of an earlier GitRepo of the same name.
    pub fn jobs_of(&self, gitrepo: &ObjectMeta) -> Vec<Arc<JobSighting>> {
        let mut jobs = self.jobs.find(BY_GITREPO, &Key::from(gitrepo).to_string());
        jobs.retain(|job| job.gitrepo_uid == fingerprint(gitrepo.uid.as_ref()));
        jobs
    }

    pub fn bundles_of(&self, gitrepo: &Key) -> Vec<Arc<Bundle>> {
        self.bundles.find(BY_GITREPO, &gitrepo.to_string())
    }

    pub fn deployments_of(&self, gitrepo: &Key) -> Vec<Arc<Deployment>> {
        self.deployments.find(BY_GITREPO, &gitrepo.to_string())
    }

    /// The GitRepos for which `shard` started a Job that is still running.
    pub fn with_running_jobs(&self, shard: &Shard) -> Vec<Key> {
        let mut jobs = self.jobs.list();
        jobs.retain(|job| shard.is(job.shard.as_ref()) && job.phase == Phase::Running);
        jobs.iter().filter_map(|job| job_owner(job)).collect()
    }

    fn relist(&self) {
        self.jobs.relist();
        self.bundles.relist();
        self.deployments.relist();
    }
}

impl Router {
    /// `None` for a GitRepo that is not known.
    fn owns(&self, gitrepo: &Key) -> Option<bool> {
        Some(self.shard.is(self.gitrepos.get(gitrepo)?.shard.as_ref()))
    }

    /// Goes by the owner's shard. An object's own label stays as it was when its GitRepo moves.
    fn share_of<K: Kind>(&self, selector: &str, owner: fn(&K) -> Option<Key>) -> Watch<K> {
        let router = self.clone();
        Watch::all()
            .labels(selector)
            .after(&self.gitrepos)
            .retain(move |object| owner(object).is_some_and(|key| router.owns(&key) != Some(false)))
            .index(BY_GITREPO, move |object| terms(owner(object)))
    }

    fn sum_up<K: Kind>(&self, change: &Change<'_, K>, owner: fn(&K) -> Option<Key>) {
        let owners = change.versions().filter_map(owner);
        for key in owners.filter(|key| self.owns(key) == Some(true)) {
            self.queues.rollout.add_after(key, ROLLOUT_DELAY);
        }
    }
}

fn gitrepos(ours: Shard, queues: Queues, share: Arc<OnceLock<Share>>) -> Watch<Listing> {
    let watch = Watch::<Listing>::all().index(BY_URL, |repo| terms(repo.address.as_ref()));
    let own = ours.clone();
    let watch = watch.trim(move |repo| {
        if !own.is(repo.shard.as_ref()) {
            repo.arrival = None;
        }
    });
    let departed = Mutex::new(VecDeque::new());
    watch.on_change(move |change| {
        let is_ours = |repo: &Listing| ours.is(repo.shard.as_ref());
        let has_moved = match (change.old.map(is_ours), change.new.map(is_ours)) {
            (None | Some(false), Some(false)) => return,
            (Some(was), Some(is)) => was != is,
            (None, Some(true)) => departed.lock().contains(change.key),
            (Some(false), None) => {
                let mut departed = departed.lock();
                departed.truncate(MOST_DEPARTED - 1);
                departed.push_front(change.key.clone());
                false
            }
            // An undecodable GitRepo has no versions to judge by, so its pass does that.
            (None | Some(true), None) => false,
        };
        if has_moved && let Some(share) = share.get() {
            share.relist();
        }
        let is_edited = change.touches(|repo| &repo.intent);
        if is_edited || change.touches(|repo| &repo.progress) {
            queues.lifecycle.add(change.key.clone());
        }
        // There is nothing to sum up before the first report.
        if change.new.is_none_or(|repo| repo.job.is_none()) {
            return;
        }
        if is_edited {
            queues.rollout.add(change.key.clone());
        } else if change.touches(|repo| &repo.job) {
            queues.rollout.add_after(change.key.clone(), BUILD_DELAY);
        }
    })
}

fn jobs(router: Router) -> Watch<JobSighting> {
    let watch = router.share_of(keys::GENERATION, job_owner);
    watch.on_change(move |change| {
        if change.touches(|job| &job.phase)
            || change.touches(|job| &job.metadata.uid)
            || change.touches(|job| &job.metadata.deletion_timestamp)
        {
            // Also for a GitRepo that has gone: its pass frees the Job's slot.
            for owner in change.versions().filter_map(job_owner) {
                router.queues.lifecycle.add(owner);
            }
        }
    })
}

/// Older versions of Fleet lack Policy, and a kind that is absent restricts nothing.
fn rules<K: Kind>(router: Router) -> Watch<K> {
    Watch::all().optional().on_change(move |change| {
        let repos = router
            .gitrepos
            .in_namespace(&change.key.namespace)
            .into_iter()
            .flatten();
        for repo in repos.filter(|repo| router.shard.is(repo.shard.as_ref())) {
            router.queues.lifecycle.add(Key::of(&*repo));
            router.queues.rollout.add(Key::of(&*repo));
        }
    })
}

fn bundles(router: Router) -> Watch<Bundle> {
    // Small pages: until it is decoded, a Bundle holds all its files.
    let watch = router.share_of(keys::REPO_NAME, bundle_owner).page_size(20);
    let watch = watch.trim(|bundle| {
        let mut labels = std::mem::take(bundle.labels_mut());
        labels.retain(|label, _| label == keys::REPO_NAME);
        bundle.metadata = ObjectMeta {
            labels: Some(labels),
            ..identity(std::mem::take(&mut bundle.metadata))
        };
        if let Some(conditions) = bundle
            .status
            .as_mut()
            .and_then(|status| status.conditions.as_mut())
        {
            conditions.retain(|condition| condition.type_ == READY);
            conditions.shrink_to_fit();
        }
    });
    watch.on_change(move |change| {
        if change.touches(|bundle| &bundle.status) || change.touches(ResourceExt::labels) {
            router.sum_up(change, bundle_owner);
        }
    })
}

fn deployments(router: Router) -> Watch<Deployment> {
    let reports = Reports::default();
    router
        .share_of(keys::REPO_NAME, deployment_owner)
        .trim(move |deployment| reports.share(deployment))
        .on_change(move |change| {
            if change.touches(|deployment| &deployment.report)
                || change.touches(|deployment| &deployment.cluster)
            {
                router.sum_up(change, deployment_owner);
            }
        })
}

/// The metadata that says which object this is, in which version, and whether it is going.
pub fn identity(meta: ObjectMeta) -> ObjectMeta {
    ObjectMeta {
        namespace: meta.namespace,
        name: meta.name,
        uid: meta.uid,
        resource_version: meta.resource_version,
        deletion_timestamp: meta.deletion_timestamp,
        ..ObjectMeta::default()
    }
}

fn terms(term: Option<impl ToString>) -> Vec<String> {
    term.into_iter().map(|term| term.to_string()).collect()
}

fn job_owner(job: &JobSighting) -> Option<Key> {
    job.gitrepo.clone()
}

fn bundle_owner(bundle: &Bundle) -> Option<Key> {
    Some(Key::of(bundle).sibling(bundle.labels().get(keys::REPO_NAME)?))
}

fn deployment_owner(deployment: &Deployment) -> Option<Key> {
    deployment.report.gitrepo.clone()
}
