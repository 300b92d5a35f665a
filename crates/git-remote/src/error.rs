//! Why a lookup or a fetch failed.

use std::time::Duration;

/// The most characters of outside text that a message repeats.
const MAX_QUOTED_CHARS: usize = 300;

/// Why a lookup or a fetch failed.
///
/// The message is complete without a chain of sources and holds no secret. `host` is always
/// `name:port`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's message describes it")]
pub enum Error {
    // The URL is left out: one that cannot be parsed cannot be stripped of its password.
    #[error("invalid repository URL: {0}")]
    InvalidUrl(String),

    #[error("invalid branch name: {0}")]
    InvalidBranch(String),

    #[error("commit not found for branch: {0}")]
    BranchNotFound(String),

    #[error("commit not found for revision: {0}")]
    RevisionNotFound(String),

    #[error("invalid credential: {0}")]
    InvalidCredential(String),

    #[error("SSH private key file is required for SSH/SCP-style URLs: {url}")]
    SshKeyRequired { url: String },

    #[error("authentication required: {host} wants a credential, or has no such repository")]
    AuthenticationRequired { host: String },

    #[error("authentication failed: {host} rejected the {what}")]
    AuthenticationFailed { host: String, what: &'static str },

    #[error("authorization failed: {host} does not allow reading this repository")]
    AccessDenied { host: String },

    #[error("no GitHub App token from {host}: {detail}")]
    GitHubApp { host: String, detail: String },

    #[error("repository not found on {host}: check the URL, and that the credential may read it")]
    RepositoryNotFound { host: String },

    #[error("strict host key checks are enforced, but no known_hosts data was found")]
    NoKnownHosts,

    #[error("unknown host key: add {name} to known_hosts, if {key} is its key")]
    UnknownHostKey { name: String, key: String },

    #[error("host key mismatch: {name} presented {key}, but known_hosts lists other keys for it")]
    HostKeyMismatch { name: String, key: String },

    #[error("revoked host key: {name} presented {key}, which known_hosts marks as @revoked")]
    RevokedHostKey { name: String, key: String },

    #[error(
        "line {line} of known_hosts revokes a key, but cannot be read; write it as @revoked * TYPE KEY"
    )]
    UnreadableRevocation { line: usize },

    #[error("invalid CA bundle: {0}")]
    InvalidCaBundle(String),

    #[error("bad certificate from {host}: {detail}")]
    BadCertificate { host: String, detail: String },

    #[error("cannot reach {host}: {detail}")]
    Unreachable { host: String, detail: String },

    #[error("{host} may not be reached: it is {what}")]
    ForbiddenAddress { host: String, what: &'static str },

    #[error("lost the connection to {host}: {detail}")]
    ConnectionLost { host: String, detail: String },

    #[error("timeout: {host} did not finish answering within {after:?}")]
    Timeout { host: String, after: Duration },

    #[error("invalid {variable}: {detail}")]
    InvalidProxy {
        variable: &'static str,
        detail: String,
    },

    #[error("proxy {proxy} failed: {detail}")]
    Proxy { proxy: String, detail: String },

    #[error("redirect from {host} failed: {detail}")]
    Redirect { host: String, detail: String },

    #[error("{host} is limiting requests{}", limit_advice(*pause))]
    RateLimited {
        host: String,
        pause: Option<Duration>,
    },

    #[error("{host} answered with HTTP status {status}")]
    HttpStatus { host: String, status: u16 },

    #[error("{host} refused the request: {message}")]
    Refused { host: String, message: String },

    #[error("the answer from {host} is over the limit of {limit} bytes")]
    TooLarge { host: String, limit: usize },

    #[error("cannot understand {host}: {detail}")]
    Protocol { host: String, detail: String },

    #[error("{host} does not have, or does not hand out, the commit {commit}")]
    CommitUnavailable {
        host: String,
        commit: String,
        may_be_in_history: bool,
    },

    #[error(
        "what the build needs of the repository is over {} MiB, half of the cache; raise --cache-size \
         and its volume, or let the server take filters (uploadpack.allowFilter)",
        limit >> 20
    )]
    CacheTooSmall { limit: u64 },

    #[error("cannot use the cache directory: {0}")]
    Cache(String),

    #[error("cannot unpack the commit: {0}")]
    InvalidCommit(String),

    #[error("the submodule {path}: {cause}")]
    Submodule { path: String, cause: Box<Error> },
}

