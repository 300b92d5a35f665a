//! `git://`: plain TCP, with no authentication.

use std::io;

use bytes::{Bytes, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{PROTOCOL_VERSION, Transport};
use crate::Error;
use crate::error::root_cause;
use crate::net::{Dialer, Endpoint, Stream};
use crate::pkt_line::{FLUSH, frame};

const READ_BYTES: usize = 16 * 1024;

pub(crate) struct Daemon {
    server: Endpoint,
    stream: Stream,
}

impl Daemon {
    pub(crate) async fn open(
        dialer: &Dialer,
        server: &Endpoint,
        path: &str,
    ) -> Result<Self, Error> {
        let mut daemon = Self {
            server: server.clone(),
            stream: dialer.open(server).await?,
        };
        let request = format!("git-upload-pack {path}\0host={server}\0\0{PROTOCOL_VERSION}\0");
        daemon.send(frame(&request).into()).await?;
        Ok(daemon)
    }

    fn lost(&self, error: &io::Error) -> Error {
        Error::ConnectionLost {
            host: self.server.to_string(),
            detail: root_cause(error),
        }
    }
}

impl Transport for Daemon {
    fn server(&self) -> &Endpoint {
        &self.server
    }

    async fn receive(&mut self) -> Result<Option<Bytes>, Error> {
        let mut chunk = BytesMut::with_capacity(READ_BYTES);
        let size = self
            .stream
            .read_buf(&mut chunk)
            .await
            .map_err(|error| self.lost(&error))?;
        Ok((size > 0).then(|| chunk.freeze()))
    }

    async fn send(&mut self, command: Bytes) -> Result<(), Error> {
        self.stream
            .write_all(&command)
            .await
            .map_err(|error| self.lost(&error))?;
        self.stream.flush().await.map_err(|error| self.lost(&error))
    }

    async fn close(mut self) {
        self.send(FLUSH.into()).await.ok();
    }
}
