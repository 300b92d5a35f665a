//! The Git hosts, and how their headers announce an event.

use http::HeaderMap;

/// A Git host's payload format and authentication scheme.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Provider {
    /// GitHub, hosted or Enterprise.
    GitHub,
    /// GitLab, with a plain token or a signing token.
    GitLab,
    /// Gitea and Forgejo.
    Gitea,
    /// Gogs.
    Gogs,
    /// Bitbucket Cloud.
    BitbucketCloud,
    /// Bitbucket Server and Data Center.
    BitbucketServer,
    /// Azure DevOps service hooks.
    AzureDevOps,
    /// Any sender of `{"repository", "branch", "after"}`, signed in `X-Signature`.
    Generic,
}

/// The order matters. Gitea also sends the headers of Gogs and GitHub, and both Bitbuckets send
/// `X-Event-Key`.
const TELLTALES: [(&str, Provider); 9] = [
    ("x-gitea-event", Provider::Gitea),
    ("x-forgejo-event", Provider::Gitea),
    ("x-gogs-event", Provider::Gogs),
    ("x-github-event", Provider::GitHub),
    ("x-gitlab-event", Provider::GitLab),
    ("x-hook-uuid", Provider::BitbucketCloud),
    ("x-event-key", Provider::BitbucketServer),
    ("x-vss-activityid", Provider::AzureDevOps),
    ("x-vss-subscriptionid", Provider::AzureDevOps),
];

impl Provider {
    /// The host that these headers claim to come from. It is never [`Provider::Generic`], which has
    /// no header of its own.
    pub fn detect(headers: &HeaderMap) -> Option<Self> {
        TELLTALES
            .into_iter()
            .find_map(|(name, provider)| headers.contains_key(name).then_some(provider))
    }

    /// The event that the headers name. Azure DevOps names its event in the body, and a generic
    /// sender has only one.
    pub(crate) fn event_name(self, headers: &HeaderMap) -> Option<&str> {
        let names: &[&str] = match self {
            Self::GitHub => &["x-github-event"],
            Self::GitLab => &["x-gitlab-event"],
            Self::Gitea => &["x-gitea-event", "x-forgejo-event"],
            Self::Gogs => &["x-gogs-event"],
            Self::BitbucketCloud | Self::BitbucketServer => &["x-event-key"],
            Self::AzureDevOps | Self::Generic => &[],
        };
        let value = names.iter().find_map(|name| headers.get(*name))?;
        value.to_str().ok()
    }

    /// Whether the headers announce a connection test.
    pub fn is_ping(self, headers: &HeaderMap) -> bool {
        matches!(
            (self, self.event_name(headers)),
            (Self::GitHub, Some("ping")) | (Self::BitbucketServer, Some("diagnostics:ping"))
        )
    }
}
