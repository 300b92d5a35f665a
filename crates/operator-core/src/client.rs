//! Connections to the API server, with a deadline, a span and a count for each request.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderName, HeaderValue, Method, Request, Response, header};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use kube::client::{AuthError, Body, ClientBuilder};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use tokio::sync::{Notify, Semaphore};
use tokio::time::Instant;
use tower::BoxError;
use tracing::Span;
use tracing::field::Empty;

use crate::leader::Fence;
use crate::metrics::Metrics;
use crate::pages::{MAX_PAGE_BYTES, PageSizes};
use crate::{throttle, trace};

const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");

/// The size limit of a response that is not a page of a list.
const MAX_RESPONSE_BYTES: usize = 128 * 1024 * 1024;
/// The most requests in flight for all reconciles together. Each takes a connection and its
/// buffers, but a lower limit would let etcd batch fewer writes.
const RECONCILE_REQUESTS_AT_ONCE: usize = 50;

/// No client could be made.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("cannot use the kubeconfig {path} (--kubeconfig)")]
    File { path: PathBuf, source: BoxError },
    #[error("cannot use the kubeconfig that KUBECONFIG names")]
    Variable(#[source] BoxError),
    #[error("cannot use the pod's service account")]
    InCluster(#[source] kube::config::InClusterError),
    #[error("no cluster found: give --kubeconfig, set KUBECONFIG or run in a pod")]
    NoCluster(#[source] BoxError),
    // kube's error is left out, because it quotes the proxy's URL with its password.
    #[error(
        "the API server's proxy (HTTPS_PROXY, or the kubeconfig's proxy-url) must be http://, https:// or socks5://"
    )]
    Proxy,
    #[error(
        "the kubeconfig's client certificate is X.509 version 1, which is not supported; use a token, or a certificate from a CertificateSigningRequest"
    )]
    OldCertificate,
    #[error("cannot set up the API client")]
    Client(#[source] BoxError),
}

/// Finds the cluster in controller-runtime's order, which differs from kube's.
pub(crate) async fn load_config(
    file: Option<&Path>,
    context: Option<&str>,
) -> Result<Config, ConnectError> {
    let options = KubeConfigOptions {
        context: context.map(str::to_owned),
        ..KubeConfigOptions::default()
    };
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    if let Some(path) = file {
        let load =
            async { Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await };
        load.await.map_err(|source| ConnectError::File {
            path: path.into(),
            source: without_content(source),
        })
    } else if is_set("KUBECONFIG") {
        Config::from_kubeconfig(&options)
            .await
            .map_err(|error| ConnectError::Variable(without_content(error)))
    } else if is_set("KUBERNETES_SERVICE_HOST") && context.is_none() {
        Config::incluster().map_err(ConnectError::InCluster)
    } else {
        Config::from_kubeconfig(&options)
            .await
            .map_err(|error| ConnectError::NoCluster(without_content(error)))
    }
}

/// Keeps only the position of a parse error. The parser quotes the lines around a mistake, which
/// may hold a token or a key.
fn without_content(error: KubeconfigError) -> BoxError {
    let KubeconfigError::Parse(cause) = error else {
        return error.into();
    };
    let place = cause
        .location()
        .map(|at| format!(" at line {}, column {}", at.line(), at.column()));
    format!("it is malformed{}", place.unwrap_or_default()).into()
}

