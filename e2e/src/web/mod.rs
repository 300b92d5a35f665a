//! A small HTTP client, and a loopback server that stands in for outside services.

mod client;
mod server;

pub use bytes::Bytes;
pub use client::{Client, Reply, get, post};
pub use http::{Request, Response};
pub(crate) use server::tls_acceptor;
pub use server::{Server, response};

fn crypto() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::aws_lc_rs::default_provider().into()
}
