//! Fleet's GitRepo, as far as waking needs it.

use git_webhook::{Ref, RefUpdate};
use kube::CustomResource;
use serde::{Deserialize, Serialize};

use super::{Follower, Hint, Signal};

const DEFAULT_BRANCH: &str = "master";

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
    fn repository(&self) -> &str {
        &self.spec.repo
    }

    fn followed<'a>(&self, updates: &'a [RefUpdate]) -> Option<&'a RefUpdate> {
        let find = |wanted: Ref| updates.iter().find(|update| update.reference == wanted);
        match (self.spec.revision.as_str(), self.spec.branch.as_str()) {
            // As with Fleet's own webhook, a GitRepo that names no branch hears of every branch.
            ("", "") => find(Ref::Branch(DEFAULT_BRANCH.into())).or_else(|| {
                let mut moved = updates.iter().filter(|update| update.commit.is_some());
                moved.find(|update| matches!(update.reference, Ref::Branch(_)))
            }),
            ("", branch) => find(Ref::Branch(branch.into())),
            (revision, _) => find(Ref::Tag(revision.into())),
        }
    }

    /// Older versions of Fleet deploy whatever they are handed, so no commit means no signal.
    fn signal(&self, update: &RefUpdate) -> Option<Signal> {
        let names_no_ref = self.spec.revision.is_empty() && self.spec.branch.is_empty();
        Some(Signal::Fleet(Hint {
            commit: update.commit.clone()?,
            is_guess: names_no_ref && update.reference != Ref::Branch(DEFAULT_BRANCH.into()),
        }))
    }
}

#[cfg(test)]
mod tests {
    use git_webhook::CommitId;
    use serde_json::{Value, json};

    use super::*;

    fn followed(spec: Value, pushed: &[Ref]) -> Option<Ref> {
        let repo = GitRepo::new("shop", serde_json::from_value(spec).unwrap());
        let update = |reference: &Ref| RefUpdate {
            reference: reference.clone(),
            commit: CommitId::parse(&"a".repeat(40)),
        };
        let updates: Vec<_> = pushed.iter().map(update).collect();
        Some(repo.followed(&updates)?.reference.clone())
    }

    #[test]
    fn a_revision_follows_its_tag_and_no_branch() {
        let (branch, tag) = (Ref::Branch("v1".into()), Ref::Tag("v1".into()));
        let both = [branch.clone(), tag.clone()];
        assert_eq!(followed(json!({"branch": "v1"}), &both), Some(branch));
        assert_eq!(
            followed(json!({"branch": "v1", "revision": "v1"}), &both),
            Some(tag)
        );
        assert_eq!(
            followed(json!({"branch": "v1", "revision": "a".repeat(40)}), &both),
            None
        );
    }

    #[test]
    fn without_a_branch_any_branch_counts_and_the_default_one_first() {
        let pushed = [
            Ref::Tag("v1".into()),
            Ref::Branch("main".into()),
            Ref::Branch("master".into()),
        ];
        assert_eq!(followed(json!({}), &pushed[..1]), None);
        assert_eq!(followed(json!({}), &pushed[..2]).as_ref(), Some(&pushed[1]));
        assert_eq!(followed(json!({}), &pushed).as_ref(), Some(&pushed[2]));
    }
}
