//! What is watched, how little of it is kept, and which changes start which pass.

use std::sync::Arc;
use std::time::Duration;

use git_webhook::RepoUrl;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;
use kube::api::ObjectMeta;
use operator_core::Key;
use operator_core::controller::Queue;
use operator_core::objects::Kind;
use operator_core::process::Process;
use operator_core::references::References;
use operator_core::watch::{Cache, Change, Watch};

use crate::api::{
    Bundle, BundleDeployment, GitRepo, GitRepoRestriction, GitRepoSpec, GitRepoStatus, Policy,
    READY, keys,
};
use crate::args::{Settings, Shard};
use crate::context::Queues;
use crate::jobs;
use crate::plan::Phase;

const BY_URL: &str = "url";
const BY_GITREPO: &str = "gitrepo";
/// A rollout changes many deployments in a burst, and this gathers them into one status write.
const ROLLOUT_DELAY: Duration = Duration::from_secs(3);

pub struct Watches {
    /// Those of every shard, since any replica may get any webhook.
    pub gitrepos: Cache<GitRepo>,
    pub jobs: Cache<Job>,
    pub restrictions: Cache<GitRepoRestriction>,
    pub policies: Cache<Policy>,
    pub secrets: References<Secret>,
    pub config_maps: References<ConfigMap>,
    bundles: Cache<Bundle>,
    deployments: Cache<BundleDeployment>,
}

/// Turns changes of other kinds into passes of this shard's GitRepos.
#[derive(Clone)]
struct Router {
    gitrepos: Cache<GitRepo>,
    shard: Shard,
    queues: Queues,
}

impl Watches {
    pub fn start(process: &mut Process, settings: &Settings, queues: &Queues) -> Self {
        let gitrepos = process.watch(gitrepos(settings.shard.clone(), queues.clone()));
        let router = Router {
            gitrepos: gitrepos.clone(),
            shard: settings.shard.clone(),
            queues: queues.clone(),
        };
        let waker = |queue: Queue| move |key| queue.add(key);
        Self {
            gitrepos,
            jobs: process.watch(jobs(router.clone())),
            restrictions: process.watch(rules(router.clone())),
            policies: process.watch(rules(router.clone())),
            secrets: process.references(None, waker(queues.lifecycle.clone())),
            config_maps: process
                .references(Some(&settings.namespace), waker(queues.lifecycle.clone())),
            bundles: process.watch(bundles(router.clone())),
            deployments: process.watch(deployments(router)),
        }
    }

    /// The GitRepos, of any shard, whose repository is `url` on any port.
    pub fn gitrepos_at(&self, url: &RepoUrl) -> Vec<Arc<GitRepo>> {
        self.gitrepos.find(BY_URL, url.without_port().as_key())
    }

    pub fn jobs_of(&self, gitrepo: &Key) -> Vec<Arc<Job>> {
        self.jobs.find(BY_GITREPO, &gitrepo.to_string())
    }

    pub fn bundles_of(&self, gitrepo: &Key) -> Vec<Arc<Bundle>> {
        self.bundles.find(BY_GITREPO, &gitrepo.to_string())
    }

    pub fn deployments_of(&self, gitrepo: &Key) -> Vec<Arc<BundleDeployment>> {
        self.deployments.find(BY_GITREPO, &gitrepo.to_string())
    }

    /// The GitRepos for which `shard` started a Job that is still running.
    pub fn with_running_jobs(&self, shard: &Shard) -> Vec<Key> {
        let mut jobs = self.jobs.list();
        jobs.retain(|job| shard.owns(&job.metadata) && jobs::phase(job) == Phase::Running);
        jobs.iter().filter_map(|job| job_owner(job)).collect()
    }
}

impl Router {
    fn owns(&self, gitrepo: &Key) -> bool {
        self.gitrepos
            .get(gitrepo)
            .is_some_and(|repo| self.shard.owns(&repo.metadata))
    }

    fn sum_up<K: Kind>(&self, change: &Change<'_, K>, owner: fn(&K) -> Option<Key>) {
        for key in change
            .versions()
            .filter_map(owner)
            .filter(|key| self.owns(key))
        {
            self.queues.rollout.add_after(key, ROLLOUT_DELAY);
        }
    }
}

fn gitrepos(shard: Shard, queues: Queues) -> Watch<GitRepo> {
    let watch = Watch::all().page_size(100).trim(trim_gitrepo);
    let watch = watch.index(BY_URL, |repo| terms(address(repo)));
    watch.on_change(move |change| {
        // An undecodable GitRepo has no versions to judge by, so its pass does that.
        let is_foreign = |repo: &GitRepo| !shard.owns(&repo.metadata);
        if change.new.is_some_and(is_foreign) && change.old.is_none_or(is_foreign) {
            return;
        }
        let is_edited = change.is_of_intent() || change.touches(ResourceExt::labels);
        let status = |repo: Option<&GitRepo>| {
            repo.and_then(|repo| repo.status.clone())
                .unwrap_or_default()
        };
        let (old, new) = (status(change.old), status(change.new));

        if is_edited || change.touches(ResourceExt::annotations) || old != new {
            queues.lifecycle.add(change.key.clone());
        }
        if is_edited || old.git_job_status != new.git_job_status {
            queues.rollout.add(change.key.clone());
        }
    })
}

