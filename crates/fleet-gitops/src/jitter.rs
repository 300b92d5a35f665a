//! Spreads out what would otherwise fall due for many objects at once.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use kube::api::ObjectMeta;

/// A part of `span`. It comes from the UID, so every pass agrees.
pub fn within(span: Duration, object: &ObjectMeta) -> Duration {
    let mut hasher = DefaultHasher::new();
    object.uid.hash(&mut hasher);
    span / 256 * u32::from(hasher.finish().to_le_bytes()[0])
}
