//! The one status write of a reconcile.

use kube::Client;
use kube::api::ObjectMeta;
use serde::Serialize;
use serde_json::json;

use crate::error::ApiError;
use crate::objects::{self, Kind, Target};
use crate::{Key, merge_patch};

/// Stores the difference between two statuses of the object that `meta` belongs to.
///
/// Equal statuses cost no request. Otherwise only changed fields are sent, so that other writers'
/// fields survive, and only if the object is still the version that `old` came from; if not, the
/// error is a [conflict](ApiError::is_conflict).
///
/// Returns the stored object, to be [remembered](crate::watch::Cache::remember), or `None` if
/// nothing was written because nothing differed or the object is gone.
pub async fn write<K: Kind>(
    client: &Client,
    meta: &ObjectMeta,
    old: &impl Serialize,
    new: &impl Serialize,
) -> Result<Option<K>, ApiError> {
    let key = Key::from(meta);
    let target = Target::of::<K>(client, &key);
    let Some(status) = merge_patch::between(&target.encode(old)?, &target.encode(new)?) else {
        return Ok(None);
    };
    let patch = json!({"metadata": {"resourceVersion": meta.resource_version}, "status": status});
    match objects::merge_status(client, &key, &patch).await {
        Err(error) if error.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}
