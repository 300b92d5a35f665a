//! Commit statuses, through the APIs of GitHub, GitLab and Gitea.

use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use jiff::Timestamp;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;
use url::Url;

use crate::credential::secret_header;
use crate::github_app::Tokens;
use crate::location::Location;
use crate::net::{Endpoint, HttpClient, Trust};
use crate::{Address, Credential, Error, Fingerprint};

const POST_TIME: Duration = Duration::from_secs(30);
const MAX_ANSWER_BYTES: usize = 64 * 1024;
/// GitHub refuses more.
const MAX_DESCRIPTION_CHARS: usize = 140;
const IN_PROJECT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
const MAX_PAUSE_SECONDS: i64 = 3600;

/// A kind of Git host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Forge {
    /// GitHub, and GitHub Enterprise Server.
    GitHub,
    /// GitLab.
    GitLab,
    /// Gitea and Forgejo.
    Gitea,
}

/// How the deployment of a commit stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// The commit is being deployed.
    Pending,
    /// The commit is deployed.
    Success,
    /// The commit failed to build or deploy.
    Failure,
    /// A later commit replaced this one before it was deployed.
    Overtaken,
}

/// One status of one commit.
#[derive(Clone, Copy, Debug)]
pub struct CommitStatus<'a> {
    /// The commit's hash.
    pub commit: &'a str,
    /// A later status replaces the one of the same context.
    pub context: &'a str,
    /// The state, which the host shows as an icon.
    pub state: State,
    /// The text that the host shows beside the state.
    pub description: &'a str,
    /// The URL that the status links to.
    pub link: Option<&'a str>,
}

/// The API that takes one repository's commit statuses, and the credential for it.
#[derive(Clone)]
pub struct StatusApi {
    forge: Forge,
    /// With a closing slash.
    root: Url,
    /// The repository's name in the API's paths.
    project: String,
    credential: Credential,
    pub(crate) trust: Trust,
}

impl StatusApi {
    /// If `api` is `None`, the API's URL is derived from the repository's host. `credential` must
    /// be a GitHub App, or a login with a token as its password.
    pub fn new(
        forge: Forge,
        repository: &Address,
        api: Option<&Address>,
        credential: Credential,
    ) -> Result<Self, Error> {
        let (mut root, path) = match Location::of(repository)? {
            Location::Http { url, .. } => (url.clone(), url.path().to_owned()),
            Location::Ssh(ssh) => (https(&ssh.endpoint)?, ssh.path),
            Location::Daemon { endpoint, path } => (https(&endpoint)?, path),
        };
        let path = path.trim_matches('/');
        let path = path.strip_suffix(".git").unwrap_or(path);
        // Gitea may be served below a path, and only GitLab has groups within groups.
        let start = path
            .rmatch_indices('/')
            .nth(1)
            .filter(|_| forge != Forge::GitLab);
        let (prefix, mut project) = path.split_at(start.map_or(0, |(slash, _)| slash + 1));
        root.set_path(prefix);
        if let Some(api) = api {
            let Location::Http {
                url,
                password: None,
            } = Location::of(api)?
            else {
                return Err(Error::InvalidUrl(
                    "api-url must be an HTTP(S) URL without a login".into(),
                ));
            };
            root = url;
        }
        let root = api_root(forge, root)?;
        if forge == Forge::GitLab {
            let prefix = root
                .path()
                .trim_start_matches('/')
                .trim_end_matches("api/v4/");
            project = project.strip_prefix(prefix).unwrap_or(project);
        }
        Ok(Self {
            forge,
            project: project.to_owned(),
            root,
            credential,
            trust: Trust::default(),
        })
    }

    /// Sets the certificates to trust besides the system's, and whether to skip TLS verification.
    #[must_use]
    pub fn with_trust(self, ca_bundle: &[u8], skip_verify: bool) -> Self {
        Self {
            trust: Trust {
                ca_bundle: ca_bundle.into(),
                skip_verify,
            },
            ..self
        }
    }

    /// Identifies the API and the credential. Repositories with the same id share a rate limit.
    pub fn id(&self) -> Fingerprint {
        Fingerprint::of(&[
            self.root.as_str().as_bytes(),
            self.credential.fingerprint().as_bytes(),
        ])
    }

