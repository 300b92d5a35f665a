//! Charts from an OCI registry: tags, a manifest, then one layer.

use std::sync::Arc;

use build_pool::Scratch;
use fleet_bundle::VersionRange;
use git_remote::keeps_credential;
use http::header::{ACCEPT, LINK, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use url::{Position, Url};

use crate::challenge::Challenge;
use crate::limits::{MAX_CHART_BYTES, MIB};
use crate::session::{self, Answer, Request, Session};
use crate::trees::Download;
use crate::{DownloadError, access};

const MANIFEST_TYPES: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, */*;q=0.5";
const CHART_LAYER_TYPES: [&str; 2] = [
    "application/vnd.cncf.helm.chart.content.v1.tar+gzip",
    "application/tar+gzip",
];
pub(crate) const MAX_JSON_BYTES: usize = 4 * MIB;
const MAX_TAG_PAGES: usize = 1000;
/// The most manifests that are fetched for one chart, including those that an index lists.
const MAX_MANIFESTS: usize = 32;

/// An image's manifest, or an index of manifests.
#[derive(Deserialize)]
struct Manifest {
    layers: Option<Vec<Descriptor>>,
    manifests: Option<Vec<Descriptor>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Descriptor {
    #[serde(default)]
    media_type: String,
    digest: String,
    /// Container images have a platform and charts usually do not, so entries without one are tried
    /// first.
    platform: Option<IgnoredAny>,
}

impl Descriptor {
    fn fits_a_url(&self) -> bool {
        (self.digest.chars()).all(|c| c.is_ascii_alphanumeric() || c == ':')
    }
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
        (Some(tag), None) if (version.is_empty() || tag == version) && is_range(tag) => {
            match registry.choose(tag).await {
                Err(DownloadError::NoVersion { .. }) if is_plain(tag) => tag.clone(),
                chosen => chosen?,
            }
        }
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
pub(crate) struct Reference {
    /// Ends in `/v2/<repository>/`.
    api: Url,
    repository: String,
    tag: Option<String>,
    pub(crate) digest: Option<String>,
}

impl Reference {
    pub(crate) fn parse(url: &Url, plain_http: bool) -> Result<Self, DownloadError> {
        let malformed = || DownloadError::BadAddress("write it as oci://host/path/chart");
        let cut = |text: &str, at| match text.split_once(at) {
            Some((before, after)) => (before.to_owned(), Some(after.to_owned())),
            None => (text.to_owned(), None),
        };
        let path = percent_decode_str(url.path().trim_matches('/')).decode_utf8_lossy();
        let (named, digest) = cut(&path, '@');
        let (repository, tag) = cut(&named, ':');
        let is_range = digest.is_none() && tag.as_deref().is_some_and(is_range);
        if repository.is_empty() || !is_plain(if is_range { &repository } else { &path }) {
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

    pub(crate) fn url(&self, path: &str) -> Result<Url, DownloadError> {
        self.api
            .join(path)
            .map_err(|_| DownloadError::BadAddress("check the URL"))
    }
}

pub(crate) struct Registry<'a> {
    pub(crate) session: &'a Session<'a>,
    reference: Reference,
    /// The `Authorization` header that answered the registry's latest challenge.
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
            let next = next_page(&answer.url, &answer.headers)?;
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
        let digest = self.chart_layer(tag_or_digest).await?;
        let hash = digest.trim_start_matches("sha256:");
        if let Some(archive) = self.session.cached_chart(hash).await {
            return Ok(archive);
        }
        let url = self.reference.url(&format!("blobs/{digest}"))?;
        let archive = self
            .send(Request::get(&url, MAX_CHART_BYTES))
            .await?
            .into_body()?;
        if !self.session.keep_chart(hash, &archive).await? {
            return Err(wrong_digest(&url));
        }
        Ok(archive)
    }

    /// The digest of the chart layer in this manifest. For an index, it comes from the first listed
    /// manifest that has such a layer.
    async fn chart_layer(&mut self, tag_or_digest: &str) -> Result<String, DownloadError> {
        let mut pending = vec![tag_or_digest.to_owned()];
        for _ in 0..MAX_MANIFESTS {
            let Some(name) = pending.pop() else { break };
            let url = self.url(&format!("manifests/{name}"))?;
            let manifest = self.get(&url, MAX_JSON_BYTES).await?.into_body()?;
            if let Some((_, hash)) = name.split_once(':')
                && hash != self.session.sha256(&manifest).await?
            {
                return Err(wrong_digest(&url));
            }
            let Manifest { layers, manifests } = json(&url, &manifest)?;
            let mut layers = layers.into_iter().flatten().filter(Descriptor::fits_a_url);
            if let Some(chart) =
                layers.find(|layer| CHART_LAYER_TYPES.contains(&&*layer.media_type))
            {
                return Ok(chart.digest);
            }
            let mut listed = manifests.unwrap_or_default();
            listed.retain(Descriptor::fits_a_url);
            listed.sort_by_key(|manifest| manifest.platform.is_some());
            listed.truncate(MAX_MANIFESTS);
            pending.extend(listed.into_iter().rev().map(|manifest| manifest.digest));
        }
        let url = self.url(&format!("manifests/{tag_or_digest}"))?;
        Err(DownloadError::bad_answer(&url, "is not a Helm chart"))
    }

    /// Sends a GET for a JSON document, such as a manifest or a list of tags.
    pub(crate) async fn get(&mut self, url: &Url, limit: usize) -> Result<Answer, DownloadError> {
        let mut request = Request::get_text(url, limit);
        request
            .headers
            .insert(ACCEPT, HeaderValue::from_static(MANIFEST_TYPES));
        self.send(request).await
    }

    /// Sends a request, and answers an authentication challenge once. A challenge from another
    /// server, reached by a redirect or an upload URL, is not answered.
    pub(crate) async fn send(&mut self, request: Request) -> Result<Answer, DownloadError> {
        let is_own = |url| keeps_credential(&self.reference.api, url);
        let authorization = self.authorization.as_ref().filter(|_| is_own(&request.url));
        let answer = self.session.send(request.clone(), authorization).await?;
        if answer.status != StatusCode::UNAUTHORIZED
            || !is_own(&answer.url)
            || !is_own(&request.url)
        {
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
            Request::get_text(realm, MAX_JSON_BYTES),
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

/// Whether it can go into a URL's path as it is.
fn is_plain(text: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-/:@+".contains(c);
    text.chars().all(is_allowed) && !text.contains("..")
}

fn is_range(tag: &str) -> bool {
    VersionRange::parse(tag).is_some_and(|range| !range.is_version())
}

/// Whether the tag is a full version without a `v`. When it resolves a range, Helm skips tags such
/// as `v1.2.3` and `1.2`.
fn is_strict_version(tag: &str) -> bool {
    let numbers = tag.split(['-', '+']).next().unwrap_or_default();
    !tag.starts_with('v') && numbers.split('.').count() == 3
}

/// The URL of the next page of tags, if any. A `Link` header that cannot be parsed is an error,
/// because the page that it announces could have the newest version.
pub(crate) fn next_page(url: &Url, headers: &HeaderMap) -> Result<Option<Url>, DownloadError> {
    let broken =
        || DownloadError::bad_answer(url, "has a Link to more tags that cannot be followed");
    for header in headers.get_all(LINK) {
        let links = header
            .to_str()
            .ok()
            .and_then(|links| links.trim().strip_prefix('<'));
        for link in links.ok_or_else(broken)?.split('<') {
            let (target, parameters) = link.split_once('>').ok_or_else(broken)?;
            let parameters = parameters.to_ascii_lowercase();
            if parameters.contains("next") || !parameters.contains("rel") {
                return url.join(target).map(Some).map_err(|_| broken());
            }
        }
    }
    Ok(None)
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
