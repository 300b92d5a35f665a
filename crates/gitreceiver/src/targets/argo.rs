//! Argo CD's Application and ApplicationSet, as far as waking needs them.

use git_webhook::{Push, Ref, RefUpdate, RepoUrl};
use kube::CustomResource;
use serde::{Deserialize, Serialize};

use super::{Follower, Signal};

#[derive(Clone, Debug, Default, CustomResource, Deserialize, Serialize)]
#[kube(
    group = "argoproj.io",
    version = "v1alpha1",
    kind = "Application",
    namespaced,
    schema = "disabled"
)]
#[serde(default, rename_all = "camelCase")]
pub struct ApplicationSpec {
    source: Option<Source>,
    sources: Vec<Source>,
    source_hydrator: Option<Hydrator>,
}

#[derive(Clone, Debug, Default, CustomResource, Deserialize, Serialize)]
#[kube(
    group = "argoproj.io",
    version = "v1alpha1",
    kind = "ApplicationSet",
    namespaced,
    schema = "disabled"
)]
#[serde(default)]
pub struct ApplicationSetSpec {
    generators: Vec<Generator>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
struct Source {
    #[serde(rename = "repoURL")]
    url: String,
    #[serde(alias = "targetRevision", alias = "targetBranch")]
    revision: String,
}

/// Argo CD renders the dry source into a branch, and deploys that.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Hydrator {
    dry_source: Source,
    sync_source: Source,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
struct Generator {
    git: Option<Source>,
    matrix: Option<ApplicationSetSpec>,
    merge: Option<ApplicationSetSpec>,
}

/// A repository's URL, and a revision of it.
type Followed<'a> = (&'a str, &'a str);

impl Source {
    fn followed(&self) -> Followed<'_> {
        (&self.url, &self.revision)
    }
}

impl ApplicationSpec {
    fn all(&self) -> Vec<Followed<'_>> {
        match &self.source_hydrator {
            Some(Hydrator {
                dry_source,
                sync_source,
            }) => {
                let url = if sync_source.url.is_empty() {
                    &dry_source.url
                } else {
                    &sync_source.url
                };
                vec![dry_source.followed(), (url, &sync_source.revision)]
            }
            None if self.sources.is_empty() => self.source.iter().map(Source::followed).collect(),
            None => self.sources.iter().map(Source::followed).collect(),
        }
    }
}

impl ApplicationSetSpec {
    fn all(&self) -> Vec<Followed<'_>> {
        let generators = self
            .generators
            .iter()
            .flat_map(|Generator { git, matrix, merge }| {
                let nested = matrix.iter().chain(merge).flat_map(Self::all);
                git.iter().map(Source::followed).chain(nested)
            });
        generators.collect()
    }
}

impl Follower for Application {
    fn repositories(&self) -> Vec<&str> {
        self.spec.all().into_iter().map(|(url, _)| url).collect()
    }

    fn followed<'a>(&self, push: &'a Push) -> Option<&'a RefUpdate> {
        self.spec
            .all()
            .into_iter()
            .find_map(|source| update_of(source, push))
    }

    fn signal(&self, push: &Push, _: &RefUpdate) -> Option<Signal> {
        let dry = self
            .spec
            .source_hydrator
            .as_ref()
            .map(|hydrator| hydrator.dry_source.followed());
        Some(Signal::Application {
            hydrate: dry.is_some_and(|dry| update_of(dry, push).is_some()),
        })
    }
}

impl Follower for ApplicationSet {
    fn repositories(&self) -> Vec<&str> {
        self.spec.all().into_iter().map(|(url, _)| url).collect()
    }

    fn followed<'a>(&self, push: &'a Push) -> Option<&'a RefUpdate> {
        self.spec
            .all()
            .into_iter()
            .find_map(|source| update_of(source, push))
    }

    fn signal(&self, _: &Push, _: &RefUpdate) -> Option<Signal> {
        Some(Signal::ApplicationSet)
    }
}

fn update_of<'a>((url, revision): Followed<'_>, push: &'a Push) -> Option<&'a RefUpdate> {
    RepoUrl::parse(url).filter(|url| push.repositories.contains(url))?;
    push.updates
        .iter()
        .find(|update| match (&update.reference, revision) {
            // Where the host does not say which branch is the default, any may be.
            (branch @ Ref::Branch(_), "" | "HEAD") => push
                .default_branch
                .as_ref()
                .is_none_or(|default| default == branch),
            (pushed, _) if revision.starts_with("refs/") => pushed.to_string() == revision,
            (Ref::Branch(name), _) => name == revision,
            // Any tag wakes an object that follows a range. Argo CD evaluates the range itself, and
            // a different interpretation here could miss a release.
            (Ref::Tag(name), _) => {
                name.trim_start_matches('v') == revision.trim_start_matches('v')
                    || is_range(revision)
            }
            (Ref::Other(_), _) => false,
        })
}

/// Whether `revision` is a version range, such as `>=1.2`, `1.*`, `1.2.x` or `1.2`.
fn is_range(revision: &str) -> bool {
    let parts: Vec<_> = revision.trim_start_matches('v').split('.').collect();
    let is_open = |part: &&str| part.eq_ignore_ascii_case("x");
    let is_version = parts
        .iter()
        .all(|part| is_open(part) || part.parse::<u16>().is_ok());
    revision.contains(['*', '<', '>', '=', '~', '^', '|', ',', ' '])
        || (is_version && (parts.len() < 3 || parts.iter().any(is_open)))
}
