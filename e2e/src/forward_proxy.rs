//! An HTTP proxy that reaches only the loopback servers it is told about.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use crate::pki::Identity;
use crate::web::tls_acceptor;

/// A proxy that routes made-up host names to servers on loopback. It stops when dropped.
pub struct ForwardProxy {
    /// Where it listens.
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
    _accepting: JoinSet<()>,
}

#[derive(Default)]
struct State {
    routes: HashMap<String, SocketAddr>,
    credentials: Option<String>,
    connections: Vec<String>,
}

impl ForwardProxy {
    /// Serves plain HTTP.
    pub async fn start() -> Result<Self> {
        Self::listen(None).await
    }

    /// Serves HTTPS as `identity`.
    pub async fn start_tls(identity: &Identity) -> Result<Self> {
        Self::listen(Some(tls_acceptor(identity)?)).await
    }

    async fn listen(tls: Option<TlsAcceptor>) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let state = Arc::<Mutex<State>>::default();
        let shared = Arc::clone(&state);
        let mut accepting = JoinSet::new();
        accepting.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let (tls, state) = (tls.clone(), Arc::clone(&shared));
                connections.spawn(async move {
                    match tls {
                        Some(tls) => relay(tls.accept(stream).await?, &state).await,
                        None => relay(stream, &state).await,
                    }
                });
            }
        });
        Ok(Self {
            address,
            state,
            _accepting: accepting,
        })
    }

    /// Sends connections for `name:port` to the server at `url`.
    pub fn route(&self, name_and_port: &str, url: &str) -> Result<()> {
        let address: SocketAddr = url.rsplit('/').next().unwrap_or(url).parse()?;
        ensure!(address.ip().is_loopback(), "{address} is not on loopback");
        self.state
            .lock()
            .routes
            .insert(name_and_port.to_owned(), address);
        Ok(())
    }

    /// From now on, answers 407 to any request without this login.
    pub fn require(&self, user_and_password: &str) {
        self.state.lock().credentials = Some(BASE64_STANDARD.encode(user_and_password));
    }

    /// The method and target of the first request on each connection.
    pub fn connections(&self) -> Vec<String> {
        self.state.lock().connections.clone()
    }
}

async fn relay(client: impl AsyncRead + AsyncWrite + Unpin, state: &Mutex<State>) -> Result<()> {
    let mut client = BufReader::new(client);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        ensure!(client.read_line(&mut head).await? > 0);
    }
    let (request, _) = head.split_once(" HTTP/1.1").context("not HTTP")?;
    let destination = state.lock().admit(request, &head);
    let mut server = match destination {
        Ok(address) => BufReader::new(TcpStream::connect(address).await?),
        Err(status) => {
            let refusal = format!("HTTP/1.1 {status} No\r\ncontent-length: 0\r\n\r\n");
            client.write_all(refusal.as_bytes()).await?;
            return Ok(client.shutdown().await?);
        }
    };

    if request.starts_with("CONNECT") {
        let mut answer = "HTTP/1.1 200 Connected\r\nvia: test\r\n\r\n".to_owned();
        // Send the SSH server's greeting in the same write as the proxy's answer, as a busy client
        // would receive them.
        if request.ends_with(":22") {
            server.read_line(&mut answer).await?;
        }
        client.write_all(answer.as_bytes()).await?;
        client.flush().await?;
    } else {
        server.write_all(head.as_bytes()).await?;
    }
    tokio::io::copy_bidirectional(&mut client, &mut server).await?;
    Ok(())
}

impl State {
    /// Where `request` may go, or the status with which to refuse it.
    fn admit(&mut self, request: &str, head: &str) -> Result<SocketAddr, u16> {
        self.connections.push(request.to_owned());
        let presented = head.lines().find_map(|line| {
            let (name, value) = line.split_once(": Basic ")?;
            name.eq_ignore_ascii_case("proxy-authorization")
                .then_some(value)
        });
        if self.credentials.is_some() && self.credentials.as_deref() != presented {
            return Err(407);
        }
        let name = match request.strip_prefix("CONNECT ") {
            Some(name) => name.to_owned(),
            None => match request.split('/').nth(2).unwrap_or_default() {
                with_port if with_port.contains(':') => with_port.to_owned(),
                host => format!("{host}:80"),
            },
        };
        self.routes.get(&name).copied().ok_or(502)
    }
}
