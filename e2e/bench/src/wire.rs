//! HTTP straight on a socket. This program is not optimised, so a real client would be what got measured.

use std::fmt;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

use anyhow::{Context, Result, ensure};
use aws_lc_rs::hmac;

/// The head of a POST. Each of `headers` is a whole line without its ending.
pub fn post(path: &str, headers: &[&str], body_length: usize) -> String {
    let start = format!("POST {path} HTTP/1.1\r\nhost: bench\r\ncontent-length: {body_length}");
    [&[start.as_str()], headers, &["\r\n"]]
        .concat()
        .join("\r\n")
}

/// The header with which GitHub signs `body`.
pub fn signature_header(token: &str, body: &str) -> String {
    format!("x-hub-signature-256: {}", signature(token, body))
}

pub fn signature(token: &str, body: &str) -> String {
    let key = hmac::Key::new(hmac::HMAC_SHA256, token.as_bytes());
    format!("sha256={}", hex::encode(hmac::sign(&key, body.as_bytes())))
}

/// What fleet-gitops's deliveries are signed with.
pub const WEBHOOK_TOKEN: &str = "benchmark-token";

/// The server closed the connection instead of answering.
#[derive(Debug)]
pub struct HungUp;

impl fmt::Display for HungUp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the server hung up without an answer")
    }
}

/// A kept-alive connection.
pub struct Connection<S = TcpStream>(BufReader<S>);

pub fn connect(address: SocketAddr) -> Result<TcpStream> {
    let stream = TcpStream::connect(address)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(e2e::patience()))?;
    stream.set_write_timeout(Some(e2e::patience()))?;
    Ok(stream)
}

impl Connection {
    pub fn open(address: SocketAddr) -> Result<Self> {
        connect(address).map(Self::over)
    }
}

impl<S: Read + Write> Connection<S> {
    pub fn over(stream: S) -> Self {
        Self(BufReader::new(stream))
    }

    pub fn send(&mut self, bytes: &str) -> std::io::Result<()> {
        self.0.get_mut().write_all(bytes.as_bytes())
    }

    /// The next response's status code and body.
    pub fn receive(&mut self) -> Result<(u16, String)> {
        let status = self.line()?.get(9..12).context(HungUp)?.parse()?;
        let (mut length, mut is_chunked) = (0, false);
        while let Some((name, value)) = self.line()?.split_once(": ") {
            if name.eq_ignore_ascii_case("content-length") {
                length = value.trim_end().parse()?;
            }
            is_chunked |= name.eq_ignore_ascii_case("transfer-encoding");
        }
        let mut body = self.bytes(length)?;
        while is_chunked {
            let length = usize::from_str_radix(self.line()?.trim_end(), 16)?;
            body.append(&mut self.bytes(length)?);
            self.line()?;
            is_chunked = length > 0;
        }
        Ok((status, String::from_utf8(body)?))
    }

    fn line(&mut self) -> Result<String> {
        let mut line = String::new();
        self.0.read_line(&mut line)?;
        Ok(line)
    }

    fn bytes(&mut self, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.0.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    /// Sends a whole request, and returns the body of a response that has the `expected` status.
    pub fn exchange(&mut self, request: &str, expected: u16) -> Result<String> {
        self.send(request)?;
        let (status, body) = self.receive()?;
        ensure!(
            status == expected,
            "expected {expected}, got {status}: {body}"
        );
        Ok(body)
    }
}
