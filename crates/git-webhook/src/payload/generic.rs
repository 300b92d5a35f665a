//! The format for relays and scripts.

use serde::Deserialize;

use super::{ParseError, json, push_event, update};
use crate::{Event, Ref};

#[derive(Deserialize)]
struct Payload {
    repository: Option<String>,
    /// A branch's short name, or any ref's full name.
    branch: Option<String>,
    after: Option<String>,
}

pub(super) fn parse(body: &[u8]) -> Result<Event, ParseError> {
    let payload: Payload = json::decode(body)?;
    let name = payload.branch.unwrap_or_default();
    let reference = if name.starts_with("refs/") {
        Ref::parse(&name)?
    } else {
        Ref::branch(&name)?
    };
    let updates = vec![update(reference, payload.after.as_deref())];
    push_event(payload.repository, updates)
}
