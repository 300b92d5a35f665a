//! What Git hosts and Helm repositories answer: redirects, encodings, and the forms of an index.

use std::fs;
use std::io::Write;

use anyhow::Result;
use flate2::{Compression, write::GzEncoder};
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, LOCATION};
use serde_json::json;

use super::{LOGIN, Row, Source, VERSION, chart_in, git_server, row};
use crate::GitServer;
use crate::charts::{ChartServer, with_header};
use crate::pki::{Authority, Identity};
use crate::web::{Bytes, Response, Server, response};

pub(super) const ARCHIVE: &str = "web-1.5.0.tgz";

pub(super) fn rows() -> Vec<Row> {
    let mut rows = vec![
        row("Git, compressed unasked", compressed_git()),
        row("an index in gzip", encoded("index.yaml", "gzip", gzip)),
        row(
            "an archive in gzip once more",
            encoded(ARCHIVE, "gzip", gzip),
        ),
        row(
            "an archive whose own gzip is called an encoding",
            encoded(ARCHIVE, "gzip", <[u8]>::to_vec),
        ),
        row(
            "an index with a charset for an encoding",
            encoded("index.yaml", "utf-8", <[u8]>::to_vec),
        ),
        row("an index in Brotli", encoded("index.yaml", "br", gzip)).refused("compressed with br"),
        row(
            "an index in gzip, cut short",
            encoded("index.yaml", "gzip", |text| gzip(text)[..40].to_vec()),
        )
        .refused("cut short"),
        row(
            "an index in gzip that is over the limit",
            encoded("index.yaml", "gzip", |_| {
                gzip(&vec![b' '; 1 << 20]).repeat(65)
            }),
        )
        .refused("over the limit of 64 MiB"),
        row(
            "a private repository that redirects to another port",
            moved(false, 302, Hop::OtherPort),
        )
        .refused("wants a login but is another server"),
        row(
            "the same, with both in the expression",
            moved(false, 302, Hop::AllowedPort),
        ),
        row(
            "a private repository that redirects to plain HTTP",
            moved(false, 302, Hop::AllowedToHttp),
        )
        .refused("wants a login but is another server"),
        row(
            "private Git that redirects to another port",
            moved(true, 302, Hop::OtherPort),
        )
        .refused("never passed on to another host"),
        row(
            "Git that redirects to plain HTTP",
            moved(true, 302, Hop::ToHttp),
        )
        .refused("from HTTPS to plain HTTP"),
        row(
            "a repository that redirects to plain HTTP",
            moved(false, 302, Hop::ToHttp),
        ),
    ];
    for (kind, is_git) in [("Git", true), ("a repository", false)] {
        rows.push(row(
            format!("{kind}, private, that redirects to HTTPS"),
            moved(is_git, 301, Hop::ToHttps),
        ));
        let public = |status| {
            row(
                format!("{kind} that redirects with {status}"),
                moved(is_git, status, Hop::Public),
            )
        };
        rows.extend([301, 302, 303, 307, 308].map(public));
    }
    let urls = [
        "FILE",
        "./FILE",
        "charts/FILE",
        "/FILE",
        "../FILE",
        "FILE?signature=a%2Fb",
        "a b/FILE",
        "a%20b/FILE",
        "http://HOST/elsewhere/FILE",
        "HTTP://HOST/FILE?a=b#c",
        "//HOST/FILE",
    ];
    rows.extend(urls.map(|url| {
        row(
            format!("an index in JSON with the URL {url}"),
            listed_at(url),
        )
    }));
    rows
}

pub(super) async fn helm_repository(identity: Option<&Identity>) -> Result<ChartServer> {
    let charts = match identity {
        Some(identity) => ChartServer::start_tls(identity).await?,
        None => ChartServer::start().await?,
    };
    charts
        .publish(&[charts.package("web", VERSION).await?])
        .await?;
    Ok(charts)
}

pub(super) fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    let written = encoder.write_all(content).and_then(|()| encoder.finish());
    written.unwrap_or_default()
}

pub(super) fn redirect(status: u16, to: &str) -> Response<Bytes> {
    with_header(response(status, ""), LOCATION, to)
}

