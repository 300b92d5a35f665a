//! The trace exporter, configured by the standard `OTEL_*` variables.
//!
//! The SDK reads most of them itself, but replaces a bad value with a default. They are checked
//! here first, so that a mistake ends the process instead of losing the traces.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderName, Request, Response, Uri};
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::{ConfigBuilderExt, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use opentelemetry::KeyValue;
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::tonic_types::transport::ClientTlsConfig;
use opentelemetry_otlp::{SpanExporter, WithHttpConfig, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::resource::{EnvResourceDetector, TelemetryResourceDetector};
use opentelemetry_sdk::trace::{BatchSpanProcessor, SdkTracerProvider};
use rustls::{ClientConfig, RootCertStore};
use tokio::runtime::Handle;

use super::TelemetryError;
use super::spans::Tidying;
use crate::identity::Identity;

const EXPORT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_RESPONSE_BYTES: usize = 1024 * 1024;

type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Debug, PartialEq, Eq)]
struct Collector {
    grpc: bool,
    tls: bool,
}

/// `None` if no endpoint is set.
pub(super) fn provider(
    identity: &Identity,
    environment: Environment<'_>,
) -> Result<Option<SdkTracerProvider>, TelemetryError> {
    let Some(collector) = collector(environment)? else {
        return Ok(None);
    };
    let exporter = match collector {
        Collector {
            grpc: true,
            tls: false,
        } => SpanExporter::builder().with_tonic().build(),
        Collector {
            grpc: true,
            tls: true,
        } => SpanExporter::builder()
            .with_tonic()
            .with_tls_config(ClientTlsConfig::new().with_enabled_roots())
            .build(),
        Collector { grpc: false, tls } => SpanExporter::builder()
            .with_http()
            .with_http_client(Poster::new(tls)?)
            .build(),
    }?;

    // Later sources win.
    let mut resource = Resource::builder_empty()
        .with_service_name(identity.binary)
        .with_attribute(KeyValue::new("service.version", identity.version))
        .with_detectors(&[
            Box::new(TelemetryResourceDetector),
            Box::new(EnvResourceDetector::new()),
        ]);
    if let Some(name) = environment("OTEL_SERVICE_NAME") {
        resource = resource.with_service_name(name);
    }
    Ok(Some(
        SdkTracerProvider::builder()
            .with_resource(resource.build())
            .with_span_processor(Tidying(BatchSpanProcessor::builder(exporter).build()))
            .build(),
    ))
}

fn collector(environment: Environment<'_>) -> Result<Option<Collector>, TelemetryError> {
    // The first variable that is set, which must be valid.
    let setting = |variables: &[&'static str], expected, is_valid: fn(&str) -> bool| match variables
        .iter()
        .find_map(|&variable| Some((variable, environment(variable)?)))
    {
        Some((variable, value)) if !is_valid(&value) => {
            Err(TelemetryError::Setting { variable, expected })
        }
        found => Ok(found.map(|(_, value)| value)),
    };

    let endpoint = setting(
        &[
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
            "OTEL_EXPORTER_OTLP_ENDPOINT",
        ],
        "a URL such as http://jaeger:4318",
        |url| {
            url.parse::<Uri>()
                .is_ok_and(|url| matches!(url.scheme_str(), Some("http" | "https")))
        },
    )?;
    let disabled =
        environment("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"));
    let Some(endpoint) = endpoint.filter(|_| !disabled) else {
        return Ok(None);
    };
    let protocol = setting(
        &[
            "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL",
            "OTEL_EXPORTER_OTLP_PROTOCOL",
        ],
        "grpc or http/protobuf",
        |protocol| matches!(protocol, "grpc" | "http/protobuf"),
    )?;
    setting(
        &[
            "OTEL_EXPORTER_OTLP_TRACES_HEADERS",
            "OTEL_EXPORTER_OTLP_HEADERS",
        ],
        "name=value,name=value",
        |list| pairs(list).all(|name| name.is_some_and(|name| name.parse::<HeaderName>().is_ok())),
    )?;
    setting(
        &["OTEL_RESOURCE_ATTRIBUTES"],
        "name=value,name=value",
        |list| pairs(list).all(|name| name.is_some()),
    )?;
    setting(
        &["OTEL_TRACES_SAMPLER"],
        "always_on, always_off or traceidratio, each with or without the prefix parentbased_",
        |sampler| {
            matches!(
                sampler.strip_prefix("parentbased_").unwrap_or(sampler),
                "always_on" | "always_off" | "traceidratio"
            )
        },
    )?;
    setting(
        &["OTEL_TRACES_SAMPLER_ARG"],
        "a number from 0 to 1",
        |ratio| {
            ratio
                .parse::<f64>()
                .is_ok_and(|ratio| (0.0..=1.0).contains(&ratio))
        },
    )?;
    Ok(Some(Collector {
        grpc: protocol.as_deref() == Some("grpc"),
        tls: endpoint.starts_with("https:"),
    }))
}

