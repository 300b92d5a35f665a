//! A collector in any state harms neither the work nor the exit, even with a single worker thread.

use anyhow::{Result, ensure};
use e2e::{Jaeger, Launch, Operator, Port, Protocol, web};
use tokio::net::TcpListener;

use crate::subject::{Subject, probe};

fn on_one_worker(subject: &Subject) -> Launch<'_> {
    subject.launch().env("TOKIO_WORKER_THREADS", "1")
}

#[tokio::test]
async fn the_last_span_is_sent_on_the_way_out() -> Result<()> {
    let jaeger = Jaeger::start().await?;
    let subject = Subject::new(Operator::GitReceiver).await?;
    for protocol in [Protocol::Grpc, Protocol::Http] {
        // No batch is due while it runs, so only the final flush can deliver the span.
        let launch = on_one_worker(&subject)
            .traced(&jaeger, protocol)
            .env("OTEL_BSP_SCHEDULE_DELAY", "3600000");
        let replica = launch.start().await?;
        let work = subject.see_work_done().await?;
        replica.stop().await?;
        jaeger
            .wait_trace("gitreceiver-operator", |trace| {
                trace.root().is_some_and(|root| root.tag("name") == work.0)
            })
            .await?;
    }
    subject.finish().await
}

#[tokio::test]
async fn a_collector_that_refuses_or_never_answers_holds_nothing_up() -> Result<()> {
    let subject = Subject::new(Operator::GitReceiver).await?;
    let closed = Port::reserve()?;
    // The kernel accepts connections for it, and nobody ever reads them.
    let silent = TcpListener::bind("127.0.0.1:0").await?;
    for endpoint in [closed.url(), format!("http://{}", silent.local_addr()?)] {
        for protocol in ["grpc", "http/protobuf"] {
            let launch = on_one_worker(&subject)
                .env("OTEL_EXPORTER_OTLP_ENDPOINT", &endpoint)
                .env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
                .env("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000")
                .env("OTEL_BSP_SCHEDULE_DELAY", "10");
            let replica = subject.start_working(launch).await?;
            subject.see_work_done().await?;
            ensure!(probe(&replica, "readyz").await? == 200);
            replica.stop().await?;
        }
    }
    subject.finish().await
}

#[tokio::test]
async fn headers_service_name_attributes_and_sampler_have_their_standard_meaning() -> Result<()> {
    let subject = Subject::new(Operator::GitReceiver).await?;
    let collector = web::Server::start(|_| async { web::response(200, "") }).await?;
    let launch = |sampler| {
        subject
            .launch()
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url())
            .env("OTEL_EXPORTER_OTLP_HEADERS", "x-tenant=team%20a")
            .env("OTEL_SERVICE_NAME", "renamed-service")
            .env("OTEL_RESOURCE_ATTRIBUTES", "region=far-north")
            .env("OTEL_TRACES_SAMPLER", sampler)
    };
    subject
        .start_working(launch("always_off"))
        .await?
        .stop()
        .await?;
    ensure!(collector.requests().is_empty());

    subject
        .start_working(launch("parentbased_always_on"))
        .await?
        .stop()
        .await?;
    let export = collector.requests().remove(0);
    ensure!(
        export.uri() == "/v1/traces" && export.headers()["x-tenant"] == "team a",
        "{export:?}"
    );
    let body = String::from_utf8_lossy(export.body());
    ensure!(
        body.contains("renamed-service") && body.contains("far-north"),
        "{body}"
    );
    subject.finish().await
}
