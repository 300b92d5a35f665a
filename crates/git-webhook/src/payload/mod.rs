//! From each host's JSON to an [`Event`].
//!
//! Only the few fields that matter are kept. The rest, such as the list of commits, is skipped
//! without being stored.

mod azure;
mod bitbucket;
mod generic;
mod github;
mod json;

use crate::{CommitId, Event, Provider, Push, Ref, RefUpdate, RepoUrl};

/// Why a body is not a usable delivery. No message quotes the body.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseError {
    /// The body is not JSON.
    #[error("the body is not valid JSON (line {line}, column {column})")]
    NotJson {
        /// Where reading stopped, counted from 1.
        line: usize,
        /// The position in that line.
        column: usize,
    },
    /// The body is JSON, but not in this host's format.
    #[error("a value has the wrong type, or a list is too long (line {line}, column {column})")]
    WrongShape {
        /// Where reading stopped, counted from 1.
        line: usize,
        /// The position in that line.
        column: usize,
    },
    /// The JSON is nested more deeply than any host's.
    #[error("the body is nested more than {limit} levels deep")]
    TooDeep {
        /// The greatest depth accepted.
        limit: usize,
    },
    /// The push names no ref, or an empty one.
    #[error("the push names no ref")]
    NoRef,
    /// A ref's name is longer than any host allows.
    #[error("a ref's name is longer than {limit} bytes")]
    RefTooLong {
        /// The greatest length accepted.
        limit: usize,
    },
    /// A push to a branch does not say which repository it went to.
    #[error("the push names no repository URL")]
    NoRepository,
}

pub(crate) fn parse(
    provider: Provider,
    event_name: Option<&str>,
    body: &[u8],
) -> Result<Event, ParseError> {
    match (provider, event_name) {
        (Provider::GitHub | Provider::Gitea | Provider::Gogs, Some("push"))
        | (Provider::GitLab, Some("Push Hook" | "Tag Push Hook")) => github::push(body),
        (Provider::GitLab, Some("System Hook")) => github::system(body),
        (Provider::Gitea | Provider::Gogs, Some("delete")) => github::deleted(body),
        (Provider::Gogs, Some("create")) => github::created_tag(body),
        (Provider::BitbucketCloud, Some("repo:push")) => bitbucket::cloud(body),
        (Provider::BitbucketServer, Some("repo:refs_changed")) => bitbucket::server(body),
        (Provider::AzureDevOps, _) => azure::parse(body),
        (Provider::Generic, _) => generic::parse(body),
        _ => Ok(Event::Other),
    }
}

fn update(reference: Ref, commit: Option<&str>) -> RefUpdate {
    RefUpdate {
        reference,
        commit: commit.and_then(CommitId::parse),
    }
}

/// `name` may be short or full.
fn with_default_branch(mut event: Event, name: Option<&str>) -> Event {
    if let (Event::Push(push), Some(name)) = (&mut event, name) {
        push.default_branch = Ref::branch(name.strip_prefix("refs/heads/").unwrap_or(name)).ok();
    }
    event
}

fn push_event(
    urls: impl IntoIterator<Item = String>,
    updates: Vec<RefUpdate>,
) -> Result<Event, ParseError> {
    if updates.is_empty() {
        return Err(ParseError::NoRef);
    }
    let mut repositories: Vec<_> = urls
        .into_iter()
        .filter_map(|url| RepoUrl::parse(&url))
        .collect();
    repositories.sort();
    repositories.dedup();

    let is_branch = |update: &RefUpdate| matches!(update.reference, Ref::Branch(_));
    if !repositories.is_empty() {
        Ok(Event::Push(Push {
            repositories,
            updates,
            default_branch: None,
        }))
    } else if updates.iter().any(is_branch) {
        Err(ParseError::NoRepository)
    } else {
        Ok(Event::Other)
    }
}
