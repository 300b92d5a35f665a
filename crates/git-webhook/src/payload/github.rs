//! GitHub's format, which GitLab, Gitea and Gogs follow with small variations.

use serde::Deserialize;

use super::{ParseError, json, push_event, update, with_default_branch};
use crate::{Event, Ref, RefUpdate};

#[derive(Deserialize)]
struct Payload {
    #[serde(rename = "ref")]
    reference: Option<String>,
    after: Option<String>,
    deleted: Option<bool>,
    head_commit: Option<Commit>,
    /// GitLab only.
    checkout_sha: Option<String>,
    /// `create` and `delete` events only, whose `ref` is a short name.
    ref_type: Option<String>,
    sha: Option<String>,
    repository: Option<Repository>,
    project: Option<Repository>,
}

#[derive(Deserialize)]
struct Commit {
    id: Option<String>,
}

/// `url` is left out: on some hosts it is the address of the API.
#[derive(Deserialize)]
struct Repository {
    clone_url: Option<String>,
    ssh_url: Option<String>,
    git_url: Option<String>,
    html_url: Option<String>,
    git_http_url: Option<String>,
    git_ssh_url: Option<String>,
    web_url: Option<String>,
    default_branch: Option<String>,
}

impl Payload {
    fn ref_name(&self) -> &str {
        self.reference.as_deref().unwrap_or_default()
    }

    fn commit(&self, reference: &Ref) -> Option<&str> {
        if self.deleted == Some(true) {
            return None;
        }
        let after = self.after.as_deref();
        let checkout = self.checkout_sha.as_deref();
        let head = self
            .head_commit
            .as_ref()
            .and_then(|head| head.id.as_deref());
        match reference {
            // For an annotated tag, `after` is the tag object and not its commit.
            Ref::Tag(_) => checkout.or(head).or(after),
            Ref::Branch(_) | Ref::Other(_) => after.or(checkout),
        }
    }

    fn into_event(self, updates: Vec<RefUpdate>) -> Result<Event, ParseError> {
        let mut repositories = self.repository.iter().chain(&self.project);
        let default = repositories.find_map(|repository| repository.default_branch.clone());
        Ok(with_default_branch(
            push_event(self.into_urls(), updates)?,
            default.as_deref(),
        ))
    }

    fn into_urls(self) -> impl Iterator<Item = String> {
        let repositories = self.repository.into_iter().chain(self.project);
        repositories
            .flat_map(|repository| {
                [
                    repository.clone_url,
                    repository.ssh_url,
                    repository.git_url,
                    repository.html_url,
                    repository.git_http_url,
                    repository.git_ssh_url,
                    repository.web_url,
                ]
            })
            .flatten()
    }
}

pub(super) fn push(body: &[u8]) -> Result<Event, ParseError> {
    let payload: Payload = json::decode(body)?;
    let reference = Ref::parse(payload.ref_name())?;
    let commit = payload.commit(&reference);
    let updates = vec![update(reference, commit)];
    payload.into_event(updates)
}

/// GitLab's instance-wide hook has one header for all events, and by default reports a push only as
/// `repository_update`.
pub(super) fn system(body: &[u8]) -> Result<Event, ParseError> {
    #[derive(Deserialize)]
    struct Named {
        event_name: Option<String>,
    }
    #[derive(Deserialize)]
    struct Updated {
        changes: json::List<Change, { json::MAX_REFS }>,
    }
    #[derive(Deserialize)]
    struct Change {
        #[serde(rename = "ref")]
        reference: String,
        after: Option<String>,
    }

    match json::decode::<Named>(body)?.event_name.as_deref() {
        Some("push" | "tag_push") => push(body),
        Some("repository_update") => {
            let changes = json::decode::<Updated>(body)?.changes.into_iter();
            let updates = changes.map(|change| {
                Ok(update(
                    Ref::parse(&change.reference)?,
                    change.after.as_deref(),
                ))
            });
            json::decode::<Payload>(body)?.into_event(updates.collect::<Result<_, _>>()?)
        }
        _ => Ok(Event::Other),
    }
}

/// Gitea and Gogs report a deleted ref as an event of its own.
pub(super) fn deleted(body: &[u8]) -> Result<Event, ParseError> {
    let payload: Payload = json::decode(body)?;
    let reference = match payload.ref_type.as_deref() {
        Some("branch") => Ref::branch(payload.ref_name())?,
        Some("tag") => Ref::tag(payload.ref_name())?,
        _ => return Ok(Event::Other),
    };
    payload.into_event(vec![update(reference, None)])
}

/// Gogs sends no push for a new tag. A new branch does get one, so its `create` is left alone.
pub(super) fn created_tag(body: &[u8]) -> Result<Event, ParseError> {
    let payload: Payload = json::decode(body)?;
    if payload.ref_type.as_deref() != Some("tag") {
        return Ok(Event::Other);
    }
    let tag = update(Ref::tag(payload.ref_name())?, payload.sha.as_deref());
    payload.into_event(vec![tag])
}
