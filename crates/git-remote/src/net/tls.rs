//! Which TLS certificates are accepted.

use std::io;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};
use tokio_rustls::TlsConnector;

use super::{Endpoint, Stream};
use crate::Error;
use crate::error::root_cause;
use crate::fingerprint::Fingerprint;

/// One remote's TLS settings.
#[derive(Clone, Default)]
pub(crate) struct Trust {
    pub(crate) ca_bundle: Arc<[u8]>,
    pub(crate) skip_verify: bool,
}

impl Trust {
    pub(crate) fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of(&[&self.ca_bundle, &[u8::from(self.skip_verify)]])
    }
}

/// The system's certificate authorities, and the certificates that users added.
#[derive(Clone, Debug)]
pub(super) struct Roots {
    store: RootCertStore,
    added: Vec<CertificateDer<'static>>,
}

impl Roots {
    /// An image may have none, and still reach servers whose CA comes in a bundle.
    pub(super) fn system() -> Self {
        let found = rustls_native_certs::load_native_certs();
        for error in found.errors {
            tracing::warn!(%error, "cannot read some of the system's CA certificates");
        }
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(found.certs);
        Self {
            store,
            added: Vec::new(),
        }
    }

    /// Adds what can be read of `pem`, which must be blank or hold at least one certificate.
    pub(super) fn with_bundle(mut self, pem: &[u8]) -> Result<Self, String> {
        let pem = pem
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(pem)
            .trim_ascii();
        let certificates: Vec<_> = CertificateDer::pem_slice_iter(pem).flatten().collect();
        let (usable, _) = self
            .store
            .add_parsable_certificates(certificates.iter().cloned());
        if usable == 0 && !pem.is_empty() {
            return Err("it holds no certificate in PEM".into());
        }
        self.added.extend(certificates);
        Ok(self)
    }
}

/// Starts TLS on connections.
#[derive(Clone)]
pub(super) struct Tls(TlsConnector);

impl Tls {
    pub(super) fn new(roots: &Roots, trust: &Trust) -> Result<Self, Error> {
        let roots = if trust.skip_verify {
            None
        } else {
            Some(
                roots
                    .clone()
                    .with_bundle(&trust.ca_bundle)
                    .map_err(Error::InvalidCaBundle)?,
            )
        };
        let provider = Arc::new(aws_lc_rs::default_provider());
        let verifier = Verifier {
            roots,
            algorithms: provider.signature_verification_algorithms,
        };
        let config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| Error::InvalidCaBundle(error.to_string()))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_no_client_auth();
        Ok(Self(Arc::new(config).into()))
    }

    pub(super) async fn start(&self, stream: Stream, server: &Endpoint) -> Result<Stream, Error> {
        let name = ServerName::try_from(server.host.clone())
            .map_err(|_| Error::InvalidUrl("its host is not a valid DNS name".into()))?;
        match self.0.connect(name, stream).await {
            Ok(stream) => Ok(Box::new(stream)),
            Err(error) => Err(handshake_failure(server.to_string(), &error)),
        }
    }
}

fn handshake_failure(host: String, error: &io::Error) -> Error {
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(problem)) => Error::BadCertificate {
            host,
            detail: describe(problem),
        },
        Some(other) => Error::Protocol {
            host,
            detail: format!("TLS handshake failed: {other}"),
        },
        None => Error::ConnectionLost {
            host,
            detail: root_cause(error),
        },
    }
}

/// rustls puts the current time in some messages, which would make each failure look new.
fn describe(problem: &CertificateError) -> String {
    match problem {
        CertificateError::UnknownIssuer | CertificateError::BadSignature => {
            "it is signed by an unknown authority; add that CA to the CA bundle".into()
        }
        CertificateError::Expired | CertificateError::ExpiredContext { .. } => {
            "it has expired".into()
        }
        CertificateError::NotValidYet | CertificateError::NotValidYetContext { .. } => {
            "it is not valid yet".into()
        }
        CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => {
            "it is for another host name".into()
        }
        other if is_ca_used_by_server(other) => {
            "it is a CA's own certificate; add it to the CA bundle".into()
        }
        other => root_cause(&rustls::Error::InvalidCertificate(other.clone())),
    }
}

fn is_ca_used_by_server(problem: &CertificateError) -> bool {
    let CertificateError::Other(other) = problem else {
        return false;
    };
    other.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity)
}

/// rustls's usual checks, except that a server's own certificate may stand in the CA bundle. Git
/// and Go allow that, and `openssl req -x509` makes just such a certificate.
#[derive(Debug)]
struct Verifier {
    /// `None` accepts any certificate.
    roots: Option<Roots>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        server_name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(roots) = &self.roots else {
            return Ok(ServerCertVerified::assertion());
        };
        let certificate = ParsedCertificate::try_from(end_entity)?;
        let chain = verify_server_cert_signed_by_trust_anchor(
            &certificate,
            &roots.store,
            intermediates,
            now,
            self.algorithms.all,
        );
        match chain {
            // The dates are checked before either of these is found.
            Err(rustls::Error::InvalidCertificate(problem))
                if roots.added.contains(end_entity)
                    && (problem == CertificateError::UnknownIssuer
                        || is_ca_used_by_server(&problem)) => {}
            other => other?,
        }
        verify_server_name(&certificate, server_name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
