//! Map keys that stand for settings, secrets included, without holding them.

use std::fmt;

use aws_lc_rs::digest::{Context, SHA256};

/// A SHA-256 hash of a list of fields.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fingerprint([u8; 32]);

impl Fingerprint {
    /// Each field is hashed with its length, so `["ab", "c"]` and `["a", "bc"]` differ.
    pub fn of(fields: &[&[u8]]) -> Self {
        let mut context = Context::new(&SHA256);
        for field in fields {
            context.update(&field.len().to_le_bytes());
            context.update(field);
        }
        let mut hash = [0; 32];
        hash.copy_from_slice(context.finish().as_ref());
        Self(hash)
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

/// Prints nothing of the hash, since a weak password could be brute-forced from it.
impl fmt::Debug for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}
