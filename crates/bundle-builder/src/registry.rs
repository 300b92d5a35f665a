//! Charts from an OCI registry: tags, a manifest, then one layer.

use std::sync::Arc;

use build_pool::Scratch;
use http::header::{ACCEPT, LINK, WWW_AUTHENTICATE};
use http::{HeaderValue, Method, StatusCode};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::{Position, Url};

use crate::challenge::Challenge;
use crate::limits::{MAX_CHART_BYTES, MIB};
use crate::session::{self, Answer, Request, Session};
use crate::trees::Download;
use crate::{DownloadError, access};

const MANIFEST_TYPES: &str = "application/vnd.oci.image.manifest.v1+json, */*;q=0.5";
const CHART_LAYER_TYPES: [&str; 2] = [
    "application/vnd.cncf.helm.chart.content.v1.tar+gzip",
    "application/tar+gzip",
];
pub(crate) const MAX_JSON_BYTES: usize = 4 * MIB;
const MAX_TAG_PAGES: usize = 1000;

#[derive(Deserialize)]
struct Manifest {
    #[serde(default)]
    layers: Vec<Layer>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Layer {
    media_type: String,
    digest: String,
}

#[derive(Deserialize)]
struct TagPage {
    tags: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Token {
    token: Option<String>,
    access_token: Option<String>,
}

pub(crate) async fn pull(session: &Session<'_>, version: &str) -> Result<Download, DownloadError> {
    let mut registry = Registry::new(session)?;
    let reference = registry.reference.clone();
    let version = match (&reference.tag, &reference.digest) {
        (Some(tag), _) if version.is_empty() || *tag == version.replace('+', "_") => {
            tag.replace('_', "+")
        }
        (Some(_), _) => {
            return Err(DownloadError::BadAddress(
                "the URL's tag differs from the version",
            ));
        }
        (None, Some(_)) => version.to_owned(),
        (None, None) => registry.choose(version).await?,
    };
    // A tag cannot hold `+`.
    let name = reference
        .digest
        .clone()
        .unwrap_or_else(|| version.replace('+', "_"));
    let archive = registry.archive(&name).await?;
    Ok(Download {
        name: format!("{}-{version}.tgz", reference.chart()),
        version,
        file: archive,
    })
}

/// `oci://host/repository[:tag][@digest]`.
#[derive(Clone, Debug, PartialEq)]
struct Reference {
    /// Ends in `/v2/<repository>/`.
    api: Url,
    repository: String,
    tag: Option<String>,
    digest: Option<String>,
}

impl Reference {
    fn parse(url: &Url, plain_http: bool) -> Result<Self, DownloadError> {
        let malformed = || DownloadError::BadAddress("write it as oci://host/path/chart");
        let cut = |text: &str, at| match text.split_once(at) {
            Some((before, after)) => (before.to_owned(), Some(after.to_owned())),
            None => (text.to_owned(), None),
        };
        let path = percent_decode_str(url.path().trim_matches('/')).decode_utf8_lossy();
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-/:@+".contains(c);
        let (named, digest) = cut(&path, '@');
        let (repository, tag) = cut(&named, ':');
        if repository.is_empty() || !path.chars().all(is_allowed) || path.contains("..") {
            return Err(malformed());
        }
        let host = match &url[Position::BeforeHost..Position::AfterPort] {
            "" => return Err(malformed()),
            "docker.io" => "registry-1.docker.io",
            host => host,
        };
        let scheme = if plain_http { "http" } else { "https" };
        let api =
            Url::parse(&format!("{scheme}://{host}/v2/{repository}/")).map_err(|_| malformed())?;
        Ok(Self {
            api,
            repository,
            tag: tag.map(|tag| tag.replace('+', "_")),
            digest,
        })
    }

    fn chart(&self) -> &str {
        self.repository.rsplit('/').next().unwrap_or_default()
    }

