//! A listener's certificate, which is read again when its files change.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

/// The files are looked at when a client connects, but no more often than this.
const CHECK_PERIOD: Duration = Duration::from_secs(1);

/// The folder of a mounted `kubernetes.io/tls` Secret.
#[derive(Clone, Debug)]
pub struct Certificate(Arc<Mutex<State>>);

#[derive(Debug)]
struct State {
    folder: PathBuf,
    config: Arc<ServerConfig>,
    checked: Instant,
    /// A fingerprint of the files as they were last read.
    read: u64,
}

/// Why a folder gives no certificate.
#[derive(Debug, Hash, thiserror::Error)]
#[error("{0}")]
pub struct BadCertificate(String);

impl Certificate {
    /// Reads `tls.crt` and `tls.key`. It serves as a flag's parser.
    pub fn load(folder: &str) -> Result<Self, BadCertificate> {
        let files = read(folder.as_ref())?;
        Ok(Self(Arc::new(Mutex::new(State {
            folder: folder.into(),
            config: configure(&files)?,
            checked: Instant::now(),
            read: crate::fingerprint(&files),
        }))))
    }

    pub(super) fn acceptor(&self) -> TlsAcceptor {
        let mut state = self.0.lock();
        if state.checked.elapsed() >= CHECK_PERIOD {
            state.reload();
        }
        Arc::clone(&state.config).into()
    }
}

impl State {
    fn reload(&mut self) {
        self.checked = Instant::now();
        let files = read(&self.folder);
        let now = files
            .as_ref()
            .map_or_else(crate::fingerprint, crate::fingerprint);
        if std::mem::replace(&mut self.read, now) == now {
            return;
        }
        match files.and_then(|files| configure(&files)) {
            Ok(config) => {
                self.config = config;
                tracing::info!("serving the new certificate");
            }
            Err(error) => tracing::warn!("serving the previous certificate, because {error}"),
        }
    }
}

fn read(folder: &Path) -> Result<[Vec<u8>; 2], BadCertificate> {
    let file = |name| {
        std::fs::read(folder.join(name))
            .map_err(|cause| BadCertificate(format!("{name} cannot be read: {cause}")))
    };
    Ok([file("tls.crt")?, file("tls.key")?])
}

fn configure([chain, key]: &[Vec<u8>; 2]) -> Result<Arc<ServerConfig>, BadCertificate> {
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(chain).collect();
    let chain = chain.ok().filter(|chain| !chain.is_empty());
    let chain =
        chain.ok_or_else(|| BadCertificate("tls.crt holds no certificate in PEM".into()))?;
    // The parser's own message may quote the key.
    let key = PrivateKeyDer::from_pem_slice(key)
        .map_err(|_| BadCertificate("tls.key holds no unencrypted private key in PEM".into()))?;
    ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map(Arc::new)
        .map_err(|cause| BadCertificate(format!("tls.crt and tls.key are no usable pair: {cause}")))
}
