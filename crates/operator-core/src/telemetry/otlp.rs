//! The connection to the collector.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use opentelemetry::KeyValue;
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::tonic_types::transport::{self, Certificate, ClientTlsConfig};
use opentelemetry_otlp::{
    Protocol, SpanExporter, WithExportConfig, WithHttpConfig, WithTonicConfig,
};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::resource::TelemetryResourceDetector;
use opentelemetry_sdk::trace::{BatchSpanProcessor, SpanProcessor};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use tokio::runtime::Handle;
use tower::BoxError;

use super::settings::Settings;
use crate::identity::{Identity, host_name};
use crate::trace::Exporter;

const MAX_RESPONSE_BYTES: usize = 1024 * 1024;
const POD_NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

/// The contents of the TLS files, in PEM.
struct Pem {
    ca: Option<Vec<u8>>,
    /// A certificate and its key.
    own: Option<(Vec<u8>, Vec<u8>)>,
}

pub(super) fn install(
    identity: &Identity,
    settings: &Settings,
) -> Result<&'static Exporter, BoxError> {
    let pem = settings
        .endpoint
        .starts_with("https:")
        .then(|| Pem::read(settings))
        .transpose()?;
    let (builder, endpoint) = (SpanExporter::builder(), &settings.endpoint);
    let exporter = if settings.is_grpc {
        let mut builder = builder.with_tonic().with_protocol(Protocol::Grpc);
        if let Some(pem) = pem {
            builder = builder.with_tls_config(pem.for_grpc());
        }
        builder
            .with_endpoint(endpoint)
            .with_timeout(settings.timeout)
            .build()
    } else {
        let builder = builder.with_http().with_protocol(Protocol::HttpBinary);
        let builder = builder.with_http_client(Poster::new(pem, settings.timeout)?);
        builder
            .with_endpoint(endpoint)
            .with_timeout(settings.timeout)
            .build()
    };
    // The SDK's own message may quote the endpoint, with a password in it.
    let exporter = exporter.map_err(|_| "the collector's endpoint or a TLS file cannot be used")?;
    let mut processor = BatchSpanProcessor::builder(exporter).build();
    processor.set_resource(&resource(identity, settings));
    Ok(Exporter::install(
        processor,
        identity.binary,
        settings.ratio,
    ))
}

/// Later attributes win.
fn resource(identity: &Identity, settings: &Settings) -> Resource {
    let mut attributes = vec![
        KeyValue::new("service.name", identity.binary),
        KeyValue::new("service.version", identity.version),
        KeyValue::new("service.instance.id", host_name()),
    ];
    if let Ok(namespace) = std::fs::read_to_string(POD_NAMESPACE_FILE) {
        attributes.push(KeyValue::new("k8s.pod.name", host_name()));
        attributes.push(KeyValue::new("k8s.namespace.name", namespace));
    }
    let given = settings.attributes.iter().cloned();
    attributes.extend(given.map(|(name, value)| KeyValue::new(name, value)));
    let builder = Resource::builder_empty().with_detector(Box::new(TelemetryResourceDetector));
    builder.with_attributes(attributes).build()
}

impl Pem {
    fn read(settings: &Settings) -> Result<Self, BoxError> {
        let [ca, certificate, key] = settings.files.each_ref().map(|file| {
            let read = |(name, path): &(String, String)| {
                std::fs::read(path)
                    .map_err(|error| format!("cannot read {path}, which {name} names: {error}"))
            };
            file.as_ref().map(read).transpose()
        });
        let own = match (certificate?, key?) {
            (Some(certificate), Some(key)) => Some((certificate, key)),
            (None, None) => None,
            _ => {
                return Err(
                    "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and _CLIENT_KEY go together".into(),
                );
            }
        };
        Ok(Self { ca: ca?, own })
    }

    fn for_grpc(self) -> ClientTlsConfig {
        let config = match self.ca {
            Some(ca) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(ca)),
            None => ClientTlsConfig::new().with_enabled_roots(),
        };
        match self.own {
            Some((certificate, key)) => {
                config.identity(transport::Identity::from_pem(certificate, key))
            }
            None => config,
        }
    }
}

/// Posts from the batch processor's own thread, which has no Tokio runtime, by borrowing ours.
#[derive(Debug)]
struct Poster {
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    runtime: Handle,
    timeout: Duration,
}

impl Poster {
    /// Loads CA certificates only for HTTPS, so that plain HTTP works in an image that has none.
    fn new(pem: Option<Pem>, timeout: Duration) -> Result<Self, BoxError> {
        let certificates = |pem: &[u8]| {
            CertificateDer::pem_slice_iter(pem)
                .flatten()
                .collect::<Vec<_>>()
        };
        let mut roots = RootCertStore::empty();
        if let Some(Pem { ca, .. }) = &pem {
            let system = || rustls_native_certs::load_native_certs().certs;
            roots.add_parsable_certificates(ca.as_deref().map_or_else(system, certificates));
            if roots.is_empty() {
                return Err(
                    "no CA is known; give one in PEM with OTEL_EXPORTER_OTLP_CERTIFICATE".into(),
                );
            }
        }
        let crypto = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let config =
            ClientConfig::builder_with_provider(crypto).with_safe_default_protocol_versions()?;
        let config = config.with_root_certificates(roots);
        let config = match pem.and_then(|pem| pem.own) {
            Some((own, key)) => {
                let key = PrivateKeyDer::from_pem_slice(&key)
                    .map_err(|_| "the client's key is not PEM")?;
                config.with_client_auth_cert(certificates(&own), key)?
            }
            None => config.with_no_client_auth(),
        };
        let connector = HttpsConnectorBuilder::new().with_tls_config(config);
        Ok(Self {
            client: Client::builder(TokioExecutor::new())
                .build(connector.https_or_http().enable_http1().build()),
            runtime: Handle::current(),
            timeout,
        })
    }
}

#[async_trait::async_trait]
impl HttpClient for Poster {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let (client, timeout) = (self.client.clone(), self.timeout);
        let exchange = async move {
            let (head, body) = client.request(request.map(Full::new)).await?.into_parts();
            let body = Limited::new(body, MAX_RESPONSE_BYTES)
                .collect()
                .await?
                .to_bytes();
            Ok(Response::from_parts(head, body))
        };
        self.runtime
            .spawn(async move { tokio::time::timeout(timeout, exchange).await })
            .await??
    }
}
