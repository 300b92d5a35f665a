use std::sync::atomic::{AtomicUsize, Ordering};

use flate2::Compression;
use flate2::write::GzEncoder;
use fleet_bundle::limits;
use futures::future::join_all;
use git_remote::{Address, AddressPattern, Anchoring};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::*;
use crate::limits::MAX_CHART_BYTES;
use crate::{Tenant, session};

/// A server that gives these answers in order, and then the last one again.
struct Host {
    url: String,
    requests: Arc<AtomicUsize>,
    logins: Arc<AtomicUsize>,
    _task: AbortOnDropHandle<()>,
}

impl Host {
    async fn start(answers: Vec<Vec<u8>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::new(AtomicUsize::new(0));
        let logins = Arc::new(AtomicUsize::new(0));
        let (count, login_count) = (Arc::clone(&requests), Arc::clone(&logins));
        let serve = async move {
            while let Ok((mut stream, _)) = listener.accept().await {
                let mut lines = BufReader::new(&mut stream).lines();
                while let Some(line) = lines
                    .next_line()
                    .await
                    .unwrap()
                    .filter(|line| !line.is_empty())
                {
                    login_count
                        .fetch_add(line.starts_with("authorization:").into(), Ordering::SeqCst);
                }
                let next = count.fetch_add(1, Ordering::SeqCst).min(answers.len() - 1);
                stream.write_all(&answers[next]).await.unwrap();
            }
        };
        Self {
            url,
            requests,
            logins,
            _task: AbortOnDropHandle::new(tokio::spawn(serve)),
        }
    }

    fn requests(&self) -> usize {
        self.requests.load(Ordering::SeqCst)
    }
}

fn head(length: usize) -> Vec<u8> {
    format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n").into()
}

fn ok(body: &[u8]) -> Vec<u8> {
    [&head(body.len())[..], body].concat()
}

fn bundler() -> Bundler {
    tests::bundler(None)
}

fn chart() -> Vec<u8> {
    let content = b"{name: web, version: 1.0.0}";
    let mut header = tar::Header::new_gnu();
    header.set_size(content.len() as u64);
    let mut builder = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    builder
        .append_data(&mut header, "web/Chart.yaml", &content[..])
        .unwrap();
    builder.into_inner().unwrap().finish().unwrap()
}

fn index_of(archive: &[u8]) -> Vec<u8> {
    let digest = session::sha256(archive.to_vec()).unwrap();
    let release = format!("{{version: 1.0.0, urls: [web.tgz], digest: '{digest}'}}");
    ok(format!("entries: {{web: [{release}]}}").as_bytes())
}

async fn build(bundler: &Bundler, repository: &str) -> Result<Built, BuildError> {
    build_as(bundler, repository, &HelmAccess::default()).await
}

async fn build_as(
    bundler: &Bundler,
    repository: &str,
    access: &HelmAccess,
) -> Result<Built, BuildError> {
    let fleet_yaml = format!("helm: {{repo: '{repository}', chart: web}}");
    tests::build(bundler, &fleet_yaml, access).await
}

async fn failure(bundler: &Bundler, repository: &str) -> DownloadError {
    let source = ChartSource::Repository {
        url: repository.into(),
        name: "web".into(),
        version: String::new(),
    };
    Box::pin(bundler.pull(&tests::ticket(), &source, &HelmAccess::default(), &mut None))
        .await
        .err()
        .unwrap()
}

#[tokio::test]
async fn one_index_download_serves_all_who_wait_with_that_credential() {
    let (bundler, host) = (bundler(), Host::start(vec![ok(b"entries: {}")]).await);
    let with_login = host.url.replace("//", "//me:pw@");
    let urls = [host.url.as_str(), with_login.as_str()].repeat(8);
    for error in join_all(urls.iter().map(|url| failure(&bundler, url))).await {
        assert!(matches!(error, DownloadError::NoChart(_)), "{error}");
    }
    assert_eq!(host.requests(), 2);

    failure(&bundler, &host.url).await;
    assert_eq!(host.requests(), 3);
}

#[tokio::test]
async fn a_failed_index_download_fails_only_those_who_waited() {
    let host = Host::start(vec![ok(b"Back soon"), ok(b"entries: {}")]).await;
    let bundler = bundler();
    for error in join_all((0..4).map(|_| failure(&bundler, &host.url))).await {
        assert!(matches!(error, DownloadError::Content(_)), "{error}");
    }
    let later = failure(&bundler, &host.url).await;
    assert!(matches!(later, DownloadError::NoChart(_)), "{later}");
}

#[tokio::test]
async fn a_body_over_its_limit_is_refused_whether_or_not_its_length_is_given() {
    let unmeasured = b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n12345".to_vec();
    let host = Host::start(vec![head(limits::INDEX.max + 1), unmeasured]).await;
    let (bundler, ticket, access) = (bundler(), tests::ticket(), HelmAccess::default());
    let message = failure(&bundler, &host.url).await.to_string();
    assert!(
        message.ends_with("index.yaml is over the limit of 64 MiB"),
        "{message}"
    );

    let session = Session::new(&bundler.0, &ticket, &access, &host.url).unwrap();
    let answer = session
        .send(session::Request::get(&session.url, 4), None)
        .await;
    assert!(matches!(answer, Err(DownloadError::TooLarge { .. })));
}

