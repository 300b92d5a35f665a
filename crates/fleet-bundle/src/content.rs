//! Reads a file back from a stored Bundle.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use serde_json::Value;

use crate::json;
use crate::limits::Limit;

/// The bytes of one entry of `spec.resources`, unless it is damaged or over the limit.
pub(crate) fn decode(file: &Value, limit: Limit) -> Option<Vec<u8>> {
    let content = json::text(file, "content");
    let bytes = match json::text(file, "encoding") {
        "" => content.into(),
        "base64" => BASE64_STANDARD.decode(content).ok()?,
        "base64+gz" => {
            let (packed, mut bytes) = (BASE64_STANDARD.decode(content).ok()?, Vec::new());
            let mut unpacked = GzDecoder::new(packed.as_slice()).take(limit.max as u64 + 1);
            unpacked.read_to_end(&mut bytes).ok()?;
            bytes
        }
        _ => return None,
    };
    (bytes.len() <= limit.max).then_some(bytes)
}
