//! Which pushed ref concerns a Fleet GitRepo.

use crate::{CommitId, Ref, RefUpdate};

/// The branch that a GitRepo follows if it names neither a branch nor a revision.
pub const DEFAULT_BRANCH: &str = "master";

/// The update of the one ref that a GitRepo with this `branch` and `revision` follows. An empty
/// string is unset.
///
/// A revision wins over the branch, and is a tag unless it is a commit's hash, which no push moves.
/// A deletion is returned too, as an update with no commit.
pub fn gitrepo_update<'a>(
    updates: &'a [RefUpdate],
    branch: &str,
    revision: &str,
) -> Option<&'a RefUpdate> {
    let followed = match (revision, branch) {
        ("", "") => Ref::Branch(DEFAULT_BRANCH.into()),
        ("", branch) => Ref::Branch(branch.into()),
        (hash, _) if CommitId::parse(hash).is_some() => return None,
        (tag, _) => Ref::Tag(tag.into()),
    };
    updates.iter().rfind(|update| update.reference == followed)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn update(name: &str, commit: &str) -> RefUpdate {
        RefUpdate {
            reference: Ref::parse(name).unwrap(),
            commit: CommitId::parse(&commit.repeat(40)),
        }
    }

    #[test]
    fn a_gitrepo_follows_exactly_one_ref() {
        let hash = "a".repeat(40);
        let pushed = [
            "refs/heads/master",
            "refs/heads/main",
            "refs/heads/v1",
            "refs/tags/master",
            "refs/tags/v1",
            "refs/pull/1/head",
            &format!("refs/tags/{hash}"),
        ];
        for (branch, revision, expected) in [
            ("", "", &["refs/heads/master"][..]),
            ("main", "", &["refs/heads/main"]),
            ("v1", "", &["refs/heads/v1"]),
            ("main", "v1", &["refs/tags/v1"]),
            ("main", &hash, &[]),
        ] {
            let concerns =
                |name: &&str| gitrepo_update(&[update(name, "c")], branch, revision).is_some();
            let concerning: Vec<_> = pushed.into_iter().filter(concerns).collect();
            assert_eq!(concerning, expected, "{branch:?} {revision:?}");
        }
    }

    #[test]
    fn a_deletion_of_the_followed_branch_is_returned() {
        let updates = [
            update("refs/heads/master", "c"),
            update("refs/heads/master", "0"),
            update("refs/heads/feature", "d"),
        ];
        assert_eq!(gitrepo_update(&updates, "", "").unwrap().commit, None);
    }
}
