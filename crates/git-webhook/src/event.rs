//! What a delivery says, in the same terms for every host.

use std::fmt;

use crate::{ParseError, RepoUrl};

const MAX_REF_BYTES: usize = 1024;

/// What a delivery reports.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// Refs were created, moved or deleted.
    Push(Push),
    /// A connection test.
    Ping,
    /// Anything else, such as a comment or a pull request.
    Other,
}

/// One push to one repository.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Push {
    /// The repository's distinct addresses, at least one. There are several when, for example, SSH
    /// is served from another host name or port than HTTPS.
    pub repositories: Vec<RepoUrl>,
    /// The refs that changed, at least one, in the host's order.
    pub updates: Vec<RefUpdate>,
    /// The branch that `HEAD` stands for, if the host says.
    pub default_branch: Option<Ref>,
}

/// One changed ref.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RefUpdate {
    /// Which ref.
    pub reference: Ref,
    /// Where it points now. `None` if it was deleted, or the host sent no usable commit.
    pub commit: Option<CommitId>,
}

/// A Git ref. It displays as its full name, such as `refs/heads/main`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Ref {
    /// A branch, by its short name.
    Branch(String),
    /// A tag, by its short name.
    Tag(String),
    /// Any other ref, by its full name.
    Other(String),
}

impl Ref {
    pub(crate) fn parse(full_name: &str) -> Result<Self, ParseError> {
        if let Some(name) = full_name.strip_prefix("refs/heads/") {
            Self::branch(name)
        } else if let Some(name) = full_name.strip_prefix("refs/tags/") {
            Self::tag(name)
        } else {
            checked(full_name).map(Self::Other)
        }
    }

    pub(crate) fn branch(name: &str) -> Result<Self, ParseError> {
        checked(name).map(Self::Branch)
    }

    pub(crate) fn tag(name: &str) -> Result<Self, ParseError> {
        checked(name).map(Self::Tag)
    }
}

fn checked(name: &str) -> Result<String, ParseError> {
    match name.len() {
        0 => Err(ParseError::NoRef),
        1..=MAX_REF_BYTES => Ok(name.to_owned()),
        _ => Err(ParseError::RefTooLong {
            limit: MAX_REF_BYTES,
        }),
    }
}

impl fmt::Display for Ref {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Branch(name) => write!(f, "refs/heads/{name}"),
            Self::Tag(name) => write!(f, "refs/tags/{name}"),
            Self::Other(name) => f.write_str(name),
        }
    }
}

/// A full SHA-1 or SHA-256 object name in lowercase hex, never all zeros.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CommitId(String);

impl CommitId {
    /// `None` for anything else, including the zeros with which hosts mark a deletion.
    pub fn parse(text: &str) -> Option<Self> {
        let usable = matches!(text.len(), 40 | 64)
            && text.bytes().all(|digit| digit.is_ascii_hexdigit())
            && text.bytes().any(|digit| digit != b'0');
        usable.then(|| Self(text.to_ascii_lowercase()))
    }

    /// The hex digits.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for CommitId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
