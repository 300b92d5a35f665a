//! OCI storage: a Bundle's files as an artifact in a registry, where Fleet's agent reads them.

use build_pool::{Lane, Ticket};
use git_remote::Payload;
use http::header::{CONTENT_TYPE, LOCATION};
use http::{HeaderValue, Method, StatusCode};
use serde_json::{Value, json};

use crate::registry::{MAX_JSON_BYTES, Registry};
use crate::session::{self, Request, Session};
use crate::{BuildError, Bundler, DownloadError, HelmAccess, Packed};

const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
const MANIFEST: &str = "manifests/latest";

/// Where artifacts go.
#[derive(Clone)]
pub struct OciStorage {
    /// `host[:port][/path]`. Each artifact is a repository below it.
    pub reference: String,
    /// The registry's credential and TLS settings. The credential is always sent, whatever
    /// `url_regex` says.
    pub access: HelmAccess,
}

impl Bundler {
    /// Uploads a Bundle's contents, if it has any.
    pub async fn push(
        &self,
        ticket: &Ticket,
        storage: &OciStorage,
        bundle: &Packed,
    ) -> Result<(), BuildError> {
        let Some(id) = &bundle.contents_id else {
            return Ok(());
        };
        let push = async {
            let session = self.storage_session(ticket, storage, id)?;
            let mut registry = Registry::new(&session)?;
            let contents = bundle.contents();
            let mut layer = upload(&mut registry, "application/fleet.file", contents).await?;
            layer["annotations"] = json!({ "id": id });
            let config = upload(
                &mut registry,
                "application/vnd.oci.empty.v1+json",
                "{}".into(),
            );
            let manifest = json!({
                "schemaVersion": 2,
                "mediaType": MANIFEST_TYPE,
                "artifactType": "application/fleet.manifest",
                "config": config.await?,
                "layers": [layer],
            });
            let request = put(
                &registry.url(MANIFEST)?,
                MANIFEST_TYPE,
                manifest.to_string().into(),
            );
            registry.send(request).await?.into_body().map(drop)
        };
        Box::pin(push)
            .await
            .map_err(|cause| storage.failure(&cause))
    }

    /// Deletes the artifact with this id, if there is one.
    pub async fn delete(
        &self,
        ticket: &Ticket,
        storage: &OciStorage,
        id: &str,
    ) -> Result<(), BuildError> {
        let delete = async {
            let session = self.storage_session(ticket, storage, id)?;
            let mut registry = Registry::new(&session)?;
            let answer = registry
                .get(&registry.url(MANIFEST)?, MAX_JSON_BYTES)
                .await?;
            if answer.status == StatusCode::NOT_FOUND {
                return Ok(());
            }
            let digest = session.sha256(&answer.into_body()?).await?;
            let request = Request {
                method: Method::DELETE,
                ..Request::get(
                    &registry.url(&format!("manifests/sha256:{digest}"))?,
                    MAX_JSON_BYTES,
                )
            };
            registry.send(request).await?.into_body().map(drop)
        };
        Box::pin(delete)
            .await
            .map_err(|cause| storage.failure(&cause))
    }

    fn storage_session<'a>(
        &'a self,
        ticket: &'a Ticket,
        storage: &'a OciStorage,
        id: &str,
    ) -> Result<Session<'a>, DownloadError> {
        let url = format!("{}/{id}", storage.url());
        let mut session = Session::new(&self.0, ticket, &storage.access, &url)?;
        session.credential.clone_from(&storage.access.credential);
        Ok(session)
    }
}

impl OciStorage {
    fn url(&self) -> String {
        format!("oci://{}", self.reference.trim().trim_end_matches('/'))
    }

    /// Hides the reference in the message, because it comes from a Secret.
    fn failure(&self, cause: &DownloadError) -> BuildError {
        BuildError::Storage(
            cause
                .to_string()
                .replace(self.reference.trim(), "<reference>"),
        )
    }
}

/// Uploads a blob that the registry lacks, and returns its descriptor.
async fn upload(
    registry: &mut Registry<'_>,
    media_type: &str,
    content: Payload,
) -> Result<Value, DownloadError> {
    let (ticket, hashed) = (registry.session.ticket, content.clone());
    let hash = ticket
        .compute(Lane::Small, |_| session::sha256(hashed))
        .await?;
    let digest = format!("sha256:{hash}");
    let descriptor = json!({ "mediaType": media_type, "digest": digest, "size": content.size() });
    let request = |method, path: &str| {
        let request = Request::get(&registry.url(path)?, MAX_JSON_BYTES);
        Ok::<_, DownloadError>(Request { method, ..request })
    };
    let (probe, start) = (
        request(Method::HEAD, &format!("blobs/{digest}"))?,
        request(Method::POST, "blobs/uploads/")?,
    );
    if registry.send(probe).await?.status == StatusCode::OK {
        return Ok(descriptor);
    }
    let started = registry.send(start).await?;
    let location = started
        .headers
        .get(LOCATION)
        .and_then(|location| location.to_str().ok());
    let location = location.and_then(|location| started.url.join(location).ok());
    let nowhere = DownloadError::bad_answer(&started.url, "does not say where to upload");
    started.into_body()?;
    let mut url = location.ok_or(nowhere)?;
    url.query_pairs_mut().append_pair("digest", &digest);
    registry
        .send(put(&url, "application/octet-stream", content))
        .await?
        .into_body()?;
    Ok(descriptor)
}

fn put(url: &url::Url, content_type: &'static str, body: Payload) -> Request {
    Request {
        method: Method::PUT,
        headers: [(CONTENT_TYPE, HeaderValue::from_static(content_type))]
            .into_iter()
            .collect(),
        body,
        ..Request::get(url, MAX_JSON_BYTES)
    }
}