#[tokio::test]
async fn a_damaged_chart_is_retried_and_never_cached() {
    let (whole, page) = (chart(), &b"<html>Back soon</html>"[..]);
    let half = &whole[..whole.len() / 2];
    for (listed, served) in [(&whole[..], page), (&whole[..], half), (page, page)] {
        let index = index_of(listed);
        let host = Host::start(vec![index.clone(), ok(served), index, ok(&whole)]).await;
        let bundler = bundler();
        let error = build(&bundler, &host.url).await.err().unwrap();
        assert!(
            error.to_string().ends_with("is not a whole archive"),
            "{error}"
        );
        assert_eq!(
            (error.reason(), error.is_transient()),
            ("ChartUnavailable", true)
        );
        assert!(build(&bundler, &host.url).await.is_ok());
    }
}

#[tokio::test]
async fn the_charts_of_one_build_are_limited_together() {
    let mut padded = chart();
    padded.resize(MAX_CHART_BYTES, 0);
    let host = Host::start(vec![ok(&padded)]).await;
    let most = MAX_BUILD_CHART_BYTES / MAX_CHART_BYTES;
    let targets: Vec<_> = (0..most + 2)
        .map(|n| format!("{{helm: {{chart: '{}/{n}.tgz'}}}}", host.url))
        .collect();
    let fleet_yaml = format!("targets: [{}]", targets.join(","));
    let built = tests::build(&bundler(), &fleet_yaml, &HelmAccess::default()).await;
    assert!(matches!(built, Err(BuildError::TooManyChartBytes(_))));
    assert_eq!(host.requests(), most + 1);
}

#[tokio::test]
async fn the_login_is_sent_only_if_the_expression_covers_the_host_and_port() {
    for (regex, logins) in [
        (r"http://127\.0\.0\.1", 0),
        (r"http://127\.0\.0\.1:\d", 0),
        (r"http://127\.0\.0\.1:\d+", 2),
    ] {
        let host = Host::start(vec![index_of(&chart()), ok(&chart())]).await;
        let access = HelmAccess {
            url_regex: regex.into(),
            ..HelmAccess::default()
        };
        let built = build_as(&bundler(), &host.url, &access.with_login("me", "pw")).await;
        assert!(built.is_ok());
        assert_eq!(host.logins.load(Ordering::SeqCst), logins, "{regex}");
    }
}

fn tenant(repository: &str, pattern: &str) -> HelmAccess {
    let tenant = Tenant {
        repository: Address::parse(repository).unwrap(),
        patterns: vec![AddressPattern::new(pattern, Anchoring::Whole).unwrap()],
    };
    HelmAccess {
        tenant: Some(tenant),
        ..HelmAccess::default()
    }
}

fn assert_private(built: Result<Built, BuildError>) {
    let error = built.err().unwrap();
    assert_eq!(error.reason(), "ForbiddenAddress");
    assert!(error.to_string().contains("allowedRepoPatterns"), "{error}");
}

#[tokio::test]
async fn a_tenants_private_chart_host_is_the_repositorys_own_or_matches_a_pattern() {
    let (bundler, answers) = (bundler(), vec![index_of(&chart()), ok(&chart())]);
    let host = Host::start(answers.clone()).await;
    let outsider = tenant("https://git.example/app", r"https://git\.example/.*");
    for url in [host.url.clone(), host.url.replace("127.0.0.1", "localhost")] {
        assert_private(build_as(&bundler, &url, &outsider).await);
    }
    assert_eq!(host.requests(), 0);

    for access in [
        tenant("git@127.0.0.1:app", "git@.*"),
        tenant("https://git.example/app", r"http://127\.0\.0\.1:\d+"),
    ] {
        let host = Host::start(answers.clone()).await;
        let built = build_as(&bundler, &host.url, &access).await;
        assert!(built.is_ok());
    }
}

#[tokio::test]
async fn no_index_redirect_or_cache_gives_a_tenant_another_private_hosts_chart() {
    let (bundler, inner) = (bundler(), Host::start(vec![ok(&chart())]).await);
    let (url, digest) = (
        format!("{}/web.tgz", inner.url),
        session::sha256(chart()).unwrap(),
    );
    let index =
        format!("entries: {{web: [{{version: 1.0.0, urls: ['{url}'], digest: '{digest}'}}]}}");
    let listing = Host::start(vec![ok(index.as_bytes())]).await;
    let redirect = format!("HTTP/1.1 302 Found\r\nconnection: close\r\nlocation: {url}\r\n\r\n");
    let redirecting = Host::start(vec![redirect.into()]).await;
    assert!(build(&bundler, &listing.url).await.is_ok());

    for host in [listing, redirecting] {
        let access = tenant("https://git.example/app", &host.url);
        assert_private(build_as(&bundler, &host.url, &access).await);
    }
    assert_eq!(inner.requests(), 1);
}

#[tokio::test]
async fn a_chart_address_with_a_backslash_or_a_dot_segment_is_refused_for_good() {
    let (bundler, host) = (bundler(), Host::start(vec![ok(b"entries: {}")]).await);
    for (path, cause) in [(r"\.corp.invalid", "backslash"), ("/a/%2e%2e/b", "segment")] {
        let error = build(&bundler, &format!("{}{path}", host.url))
            .await
            .err()
            .unwrap();
        assert!(
            error.to_string().contains(cause) && !error.is_transient(),
            "{error}"
        );
    }
    assert_eq!(host.requests(), 0);
}
