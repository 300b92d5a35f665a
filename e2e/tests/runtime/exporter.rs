//! A collector in any state harms neither the work nor the exit, even with a single worker thread.

use anyhow::{Result, ensure};
use e2e::pki::Authority;
use e2e::{Jaeger, Launch, Operator, Port, Protocol, web};
use serde_json::json;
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
    let switched_off = launch("always_on").env("OTEL_TRACES_EXPORTER", "NONE");
    subject.start_working(switched_off).await?.stop().await?;
    ensure!(collector.requests().is_empty());

    let zipped = launch("unheard_of").env("OTEL_EXPORTER_OTLP_COMPRESSION", "GZIP");
    subject.start_working(zipped).await?.stop().await?;
    ensure!(collector.requests()[0].headers()["content-encoding"] == "gzip");
    let earlier = collector.requests().len();

    subject
        .start_working(launch("parentbased_always_on"))
        .await?
        .stop()
        .await?;
    let export = collector.requests().remove(earlier);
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

#[tokio::test]
async fn a_collector_that_wants_a_client_certificate_gets_compressed_spans() -> Result<()> {
    let subject = Subject::new(Operator::GitReceiver).await?;
    let authority = Authority::new()?;
    let identity = authority.issue(&["127.0.0.1"])?;
    let file = |name, pem| anyhow::Ok(subject.scratch().write(name, pem)?.display().to_string());
    let ca = file("ca.pem", authority.certificate())?;
    let (certificate, key) = (
        file("tls.crt", identity.certificate)?,
        file("tls.key", identity.key)?,
    );
    let tls = json!({"cert_file": certificate, "key_file": key, "client_ca_file": ca});
    let jaeger = Jaeger::start_with_tls(&tls).await?;
    for (protocol, scheme) in [(Protocol::Grpc, ""), (Protocol::Http, "https://")] {
        let [(variable, url), ..] = jaeger.exporter_env(protocol);
        let launch = (subject.launch().traced(&jaeger, protocol))
            .env(variable, url.replace("http://", scheme))
            .env("OTEL_EXPORTER_OTLP_CERTIFICATE", &ca)
            .env("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", &certificate)
            .env("OTEL_EXPORTER_OTLP_CLIENT_KEY", &key)
            .env("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip");
        let replica = launch.start().await?;
        let work = subject.see_work_done().await?;
        replica.stop().await?;
        let is_its = |span: &e2e::jaeger::Span| span.tag("name") == work.0;
        jaeger
            .wait_trace("gitreceiver-operator", |trace| {
                trace.root().is_some_and(is_its)
            })
            .await?;
    }
    subject.finish().await
}
