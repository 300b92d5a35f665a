//! Files as `spec.resources`.

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;

use super::Files;
use crate::budget::Budget;
use crate::content::Resource;
use crate::limits::Limit;
use crate::{Error, Place, json};

/// From this size of a Bundle's JSON on, every file is compressed.
const COMPRESSION_THRESHOLD: usize = 1_000_000;
/// Limits are checked after compressing this much.
const CHUNK: usize = 256 * 1024;

/// The memory of a resource as a JSON value, beside its text.
const RESOURCE_BYTES: usize = 1024;

/// Encodes the files, and returns them with the size of their JSON. `other_size` is the size of the
/// rest of the Bundle.
pub(crate) fn encode(
    files: &Files,
    other_size: usize,
    limit: Limit,
    at: &Place,
    budget: &Budget,
) -> Result<(Vec<Resource>, usize), Error> {
    let encode_all = |compress_text: bool| {
        let (mut resources, mut size, attempt) = (Vec::new(), 0, budget.scope());
        for (name, content) in files {
            let (content, encoding) = match str::from_utf8(content) {
                Ok(text) if !compress_text => (text.to_owned(), ""),
                _ => (compress(content, limit, at, budget)?, "base64+gz"),
            };
            let resource = Resource {
                name: name.clone(),
                content,
                encoding: encoding.into(),
            };
            let own_size = json::size(&resource) + 1;
            size += own_size;
            limit.check(size, || at.clone())?;
            // Reserve room for copies: the resource is copied into the spec, and then into the
            // Bundle's JSON text.
            budget.hold(RESOURCE_BYTES + 4 * own_size, || at.clone())?;
            resources.push(resource);
        }
        attempt.keep();
        Ok((resources, size))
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

fn compress(content: &[u8], limit: Limit, at: &Place, budget: &Budget) -> Result<String, Error> {
    let failed = |cause: io::Error| Error::Unreadable {
        at: at.clone(),
        cause,
    };
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    for chunk in content.chunks(CHUNK) {
        encoder.write_all(chunk).map_err(failed)?;
        let size = encoder.get_ref().len();
        limit.check(size, || at.clone())?;
        if 4 * size > budget.room() {
            return Err(budget.out_of_memory(at.clone()));
        }
        budget.check_time()?;
    }
    Ok(BASE64_STANDARD.encode(encoder.finish().map_err(failed)?))
}

/// The artifact that holds a Bundle's files in an OCI registry, and its name.
pub(crate) fn contents(resources: &[Resource]) -> (String, String) {
    let text = format!("{{\"resources\":{}}}\n", json::compact(&resources));
    let id = format!("s-{}", &json::sha256(&text)[..61]);
    (text, id)
}
