//! The body of an HTTP response, with its `Content-Encoding` decoded.

use std::io::Write;

use bytes::Bytes;
use flate2::write::MultiGzDecoder;
use http::Response;
use http::header::CONTENT_ENCODING;
use http_body_util::BodyExt;
use hyper::body::Incoming;

use crate::error::root_cause;

/// An answer's body, read piece by piece. No piece is much over 1 MiB, however well it compressed.
pub struct Body {
    incoming: Incoming,
    /// The gzip decoder, and the received bytes that it has not been fed yet.
    gzip: Option<Box<(MultiGzDecoder<Vec<u8>>, Bytes)>>,
}

/// How much is fed to the decoder at a time. Deflate expands at most about a thousandfold, so one
/// step gives about 1 MiB at most.
const STEP_BYTES: usize = 1024;

impl Body {
    /// Decodes gzip, and fails for any other compression. The error continues a sentence that
    /// starts with "the answer".
    pub fn decoded(answer: Response<Incoming>) -> Result<Self, String> {
        let encoding = answer.headers().get(CONTENT_ENCODING);
        let encoding = encoding.and_then(|name| name.to_str().ok());
        let gzip = match encoding.unwrap_or_default().to_ascii_lowercase().as_str() {
            "gzip" | "x-gzip" => Some(Box::new((MultiGzDecoder::new(Vec::new()), Bytes::new()))),
            name @ ("br" | "zstd" | "deflate" | "compress") => {
                return Err(format!(
                    "is compressed with {name}, which was not asked for"
                ));
            }
            // Object stores repeat whatever an upload said, such as `utf-8` or `aws-chunked`.
            _ => None,
        };
        let incoming = answer.into_body();
        Ok(Self { incoming, gzip })
    }

    /// The bytes as they come.
    pub fn raw(answer: Response<Incoming>) -> Self {
        let (incoming, gzip) = (answer.into_body(), None);
        Self { incoming, gzip }
    }

    /// The next piece, or nothing at the end.
    pub async fn next(&mut self) -> Result<Option<Bytes>, String> {
        let Some((decoder, pending)) = self.gzip.as_deref_mut() else {
            return receive(&mut self.incoming).await;
        };
        let damaged = |_| "its gzip compression is damaged or cut short".to_owned();
        while decoder.get_ref().is_empty() {
            if pending.is_empty() {
                let Some(more) = receive(&mut self.incoming).await? else {
                    decoder.try_finish().map_err(damaged)?;
                    break;
                };
                *pending = more;
            }
            let step = pending.split_to(pending.len().min(STEP_BYTES));
            (decoder.write_all(&step).and_then(|()| decoder.flush())).map_err(damaged)?;
            tokio::task::coop::consume_budget().await;
        }
        let piece = std::mem::take(decoder.get_mut());
        Ok((!piece.is_empty()).then(|| piece.into()))
    }
}

async fn receive(incoming: &mut Incoming) -> Result<Option<Bytes>, String> {
    let frame = incoming.frame().await.transpose();
    let frame = frame.map_err(|error| root_cause(&error))?;
    Ok(frame.and_then(|frame| frame.into_data().ok()))
}