    fn url(&self, path: &str) -> Result<Url, DownloadError> {
        self.api
            .join(path)
            .map_err(|_| DownloadError::BadAddress("check the URL"))
    }
}

pub(crate) struct Registry<'a> {
    pub(crate) session: &'a Session<'a>,
    reference: Reference,
    /// What answered the latest challenge.
    authorization: Option<HeaderValue>,
}

impl<'a> Registry<'a> {
    /// The repository at the session's `oci://` URL.
    pub(crate) fn new(session: &'a Session<'a>) -> Result<Self, DownloadError> {
        Ok(Self {
            session,
            reference: Reference::parse(&session.url, session.access.plain_http)?,
            authorization: None,
        })
    }

    pub(crate) fn url(&self, path: &str) -> Result<Url, DownloadError> {
        self.reference.url(path)
    }

    async fn choose(&mut self, version: &str) -> Result<String, DownloadError> {
        let range = session::range(version)?;
        if range.is_version() {
            return Ok(version.to_owned());
        }
        let mut best = None;
        let mut url = self.reference.url("tags/list")?;
        for _ in 0..MAX_TAG_PAGES {
            let answer = self.get(&url, MAX_JSON_BYTES).await?;
            let next =
                next_page(&answer).filter(|next| next.origin() == self.reference.api.origin());
            let page: TagPage = json(&url, &answer.into_body()?)?;
            let tags = page
                .tags
                .into_iter()
                .flatten()
                .map(|tag| tag.replace('_', "+"));
            let tags: Vec<_> = best
                .into_iter()
                .chain(tags.filter(|tag| is_strict_version(tag)))
                .collect();
            best = range
                .best(tags.iter().map(String::as_str))
                .map(str::to_owned);
            let Some(next) = next else {
                let chart = self.reference.chart().to_owned();
                return best.ok_or(DownloadError::NoVersion {
                    chart,
                    range: version.to_owned(),
                });
            };
            url = next;
        }
        Err(DownloadError::bad_answer(
            &url,
            "has too many pages of tags",
        ))
    }

    /// The manifest is fetched each time, which shows that the credential may still read the chart.
    async fn archive(&mut self, tag_or_digest: &str) -> Result<Arc<Scratch>, DownloadError> {
        let url = self.reference.url(&format!("manifests/{tag_or_digest}"))?;
        let manifest = self.get(&url, MAX_JSON_BYTES).await?.into_body()?;
        if let Some(digest) = &self.reference.digest
            && digest.strip_prefix("sha256:") != Some(&self.session.sha256(&manifest).await?)
        {
            return Err(wrong_digest(&url));
        }
        let Manifest { layers } = json(&url, &manifest)?;
        let layer = layers
            .iter()
            .find(|layer| CHART_LAYER_TYPES.contains(&layer.media_type.as_str()));
        let layer = layer.filter(|layer| {
            layer
                .digest
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || c == ':')
        });
        let Layer { digest, .. } =
            layer.ok_or_else(|| DownloadError::bad_answer(&url, "is not a Helm chart"))?;

        let hash = digest.trim_start_matches("sha256:");
        if let Some(archive) = self.session.cached_chart(hash).await {
            return Ok(archive);
        }
        let url = self.reference.url(&format!("blobs/{digest}"))?;
        let archive = self.get(&url, MAX_CHART_BYTES).await?.into_body()?;
        if !self.session.keep_chart(hash, &archive).await? {
            return Err(wrong_digest(&url));
        }
        Ok(archive)
    }

    pub(crate) async fn get(&mut self, url: &Url, limit: usize) -> Result<Answer, DownloadError> {
        let mut request = Request::get(url, limit);
        request
            .headers
            .insert(ACCEPT, HeaderValue::from_static(MANIFEST_TYPES));
        self.send(request).await
    }