impl Error {
    /// For a file of the cache that cannot be written or read.
    pub fn cache(cause: impl std::fmt::Display) -> Self {
        Self::Cache(cause.to_string())
    }

    /// For a transfer from `host` that ended without an answer.
    pub fn of_transfer(host: String, error: build_pool::TransferError) -> Self {
        match error {
            build_pool::TransferError::Silence(after) => Self::Timeout { host, after },
            build_pool::TransferError::Disk(cause) => Self::cache(cause),
        }
    }

    /// A fixed name for the cause, fit for a condition's reason or a metric's label.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::InvalidUrl(_) => "InvalidUrl",
            Self::InvalidBranch(_) => "InvalidBranch",
            Self::BranchNotFound(_) => "BranchNotFound",
            Self::RevisionNotFound(_) => "RevisionNotFound",
            Self::InvalidCredential(_) | Self::SshKeyRequired { .. } => "InvalidCredential",
            Self::AuthenticationRequired { .. } => "AuthenticationRequired",
            Self::AuthenticationFailed { .. } => "AuthenticationFailed",
            Self::AccessDenied { .. } => "AccessDenied",
            Self::GitHubApp { .. } => "GitHubAppTokenFailed",
            Self::RepositoryNotFound { .. } => "RepositoryNotFound",
            Self::NoKnownHosts | Self::UnknownHostKey { .. } => "UnknownHostKey",
            Self::HostKeyMismatch { .. } => "HostKeyMismatch",
            Self::RevokedHostKey { .. } | Self::UnreadableRevocation { .. } => "RevokedHostKey",
            Self::InvalidCaBundle(_) => "InvalidCaBundle",
            Self::BadCertificate { .. } => "BadCertificate",
            Self::Unreachable { .. } => "Unreachable",
            Self::ForbiddenAddress { .. } => "ForbiddenAddress",
            Self::ConnectionLost { .. } => "ConnectionLost",
            Self::Timeout { .. } => "Timeout",
            Self::InvalidProxy { .. } => "InvalidProxy",
            Self::Proxy { .. } => "ProxyFailed",
            Self::Redirect { .. } => "RedirectFailed",
            Self::RateLimited { .. } => "RateLimited",
            Self::HttpStatus { .. } => "UnexpectedStatus",
            Self::Refused { .. } => "Refused",
            Self::TooLarge { .. } => "AnswerTooLarge",
            Self::Protocol { .. } => "ProtocolError",
            Self::CommitUnavailable { .. } => "CommitUnavailable",
            Self::CacheTooSmall { .. } => "CommitTooLarge",
            Self::Cache(_) => "CacheUnusable",
            Self::Submodule { cause, .. } => cause.reason(),
            Self::InvalidCommit(_) => "InvalidCommit",
        }
    }
}

fn limit_advice(pause: Option<Duration>) -> String {
    match pause {
        Some(pause) => format!(", and is left alone for the {pause:?} that it asked for"),
        None => ": poll it less often".into(),
    }
}

/// Makes outside text fit for a message: one short line with no control characters.
pub(crate) fn quote(text: &str) -> String {
    let words: Vec<&str> = text
        .split(|c: char| c.is_whitespace() || c.is_control())
        .filter(|word| !word.is_empty())
        .collect();
    let line = words.join(" ");
    match line.char_indices().nth(MAX_QUOTED_CHARS) {
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line,
    }
}

/// The error and its sources, outermost first.
pub(crate) fn chain<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |error| error.source())
}

/// The innermost message, which says what happened; the outer ones only name layers.
pub(crate) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    quote(&chain(error).last().unwrap_or(error).to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_text_is_one_line_without_control_characters() {
        assert_eq!(quote("\nfatal:\x1b no\r\n\tway\0"), "fatal: no way");
    }

    #[test]
    fn long_text_is_cut_between_characters() {
        let expected = format!("{}...", "é".repeat(MAX_QUOTED_CHARS));
        assert_eq!(quote(&"é".repeat(5000)), expected);
    }
}
