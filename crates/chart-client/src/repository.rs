//! Charts from a Helm repository: `index.yaml`, then an archive.

use std::sync::Arc;

use fleet_bundle::{Chart, Index, limits};
use http::header::{ETAG, IF_NONE_MATCH};
use http::{HeaderMap, StatusCode};
use percent_encoding::percent_decode_str;
use url::Url;

use crate::cache::Key;
use crate::limits::MAX_CHART_BYTES;
use crate::session::{self, Session};
use crate::shared::KnownIndex;
use crate::{DownloadError, registry};

/// A round asks for one repository's charts in a row, so it need keep only the latest index.
pub(crate) type LastIndex = Option<(Key, Arc<Index>)>;

pub(crate) async fn pull(
    session: &Session<'_>,
    name: &str,
    version: &str,
    last: &mut LastIndex,
) -> Result<Chart, DownloadError> {
    let range = session::range(version)?;
    let key = session.key("index.yaml");
    let index = match last.take() {
        Some((last_key, index)) if last_key == key => index,
        _ => shared_index(session, &key).await?,
    };
    *last = Some((key, Arc::clone(&index)));

    if !index.has(name) {
        return Err(DownloadError::NoChart(name.to_owned()));
    }
    let release = index
        .find(name, &range)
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
) -> Result<Chart, DownloadError> {
    let file_name = session.url.path().rsplit('/').next().unwrap_or_default();
    let file_name = percent_decode_str(file_name)
        .decode_utf8_lossy()
        .into_owned();
    let (shared, cache) = (session.shared, &session.shared.charts);
    let digest = digest.trim_start_matches("sha256:");
    let key = session.key(digest);
    let archive = if let Some(archive) = cache.get(&key) {
        archive
    } else {
        let answer = session.get(
            &session.url,
            session.credential.as_ref(),
            HeaderMap::new(),
            MAX_CHART_BYTES,
        );
        let archive = answer.await?.into_body()?;
        shared
            .check_archive(&session.url, &file_name, &archive)
            .await?;
        // Neither Helm nor Fleet minds a wrong digest in an index, so it only keeps a chart out of the cache.
        if session::sha256(&archive) == digest {
            cache.insert(key, archive.clone(), archive.len());
        }
        archive
    };
    Ok(Chart {
        file_name,
        version: version.to_owned(),
        archive,
    })
}

async fn shared_index(session: &Session<'_>, key: &Key) -> Result<Arc<Index>, DownloadError> {
    let flight = session.shared.index_flights.join(key);
    // If the build that is downloading is cancelled, another that waits here takes over.
    let downloaded = flight.get_or_init(|| Box::pin(index(session, key)));
    downloaded.await.clone()
}

async fn index(session: &Session<'_>, key: &Key) -> Result<Arc<Index>, DownloadError> {
    let shared = session.shared;
    let url =
        below(&session.url, "index.yaml").ok_or(DownloadError::BadAddress("check the URL"))?;
    let known = shared.indexes.get(key);
    let headers = known
        .iter()
        .map(|known| (IF_NONE_MATCH, known.etag.clone()))
        .collect();
    let mut answer = session
        .get(
            &url,
            session.credential.as_ref(),
            headers,
            limits::INDEX.max,
        )
        .await?;
    if let Some(known) = known.filter(|_| answer.status == StatusCode::NOT_MODIFIED) {
        return Ok(known.index);
    }

    let etag = answer.headers.get(ETAG).cloned();
    let permit = answer.permit.take();
    let content = answer.into_body()?;
    let parse = move |deadline| {
        let _permit = permit;
        Index::parse(&content, deadline)
    };
    let index = Arc::new(shared.compute(parse).await.map_err(Arc::new)?);
    if let Some(etag) = etag {
        let known = KnownIndex {
            etag,
            index: Arc::clone(&index),
        };
        shared.indexes.insert(key.clone(), known, index.size());
    }
    Ok(index)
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