async fn compressed_git() -> Result<Source> {
    let (server, repository) = git_server().await?;
    server.intercept(|request, backend| async move {
        let mut answer = backend.answer(request).await.map(|body| gzip(&body).into());
        answer.headers_mut().remove(CONTENT_LENGTH);
        with_header(answer, CONTENT_ENCODING, "gzip")
    });
    Ok(Source::git(repository.url().into()).keeping(server))
}

pub(super) fn index(url: &str) -> String {
    let release = json!({"name": "web", "version": VERSION, "urls": [url]});
    format!(
        "{:#}",
        json!({"apiVersion": "v1", "entries": {"web": [release]}})
    )
    .replace("  ", "\t")
}

async fn encoded(
    file: &'static str,
    encoding: &'static str,
    encode: fn(&[u8]) -> Vec<u8>,
) -> Result<Source> {
    let charts = helm_repository(None).await?;
    let content = match file {
        ARCHIVE => fs::read(charts.package("web", VERSION).await?)?,
        _ => index(ARCHIVE).into(),
    };
    let answer = with_header(response(200, encode(&content)), CONTENT_ENCODING, encoding);
    charts.intercept(move |request| request.uri().path().ends_with(file).then(|| answer.clone()));
    Ok(Source::helm(charts.url()).keeping(charts))
}

/// The archive is served only where Fleet looks for it, or where the URL plainly says.
async fn listed_at(url: &'static str) -> Result<Source> {
    let charts = helm_repository(None).await?;
    let url = url
        .replace("FILE", ARCHIVE)
        .replace("HOST", &charts.server().address().to_string());
    let expected = match url.split_once("://") {
        Some((_, rest)) => rest[rest.find('/').unwrap_or(0)..].to_owned(),
        None => format!("/stable/{}", url.trim_start_matches('/'))
            .replace("/stable/../", "/")
            .replace("/./", "/"),
    };
    let expected = expected
        .split(['?', '#'])
        .next()
        .unwrap_or_default()
        .replace(' ', "%20");
    charts.intercept(move |request| match request.uri().path() {
        "/stable/index.yaml" => Some(response(200, index(&url))),
        path => (path != expected).then(|| response(404, "")),
    });
    Ok(Source::helm(charts.url() + "/stable").keeping(charts))
}

#[derive(Clone, Copy, PartialEq)]
enum Hop {
    Public,
    ToHttp,
    ToHttps,
    OtherPort,
    AllowedPort,
    AllowedToHttp,
}

/// A server that redirects everything to the real one.
async fn moved(is_git: bool, status: u16, hop: Hop) -> Result<Source> {
    let authority = Authority::new()?;
    let identity = authority.issue(&["127.0.0.1"])?;
    let (tls, is_private) = (
        (hop == Hop::ToHttps).then_some(&identity),
        !matches!(hop, Hop::Public | Hop::ToHttp),
    );
    let (target, mut source) = if is_git {
        let server = match tls {
            Some(identity) => GitServer::start_tls(identity).await?,
            None => GitServer::start().await?,
        };
        let source = Source::git(chart_in(&server).await?.url().into());
        if is_private {
            server.require_basic_auth(LOGIN.0, LOGIN.1);
        }
        (server.url(), source.keeping(server))
    } else {
        let charts = helm_repository(tls).await?;
        if is_private {
            charts.allow_login(LOGIN.0, LOGIN.1);
        }
        (charts.url(), Source::helm(charts.url()).keeping(charts))
    };
    let to = target.clone();
    let handler = move |request: http::Request<Bytes>| {
        std::future::ready(redirect(status, &format!("{to}{}", request.uri())))
    };
    let front = match hop {
        Hop::ToHttp | Hop::AllowedToHttp => Server::start_tls(&identity, handler).await?,
        _ => Server::start(handler).await?,
    };
    source.url = source.url.replace(&target, &front.url());
    source.ca = authority.certificate();
    source.login_for = is_private.then(|| match hop {
        Hop::AllowedPort | Hop::AllowedToHttp => format!("{}|{target}", front.url()),
        _ => front.url(),
    });
    Ok(source.keeping(front))
}
