//! What is watched, how little of it is kept, and which changes call for a reconcile.

mod children;
mod gitrepo;
mod job;
mod latest;
mod referenced;
mod router;

use std::collections::BTreeSet;
use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use git_webhook::RepoUrl;
use k8s_openapi::api::core::v1::Secret;
use operator_core::Key;
use operator_core::controller::Queue;
use operator_core::error::ApiError;
use operator_core::objects::Kind;
use operator_core::process::Process;
use operator_core::watch::{Cache, Watch};
use parking_lot::Mutex;

pub use self::children::Children;
pub use self::gitrepo::CachedGitRepo;
pub use self::job::job_end;
pub use self::latest::Latest;
pub use self::referenced::Referenced;
use self::router::{ROLLOUT_DELAY, Router, terms};
use crate::api::{GitRepoRestriction, Policy};
use crate::args::{BundleBuilder, Settings};

const BY_URL: &str = "url";
/// How many of other shards' deleted GitRepos are remembered, in case one returns in this shard.
const MOST_DEPARTED: usize = 1024;

#[derive(Clone)]
pub struct Watches {
    /// The GitRepos of every shard, since any replica may get any webhook.
    pub gitrepos: Cache<CachedGitRepo>,
    pub restrictions: Cache<GitRepoRestriction>,
    pub policies: Cache<Policy>,
    pub referenced: Referenced,
    webhook_secrets: Arc<Mutex<BTreeSet<Key>>>,
    pub children: Children,
}

/// Guards the GitRepos that name no `webhookSecret`.
pub const SHARED_WEBHOOK_SECRET: &str = "gitjob-webhook";

/// The key under which the webhook listener tracks its Secrets. No GitRepo has this key.
fn listener() -> Key {
    Key::new("", "")
}

impl Watches {
    /// Read once and then followed, so that deliveries, which anyone can send, cost no request.
    pub async fn webhook_secret(&self, key: &Key) -> Result<Option<Arc<Secret>>, ApiError> {
        {
            let mut followed = self.webhook_secrets.lock();
            if !followed.contains(key) {
                let repos = self.gitrepos.list();
                let named = repos.iter().filter_map(|repo| {
                    Some(Key::of(&**repo).sibling(repo.webhook_secret.as_ref()?))
                });
                let named: BTreeSet<_> = named.collect();
                followed.retain(|old| named.contains(old) || old.name == SHARED_WEBHOOK_SECRET);
                followed.insert(key.clone());
                self.referenced
                    .secrets
                    .track(&listener(), followed.iter().cloned());
            }
        }
        self.referenced.secrets.get(key).await
    }

    pub fn start(process: &mut Process, settings: &Settings, queue: &Queue) -> Self {
        let shard = &settings.shard;
        let children = Arc::<OnceLock<Children>>::default();
        let gitrepos = gitrepos(settings, queue.clone(), Arc::clone(&children));
        let router = Router {
            gitrepos: process.watch(gitrepos),
            shard: shard.clone(),
            queue: queue.clone(),
        };
        let children = children.get_or_init(|| Children::watch(process, &router));
        let waker = |queue: Queue| move |key| queue.add(key);
        let wake = waker(queue.clone());
        Self {
            restrictions: process.watch(rules(router.clone())),
            policies: process.watch(rules(router.clone())),
            referenced: Referenced {
                secrets: process.references(None, move |key| {
                    if key != listener() {
                        wake(key);
                    }
                }),
                config_maps: process.references(None, waker(queue.clone())),
                is_for_person: false,
            },
            webhook_secrets: Arc::default(),
            children: children.clone(),
            gitrepos: router.gitrepos,
        }
    }

    /// The GitRepos, of any shard, whose repository is `url` on any port.
    pub fn gitrepos_at(&self, url: &RepoUrl) -> Vec<Arc<CachedGitRepo>> {
        self.gitrepos.find(BY_URL, &gitrepo::address(url))
    }
}

fn gitrepos(
    settings: &Settings,
    queue: Queue,
    children: Arc<OnceLock<Children>>,
) -> Watch<CachedGitRepo> {
    let (ours, reconciled) = (settings.shard.clone(), settings.shard.clone());
    // Only the native builder may work from a cached GitRepo. A Job is created before the status
    // write that would reveal an outdated spec.
    let is_native = settings.bundle_builder == BundleBuilder::Native;
    let watch = Watch::<CachedGitRepo>::all().index(BY_URL, |repo| terms(repo.address.as_ref()));
    let watch = watch.trim(move |repo| {
        if !(is_native && reconciled.is(repo.shard.as_ref())) {
            repo.text = None;
        }
    });
    let departed = Mutex::new(VecDeque::new());
    watch.on_change(move |change| {
        let is_ours = |repo: &CachedGitRepo| ours.is(repo.shard.as_ref());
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
            // The GitRepo is deleted or undecodable, so its shard is unknown here. The reconcile
            // checks it.
            (None | Some(true), None) => false,
        };
        if has_moved && let Some(children) = children.get() {
            children.relist();
        }
        let is_announced = change.touches(|repo| &repo.awaited)
            && change.new.is_some_and(|repo| repo.awaited.is_some());
        if is_announced || change.touches(|repo| &repo.input) {
            queue.add(change.key.clone());
        } else if change.touches(|repo| &repo.record) {
            // This is nearly always our own write, and the rollout that follows it brings a
            // reconcile too.
            queue.add_after(change.key.clone(), ROLLOUT_DELAY);
        }
    })
}

/// Older versions of Fleet lack Policy, and a kind that is absent restricts nothing.
fn rules<K: Kind>(router: Router) -> Watch<K> {
    Watch::all().optional().on_change(move |change| {
        let repos = router.gitrepos.in_namespace(&change.key.namespace);
        for repo in repos.into_iter().flatten() {
            router.wake(Key::of(&*repo));
        }
    })
}