    /// The pause that the host asks for between two writes.
    pub fn spacing(&self) -> Duration {
        Duration::from_millis(if self.forge == Forge::GitHub {
            1000
        } else {
            100
        })
    }

    pub(crate) async fn post(
        &self,
        http: &HttpClient,
        tokens: &Tokens,
        status: &CommitStatus<'_>,
    ) -> Result<(), Error> {
        let post = async {
            let (token, installation) = match &self.credential {
                Credential::GitHubApp(app) => {
                    let installation = tokens.of_api(app, &self.root, &self.trust)?;
                    (installation.token(http).await?, Some(installation))
                }
                Credential::Basic(token) => (token.clone(), None),
                _ => return Err(Error::InvalidCredential("a status needs a token".into())),
            };
            let headers = HeaderMap::from_iter([
                (
                    AUTHORIZATION,
                    secret_header(&format!("Bearer {}", token.expose()[1]))?,
                ),
                (ACCEPT, HeaderValue::from_static("application/json")),
                (CONTENT_TYPE, HeaderValue::from_static("application/json")),
            ]);
            let answer = http
                .send(
                    Method::POST,
                    &self.url(status.commit)?,
                    headers,
                    self.body(status),
                )
                .await?;
            if let Some(installation) =
                installation.filter(|_| answer.status() == StatusCode::UNAUTHORIZED)
            {
                installation.forget(&token).await;
            }
            self.judge(answer).await
        };
        let outcome = tokio::time::timeout(POST_TIME, post).await;
        outcome.unwrap_or_else(|_| {
            Err(Error::Timeout {
                host: self.host(),
                after: POST_TIME,
            })
        })
    }

    pub(crate) fn url(&self, commit: &str) -> Result<Url, Error> {
        let path = match self.forge {
            Forge::GitLab => format!(
                "projects/{}/statuses/{commit}",
                utf8_percent_encode(&self.project, IN_PROJECT)
            ),
            Forge::GitHub | Forge::Gitea => format!("repos/{}/statuses/{commit}", self.project),
        };
        self.root
            .join(&path)
            .map_err(|error| Error::InvalidUrl(error.to_string()))
    }

    fn body(&self, status: &CommitStatus<'_>) -> Bytes {
        let state = match (status.state, self.forge) {
            (State::Pending, Forge::GitLab) => "running",
            (State::Pending, _) => "pending",
            (State::Success, _) => "success",
            (State::Failure, Forge::GitLab) => "failed",
            (State::Failure, _) => "failure",
            (State::Overtaken, Forge::GitHub) => "error",
            (State::Overtaken, Forge::GitLab) => "canceled",
            (State::Overtaken, Forge::Gitea) => "warning",
        };
        let description: String = status
            .description
            .chars()
            .take(MAX_DESCRIPTION_CHARS)
            .collect();
        let mut body =
            json!({"state": state, "context": status.context, "description": description});
        if let Some(link) = status.link {
            body["target_url"] = link.into();
        }
        body.to_string().into()
    }

    /// Turns the API's answer into a result. Errors never quote the body, since it may repeat the
    /// token.
    async fn judge(&self, answer: Response<Incoming>) -> Result<(), Error> {
        let (host, (head, body)) = (self.host(), answer.into_parts());
        let body = Limited::new(body, MAX_ANSWER_BYTES).collect().await;
        let body = body
            .map(http_body_util::Collected::to_bytes)
            .unwrap_or_default();
        let number = |name| head.headers.get(name)?.to_str().ok()?.parse::<i64>().ok();
        let message = match head.status.as_u16() {
            200..300 => return Ok(()),
            // GitLab takes no second status of the same state, even with another description.
            400 if String::from_utf8_lossy(&body).contains("Cannot transition status") => {
                return Ok(());
            }
            403 if number("x-ratelimit-remaining") == Some(0) => {
                let seconds = number("x-ratelimit-reset")
                    .map(|at| at.saturating_sub(Timestamp::now().as_second()));
                let pause = seconds.map(|seconds| {
                    Duration::from_secs(seconds.clamp(1, MAX_PAUSE_SECONDS).unsigned_abs())
                });
                return Err(Error::RateLimited { host, pause });
            }
            401 => {
                return Err(Error::AuthenticationFailed {
                    host,
                    what: "token",
                });
            }
            403 => "the token may not write commit statuses",
            404 => {
                "it knows no such repository or commit; check the token, the provider and api-url"
            }
            status => return Err(Error::HttpStatus { host, status }),
        };
        Err(Error::Refused {
            host,
            message: message.into(),
        })
    }

