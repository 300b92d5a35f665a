//! Bitbucket Cloud and Bitbucket Server, which share little but the name.

use serde::Deserialize;

use super::json::{self, List, MAX_REFS};
use super::{ParseError, push_event, update};
use crate::{Event, Ref, RefUpdate};

const MAX_CLONE_LINKS: usize = 16;

#[derive(Deserialize)]
struct Repository {
    links: Option<Links>,
}

#[derive(Deserialize)]
struct Links {
    html: Option<Link>,
    clone: Option<List<Link, MAX_CLONE_LINKS>>,
}

#[derive(Deserialize)]
struct Link {
    href: Option<String>,
}

#[derive(Deserialize)]
struct CloudPayload {
    push: Option<CloudPush>,
    repository: Option<Repository>,
}

#[derive(Deserialize)]
struct CloudPush {
    changes: Option<List<CloudChange, MAX_REFS>>,
}

/// A created ref has no `old`, and a deleted one no `new`.
#[derive(Deserialize)]
struct CloudChange {
    old: Option<CloudRef>,
    new: Option<CloudRef>,
}

#[derive(Deserialize)]
struct CloudRef {
    #[serde(rename = "type")]
    kind: Option<String>,
    name: Option<String>,
    target: Option<CloudTarget>,
}

#[derive(Deserialize)]
struct CloudTarget {
    hash: Option<String>,
}

impl CloudChange {
    fn into_update(self) -> Result<RefUpdate, ParseError> {
        let target = self.new.as_ref().and_then(|new| new.target.as_ref());
        let commit = target.and_then(|target| target.hash.clone());
        let changed = self.new.or(self.old).ok_or(ParseError::NoRef)?;
        let name = changed.name.unwrap_or_default();
        let reference = match changed.kind.as_deref() {
            Some("branch") => Ref::branch(&name)?,
            Some("tag" | "annotated_tag") => Ref::tag(&name)?,
            _ => Ref::parse(&name)?,
        };
        Ok(update(reference, commit.as_deref()))
    }
}

pub(super) fn cloud(body: &[u8]) -> Result<Event, ParseError> {
    let payload: CloudPayload = json::decode(body)?;
    let changes = payload.push.and_then(|push| push.changes);
    let updates = changes.into_iter().flatten().map(CloudChange::into_update);
    let url = payload
        .repository
        .and_then(|repository| repository.links?.html?.href);
    push_event(url, updates.collect::<Result<_, _>>()?)
}

#[derive(Deserialize)]
struct ServerPayload {
    changes: Option<List<ServerChange, MAX_REFS>>,
    repository: Option<Repository>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ServerChange {
    #[serde(rename = "ref")]
    reference: Option<ServerRef>,
    ref_id: Option<String>,
    to_hash: Option<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
}

#[derive(Deserialize)]
struct ServerRef {
    id: Option<String>,
}

impl ServerChange {
    fn into_update(self) -> Result<RefUpdate, ParseError> {
        let name = self.reference.and_then(|reference| reference.id);
        let reference = Ref::parse(&name.or(self.ref_id).unwrap_or_default())?;
        let deleted = self.kind.as_deref() == Some("DELETE");
        let commit = self.to_hash.filter(|_| !deleted);
        Ok(update(reference, commit.as_deref()))
    }
}

pub(super) fn server(body: &[u8]) -> Result<Event, ParseError> {
    let payload: ServerPayload = json::decode(body)?;
    let changes = payload.changes.into_iter().flatten();
    let updates = changes.map(ServerChange::into_update);
    let links = payload
        .repository
        .and_then(|repository| repository.links?.clone);
    let urls = links.into_iter().flatten().filter_map(|link| link.href);
    push_event(urls, updates.collect::<Result<_, _>>()?)
}
