//! The objects that a push can wake, indexed by the repository that they name.

mod argo;
mod fleet;
mod flux;
mod latest;
mod wake;

use std::collections::{BTreeMap, BTreeSet};

use git_webhook::{CommitId, Push, Ref, RefUpdate, RepoUrl};
use kube::api::ObjectMeta;
use operator_core::Key;
use operator_core::objects::Kind;
use operator_core::process::{Process, Rights};
use operator_core::watch::{Cache, Watch};

use self::argo::{Application, ApplicationSet};
use self::fleet::GitRepo;
use self::flux::GitRepository;
pub use self::wake::Waker;
use crate::args::{Args, WakeScope};
use crate::metrics::Outcome;

const BY_REPOSITORY: &str = "repository";

/// A kind whose objects follow a ref of a repository.
trait Follower: Kind {
    fn repositories(&self) -> Vec<&str>;

    /// The update, among those of one push, that this object follows.
    fn followed<'a>(&self, push: &'a Push) -> Option<&'a RefUpdate>;

    /// How to tell this object about the update, if it can be told.
    fn signal(&self, push: &Push, update: &RefUpdate) -> Option<Signal>;
}

/// What makes a target's own controller look at the repository.
enum Signal {
    Flux,
    Fleet(CommitId),
    Application { hydrate: bool },
    ApplicationSet,
}

impl Signal {
    fn kind(&self) -> &'static str {
        match self {
            Self::Flux => "GitRepository",
            Self::Fleet(_) => "GitRepo",
            Self::Application { .. } => "Application",
            Self::ApplicationSet => "ApplicationSet",
        }
    }
}

/// One object to wake.
pub struct Wake {
    target: Key,
    signal: Signal,
    commit: Option<CommitId>,
}

/// The objects that a push wakes, and enough to explain why if there are none.
#[derive(Default)]
pub struct Plan {
    pub wakes: Vec<Wake>,
    repository_is_named: bool,
    ref_is_followed: bool,
    has_branch: bool,
}

impl Plan {
    /// The pushed commit, and whether it wakes a GitRepo. If it does, fleet-gitops records the root
    /// span of the commit's trace.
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

    /// The response body, which the Git host shows to its user. Objects in other namespaces are
    /// counted but not named.
    pub fn answer(&self, namespace: &str, push: &Push) -> String {
        let repository = push
            .repositories
            .first()
            .map(ToString::to_string)
            .unwrap_or_default();
        let reference = push
            .updates
            .first()
            .map(|update| update.reference.to_string())
            .unwrap_or_default();
        let (own, others): (Vec<_>, Vec<_>) = self
            .wakes
            .iter()
            .partition(|wake| wake.target.namespace == namespace);
        let own = own
            .iter()
            .map(|wake| format!("{} {}", wake.signal.kind(), wake.target.name));
        let others = (!others.is_empty()).then(|| format!("{} in other namespaces", others.len()));
        match self.wakes.len() {
            0 if self.ref_is_followed => {
                format!("woke nothing: {reference} has no commit to hand to a GitRepo")
            }
            0 if self.repository_is_named => {
                format!("woke nothing: no object that names {repository} follows {reference}")
            }
            0 => format!("woke nothing: no object that this receiver may wake names {repository}"),
            count => format!(
                "woke {count}: {}",
                own.chain(others).collect::<Vec<_>>().join(", ")
            ),
        }
    }

    fn add<K: Follower>(&mut self, cache: &Cache<K>, terms: &[String], push: &Push) {
        let named = terms
            .iter()
            .flat_map(|term| cache.find(BY_REPOSITORY, term));
        // An object that is edited between two lookups could be found by both.
        let named: BTreeMap<_, _> = named.map(|object| (Key::of(&*object), object)).collect();
        for (target, object) in named {
            self.repository_is_named = true;
            let Some(update) = object.followed(push) else {
                continue;
            };
            self.ref_is_followed = true;
            self.wakes
                .extend(object.signal(push, update).map(|signal| Wake {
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
    applications: Cache<Application>,
    application_sets: Cache<ApplicationSet>,
}

impl Targets {
    pub fn watch(process: &mut Process, args: &Args) -> Self {
        let rights = Rights::within(args.wake_namespace())
            .to(&["patch"], "gitrepositories.source.toolkit.fluxcd.io")
            .to(&["patch"], "gitrepos.fleet.cattle.io/status")
            .to(&["patch"], "applications.argoproj.io")
            .to(&["patch"], "applicationsets.argoproj.io");
        process.require(rights);
        Self {
            scope: args.wake_scope,
            flux: process.watch(followers(args)),
            fleet: process.watch(followers(args)),
            applications: process.watch(followers(args)),
            application_sets: process.watch(followers(args)),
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
        plan.add(&self.flux, &terms, push);
        plan.add(&self.fleet, &terms, push);
        plan.add(&self.applications, &terms, push);
        plan.add(&self.application_sets, &terms, push);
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
            let urls = object.repositories().into_iter().filter_map(RepoUrl::parse);
            let urls = urls.filter(|_| meta.deletion_timestamp.is_none());
            let terms: BTreeSet<_> = urls.map(|url| term(scope, namespace, &url)).collect();
            terms.into_iter().collect()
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
