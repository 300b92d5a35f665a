//! Charts from a Helm repository: `index.yaml`, then an archive.

use std::sync::Arc;

use build_pool::Scratch;
use fleet_bundle::{Bounds, Error, Index, Place, limits};
use http::StatusCode;
use http::header::{ETAG, IF_NONE_MATCH};
use percent_encoding::percent_decode_str;
use url::Url;

use crate::cache::Key;
use crate::limits::MAX_CHART_BYTES;
use crate::session::{self, Request, Session};
use crate::shared::KnownIndex;
use crate::trees::Download;
use crate::{DownloadError, compute, registry};

/// The memory that a parsed index takes, per byte of its cached JSON.
const INDEX_FACTOR: u64 = 8;

/// The index that a build used last. A round requests all the charts of one repository in a row, so
/// keeping one index is enough.
pub(crate) type LastIndex = Option<(Key, Arc<Scratch>)>;

pub(crate) async fn pull(
    session: &Session<'_>,
    name: &str,
    version: &str,
    last: &mut LastIndex,
) -> Result<Download, DownloadError> {
    let range = session::range(version)?;
    let key = session.key("index.yaml");
    let index = match last.take() {
        Some((last_key, index)) if last_key == key => index,
        _ => shared_index(session, &key).await?,
    };
    *last = Some((key, Arc::clone(&index)));

    let (chart, range) = (name.to_owned(), Arc::new(range));
    let find = move |bounds| {
        let text = read(&index, INDEX_FACTOR, bounds)?;
        let index: Index =
            serde_json::from_slice(&text).map_err(|error| Error::NotKept(error.into()))?;
        Ok(index
            .has(&chart)
            .then(|| index.find(&chart, &range).cloned()))
    };
    let release = (compute(session.ticket, find).await.map_err(Arc::new)?)
        .ok_or_else(|| DownloadError::NoChart(name.to_owned()))?
        .ok_or_else(|| DownloadError::NoVersion {
            chart: name.to_owned(),
            range: version.to_owned(),
        })?;
    let url = Url::parse(&release.url)
        .ok()
        .or_else(|| below(&session.url, &release.url));
    let url =
        url.ok_or_else(|| DownloadError::bad_answer(&session.url, "lists a malformed URL"))?;
    let session = session.linked(&url)?;
    if url.scheme() == "oci" {
        registry::pull(&session, &release.version).await
    } else {
        pull_archive(&session, &release.version, &release.digest).await
    }
}

/// Downloads the session's URL, unless an archive with that `digest` has come from it before.
pub(crate) async fn pull_archive(
    session: &Session<'_>,
    version: &str,
    digest: &str,
) -> Result<Download, DownloadError> {
    let file_name = session.url.path().rsplit('/').next().unwrap_or_default();
    let file_name = percent_decode_str(file_name)
        .decode_utf8_lossy()
        .into_owned();
    let digest = digest.trim_start_matches("sha256:");
    let file = if let Some(file) = session.cached_chart(digest).await {
        file
    } else {
        let request = Request::get(&session.url, MAX_CHART_BYTES);
        let file = session
            .send(request, session.credential.as_ref())
            .await?
            .into_body()?;
        // Helm and Fleet accept a chart whose digest differs from the index's, so a mismatch only
        // keeps the chart out of the cache.
        session.keep_chart(digest, &file).await?;
        file
    };
    Ok(Download {
        name: file_name,
        version: version.to_owned(),
        file,
    })
}

async fn shared_index(session: &Session<'_>, key: &Key) -> Result<Arc<Scratch>, DownloadError> {
    let flight = session.shared.index_flights.join(key);
    // If the build that is downloading is cancelled, another that waits here takes over.
    let downloaded = flight.get_or_init(|| Box::pin(index(session, key)));
    let cause = "a Helm repository's index".into();
    session.ticket.waiting_for(cause, downloaded).await.clone()
}

async fn index(session: &Session<'_>, key: &Key) -> Result<Arc<Scratch>, DownloadError> {
    let shared = session.shared;
    let url =
        below(&session.url, "index.yaml").ok_or(DownloadError::BadAddress("check the URL"))?;
    let known = shared
        .indexes
        .get(key)
        .filter(|known| known.index.open().is_ok());
    let mut request = Request::get_text(&url, limits::INDEX.max);
    request.headers.extend(
        known
            .iter()
            .map(|known| (IF_NONE_MATCH, known.etag.clone())),
    );
    let answer = session.send(request, session.credential.as_ref()).await?;
    if let Some(known) = known.filter(|_| answer.status == StatusCode::NOT_MODIFIED) {
        return Ok(known.index);
    }

    let etag = answer.headers.get(ETAG).cloned();
    let (download, disk) = (answer.into_body()?, session.ticket.disk().clone());
    // Keep only the fields that are needed, as JSON. That is far smaller than the YAML, and quicker
    // to parse again.
    let condense = move |bounds: Bounds| {
        let text = read(&download, 1, bounds)?;
        let bytes = bounds.bytes - text.len();
        let index = Index::parse(&text, Bounds { bytes, ..bounds })?;
        let keep = || {
            let file = disk.scratch()?;
            file.append(&serde_json::to_vec(&index)?).map(|_| file)
        };
        keep().map_err(Error::NotKept)
    };
    let index = Arc::new(compute(session.ticket, condense).await.map_err(Arc::new)?);
    if let Some(etag) = etag {
        let known = KnownIndex {
            etag,
            index: Arc::clone(&index),
        };
        shared.indexes.insert(*key, known, index.size());
    }
    Ok(index)
}

/// Reads a whole index file. Fails if `factor` times its size is more memory than `bounds` allow.
fn read(file: &Scratch, factor: u64, bounds: Bounds) -> Result<Vec<u8>, Error> {
    if file.size() * factor > bounds.bytes as u64 {
        let (path, limit) = ("index.yaml".into(), bounds.bytes);
        let at = Place { path, line: None };
        return Err(Error::OutOfMemory { at, limit });
    }
    file.read(0..file.size()).map_err(Error::NotKept)
}

/// `relative` under the repository's path, even if it starts with `/`, as in Fleet. The
/// repository's query, which may be a token, is kept.
fn below(repository: &Url, relative: &str) -> Option<Url> {
    let mut directory = repository.clone();
    directory.path_segments_mut().ok()?.pop_if_empty().push("");
    let mut url = directory
        .join(&format!("./{}", relative.trim_start_matches('/')))
        .ok()?;
    if url.query().is_none() {
        url.set_query(repository.query());
    }
    Some(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn relative_urls_stay_under_the_repository() {
        for (repository, relative, expected) in [
            ("https://h", "a.tgz", "https://h/a.tgz"),
            ("https://h/r/", "charts/a.tgz", "https://h/r/charts/a.tgz"),
            ("https://h/r?token=t", "/a.tgz", "https://h/r/a.tgz?token=t"),
            ("https://h/r/s", "../a.tgz?sig=s", "https://h/r/a.tgz?sig=s"),
        ] {
            assert_eq!(
                below(&repository.parse().unwrap(), relative)
                    .unwrap()
                    .as_str(),
                expected
            );
        }
    }
}