    /// Answers a challenge once, unless it comes from another server, where a redirect or an upload led.
    pub(crate) async fn send(&mut self, request: Request) -> Result<Answer, DownloadError> {
        let origin = self.reference.api.origin();
        let authorization = self
            .authorization
            .as_ref()
            .filter(|_| request.url.origin() == origin);
        let answer = self.session.send(request.clone(), authorization).await?;
        if answer.status != StatusCode::UNAUTHORIZED || answer.url.origin() != origin {
            return Ok(answer);
        }
        let actions = match request.method {
            Method::GET | Method::HEAD => "pull",
            Method::DELETE => "pull,delete",
            _ => "pull,push",
        };
        let challenge = answer
            .headers
            .get_all(WWW_AUTHENTICATE)
            .iter()
            .find_map(|header| {
                Challenge::parse(header.to_str().ok()?, &self.reference.repository, actions)
            });
        self.authorization = match challenge {
            Some(Challenge::Bearer(realm)) => Some(self.token(&realm).await?),
            Some(Challenge::Basic) if self.session.credential.is_some() => {
                self.session.credential.clone()
            }
            _ => return Ok(answer),
        };
        self.session
            .send(request, self.authorization.as_ref())
            .await
    }

    async fn token(&self, realm: &Url) -> Result<HeaderValue, DownloadError> {
        let api = &self.reference.api;
        if api.scheme() == "https" && realm.scheme() != "https" {
            return Err(DownloadError::bad_answer(
                api,
                "asks for a login without TLS",
            ));
        }
        let answer = self.session.send(
            Request::get(realm, MAX_JSON_BYTES),
            self.session.credential.as_ref(),
        );
        let Token {
            token,
            access_token,
        } = json(realm, &answer.await?.into_body()?)?;
        let token = token
            .into_iter()
            .chain(access_token)
            .find(|token| !token.is_empty());
        let header = token.and_then(|token| access::sensitive(&format!("Bearer {token}")));
        header.ok_or_else(|| DownloadError::bad_answer(realm, "holds no token"))
    }
}

/// In a range, Helm passes over tags such as `v1.2.3` and `1.2`.
fn is_strict_version(tag: &str) -> bool {
    let numbers = tag.split(['-', '+']).next().unwrap_or_default();
    !tag.starts_with('v') && numbers.split('.').count() == 3
}

fn next_page(answer: &Answer) -> Option<Url> {
    let link = answer.headers.get(LINK)?.to_str().ok()?;
    answer
        .url
        .join(link.strip_prefix('<')?.split_once('>')?.0)
        .ok()
}

fn json<T: DeserializeOwned>(url: &Url, body: &Arc<Scratch>) -> Result<T, DownloadError> {
    serde_json::from_slice(&body.read(0..body.size())?)
        .map_err(|_| DownloadError::bad_answer(url, "is not the JSON of an OCI registry"))
}

fn wrong_digest(url: &Url) -> DownloadError {
    DownloadError::bad_answer(url, "does not have the SHA-256 digest that was asked for")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str) -> Result<Reference, DownloadError> {
        Reference::parse(&url.parse().unwrap(), false)
    }

    #[test]
    fn a_reference_may_carry_a_tag_and_a_digest() {
        let expected = Reference {
            api: "https://registry.test:5000/v2/team/app/".parse().unwrap(),
            repository: "team/app".into(),
            tag: Some("1.0.0_b1".into()),
            digest: Some("sha256:ab".into()),
        };
        assert_eq!(
            parse("oci://registry.test:5000/team/app:1.0.0+b1@sha256:ab").unwrap(),
            expected
        );
    }

    #[test]
    fn docker_hub_has_its_api_on_another_host() {
        assert_eq!(
            parse("oci://docker.io/a/b").unwrap().api.as_str(),
            "https://registry-1.docker.io/v2/a/b/"
        );
    }

    #[test]
    fn a_reference_needs_a_host_and_a_plain_path() {
        for url in [
            "oci://host",
            "oci:///app",
            "oci://host/a%3Fb",
            "oci://host/a:%2E%2E%2Fb",
        ] {
            assert!(parse(url).is_err(), "{url}");
        }
    }
}
