//! HTTP straight on a socket. xtask is not optimised, so a real client would be what got measured.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

use anyhow::{Context, Result, ensure};

/// The head of a POST. Each of `headers` is a whole line without its ending.
pub fn post(path: &str, headers: &[&str], body_length: usize) -> String {
    let start = format!("POST {path} HTTP/1.1\r\nhost: bench\r\ncontent-length: {body_length}");
    [&[start.as_str()], headers, &["\r\n"]]
        .concat()
        .join("\r\n")
}

/// A kept-alive connection to a hyper server.
pub struct Connection(BufReader<TcpStream>);

impl Connection {
    pub fn open(address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(e2e::patience()))?;
        stream.set_write_timeout(Some(e2e::patience()))?;
        Ok(Self(BufReader::new(stream)))
    }

    pub fn send(&mut self, bytes: &str) -> std::io::Result<()> {
        self.0.get_mut().write_all(bytes.as_bytes())
    }

    /// The next response's status code and body.
    pub fn receive(&mut self) -> Result<(u16, String)> {
        let mut line = String::new();
        self.0.read_line(&mut line)?;
        let status = line.get(9..12).context("no answer")?.parse()?;
        let mut length = 0;
        while line.len() > "\r\n".len() {
            line.clear();
            self.0.read_line(&mut line)?;
            if let Some(value) = line.strip_prefix("content-length: ") {
                length = value.trim_end().parse()?;
            }
        }
        let mut body = vec![0; length];
        self.0.read_exact(&mut body)?;
        Ok((status, String::from_utf8(body)?))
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
