//! TLS handshakes, and why one fails.

use std::io;
use std::sync::Arc;

use rustls::crypto::aws_lc_rs;
use rustls::pki_types::ServerName;
use rustls::{AlertDescription, CertificateError, ClientConfig};
use tokio_rustls::TlsConnector;

use super::certificate::{Roots, Verifier};
use super::{Endpoint, Stream};
use crate::Error;
use crate::error::root_cause;
use crate::fingerprint::Fingerprint;

const NOTHING_IN_COMMON: &str = "it has no TLS version, cipher suite or curve in common with us, or wants a \
    client certificate; it must allow TLS 1.3, or TLS 1.2 with ECDHE and AES-GCM or ChaCha20, on X25519, P-256 or P-384";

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
            Err(error) => {
                let (host, detail) = (server.to_string(), root_cause(&error));
                Err(failure(&host, &error).unwrap_or(Error::ConnectionLost { host, detail }))
            }
        }
    }
}

/// Explains an I/O error, if TLS caused it. In TLS 1.3, a server's refusal may arrive after the
/// handshake.
pub(super) fn failure(host: &str, error: &io::Error) -> Option<Error> {
    use AlertDescription::{
        CertificateRequired, HandshakeFailure, InsufficientSecurity, ProtocolVersion,
    };

    let host = host.to_owned();
    let detail = match error.get_ref()?.downcast_ref()? {
        rustls::Error::InvalidCertificate(problem) => {
            let detail = describe(problem);
            return Some(Error::BadCertificate { host, detail });
        }
        rustls::Error::AlertReceived(CertificateRequired) => {
            "it wants a client certificate, which a GitRepo cannot give".into()
        }
        rustls::Error::AlertReceived(HandshakeFailure | InsufficientSecurity | ProtocolVersion)
        | rustls::Error::PeerIncompatible(_) => NOTHING_IN_COMMON.into(),
        rustls::Error::InvalidMessage(_) => {
            "it does not speak TLS; check the URL's scheme and port".into()
        }
        other => format!("TLS failed: {other}"),
    };
    Some(Error::Protocol { host, detail })
}

/// Describes a certificate problem. webpki's own messages are only variant names, and some include
/// the current time, which would make each failure look new.
fn describe(problem: &CertificateError) -> String {
    use webpki::Error as Cause;

    let cause = match problem {
        CertificateError::Other(other) => other.0.downcast_ref(),
        _ => None,
    };
    let text = match cause {
        None if *problem == CertificateError::BadSignature => {
            "its key is RSA of under 2,048 bits, or is not the one that the server uses"
        }
        Some(Cause::UnknownIssuer) => {
            "it is signed by an unknown authority; add that CA to the CA bundle"
        }
        Some(Cause::InvalidSignatureForPublicKey) => {
            "it is signed by an unknown authority that has the name of one in the CA bundle, or by an RSA key of under 2,048 bits"
        }
        Some(
            Cause::UnsupportedSignatureAlgorithmContext(_)
            | Cause::UnsupportedSignatureAlgorithmForPublicKeyContext(_),
        ) => {
            "it is signed with an algorithm that is not accepted, such as SHA-1; issue it again with SHA-256"
        }
        Some(Cause::UnsupportedCertVersion) => {
            "it or an intermediate is X.509 version 1; issue one of version 3, with a subjectAltName"
        }
        Some(Cause::CertExpired { .. }) => "it has expired",
        Some(Cause::InvalidCertValidity) => "it ends before it starts",
        Some(Cause::CertNotValidYet { .. }) => "it is not valid yet",
        Some(Cause::CertNotValidForName(names)) if names.presented.is_empty() => {
            "it names no host; issue one with a subjectAltName"
        }
        Some(Cause::CertNotValidForName(_)) => "it is for another host name",
        #[expect(deprecated, reason = "our own check of purposes gives it")]
        Some(Cause::RequiredEkuNotFound) => "its extended key usage lacks serverAuth",
        Some(Cause::NameConstraintViolation) => "it names a host that its CA may not vouch for",
        Some(other) => return other.to_string(),
        None => return root_cause(&rustls::Error::InvalidCertificate(problem.clone())),
    };
    text.into()
}
