//! The `/healthz`, `/readyz` and `/metrics` routes.

use http::{HeaderValue, StatusCode, header};
use prometheus_client::metrics::gauge::Gauge;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::Readiness;
use crate::flags::ProcessArgs;
use crate::http::{BindError, Response, Server, text};
use crate::metrics::Metrics;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Clone)]
pub(super) struct Admin {
    pub(super) metrics: Metrics,
    pub(super) readiness: Readiness,
    pub(super) shutdown: CancellationToken,
}

/// The routes of one listener.
#[derive(Clone, Copy)]
pub(super) struct Routes {
    probes: bool,
    metrics: bool,
}

/// Opens the listeners. Given the same address twice, one serves all routes.
pub(super) async fn bind(args: &ProcessArgs) -> Result<Vec<(Server, Routes)>, BindError> {
    let shared = args.health_probe_bind_address == args.metrics_bind_address
        && !args.metrics_bind_address.is_any_port();
    let mut servers = Vec::new();
    let probes = Server::bind(
        "--health-probe-bind-address",
        &args.health_probe_bind_address,
    )
    .await?;
    servers.extend(probes.map(|server| {
        (
            server,
            Routes {
                probes: true,
                metrics: shared,
            },
        )
    }));
    if !shared {
        let metrics = Server::bind("--metrics-bind-address", &args.metrics_bind_address).await?;
        servers.extend(metrics.map(|server| {
            (
                server,
                Routes {
                    probes: false,
                    metrics: true,
                },
            )
        }));
    }
    Ok(servers)
}

impl Admin {
    /// Serves until dropped: probes must go on answering while the process drains.
    pub(super) async fn serve(self, server: Server, routes: Routes) {
        let tasks = Gauge::default();
        if routes.metrics {
            let help = "Asynchronous tasks that have not ended";
            self.metrics
                .register("quintet_alive_tasks", help, tasks.clone());
        }
        let handler = move |request: crate::http::Request| {
            std::future::ready(self.answer(routes, request.uri().path(), &tasks))
        };
        server.serve(CancellationToken::new(), handler).await;
    }

    fn answer(&self, routes: Routes, path: &str, tasks: &Gauge) -> Response {
        match path {
            // There is nothing to check: if a task ends, the whole process exits.
            "/healthz" if routes.probes => text(StatusCode::OK, "ok\n"),
            "/readyz" if routes.probes => self.readyz(),
            "/metrics" if routes.metrics => self.scrape(tasks),
            _ => text(StatusCode::NOT_FOUND, "not found\n"),
        }
    }

    fn readyz(&self) -> Response {
        match self.readiness.complaint() {
            _ if self.shutdown.is_cancelled() => {
                text(StatusCode::SERVICE_UNAVAILABLE, "shutting down\n")
            }
            Some(complaint) => text(StatusCode::SERVICE_UNAVAILABLE, complaint),
            None => text(StatusCode::OK, "ok\n"),
        }
    }

    fn scrape(&self, tasks: &Gauge) -> Response {
        let alive = Handle::current().metrics().num_alive_tasks();
        tasks.set(i64::try_from(alive).unwrap_or(i64::MAX));
        let Ok(series) = self.metrics.encode() else {
            return text(
                StatusCode::INTERNAL_SERVER_ERROR,
                "cannot encode the metrics\n",
            );
        };
        let mut response = text(StatusCode::OK, series);
        response
            .headers_mut()
            .insert(header::CONTENT_TYPE, HeaderValue::from_static(OPEN_METRICS));
        response
    }
}
