//! A `helm.chart` that is an address:
//! `[git::]url[//subdirectory][?ref=|sshkey=|archive=|checksum=]`.

use percent_encoding::percent_decode_str;

use super::ChartSource;
use super::download::{Checksum, Remote};
use super::source::is_http;
use crate::{Error, Place};

/// `host/owner/name[/subdirectory]` on these is a Git repository.
const GIT_HOSTS: [&str; 3] = ["github.com", "gitlab.com", "bitbucket.org"];

pub(super) fn parse(chart: &str, version: &str, at: Place) -> Result<Remote, Error> {
    if chart.starts_with("oci://") {
        let (url, version) = (chart.to_owned(), version.to_owned());
        return Ok(Remote::whole(ChartSource::Registry { url, version }, at));
    }
    let (forced, address) = match chart.split_once("::") {
        Some((forced @ ("git" | "ssh" | "http" | "https"), address)) => (forced, address),
        _ => ("", chart),
    };
    let (address, query) = address.split_once('?').unwrap_or((address, ""));
    let start = address.find("://").map_or(0, |scheme| scheme + 3);
    let end = address[start..]
        .find("//")
        .map_or(address.len(), |end| start + end);
    let (url, subdirectory) = (&address[..end], address[end..].trim_start_matches('/'));
    let mut query = Query(query.split('&').filter(|part| !part.is_empty()).collect());

    let is_scp = start == 0
        && url
            .split_once(':')
            .is_some_and(|(host, _)| host.contains('@'));
    let (url, subdirectory) = match url.splitn(4, '/').collect::<Vec<_>>()[..] {
        [host, owner, name, ref rest @ ..] if GIT_HOSTS.contains(&host) => (
            format!(
                "https://{host}/{owner}/{}.git",
                name.trim_end_matches(".git")
            ),
            [rest, &[subdirectory]].concat().join("/"),
        ),
        _ if is_scp
            || matches!(forced, "git" | "ssh")
            || url.starts_with("git://")
            || url.starts_with("ssh://") =>
        {
            (url.to_owned(), subdirectory.to_owned())
        }
        _ if is_http(url) => {
            let (format, checksum) = (query.take("archive"), query.take("checksum"));
            let checksum = (!checksum.is_empty()).then(|| Checksum::parse(&checksum, &at));
            return Ok(Remote {
                subdirectory: subdirectory.to_owned(),
                format,
                checksum: checksum.transpose()?,
                ..Remote::whole(
                    ChartSource::Archive {
                        url: query.after(url),
                    },
                    at,
                )
            });
        }
        _ if start > 0 => {
            return Err(at.invalid("a chart's address must be for HTTP(S), OCI or Git"));
        }
        // It is not quoted, because what stands before the `@` may be a password.
        _ if chart.contains('@') => {
            return Err(at.invalid(
                "there is no chart at that path, and helm.repo is not set; an address needs a scheme, such as https://",
            ));
        }
        _ => {
            let problem = format!("there is no chart at {url:?}, and helm.repo is not set");
            return Err(at.invalid(problem));
        }
    };
    // No history is fetched anyway.
    query.take("depth");
    let (reference, ssh_key) = (query.take("ref"), query.take("sshkey"));
    let url = query.after(&url);
    Ok(Remote {
        subdirectory,
        ..Remote::whole(
            ChartSource::Git {
                url,
                reference,
                ssh_key,
            },
            at,
        )
    })
}

/// The parameters as written, since a signed URL must reach its server byte for byte.
struct Query<'a>(Vec<&'a str>);

impl Query<'_> {
    fn take(&mut self, name: &str) -> String {
        let prefix = format!("{name}=");
        let own: Vec<_> = self
            .0
            .extract_if(.., |part| part.starts_with(&prefix))
            .collect();
        let value = own.first().map_or("", |part| &part[prefix.len()..]);
        percent_decode_str(value).decode_utf8_lossy().into_owned()
    }

    fn after(&self, url: &str) -> String {
        match self.0.join("&").as_str() {
            "" => url.to_owned(),
            query => format!("{url}?{query}"),
        }
    }
}
