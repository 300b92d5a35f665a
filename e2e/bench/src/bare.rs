//! An API client that does nothing but send prepared requests.

use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, ensure};
use e2e::Kubeconfig;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use tokio::task::block_in_place;

use crate::measure::in_parallel;
use crate::wire::{self, Connection};

pub struct Bare {
    connection: Connection<StreamOwned<ClientConnection, TcpStream>>,
    token: String,
}

impl Bare {
    pub fn connect(access: &Kubeconfig) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(access.ca.as_bytes())?)?;
        let config = ClientConfig::builder_with_provider(
            rustls::crypto::aws_lc_rs::default_provider().into(),
        )
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
        let address: SocketAddr = access.server.trim_start_matches("https://").parse()?;
        let tls = ClientConnection::new(Arc::new(config), address.ip().into())?;
        Ok(Self {
            connection: Connection::over(StreamOwned::new(tls, wire::connect(address)?)),
            token: access.token.clone(),
        })
    }

    /// Does `work` for each number below `count`, in order, on this many connections at once.
    pub fn for_each<T: Send>(
        access: &Kubeconfig,
        connections: usize,
        count: usize,
        work: impl Fn(&mut Self, usize) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let next = AtomicUsize::new(0);
        let worker = |_| {
            let mut client = Self::connect(access)?;
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
                .take_while(|number| *number < count)
                .map(|number| Ok((number, work(&mut client, number)?)))
                .collect::<Result<Vec<_>>>()
        };
        let done = block_in_place(|| in_parallel(connections, worker))?;
        let mut done: Vec<_> = done.into_iter().flatten().collect();
        done.sort_by_key(|(number, _)| *number);
        Ok(done.into_iter().map(|(_, result)| result).collect())
    }

    /// Returns the new object's UID.
    pub fn create(&mut self, collection: &str, object: &str) -> Result<String> {
        let stored = self.send("POST", collection, object)?;
        let uid = stored
            .split_once(r#""uid":""#)
            .and_then(|(_, rest)| rest.split_once('"'));
        Ok(uid.context("no UID")?.0.to_owned())
    }

    /// A `PATCH` is a merge patch, unless its query makes it an apply.
    pub fn send(&mut self, method: &str, uri: &str, body: &str) -> Result<String> {
        let content_type = match method {
            "PATCH" if uri.contains("force=true") => "application/apply-patch+yaml",
            "PATCH" => "application/merge-patch+json",
            _ => "application/json",
        };
        self.connection.send(&format!(
            "{method} {uri} HTTP/1.1\r\nhost: bench\r\nuser-agent: bench\r\nauthorization: Bearer {}\r\n\
             content-type: {content_type}\r\ncontent-length: {}\r\n\r\n{body}",
            self.token,
            body.len()
        ))?;
        let (status, answer) = self.connection.receive()?;
        ensure!(status < 300, "{method} {uri}: {status} {answer}");
        Ok(answer)
    }
}
