//! Fleet's GitRepo, as far as waking needs it.

use git_webhook::{Push, RefUpdate, gitrepo_update};
use kube::CustomResource;
use serde::{Deserialize, Serialize};

use super::{Follower, Signal};

#[derive(Clone, Debug, Default, CustomResource, Deserialize, Serialize)]
#[kube(
    group = "fleet.cattle.io",
    version = "v1alpha1",
    kind = "GitRepo",
    plural = "gitrepos",
    namespaced,
    schema = "disabled"
)]
#[serde(default)]
pub struct GitRepoSpec {
    repo: String,
    branch: String,
    /// A tag or a commit. It takes precedence over the branch.
    revision: String,
}

impl Follower for GitRepo {
    fn repositories(&self) -> Vec<&str> {
        vec![&self.spec.repo]
    }

    fn followed<'a>(&self, push: &'a Push) -> Option<&'a RefUpdate> {
        gitrepo_update(&push.updates, &self.spec.branch, &self.spec.revision)
    }

    /// Older versions of Fleet deploy whatever commit they are given, so an update without one
    /// sends no signal.
    fn signal(&self, _: &Push, update: &RefUpdate) -> Option<Signal> {
        update.commit.clone().map(Signal::Fleet)
    }
}
