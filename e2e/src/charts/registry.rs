//! As much of the OCI distribution API as `helm push` and `helm pull` use.

use std::collections::{BTreeMap, HashMap};

use http::HeaderName;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST, LINK, LOCATION, WWW_AUTHENTICATE};
use serde_json::json;

use super::{header, sha256, with_header};
use crate::web::{Bytes, Request, Response, response};

const TOKEN: &str = "registry-token";
const DIGEST: HeaderName = HeaderName::from_static("docker-content-digest");
/// Pages are small, so that a client has to follow the `Link` header.
const TAGS_PER_PAGE: usize = 2;

pub(super) struct Registry {
    scheme: &'static str,
    /// Layers and manifests, by digest.
    blobs: HashMap<String, Bytes>,
    /// Each repository's tags, and their manifests' digests.
    tags: HashMap<String, BTreeMap<String, String>>,
}

impl Registry {
    pub(super) fn new(uses_tls: bool) -> Self {
        Self {
            scheme: if uses_tls { "https" } else { "http" },
            blobs: HashMap::new(),
            tags: HashMap::new(),
        }
    }

    pub(super) fn token() -> Response<Bytes> {
        response(200, json!({ "token": TOKEN }).to_string())
    }

    pub(super) fn answer(&mut self, request: &Request<Bytes>, is_private: bool) -> Response<Bytes> {
        if is_private && header(request, &AUTHORIZATION) != format!("Bearer {TOKEN}") {
            let challenge = format!(
                r#"Bearer realm="{}://{}/token",service="charts""#,
                self.scheme,
                header(request, &HOST)
            );
            return with_header(response(401, ""), WWW_AUTHENTICATE, &challenge);
        }
        let segments: Vec<_> = request.uri().path().split('/').collect();
        let ["", "v2", "charts", chart, kind, name, ..] = segments[..] else {
            return response(200, "{}");
        };
        match (request.method().as_str(), kind) {
            ("POST", "blobs") => with_header(
                response(202, ""),
                LOCATION,
                &format!("/v2/charts/{chart}/blobs/uploads/1"),
            ),
            ("PUT", _) => {
                let digest = sha256(request.body());
                self.blobs.insert(digest.clone(), request.body().clone());
                if kind == "manifests" && name != digest {
                    self.tags
                        .entry(chart.into())
                        .or_default()
                        .insert(name.into(), digest.clone());
                }
                with_header(response(201, ""), DIGEST, &digest)
            }
            (_, "tags") => self.tag_page(chart, request.uri().query().unwrap_or_default()),
            _ => {
                let tagged = self.tags.get(chart).and_then(|tags| tags.get(name));
                let Some(blob) = self.blobs.get(tagged.map_or(name, String::as_str)) else {
                    return response(404, "");
                };
                let media_type = if kind == "manifests" {
                    "application/vnd.oci.image.manifest.v1+json"
                } else {
                    "application/octet-stream"
                };
                with_header(
                    with_header(response(200, blob.clone()), DIGEST, &sha256(blob)),
                    CONTENT_TYPE,
                    media_type,
                )
            }
        }
    }

    fn tag_page(&self, chart: &str, query: &str) -> Response<Bytes> {
        let Some(tags) = self.tags.get(chart) else {
            return response(404, "");
        };
        let last = query.strip_prefix("last=").unwrap_or_default();
        let page: Vec<_> = tags
            .keys()
            .filter(|tag| tag.as_str() > last)
            .take(TAGS_PER_PAGE)
            .collect();
        let answer = response(200, json!({ "tags": page }).to_string());
        match page.get(TAGS_PER_PAGE - 1) {
            Some(last) => with_header(
                answer,
                LINK,
                &format!(r#"</v2/charts/{chart}/tags/list?last={last}>; rel="next""#),
            ),
            None => answer,
        }
    }
}
