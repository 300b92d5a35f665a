//! Why Bundles could not be built.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use fleet_bundle::{ChartSource, Place};
use git_remote::Address;
use http::StatusCode;
use url::{Position, Url};

use crate::HelmAccess;
use crate::limits::MIB;

/// A failed build. The message is complete, and holds no credential.
#[derive(Debug, thiserror::Error)]
pub enum BuildError {
    /// The repository's contents are at fault.
    #[error(transparent)]
    Bundle(#[from] fleet_bundle::Error),
    /// The commit could not be fetched.
    #[error(transparent)]
    Git(#[from] git_remote::Error),
    /// An artifact could not be uploaded or deleted.
    #[error("cannot use the OCI storage: {0}")]
    Storage(String),
    /// A chart could not be downloaded.
    #[error("{at}: cannot get the chart from {url}: {cause}{advice}")]
    Chart {
        /// The file and line that ask for the chart.
        at: Place,
        /// Its source, without credentials.
        url: String,
        /// What went wrong.
        cause: Box<DownloadError>,
        /// Advice to append to the message, or an empty string.
        advice: &'static str,
    },
    /// The charts together are over this many MiB.
    #[error("the charts to download are over the limit of {0} MiB together; split the GitRepo")]
    TooManyChartBytes(usize),
    /// The build and its downloads took longer than this.
    #[error("building the Bundles and downloading their charts took over {0:?}")]
    Timeout(Duration),
}

/// Why one chart could not be downloaded.
#[derive(Clone, Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message describes it")]
pub enum DownloadError {
    #[error(transparent)]
    Connection(#[from] git_remote::Error),
    #[error("{url} answered {status}")]
    Status { url: String, status: StatusCode },
    #[error("{url} is over the limit of {} MiB", limit / MIB)]
    TooLarge { url: String, limit: usize },
    #[error("{url} did not finish answering within {after:?}")]
    Timeout { url: String, after: Duration },
    #[error("the answer from {url} {problem}")]
    BadAnswer { url: String, problem: String },
    #[error(
        "a redirect leads to {url}, which wants a login but is another server; name that one as the source"
    )]
    LoginWithheld { url: String },
    #[error(transparent)]
    Content(#[from] Arc<fleet_bundle::Error>),
    #[error("the repository has no chart {0:?}")]
    NoChart(String),
    #[error("no version of {chart:?} matches {range:?}")]
    NoVersion { chart: String, range: String },
    #[error("{0:?} is neither a version nor a range such as ^1.2.0")]
    BadRange(String),
    #[error("{0}")]
    BadAddress(&'static str),
    #[error("helmRepoURLRegex is not a valid regular expression")]
    BadRegex,
}

impl From<io::Error> for DownloadError {
    fn from(cause: io::Error) -> Self {
        git_remote::Error::cache(cause).into()
    }
}

impl DownloadError {
    pub(crate) fn bad_answer(url: &Url, problem: &str) -> Self {
        Self::BadAnswer {
            url: printable(url.as_str()),
            problem: problem.to_owned(),
        }
    }

    fn is_refusal(&self) -> bool {
        matches!(
            self,
            Self::Status {
                status: StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN,
                ..
            }
        )
    }
}

impl BuildError {
    pub(crate) fn chart(
        at: Place,
        source: &ChartSource,
        access: &HelmAccess,
        cause: DownloadError,
    ) -> Self {
        let is_covered =
            Address::parse(source.url()).is_ok_and(|address| access.covers(&address) == Ok(true));
        let advice = match (&access.credential, is_covered) {
            _ if !cause.is_refusal() => "",
            (None, _) => "; give credentials with helmSecretName and helmRepoURLRegex",
            (Some(_), true) => {
                "; check the Helm credentials, and that helmRepoURLRegex matches this address"
            }
            (Some(_), false) => {
                "; Helm credentials were not sent, because helmRepoURLRegex is empty or does not match the whole host and port"
            }
        };
        Self::Chart {
            at,
            url: printable(source.url()),
            cause: Box::new(cause),
            advice,
        }
    }

    /// A fixed word for conditions, Events and metric labels.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Bundle(error) => error.reason(),
            Self::Git(error) => error.reason(),
            Self::Storage(_) => "OciStorageFailed",
            Self::Chart { cause, .. } => match **cause {
                DownloadError::Connection(git_remote::Error::ForbiddenAddress { .. }) => {
                    "ForbiddenAddress"
                }
                DownloadError::TooLarge { .. } => "LimitExceeded",
                _ => "ChartUnavailable",
            },
            Self::TooManyChartBytes(_) => "LimitExceeded",
            Self::Timeout(_) => "BuildTimeout",
        }
    }

    /// Whether the same commit and GitRepo may build later.
    pub fn is_transient(&self) -> bool {
        use fleet_bundle::Error::{DamagedChart, NotFetched, NotKept, Timeout, Unreadable};
        match self {
            // Retrying cannot fix a forbidden submodule (`PermissionDenied`) or a malformed commit
            // (`Other`).
            Self::Bundle(Unreadable { cause, .. }) => {
                !matches!(cause.kind(), ErrorKind::PermissionDenied | ErrorKind::Other)
            }
            Self::Bundle(error) => {
                matches!(error, Timeout | NotFetched | NotKept(_) | DamagedChart(_))
            }
            Self::Git(error) => error.reason() != "CommitTooLarge",
            Self::Chart { cause, .. } => !matches!(
                **cause,
                DownloadError::BadRange(_)
                    | DownloadError::BadAddress(_)
                    | DownloadError::BadRegex
                    | DownloadError::Connection(git_remote::Error::InvalidUrl(_))
            ),
            Self::TooManyChartBytes(_) => false,
            Self::Timeout(_) | Self::Storage(_) => true,
        }
    }
}

/// `url` without its login and its query, since a signed URL has its credential in the query.
pub(crate) fn printable(url: &str) -> String {
    match Url::parse(url) {
        Ok(url) => format!(
            "{}://{}",
            url.scheme(),
            &url[Position::BeforeHost..Position::AfterPath]
        ),
        Err(_) => {
            Address::parse(url).map_or_else(|_| "a malformed URL".into(), |scp| scp.to_string())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_printed_url_has_no_credentials() {
        assert_eq!(
            printable("https://me:hunter2@host:8443/a.tgz?sig=x"),
            "https://host:8443/a.tgz"
        );
        assert_eq!(printable("oci://token@host/app"), "oci://host/app");
        assert_eq!(printable("https://me:hunter2/x@host"), "a malformed URL");
    }
}
