//! The objects that a push can wake, indexed by the repository that they name.

mod fleet;
mod flux;
mod latest;
mod wake;

use std::collections::BTreeMap;

use git_webhook::{CommitId, Push, Ref, RefUpdate, RepoUrl};
use kube::api::ObjectMeta;
use operator_core::Key;
use operator_core::objects::Kind;
use operator_core::process::{Process, Rights};
use operator_core::watch::{Cache, Watch};

use self::fleet::GitRepo;
use self::flux::GitRepository;
pub use self::wake::Waker;
use crate::args::{Args, WakeScope};
use crate::metrics::Outcome;

const BY_REPOSITORY: &str = "repository";

/// A kind whose objects follow a ref of a repository.
trait Follower: Kind {
    fn repository(&self) -> &str;

    /// The update, among those of one push, that this object follows.
    fn followed<'a>(&self, updates: &'a [RefUpdate]) -> Option<&'a RefUpdate>;

    /// How to tell this object about the update, if it can be told.
    fn signal(&self, update: &RefUpdate) -> Option<Signal>;
}

/// What makes a target's own controller look at the repository.
enum Signal {
    Flux,
    Fleet(CommitId),
}

/// One object to wake.
pub struct Wake {
    target: Key,
    signal: Signal,
    commit: Option<CommitId>,
}

/// What a push concerns.
#[derive(Default)]
pub struct Plan {
    pub wakes: Vec<Wake>,
    repository_is_named: bool,
    ref_is_followed: bool,
    has_branch: bool,
}

impl Plan {
    /// The commit that is being announced, and whether to a GitRepo, whose operator ends its trace.
    pub fn commit(&self) -> Option<(&CommitId, bool)> {
        let announced = self.wakes.iter().filter_map(|wake| {
            Some((
                wake.commit.as_ref()?,
                matches!(wake.signal, Signal::Fleet(_)),
            ))
        });
        announced.min_by_key(|(_, is_for_fleet)| !is_for_fleet)
    }

    /// The outcome once every wake is stored.
    pub fn outcome(&self) -> Outcome {
        if !self.wakes.is_empty() {
            Outcome::Notified
        } else if self.ref_is_followed || !self.has_branch {
            Outcome::Ignored
        } else if self.repository_is_named {
            Outcome::UnknownBranch
        } else {
            Outcome::UnknownRepository
        }
    }

    fn add<K: Follower>(&mut self, cache: &Cache<K>, terms: &[String], updates: &[RefUpdate]) {
        let named = terms
            .iter()
            .flat_map(|term| cache.find(BY_REPOSITORY, term));
        // An object that is edited between two lookups could be found by both.
        let named: BTreeMap<_, _> = named.map(|object| (Key::of(&*object), object)).collect();
        for (target, object) in named {
            self.repository_is_named = true;
            let Some(update) = object.followed(updates) else {
                continue;
            };
            self.ref_is_followed = true;
            self.wakes.extend(object.signal(update).map(|signal| Wake {
                target,
                signal,
                commit: update.commit.clone(),
            }));
        }
    }
}

pub struct Targets {
    scope: WakeScope,
    flux: Cache<GitRepository>,
    fleet: Cache<GitRepo>,
}

impl Targets {
    pub fn watch(process: &mut Process, args: &Args) -> Self {
        let rights = Rights::within(args.wake_namespace())
            .to(&["patch"], "gitrepositories.source.toolkit.fluxcd.io")
            .to(&["patch"], "gitrepos.fleet.cattle.io/status");
        process.require(rights);
        Self {
            scope: args.wake_scope,
            flux: process.watch(followers(args)),
            fleet: process.watch(followers(args)),
        }
    }

    /// What to wake for a push that a receiver in `namespace` has accepted.
    pub fn plan(&self, namespace: &str, push: &Push) -> Plan {
        let repositories = push.repositories.iter();
        let terms: Vec<_> = repositories
            .map(|url| term(self.scope, namespace, url))
            .collect();
        let is_branch = |update: &RefUpdate| matches!(update.reference, Ref::Branch(_));
        let mut plan = Plan {
            has_branch: push.updates.iter().any(is_branch),
            ..Plan::default()
        };
        plan.add(&self.flux, &terms, &push.updates);
        plan.add(&self.fleet, &terms, &push.updates);
        plan
    }
}

fn followers<K: Follower>(args: &Args) -> Watch<K> {
    let scope = args.wake_scope;

    Watch::<K>::within(args.wake_namespace())
        .optional()
        .trim(|object| trim(object.meta_mut()))
        .index(BY_REPOSITORY, move |object| {
            let meta = object.meta();
            let namespace = meta.namespace.as_deref().unwrap_or_default();
            let url = RepoUrl::parse(object.repository());
            let url = url.filter(|_| meta.deletion_timestamp.is_none());
            Vec::from_iter(url.map(|url| term(scope, namespace, &url)))
        })
}

fn trim(meta: &mut ObjectMeta) {
    meta.labels = None;
    meta.annotations = None;
    meta.owner_references = None;
    meta.finalizers = None;
}

/// The scope is part of the index, so a lookup never sees an object that it may not wake.
fn term(scope: WakeScope, namespace: &str, repository: &RepoUrl) -> String {
    match scope {
        WakeScope::Namespace => format!("{namespace} {}", repository.as_key()),
        WakeScope::Cluster => repository.as_key().to_owned(),
    }
}
