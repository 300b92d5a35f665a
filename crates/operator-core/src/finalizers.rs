//! Finalizers, changed by metadata alone, so that an undecodable object can still be deleted.

use kube::Client;
use kube::api::ObjectMeta;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::error::ApiError;
use crate::objects::{Kind, Target};

/// Whether the object has this finalizer.
pub fn has(meta: &ObjectMeta, finalizer: &str) -> bool {
    meta.finalizers
        .iter()
        .flatten()
        .any(|name| name == finalizer)
}

/// Adds the finalizer. Returns the stored object, or `None` if it was already there.
pub async fn add<K: Kind>(
    client: &Client,
    meta: &ObjectMeta,
    finalizer: &str,
) -> Result<Option<K>, ApiError> {
    if has(meta, finalizer) {
        return Ok(None);
    }
    let patch = patch_to_add(meta, finalizer);
    Target::of::<K>(client, &meta.into())
        .merge(&patch)
        .await
        .map(Some)
}

/// The conditional merge patch that [`add`] sends, for a caller that has more to write.
pub fn patch_to_add(meta: &ObjectMeta, finalizer: &str) -> Value {
    patch(meta, others(meta, finalizer).chain([finalizer]))
}

/// Removes the finalizer, if the object still exists and has it.
pub async fn remove<K: Kind>(
    client: &Client,
    meta: &ObjectMeta,
    finalizer: &str,
) -> Result<(), ApiError> {
    if !has(meta, finalizer) {
        return Ok(());
    }
    let patch = patch(meta, others(meta, finalizer));
    match Target::of::<K>(client, &meta.into())
        .merge::<IgnoredAny>(&patch)
        .await
    {
        Err(error) if !error.is_not_found() => Err(error),
        _ => Ok(()),
    }
}

fn others<'a>(meta: &'a ObjectMeta, finalizer: &str) -> impl Iterator<Item = &'a str> {
    meta.finalizers
        .iter()
        .flatten()
        .map(String::as_str)
        .filter(move |name| *name != finalizer)
}

/// A merge patch replaces the whole list, so it must be conditional.
fn patch<'a>(meta: &ObjectMeta, finalizers: impl Iterator<Item = &'a str>) -> Value {
    let finalizers: Vec<_> = finalizers.collect();
    json!({"metadata": {"resourceVersion": meta.resource_version, "finalizers": finalizers}})
}
