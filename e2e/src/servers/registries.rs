//! OCI registries: the real one, and a stand-in for pages, indexes and challenges that it never
//! sends.

use anyhow::Result;
use http::HeaderName;
use http::header::{AUTHORIZATION, CONTENT_ENCODING, CONTENT_TYPE, LINK, WWW_AUTHENTICATE};
use serde_json::{Value, json};

use super::answers::{gzip, redirect};
use super::{LOGIN, Row, Source, VERSION, row};
use crate::charts::{ChartServer, sha256, with_header};
use crate::oci_registry::OciRegistry;
use crate::web::{self, Bytes, Request, Response, Server, response};

const REPOSITORY: &str = "/v2/charts/web";
const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
const INDEX_TYPE: &str = "application/vnd.oci.image.index.v1+json";

pub(super) fn rows() -> Vec<Row> {
    let mut rows = vec![
        row("Distribution, with a password", distribution()),
        row("tags in gzip", compressed_tags()),
        row(
            "a Link to more tags that is no URL",
            paged("<http://[>; rel=\"next\"", false),
        )
        .refused("cannot be followed"),
        row("a Link without brackets", paged("?page=2", false)).refused("cannot be followed"),
        row("an index with an image and the chart", index(true)),
        row("an index with an image alone", index(false)).refused("is not a Helm chart"),
        row("layers on another server", layers_elsewhere()),
    ];
    for link in [
        r#"<?page=2>; rel="next""#,
        "</v2/charts/web/tags/list?page=2>",
        r#"<?page=0>; rel="prev", <?page=2>; rel=next"#,
    ] {
        rows.push(row(
            format!("tags with the Link {link}"),
            paged(link, false),
        ));
        rows.push(row(
            format!("tags on another server, with the Link {link}"),
            paged(link, true),
        ));
    }
    for tag in ["1.x", "^1.0.0", VERSION] {
        rows.push(row(format!("the tag {tag} in the URL"), async move {
            let (charts, source) = registry().await?;
            let url = format!("{}:{tag}", source.url);
            Ok(Source {
                url,
                version: "",
                ..source
            }
            .keeping(charts))
        }));
    }
    for (header, field) in [
        (r#"Bearer realm="REALM",service="a""#, "token"),
        (
            r#"bearer service="a, b", realm="REALM?kept=1", error="invalid_token""#,
            "access_token",
        ),
        (
            r#"Bearer realm="REALM",scope="repository:proxied/web:pull""#,
            "token",
        ),
    ] {
        rows.push(row(
            format!("the challenge {header}, answered with {field}"),
            challenged(header, field),
        ));
    }
    rows
}

async fn registry() -> Result<(ChartServer, Source)> {
    let charts = ChartServer::start().await?;
    for version in ["1.0.0", VERSION] {
        charts.push(&charts.package("web", version).await?).await?;
    }
    let source = Source {
        is_plain_http: true,
        ..Source::helm(charts.registry_url() + "/web")
    };
    Ok((charts, source))
}

async fn distribution() -> Result<Source> {
    let (registry, helm) = (OciRegistry::start().await?, ChartServer::start().await?);
    let (url, (user, password)) = (
        format!("oci://{}/charts", registry.address()),
        OciRegistry::LOGIN,
    );
    for version in ["1.0.0", VERSION] {
        let archive = helm.package("web", version).await?;
        let push = [
            "push",
            &archive.to_string_lossy(),
            &url,
            "--plain-http",
            "--username",
            user,
            "--password",
            password,
        ];
        helm.helm(&std::env::temp_dir(), &push).await?;
    }
    let source = Source {
        is_plain_http: true,
        login_for: Some(url.clone()),
        ..Source::helm(url + "/web")
    };
    Ok(source.keeping(registry))
}

fn tags(tags: &[&str]) -> Response<Bytes> {
    response(200, json!({"tags": tags}).to_string())
}

fn is_for(request: &Request<Bytes>, path: &str) -> bool {
    request
        .uri()
        .path()
        .starts_with(&format!("{REPOSITORY}/{path}"))
}

async fn compressed_tags() -> Result<Source> {
    let (charts, source) = registry().await?;
    let answer = with_header(
        tags(&[VERSION]).map(|body| gzip(&body).into()),
        CONTENT_ENCODING,
        "gzip",
    );
    charts.intercept(move |request| is_for(request, "tags").then(|| answer.clone()));
    Ok(source.keeping(charts))
}

/// The newest version is on the second page.
async fn paged(link: &'static str, is_elsewhere: bool) -> Result<Source> {
    let (charts, source) = registry().await?;
    let page = move |request: &Request<Bytes>| match request.uri().query() {
        Some(query) if query.contains("page=2") => tags(&[VERSION]),
        Some(query) if query.contains("page=0") => tags(&[]),
        _ => with_header(tags(&["1.0.0"]), LINK, link),
    };
    let other = Server::start(move |request| std::future::ready(page(&request))).await?;
    let elsewhere = other.url();
    charts.intercept(move |request| {
        is_for(request, "tags").then(|| {
            if is_elsewhere {
                redirect(307, &format!("{elsewhere}{}", request.uri()))
            } else {
                page(request)
            }
        })
    });
    Ok(source.keeping((charts, other)))
}

async fn get(charts: &ChartServer, path: &str) -> Result<Bytes> {
    let url = format!("{}{REPOSITORY}/{path}", charts.url());
    Ok(web::Client::new()?.get(&url).await?.body)
}

fn manifest(media_type: &str, body: Bytes) -> Response<Bytes> {
    let digest = sha256(&body);
    let answer = with_header(response(200, body), CONTENT_TYPE, media_type);
    with_header(
        answer,
        HeaderName::from_static("docker-content-digest"),
        &digest,
    )
}

async fn index(has_chart: bool) -> Result<Source> {
    let (charts, source) = registry().await?;
    let chart = get(&charts, &format!("manifests/{VERSION}")).await?;
    let mut image: Value = serde_json::from_slice(&chart)?;
    image["config"]["mediaType"] = "application/vnd.oci.image.config.v1+json".into();
    image["layers"][0]["mediaType"] = "application/vnd.oci.image.layer.v1.tar+gzip".into();
    let image = Bytes::from(image.to_string());
    let describe = |body: &Bytes| json!({"mediaType": MANIFEST_TYPE, "digest": sha256(body), "size": body.len()});
    let mut listed = vec![describe(&image)];
    listed[0]["platform"] = json!({"os": "linux", "architecture": "amd64"});
    listed.extend(has_chart.then(|| describe(&chart)));
    let index = Bytes::from(
        json!({"schemaVersion": 2, "mediaType": INDEX_TYPE, "manifests": listed}).to_string(),
    );
    charts.intercept(move |request| {
        let is = |name: &str| is_for(request, &format!("manifests/{name}"));
        if is(VERSION) || is(&sha256(&index)) {
            return Some(manifest(INDEX_TYPE, index.clone()));
        }
        is(&sha256(&image)).then(|| manifest(MANIFEST_TYPE, image.clone()))
    });
    Ok(source.keeping(charts))
}

/// The registry redirects layers to a second server which, like an object store, refuses a request
/// that carries the registry's token.
async fn layers_elsewhere() -> Result<Source> {
    let (charts, mut source) = registry().await?;
    let manifest: Value =
        serde_json::from_slice(&get(&charts, &format!("manifests/{VERSION}")).await?)?;
    let path = format!(
        "blobs/{}",
        manifest["layers"][0]["digest"].as_str().unwrap_or_default()
    );
    let layer = get(&charts, &path).await?;
    let store = Server::start(move |request| {
        let status = if request.headers().contains_key(AUTHORIZATION) {
            400
        } else {
            200
        };
        std::future::ready(response(status, layer.clone()))
    })
    .await?;
    let to = format!("http://localhost:{}/layer", store.address().port());
    charts.allow_login(LOGIN.0, LOGIN.1);
    charts.intercept(move |request| is_for(request, &path).then(|| redirect(307, &to)));
    source.login_for = Some(".*".into());
    Ok(source.keeping((charts, store)))
}

/// The token service wants the login, and whatever scope the challenge names.
async fn challenged(header: &'static str, field: &'static str) -> Result<Source> {
    let (charts, mut source) = registry().await?;
    let service = Server::start(move |request| {
        let has_scope =
            !header.contains("proxied") || request.uri().to_string().contains("proxied");
        let status = if has_scope && request.headers().contains_key(AUTHORIZATION) {
            200
        } else {
            401
        };
        std::future::ready(response(
            status,
            json!({field: "granted", "expires_in": 60}).to_string(),
        ))
    })
    .await?;
    let challenge = header.replace("REALM", &format!("{}/token", service.url()));
    charts.intercept(move |request| {
        let has_token = request
            .headers()
            .get(AUTHORIZATION)
            .is_some_and(|value| value == "Bearer granted");
        (!has_token).then(|| with_header(response(401, ""), WWW_AUTHENTICATE, &challenge))
    });
    source.login_for = Some(source.url.clone());
    Ok(source.keeping((charts, service)))
}
