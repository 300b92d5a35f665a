//! Text as editors save it: UTF-8, or UTF-8 or UTF-16 with a byte-order mark.

use std::borrow::Cow;

use crate::{Error, Place};

/// The text without its byte-order mark.
pub(crate) fn decode<'a>(bytes: &'a [u8], file: &str) -> Result<Cow<'a, str>, Error> {
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes, file).map(Cow::Owned),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes, file).map(Cow::Owned),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => {
            str::from_utf8(rest).map(Cow::Borrowed).map_err(|error| {
                let valid = String::from_utf8_lossy(&rest[..error.valid_up_to()]);
                end_of(&valid, file).invalid("this is not UTF-8; save the file as UTF-8")
            })
        }
    }
}

/// The line on which `start`, the beginning of a file, ends.
pub(crate) fn end_of(start: &str, file: &str) -> Place {
    Place::line(file, start.matches('\n').count() + 1)
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16, file: &str) -> Result<String, Error> {
    let broken =
        |text: &str| end_of(text, file).invalid("this is broken UTF-16; save the file as UTF-8");
    let (pairs, odd) = bytes.as_chunks();
    let mut text = String::new();
    for decoded in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(decoded.map_err(|_| broken(&text))?);
    }
    if odd.is_empty() {
        Ok(text)
    } else {
        Err(broken(&text))
    }
}
