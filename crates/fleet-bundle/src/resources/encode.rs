//! Files as `spec.resources`.

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use super::Files;
use crate::limits::{self, Budget};
use crate::{Error, Place, json};

/// From this size of a Bundle's JSON on, every file is compressed.
const COMPRESSION_THRESHOLD: usize = 1_000_000;
/// Limits are checked after compressing this much.
const CHUNK: usize = 256 * 1024;

/// The list, and the size of its JSON. `other_size` is that of the rest of the Bundle.
pub(crate) fn encode(
    files: &Files,
    other_size: usize,
    at: &Place,
    budget: &Budget,
) -> Result<(Value, usize), Error> {
    let encode_all = |compress_text: bool| {
        let (mut resources, mut size) = (Vec::new(), 0);
        for (name, content) in files {
            let resource = match str::from_utf8(content) {
                Ok("") if !compress_text => json!({ "name": name }),
                Ok(text) if !compress_text => json!({ "name": name, "content": text }),
                _ => {
                    json!({ "name": name, "content": compress(content, at, budget)?, "encoding": "base64+gz" })
                }
            };
            size += json::size(&resource) + 1;
            limits::BUNDLE.check(size, || at.clone())?;
            resources.push(resource);
        }
        Ok((Value::Array(resources), size))
    };

    let text = files
        .values()
        .filter(|content| str::from_utf8(content).is_ok());
    if other_size + text.map(bytes::Bytes::len).sum::<usize>() < COMPRESSION_THRESHOLD {
        match encode_all(false) {
            Ok((resources, size)) if other_size + size < COMPRESSION_THRESHOLD => {
                return Ok((resources, size));
            }
            Ok(_) | Err(Error::TooLarge { .. }) => {}
            Err(error) => return Err(error),
        }
    }
    encode_all(true)
}

fn compress(content: &[u8], at: &Place, budget: &Budget) -> Result<String, Error> {
    let failed = |cause: io::Error| Error::Unreadable {
        at: at.clone(),
        cause,
    };
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    for chunk in content.chunks(CHUNK) {
        encoder.write_all(chunk).map_err(failed)?;
        limits::BUNDLE.check(encoder.get_ref().len(), || at.clone())?;
        budget.check_time()?;
    }
    Ok(BASE64_STANDARD.encode(encoder.finish().map_err(failed)?))
}