/// The name of each item of a `name=value` list, or `None` for an item that is no pair.
fn pairs(list: &str) -> impl Iterator<Item = Option<&str>> {
    list.split_terminator(',')
        .map(|pair| pair.split_once('=').map(|(name, _)| name.trim()))
}

/// Posts from the batch processor's own thread, which has no Tokio runtime, by borrowing ours.
#[derive(Debug)]
struct Poster {
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    runtime: Handle,
}

impl Poster {
    fn new(tls: bool) -> Result<Self, TelemetryError> {
        let crypto = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let config = ClientConfig::builder_with_provider(crypto)
            .with_safe_default_protocol_versions()
            .map_err(|error| TelemetryError::Tls(io::Error::other(error)))?;
        // A plain collector must work in an image that has no CA certificates.
        let config = if tls {
            config.with_native_roots().map_err(TelemetryError::Tls)?
        } else {
            config.with_root_certificates(RootCertStore::empty())
        };
        let connector = HttpsConnectorBuilder::new().with_tls_config(config.with_no_client_auth());
        let client = Client::builder(TokioExecutor::new())
            .build(connector.https_or_http().enable_http1().build());
        Ok(Self {
            client,
            runtime: Handle::current(),
        })
    }
}

#[async_trait::async_trait]
impl HttpClient for Poster {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let client = self.client.clone();
        let exchange = async move {
            let (head, body) = client.request(request.map(Full::new)).await?.into_parts();
            let body = Limited::new(body, MAX_RESPONSE_BYTES)
                .collect()
                .await?
                .to_bytes();
            Ok(Response::from_parts(head, body))
        };
        self.runtime
            .spawn(async { tokio::time::timeout(EXPORT_TIMEOUT, exchange).await })
            .await??
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";

    fn with(variables: &[(&str, &str)]) -> Result<Option<Collector>, TelemetryError> {
        collector(&|name| {
            variables
                .iter()
                .find(|(set, _)| *set == name)
                .map(|(_, value)| (*value).to_owned())
        })
    }

    #[test]
    fn no_endpoint_means_no_exporter() {
        assert_eq!(
            with(&[("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")]).unwrap(),
            None
        );
    }

    #[test]
    fn the_protocol_is_http_unless_set() {
        let plain = with(&[(ENDPOINT, "http://collector:4318")]).unwrap();
        assert_eq!(
            plain,
            Some(Collector {
                grpc: false,
                tls: false
            })
        );
        let secure = with(&[
            (ENDPOINT, "https://collector"),
            ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
        ])
        .unwrap();
        assert_eq!(
            secure,
            Some(Collector {
                grpc: true,
                tls: true
            })
        );
    }

    #[test]
    fn a_bad_variable_is_named_and_its_value_is_not_shown() {
        for (variable, value) in [
            (ENDPOINT, "collector:4317"),
            ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"),
            (
                "OTEL_EXPORTER_OTLP_HEADERS",
                "Authorization: Bearer hunter2",
            ),
            ("OTEL_RESOURCE_ATTRIBUTES", "a=b,production"),
            ("OTEL_TRACES_SAMPLER", "sometimes"),
            ("OTEL_TRACES_SAMPLER_ARG", "50"),
        ] {
            let message = with(&[(variable, value), (ENDPOINT, "http://collector")])
                .unwrap_err()
                .to_string();
            assert!(
                message.contains(variable) && !message.contains(value),
                "{message}"
            );
        }
    }
}
