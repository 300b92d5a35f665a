//! What an identity asked of the API server, from the audit log.

use std::fmt;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::Value;

use crate::Object;

/// The namespace for which the audit log also keeps the bodies of requests.
pub const RECORDED_NAMESPACE: &str = "recorded";

/// A moment, for asking what has happened since.
#[derive(Clone, Copy, Debug)]
pub struct Mark(Timestamp);

impl Mark {
    /// Before everything.
    pub const START: Self = Self(Timestamp::MIN);

    /// This moment.
    pub fn now() -> Self {
        Self(Timestamp::now())
    }
}

/// One answered request. What does not apply to it is empty.
#[derive(Clone)]
pub struct ApiRequest {
    /// `get`, `list`, `watch`, `create`, `update`, `patch`, `delete` or `deletecollection`.
    pub verb: String,
    /// The plural, such as `secrets`.
    pub resource: String,
    /// Such as `status`.
    pub subresource: String,
    /// The object's namespace.
    pub namespace: String,
    /// The object's name.
    pub name: String,
    /// The path and query.
    pub uri: String,
    /// The HTTP status.
    pub code: u64,
    /// When the API server received it.
    pub received: Timestamp,
    /// When the API server had answered it.
    pub answered: Timestamp,
    /// What was sent, but only in the namespace [`RECORDED_NAMESPACE`].
    pub body: Value,
}

impl ApiRequest {
    /// Whether it asked for a change, granted or not.
    pub fn is_write(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list" | "watch") && self.resource != ACCESS_REVIEWS
    }
}

/// The resource for access reviews, which are sent as a `create` but store nothing.
pub(crate) const ACCESS_REVIEWS: &str = "selfsubjectaccessreviews";

impl fmt::Debug for ApiRequest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {} -> {}", self.verb, self.uri, self.code)
    }
}

/// One user's part of an audit log.
pub struct Audit {
    file: PathBuf,
    start: u64,
    user: String,
}

impl Audit {
    /// The requests of `user` from now on.
    pub fn starting_now(file: PathBuf, user: String) -> Self {
        let start = file.metadata().map_or(0, |metadata| metadata.len());
        Self { file, start, user }
    }

    /// The same user's requests from now on. Reading them skips the log so far, which may be long.
    #[must_use]
    pub fn rest(&self) -> Self {
        Self::starting_now(self.file.clone(), self.user.clone())
    }

    pub(crate) fn user(&self) -> &str {
        &self.user
    }

    /// The requests received since `mark`. Each is logged just after it is answered.
    pub fn since(&self, mark: Mark) -> Result<Vec<ApiRequest>> {
        let mut file = File::open(&self.file)?;
        file.seek(SeekFrom::Start(self.start))?;
        let user = format!(r#""username":"{}""#, self.user);
        let mut requests = Vec::new();
        for line in BufReader::new(file).split(b'\n') {
            let line = line?;
            if !String::from_utf8_lossy(&line).contains(&user) {
                continue;
            }
            // The API server may be in the middle of the last line.
            let Ok(entry) = serde_json::from_slice::<Value>(&line) else {
                continue;
            };
            // A watch is logged twice: as it starts, and as it ends.
            if entry["verb"] == "watch" && entry["stage"] != "ResponseStarted" {
                continue;
            }
            let text = |pointer| entry.text(pointer).to_owned();
            requests.push(ApiRequest {
                verb: text("/verb"),
                resource: text("/objectRef/resource"),
                subresource: text("/objectRef/subresource"),
                namespace: text("/objectRef/namespace"),
                name: text("/objectRef/name"),
                uri: text("/requestURI"),
                code: entry["responseStatus"]["code"].as_u64().unwrap_or_default(),
                received: text("/requestReceivedTimestamp").parse()?,
                answered: text("/stageTimestamp").parse()?,
                body: entry["requestObject"].clone(),
            });
        }
        requests.retain(|request| request.received >= mark.0);
        Ok(requests)
    }
}
