//! Azure DevOps service hooks.

use serde::Deserialize;

use super::json::{self, List, MAX_REFS};
use super::{ParseError, push_event, update, with_default_branch};
use crate::{Event, Ref};

/// Read by itself first, because the shape of `resource` depends on it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    event_type: Option<String>,
}

#[derive(Deserialize)]
struct Payload {
    resource: Option<Resource>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Resource {
    ref_updates: Option<List<Change, MAX_REFS>>,
    repository: Option<Repository>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Change {
    name: Option<String>,
    new_object_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Repository {
    remote_url: Option<String>,
    default_branch: Option<String>,
}

pub(super) fn parse(body: &[u8]) -> Result<Event, ParseError> {
    let envelope: Envelope = json::decode(body)?;
    if envelope.event_type.as_deref() != Some("git.push") {
        return Ok(Event::Other);
    }
    let payload: Payload = json::decode(body)?;
    let resource = payload.resource.ok_or(ParseError::NoRef)?;
    let changes = resource.ref_updates.into_iter().flatten();
    let updates = changes
        .map(|change| {
            let reference = Ref::parse(&change.name.unwrap_or_default())?;
            Ok(update(reference, change.new_object_id.as_deref()))
        })
        .collect::<Result<_, _>>()?;
    let (url, default) = resource.repository.map_or((None, None), |found| {
        (found.remote_url, found.default_branch)
    });
    Ok(with_default_branch(
        push_event(url, updates)?,
        default.as_deref(),
    ))
}
