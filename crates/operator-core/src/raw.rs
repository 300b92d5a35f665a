//! An object as the API server sent it, decoded only on demand.
//!
//! Decoding objects one by one keeps a malformed one from breaking the whole watch. It also means
//! that kube's watcher is not compiled again for each kind.

use std::borrow::Cow;
use std::ops::Range;

use kube::Resource;
use kube::api::{ApiResource, ObjectMeta};
use kube::core::DynamicResourceScope;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::Key;

#[derive(Clone, Debug)]
pub(crate) struct RawObject {
    /// Only the namespace, the name and the resource version.
    identity: ObjectMeta,
    json: Box<RawValue>,
    managed_fields: Option<Range<usize>>,
}

/// Any object, with as much of its metadata as `M` reads.
#[derive(Deserialize)]
struct Head<M> {
    metadata: M,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Identity<'a> {
    namespace: Option<String>,
    name: Option<String>,
    resource_version: Option<String>,
    #[serde(borrow)]
    managed_fields: Option<&'a RawValue>,
}

impl Identity<'_> {
    /// The byte range of the managed fields in `json`, which must be the text that `self` borrows
    /// from.
    fn managed_fields_in(&self, json: &str) -> Option<Range<usize>> {
        let fields = self.managed_fields?.get();
        let start = fields.as_ptr().addr() - json.as_ptr().addr();
        Some(start..start + fields.len())
    }
}

/// An object's text with `null` for its managed fields. Any other text stays as it is.
pub(crate) fn without_managed_fields(mut json: String) -> String {
    let head = serde_json::from_str::<Head<Identity<'_>>>(&json).ok();
    if let Some(cut) = head.and_then(|head| head.metadata.managed_fields_in(&json)) {
        json.replace_range(cut, "null");
    }
    json
}

impl RawObject {
    pub(crate) fn key(&self) -> Key {
        Key::from(&self.identity)
    }

    pub(crate) fn identity(&self) -> &ObjectMeta {
        &self.identity
    }

    /// Managed fields are often half of the text and most of the work, so unwanted ones are cut
    /// first.
    pub(crate) fn decode<K: DeserializeOwned>(
        &self,
        with_managed_fields: bool,
    ) -> serde_json::Result<K> {
        serde_json::from_str(&self.text(with_managed_fields))
    }

    /// The metadata of an object that cannot be decoded.
    pub(crate) fn metadata(&self) -> ObjectMeta {
        self.decode::<Head<ObjectMeta>>(false)
            .map_or_else(|_| self.identity.clone(), |head| head.metadata)
    }

    fn text(&self, with_managed_fields: bool) -> Cow<'_, str> {
        let json = self.json.get();
        match &self.managed_fields {
            Some(cut) if !with_managed_fields => [&json[..cut.start], "null", &json[cut.end..]]
                .concat()
                .into(),
            _ => json.into(),
        }
    }
}

impl<'de> Deserialize<'de> for RawObject {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let Head::<Identity<'_>> { metadata } =
            serde_json::from_str(json.get()).map_err(D::Error::custom)?;
        Ok(Self {
            managed_fields: metadata.managed_fields_in(json.get()),
            identity: ObjectMeta {
                namespace: metadata.namespace,
                name: metadata.name,
                resource_version: metadata.resource_version,
                ..ObjectMeta::default()
            },
            json,
        })
    }
}

/// What kube's watcher is told to fetch.
#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
pub(crate) struct Watched<const METADATA_ONLY: bool>(pub(crate) RawObject);

impl<const METADATA_ONLY: bool> Resource for Watched<METADATA_ONLY> {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.0.identity
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.0.identity
    }

    fn metadata_api() -> bool {
        METADATA_ONLY
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn only_the_objects_own_managed_fields_are_cut() {
        let mut object = json!({
            "data": {"managedFields": "ü"},
            "metadata": {"annotations": {"a": "\"managedFields\":[]"}, "managedFields": [{"manager": "ü"}], "name": "a"},
        });
        let stored: RawObject = serde_json::from_str(&format!("{object:#}")).unwrap();
        assert_eq!(stored.decode::<Value>(true).unwrap(), object);
        object["metadata"]["managedFields"] = Value::Null;
        assert_eq!(stored.decode::<Value>(false).unwrap(), object);
        assert_eq!(
            without_managed_fields(stored.json.to_string()),
            stored.text(false)
        );
    }
}
