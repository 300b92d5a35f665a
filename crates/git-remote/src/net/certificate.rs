//! TLS certificate checks. They accept what Go accepts, as far as webpki allows.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{
    AlgorithmIdentifier, CertificateDer, InvalidSignature, ServerName,
    SignatureVerificationAlgorithm, UnixTime,
};
use rustls::{CertificateError, DigitallySignedStruct, OtherError, RootCertStore, SignatureScheme};
use webpki::{EndEntityCert, ExtendedKeyUsageValidator, KeyPurposeId, KeyPurposeIdIter};

const SERVER_AUTH: KeyPurposeId<'_> = KeyPurposeId::new(&[0x2b, 6, 1, 5, 5, 7, 3, 1]);
const ANY_PURPOSE: KeyPurposeId<'_> = KeyPurposeId::new(&[0x55, 0x1d, 0x25, 0]);

/// The system's certificate authorities, and the certificates that users added.
#[derive(Clone, Debug)]
pub(super) struct Roots {
    store: RootCertStore,
    added: Vec<CertificateDer<'static>>,
}

impl Roots {
    /// Loads the system's CAs. Finding none is no error, since a CA bundle may supply all that are
    /// needed.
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
        let pem = crate::pem::tidy(pem);
        let certificates: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes())
            .flatten()
            .collect();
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

#[derive(Debug)]
pub(super) struct Verifier {
    /// `None` accepts any certificate, even one that cannot be parsed.
    pub(super) roots: Option<Roots>,
    pub(super) algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        server_name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(roots) = &self.roots else {
            return Ok(ServerCertVerified::assertion());
        };
        let chain = |own: &CertificateDer<'_>,
                     algorithms: &[&dyn SignatureVerificationAlgorithm]| {
            let anchors = &roots.store.roots;
            EndEntityCert::try_from(own)?
                .verify_for_usage(
                    algorithms,
                    anchors,
                    intermediates,
                    now,
                    ForServers,
                    None,
                    None,
                )
                .map(drop)
        };
        let mut verdict = chain(own, self.algorithms.all);
        if verdict == Err(webpki::Error::CaUsedAsEndEntity)
            && let Some(copy) = without_ca_flag(own)
        {
            let algorithms = self.algorithms.all.iter();
            let algorithms: Vec<_> = algorithms
                .map(|inner| OnOriginal(*inner, &copy, own))
                .collect();
            let algorithms: Vec<_> = algorithms
                .iter()
                .map(|one| one as &dyn SignatureVerificationAlgorithm)
                .collect();
            verdict = chain(&copy.as_slice().into(), &algorithms);
        }
        // Accept a certificate with an untrusted issuer if that very certificate is in the CA
        // bundle. webpki checks the dates before the issuer, so they are valid.
        let is_about_issuer = matches!(
            verdict,
            Err(webpki::Error::UnknownIssuer
                | webpki::Error::InvalidSignatureForPublicKey
                | webpki::Error::UnsupportedSignatureAlgorithmContext(_))
        );
        if is_about_issuer && roots.added.contains(own) {
            verdict = Ok(());
        }
        let named =
            |()| EndEntityCert::try_from(own)?.verify_is_valid_for_subject_name(server_name);
        let refused = |cause| CertificateError::Other(OtherError(Arc::new(cause)));
        verdict.and_then(named).map_err(refused)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        match self.roots {
            Some(_) => verify_tls12_signature(message, certificate, signature, &self.algorithms),
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        match self.roots {
            Some(_) => verify_tls13_signature(message, certificate, signature, &self.algorithms),
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// Takes a certificate that is for servers, for any purpose, or does not say.
struct ForServers;

impl ExtendedKeyUsageValidator for ForServers {
    fn validate(&self, purposes: KeyPurposeIdIter<'_, '_>) -> Result<(), webpki::Error> {
        let purposes = purposes.collect::<Result<Vec<_>, _>>()?;
        let fits = purposes.is_empty()
            || purposes.contains(&SERVER_AUTH)
            || purposes.contains(&ANY_PURPOSE);
        #[expect(deprecated, reason = "its successor cannot be built outside webpki")]
        fits.then_some(()).ok_or(webpki::Error::RequiredEkuNotFound)
    }
}

/// If the certificate says `CA:TRUE`, returns a copy in which only that byte is changed.
///
/// `openssl req -x509` marks every certificate as a CA's. Go lets a server use one; webpki does
/// not, and has no switch. Every other check runs on this copy, and the signature on
/// [`OnOriginal`].
pub(super) fn without_ca_flag(certificate: &[u8]) -> Option<Vec<u8>> {
    let flag = (0..certificate.len()).find_map(|start| {
        let rest = certificate[start..].strip_prefix(b"\x06\x03\x55\x1d\x13")?;
        let rest = rest.strip_prefix(b"\x01\x01\xff").unwrap_or(rest);
        // An octet string around a sequence that starts with `true`.
        let is_ca = matches!(rest, [4, _, 0x30, _, 1, 1, 0xff, ..]);
        is_ca.then(|| certificate.len() - rest.len() + 6)
    })?;
    let mut copy = certificate.to_vec();
    copy[flag] = 0;
    Some(copy)
}

/// Verifies the original certificate's signature when webpki asks about the copy's. The fields are
/// the real algorithm, the copy and the original.
#[derive(Debug)]
struct OnOriginal<'a>(&'a dyn SignatureVerificationAlgorithm, &'a [u8], &'a [u8]);

impl SignatureVerificationAlgorithm for OnOriginal<'_> {
    fn verify_signature(
        &self,
        public_key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let Self(inner, copy, original) = self;
        // What is signed comes right after the certificate's own short header.
        let is_at = |start: &usize| {
            copy.get(*start..)
                .is_some_and(|rest| rest.starts_with(message))
        };
        let signed = (2..=5)
            .find(is_at)
            .map_or(message, |start| &original[start..][..message.len()]);
        inner.verify_signature(public_key, signed, signature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.0.public_key_alg_id()
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.0.signature_alg_id()
    }
}