/// kube quotes what a credential plugin printed, which may be a token. A plugin runs at start, and
/// again before any request that finds its token expired.
fn without_plugin_output(error: kube::Error) -> BoxError {
    let first: &(dyn Error + 'static) = &error;
    let mut causes = std::iter::successors(Some(first), |&cause| cause.source());
    let what = match causes.find_map(|cause| cause.downcast_ref::<AuthError>()) {
        Some(AuthError::AuthExecRun { out, .. }) => format!("failed ({})", out.status),
        Some(
            AuthError::AuthExec(_)
            | AuthError::AuthExecParse(_)
            | AuthError::MalformedTokenExpirationDate(_)
            | AuthError::ParseTokenKey(_),
        ) => "gave no usable credential".to_owned(),
        _ => return error.into(),
    };
    format!("the kubeconfig's credential plugin {what}; run it by hand to see its output").into()
}

/// One connection pool, from which clients with different write rules are made.
#[derive(Clone)]
pub(crate) struct Connection {
    transport: Client,
    timeout: Duration,
    host: String,
    page_sizes: PageSizes,
    /// Notified of each 403, so that the operator's rights are checked again.
    pub(crate) refused: Arc<Notify>,
    requests: Family<[(&'static str, String); 3], Counter>,
}

impl Connection {
    /// `user_agent` also names the field manager of writes that give none.
    pub(crate) fn new(
        mut config: Config,
        user_agent: &str,
        timeout: Duration,
        metrics: &Metrics,
    ) -> Result<Self, ConnectError> {
        // kube's own retries go on for minutes, and would repeat a create that may have succeeded.
        config.default_retry = false;
        config
            .headers
            .extend(HeaderValue::from_str(user_agent).map(|agent| (header::USER_AGENT, agent)));
        let host = config.cluster_url.host().unwrap_or_default().to_owned();
        let builder = ClientBuilder::try_from(config).map_err(|error| match error {
            kube::Error::ProxyProtocolUnsupported { .. }
            | kube::Error::ProxyProtocolDisabled { .. } => ConnectError::Proxy,
            // kube's message would wrongly blame the private key.
            kube::Error::RustlsTls(cause)
                if cause.to_string().contains("UnsupportedCertVersion") =>
            {
                ConnectError::OldCertificate
            }
            other => ConnectError::Client(without_plugin_output(other)),
        })?;
        let requests = metrics.register(
            "rest_client_requests",
            "Requests to the API server",
            Family::default(),
        );
        Ok(Self {
            transport: builder.build(),
            timeout,
            host,
            page_sizes: PageSizes::default(),
            refused: Arc::default(),
            requests,
        })
    }

    /// A client whose writes must pass `fence`, if there is one.
    pub(crate) fn client(&self, fence: Option<Fence>) -> Client {
        let connection = self.clone();
        // Only the reconciles' client has a fence. Lease renewals, watches and webhook deliveries
        // use the other client, and must never queue behind reconciles.
        let room = Arc::new(Semaphore::new(match fence {
            Some(_) => RECONCILE_REQUESTS_AT_ONCE,
            None => Semaphore::MAX_PERMITS,
        }));
        let service = tower::service_fn(move |request: Request<Body>| {
            let (connection, fence, room) = (connection.clone(), fence.clone(), Arc::clone(&room));
            let span = request_span(&request);
            async move {
                let (mut head, body) = request.into_parts();
                let is_write = head.method != Method::GET;
                let context =
                    trace::traceparent(&span, is_write).and_then(|text| text.parse().ok());
                head.headers
                    .extend(context.map(|value| (TRACEPARENT, value)));
                let (body, mut deadline) = (body.collect_bytes().await?, None);
                let mut retries = 0..throttle::MAX_RETRIES;
                loop {
                    let request = Request::from_parts(head.clone(), body.clone().into());
                    // Check leadership after queueing, so that it cannot lapse while a write waits.
                    let place = room.acquire().await?;
                    let permit = match &fence {
                        Some(fence) if is_write => Some(fence.admit().await?),
                        _ => None,
                    };
                    let deadline =
                        *deadline.get_or_insert_with(|| Instant::now() + connection.timeout);
                    // The span has no children, so entering it at every poll would only cost time.
                    let answer = connection.send(request, deadline, &span).await?;
                    drop((permit, place));
                    if is_write && answer.status().is_success() {
                        trace::wrote(&span);
                    }
                    match throttle::asked_delay(&answer) {
                        Some(delay)
                            if Instant::now() + delay < deadline && retries.next().is_some() =>
                        {
                            tokio::time::sleep(delay).await;
                        }
                        Some(delay) => return Ok(throttle::with_delay_in_body(answer, delay)),
                        None => return Ok::<_, BoxError>(answer),
                    }
                }
            }
        });
        Client::new(service, self.transport.default_namespace())
    }

    async fn send(
        &self,
        request: Request<Body>,
        deadline: Instant,
        span: &Span,
    ) -> Result<Response<Body>, BoxError> {
        let method = request.method().to_string();
        let result = tokio::time::timeout_at(deadline, self.exchange(request))
            .await
            .unwrap_or_else(|_| {
                Err(format!("no answer from the API server within {:?}", self.timeout).into())
            });

        let code = result
            .as_ref()
            .ok()
            .map(|response| response.status().as_u16());
        span.record("http.response.status_code", code.map(i64::from));
        if code == Some(403) {
            self.refused.notify_one();
        }
        // 404, 409 and 429 are routine, and would mark most traces as failed.
        if !matches!(code, Some(..400 | 404 | 409 | 429)) {
            span.record("otel.status_code", "ERROR");
        }
        let code = code.map_or_else(|| "<error>".to_owned(), |code| code.to_string());
        self.requests
            .get_or_create(&[
                ("code", code),
                ("host", self.host.clone()),
                ("method", method),
            ])
            .inc();
        result
    }

    async fn exchange(&self, request: Request<Body>) -> Result<Response<Body>, BoxError> {
        let Some(mut page) = self.page_sizes.page(&request) else {
            return self.exchange_within(request, MAX_RESPONSE_BYTES).await;
        };
        let (mut head, _) = request.into_parts();
        loop {
            head.uri = page.uri()?;
            let request = Request::from_parts(head.clone(), Body::empty());
            match self.exchange_within(request, MAX_PAGE_BYTES).await {
                Err(error) if error.is::<LengthLimitError>() && page.shrink() => {}
                result => {
                    let size =
                        |page: &Response<Body>| hyper::body::Body::size_hint(page.body()).lower();
                    page.received(
                        result
                            .as_ref()
                            .map_or(u64::MAX, size)
                            .try_into()
                            .unwrap_or(usize::MAX),
                    );
                    return result;
                }
            }
        }
    }

    async fn exchange_within(
        &self,
        request: Request<Body>,
        limit: usize,
    ) -> Result<Response<Body>, BoxError> {
        let is_watch = request
            .uri()
            .query()
            .is_some_and(|query| query.split('&').any(|pair| pair == "watch=true"));
        let response = self.transport.send(request).await;
        let response = response.map_err(without_plugin_output)?;
        if is_watch && response.status().is_success() {
            // The watcher has its own idle timeout.
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let body = Limited::new(body, limit).collect().await?.to_bytes();
        Ok(Response::from_parts(head, body.into()))
    }
}

/// Only a request made inside another span gets one. Otherwise watches and Lease renewals would
/// swamp the traces of reconciles.
fn request_span(request: &Request<Body>) -> Span {
    if !trace::is_on() || Span::current().is_none() {
        return Span::none();
    }
    let (method, path) = (request.method(), request.uri().path());
    tracing::info_span!(
        "request",
        otel.name = format!("{method} {}", resource_of(path)),
        otel.kind = "client",
        otel.status_code = Empty,
        http.request.method = method.as_str(),
        http.response.status_code = Empty,
        url.path = path,
    )
}

/// The resource and subresource that a path addresses, as RBAC spells them.
fn resource_of(path: &str) -> String {
    let segments: Vec<_> = path
        .split('/')
        .filter(|segment| !segment.is_empty())
        .collect();
    let (["api", _, scoped @ ..] | ["apis", _, _, scoped @ ..]) = segments.as_slice() else {
        return path.to_owned();
    };
    match scoped {
        ["namespaces", _, resource, _, subresource] => format!("{resource}/{subresource}"),
        ["namespaces", _, resource, ..] => (*resource).to_owned(),
        [resource, _, subresource] => format!("{resource}/{subresource}"),
        [resource, ..] => (*resource).to_owned(),
        [] => path.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Secret;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;
    use crate::{Key, objects};

    #[test]
    fn spans_are_named_by_resource_not_by_object() {
        for (path, resource) in [
            ("/api/v1/namespaces/team/secrets/token", "secrets"),
            ("/api/v1/namespaces/team", "namespaces"),
            ("/apis/batch/v1/jobs", "jobs"),
            (
                "/apis/x.io/v1/namespaces/team/widgets/a/status",
                "widgets/status",
            ),
            (
                "/apis/x.io/v1/clusteroperators/a/status",
                "clusteroperators/status",
            ),
            ("/version", "/version"),
        ] {
            assert_eq!(resource_of(path), resource);
        }
    }

    /// A peer that sends `answer` and then holds the connection open.
    async fn stalling_after(answer: &'static [u8]) -> Connection {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(async move {
            let (mut stream, _) = listener.accept().await.unwrap();
            stream.read_u8().await.unwrap();
            stream.write_all(answer).await.unwrap();
            std::future::pending::<()>().await;
        });
        Connection::new(
            Config::new(url.parse().unwrap()),
            "test",
            Duration::from_millis(200),
            &Metrics::default(),
        )
        .unwrap()
    }

    #[tokio::test]
    async fn the_deadline_covers_the_head_and_the_body() {
        for answer in [
            b"".as_slice(),
            b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{",
        ] {
            let client = stalling_after(answer).await.client(None);
            let error = objects::get::<Secret>(&client, &Key::new("a", "b"))
                .await
                .unwrap_err();
            assert_eq!(
                error.to_string(),
                "cannot read Secret a/b: no answer from the API server within 200ms"
            );
        }
    }

    #[tokio::test]
    async fn a_shut_fence_stops_a_write_before_it_is_sent() {
        let client = stalling_after(b"").await.client(Some(Fence::default()));
        let error = objects::merge::<Secret>(&client, &Key::new("a", "b"), &serde_json::json!({}))
            .await
            .unwrap_err();
        assert_eq!(
            error.to_string(),
            "cannot patch Secret a/b: this replica is not the leader"
        );
    }
}