    fn host(&self) -> String {
        Endpoint::of(&self.root).to_string()
    }
}

impl PartialEq for StatusApi {
    fn eq(&self, other: &Self) -> bool {
        let parts = |api: &Self| (api.id(), api.forge, api.trust.fingerprint());
        parts(self) == parts(other) && self.project == other.project
    }
}

impl fmt::Debug for StatusApi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "StatusApi({}, {})", self.root, self.project)
    }
}

fn https(server: &Endpoint) -> Result<Url, Error> {
    let host = match server.url_host().as_str() {
        // These hosts serve only SSH, on port 443. The API is on the main host.
        "ssh.github.com" => "github.com".to_owned(),
        "altssh.gitlab.com" => "gitlab.com".to_owned(),
        host => host.to_owned(),
    };
    Url::parse(&format!("https://{host}")).map_err(|error| Error::InvalidUrl(error.to_string()))
}

/// `url` is the host's front page, or the API's root already.
fn api_root(forge: Forge, mut url: Url) -> Result<Url, Error> {
    let (host, path) = (
        url.host_str().unwrap_or_default().to_owned(),
        url.path().trim_end_matches('/').to_owned(),
    );
    let suffix = match forge {
        Forge::GitHub if host.starts_with("api.") => "",
        Forge::GitHub if host == "github.com" || host.ends_with(".ghe.com") => {
            return Url::parse(&format!("https://api.{host}/"))
                .map_err(|error| Error::InvalidUrl(error.to_string()));
        }
        Forge::GitHub => "/api/v3",
        Forge::GitLab => "/api/v4",
        Forge::Gitea => "/api/v1",
    };
    url.set_path(&format!(
        "{}{suffix}/",
        path.strip_suffix(suffix).unwrap_or(&path)
    ));
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_host_has_its_documented_address() {
        use Forge::{GitHub, GitLab, Gitea};
        for (forge, repository, api, expected) in [
            (
                GitHub,
                "git@github.com:a/b.git",
                None,
                "https://api.github.com/repos/a/b",
            ),
            (
                GitHub,
                "ssh://git@ssh.github.com:443/a/b",
                None,
                "https://api.github.com/repos/a/b",
            ),
            (
                GitHub,
                "https://me:pw@x.ghe.com/a/b/",
                None,
                "https://api.x.ghe.com/repos/a/b",
            ),
            (
                GitHub,
                "https://git.example:8443/a/b",
                None,
                "https://git.example:8443/api/v3/repos/a/b",
            ),
            (
                GitHub,
                "https://mirror.example/a/b",
                Some("https://api.github.com"),
                "https://api.github.com/repos/a/b",
            ),
            (
                GitLab,
                "git@gitlab.com:a/b/c-d.e.git",
                None,
                "https://gitlab.com/api/v4/projects/a%2Fb%2Fc-d%2Ee",
            ),
            (
                GitLab,
                "https://h/lab/a/b",
                Some("https://h/lab/api/v4/"),
                "https://h/lab/api/v4/projects/a%2Fb",
            ),
            (
                Gitea,
                "http://h:3000/tea/a/b.git",
                None,
                "http://h:3000/tea/api/v1/repos/a/b",
            ),
            (
                Gitea,
                "ssh://git@h:2222/a/b.git",
                Some("https://web"),
                "https://web/api/v1/repos/a/b",
            ),
        ] {
            let api = api.map(|url| Address::parse(url).unwrap());
            let api = StatusApi::new(
                forge,
                &Address::parse(repository).unwrap(),
                api.as_ref(),
                Credential::Anonymous,
            );
            assert_eq!(
                api.unwrap().url("c").unwrap().as_str(),
                format!("{expected}/statuses/c")
            );
        }
    }
}
