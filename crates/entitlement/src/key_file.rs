//! Reads keys in PEM, as people save and paste them.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use pem::Pem;

pub const MAX_FILE_SIZE: usize = 64 * 1024;

/// What is wrong with the key file.
#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("it cannot be read: {0}")]
    Unreadable(io::Error),
    #[error("it is larger than {MAX_FILE_SIZE} bytes, so it is no key or licence")]
    TooLarge,
    #[error("it has no block from -----BEGIN PUBLIC KEY----- to -----END PUBLIC KEY-----")]
    NotPem,
    #[error("its PEM block is damaged: copy the key again")]
    Damaged,
    #[error("it holds {0} PEM blocks: keep only the key of --aws-public-key-version")]
    Several(usize),
    #[error("it holds a {0:.40}, not a PUBLIC KEY")]
    WrongKind(String),
    #[error("its key is incomplete or is not an RSA key")]
    NotRsa,
    #[error("its key is incomplete or is not an Ed25519 key")]
    NotEd25519,
    #[error("its key has {0} bits, and 2048 to 8192 are accepted")]
    WrongSize(usize),
}

pub fn read(path: &Path) -> Result<Vec<u8>, KeyError> {
    read_from(File::open(path).map_err(KeyError::Unreadable)?)
}

pub fn read_from(source: impl Read) -> Result<Vec<u8>, KeyError> {
    let mut bytes = Vec::new();
    source
        .take(MAX_FILE_SIZE as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(KeyError::Unreadable)?;
    if bytes.len() > MAX_FILE_SIZE {
        return Err(KeyError::TooLarge);
    }
    Ok(bytes)
}

pub fn blocks(file: &[u8]) -> Result<Vec<Pem>, KeyError> {
    pem::parse_many(pem_text(file)).map_err(|_| KeyError::Damaged)
}

/// Undoes what editors, shells and JSON do to a key, leaving it on one line.
fn pem_text(file: &[u8]) -> String {
    let (text, ..) = encoding_rs::UTF_8.decode(file);
    text.replace("\\r", " ")
        .replace("\\n", " ")
        .replace(char::is_whitespace, " ")
}
