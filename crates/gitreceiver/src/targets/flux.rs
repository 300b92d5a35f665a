//! Flux's GitRepository, as far as waking needs it.

use git_webhook::{Push, Ref, RefUpdate};
use kube::CustomResource;
use serde::{Deserialize, Serialize};

use super::{Follower, Signal};

const DEFAULT_BRANCH: &str = "master";

#[derive(Clone, Debug, CustomResource, Deserialize, Serialize)]
#[kube(
    group = "source.toolkit.fluxcd.io",
    version = "v1",
    kind = "GitRepository",
    plural = "gitrepositories",
    namespaced,
    schema = "disabled"
)]
pub struct GitRepositorySpec {
    #[serde(default)]
    url: String,
    #[serde(default, rename = "ref")]
    selector: Selector,
}

/// In order of precedence. As in Flux, an empty field is an unset one.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
struct Selector {
    commit: String,
    name: String,
    semver: String,
    tag: String,
    branch: String,
}

impl Selector {
    fn follows(&self, pushed: &Ref) -> bool {
        if !self.commit.is_empty() {
            return false;
        }
        if !self.name.is_empty() {
            return self.name.trim_end_matches("^{}") == pushed.to_string();
        }
        let follows_tags = !self.semver.is_empty() || !self.tag.is_empty();
        match pushed {
            // Any tag wakes an object that follows a range. Flux evaluates the range itself, and a
            // different interpretation here could miss a release.
            Ref::Tag(name) => !self.semver.is_empty() || self.tag == *name,
            Ref::Branch(_) if follows_tags => false,
            Ref::Branch(name) if self.branch.is_empty() => name == DEFAULT_BRANCH,
            Ref::Branch(name) => self.branch == *name,
            Ref::Other(_) => false,
        }
    }
}

impl Follower for GitRepository {
    fn repositories(&self) -> Vec<&str> {
        vec![&self.spec.url]
    }

    fn followed<'a>(&self, push: &'a Push) -> Option<&'a RefUpdate> {
        let selector = &self.spec.selector;
        push.updates
            .iter()
            .find(|update| selector.follows(&update.reference))
    }

    fn signal(&self, _: &Push, _: &RefUpdate) -> Option<Signal> {
        Some(Signal::Flux)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_field_with_the_highest_precedence_decides() {
        let pushed = [
            Ref::Branch("master".into()),
            Ref::Branch("v1".into()),
            Ref::Tag("v1".into()),
            Ref::Tag("v2".into()),
            Ref::Other("refs/pull/7/head".into()),
        ];
        for (selector, expected) in [
            (json!({}), "refs/heads/master"),
            (json!({"branch": "v1", "tag": ""}), "refs/heads/v1"),
            (json!({"branch": "v1", "tag": "v1"}), "refs/tags/v1"),
            (
                json!({"tag": "v1", "semver": ">=1"}),
                "refs/tags/v1 refs/tags/v2",
            ),
            (
                json!({"semver": ">=1", "name": "refs/pull/7/head"}),
                "refs/pull/7/head",
            ),
            (json!({"name": "refs/tags/v2^{}"}), "refs/tags/v2"),
            (json!({"name": "refs/heads/v1", "commit": "abc"}), ""),
        ] {
            let selector: Selector = serde_json::from_value(selector).unwrap();
            let followed = pushed.iter().filter(|pushed| selector.follows(pushed));
            let followed: Vec<_> = followed.map(Ref::to_string).collect();
            assert_eq!(followed.join(" "), expected, "{selector:?}");
        }
    }
}