/// Keeps what a webhook is matched by, and the parts of the status whose change calls for a pass.
fn trim_gitrepo(repo: &mut GitRepo) {
    let spec = std::mem::take(&mut repo.spec);
    repo.spec = GitRepoSpec {
        repo: spec.repo,
        branch: spec.branch,
        revision: spec.revision,
        webhook_secret: spec.webhook_secret,
        polling_interval: spec.polling_interval,
        ..GitRepoSpec::default()
    };
    repo.status = repo.status.take().map(|status| GitRepoStatus {
        commit: status.commit,
        observed_generation: status.observed_generation,
        git_job_status: status.git_job_status,
        polling_commit: status.polling_commit,
        webhook_commit: status.webhook_commit,
        last_webhook_time: status.last_webhook_time,
        ..GitRepoStatus::default()
    });
}

fn jobs(router: Router) -> Watch<Job> {
    let watch = Watch::<Job>::all().labels(keys::GENERATION).page_size(100);
    let watch = watch
        .trim(|job| job.spec = None)
        .index(BY_GITREPO, |job| terms(job_owner(job)));
    watch.on_change(move |change| {
        let progress = |job: &Job| {
            (
                job.uid(),
                job.metadata.deletion_timestamp.is_some(),
                jobs::phase(job),
            )
        };
        if change.old.map(progress) == change.new.map(progress) {
            return;
        }
        for job in change.versions() {
            let is_ours = |owner: &Key| router.shard.owns(&job.metadata) || router.owns(owner);
            if let Some(owner) = job_owner(job).filter(is_ours) {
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
        for repo in repos.filter(|repo| router.shard.owns(&repo.metadata)) {
            router.queues.lifecycle.add(Key::of(&*repo));
            router.queues.rollout.add(Key::of(&*repo));
        }
    })
}

fn bundles(router: Router) -> Watch<Bundle> {
    // Small pages: until it is decoded, a Bundle holds all its files.
    let watch = Watch::<Bundle>::all().labels(keys::REPO_NAME).page_size(20);
    let watch = watch.trim(|bundle| {
        trim_metadata(&mut bundle.metadata, &[keys::REPO_NAME]);
        if let Some(conditions) = bundle
            .status
            .as_mut()
            .and_then(|status| status.conditions.as_mut())
        {
            conditions.retain(|condition| condition.type_ == READY);
        }
    });
    watch
        .index(BY_GITREPO, |bundle| terms(bundle_owner(bundle)))
        .on_change(move |change| {
            if change.touches(|bundle| &bundle.status) || change.touches(ResourceExt::labels) {
                router.sum_up(change, bundle_owner);
            }
        })
}

fn deployments(router: Router) -> Watch<BundleDeployment> {
    let watch = Watch::<BundleDeployment>::all()
        .labels(keys::REPO_NAME)
        .page_size(100);
    let watch = watch.trim(|deployment| {
        let labels = [
            keys::REPO_NAME,
            keys::BUNDLE_NAMESPACE,
            keys::CLUSTER,
            keys::CLUSTER_NAMESPACE,
        ];
        trim_metadata(&mut deployment.metadata, &labels);
        if let Some(conditions) = deployment
            .status
            .as_mut()
            .and_then(|status| status.conditions.as_mut())
        {
            conditions.retain(|condition| condition.is_false() || !condition.message.is_empty());
            conditions.shrink_to_fit();
        }
    });
    watch
        .index(BY_GITREPO, |deployment| terms(deployment_owner(deployment)))
        .on_change(move |change| {
            if change.touches(|deployment| &deployment.spec)
                || change.touches(|deployment| &deployment.status)
                || change.touches(ResourceExt::labels)
            {
                router.sum_up(change, deployment_owner);
            }
        })
}

fn trim_metadata(meta: &mut ObjectMeta, labels: &[&str]) {
    meta.labels
        .get_or_insert_default()
        .retain(|label, _| labels.contains(&label.as_str()));
    meta.annotations = None;
    meta.owner_references = None;
    meta.finalizers = None;
}

fn terms(term: Option<impl ToString>) -> Vec<String> {
    term.into_iter().map(|term| term.to_string()).collect()
}

fn address(repo: &GitRepo) -> Option<String> {
    Some(
        RepoUrl::parse(&repo.spec.repo)?
            .without_port()
            .as_key()
            .to_owned(),
    )
}

fn job_owner(job: &Job) -> Option<Key> {
    let owner = job
        .owner_references()
        .iter()
        .find(|owner| owner.kind == "GitRepo")?;
    Some(Key::of(job).sibling(&owner.name))
}

fn bundle_owner(bundle: &Bundle) -> Option<Key> {
    Some(Key::of(bundle).sibling(bundle.labels().get(keys::REPO_NAME)?))
}

fn deployment_owner(deployment: &BundleDeployment) -> Option<Key> {
    let labels = deployment.labels();
    Some(Key::new(
        labels.get(keys::BUNDLE_NAMESPACE)?,
        labels.get(keys::REPO_NAME)?,
    ))
}
