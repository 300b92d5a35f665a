//! A cache of children that holds them as text. Decoded, a Deployment takes several times the room.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::sync::Arc;

use kube::Resource;
use kube::api::ObjectMeta;
use operator_core::Key;
use operator_core::objects::Kind;
use operator_core::process::Process;
use operator_core::watch::{Cache, Watch};
use serde::{Deserialize, Deserializer, Serialize};

pub struct ChildCache<K>(Cache<Packed<K>>);

impl<K: Kind + Serialize> ChildCache<K> {
    /// Children are applied, so their managed fields are kept.
    pub fn watch(process: &mut Process, watch: Watch<Packed<K>>) -> Self {
        Self(process.watch(watch.keep_managed_fields()))
    }

    pub fn get(&self, key: &Key) -> Option<Arc<K>> {
        self.0.get(key)?.unpack().map(Arc::new)
    }

    /// See [`Cache::remember`].
    pub fn remember(&self, object: &K) {
        if let Ok(packed) = Packed::new(object.clone()) {
            self.0.remember(&packed);
        }
    }

    pub fn is_served(&self) -> bool {
        self.0.is_served()
    }
}

#[derive(Clone, Debug)]
pub struct Packed<K> {
    metadata: ObjectMeta,
    rest: Box<str>,
    kind: PhantomData<K>,
}

impl<K: Kind + Serialize> Packed<K> {
    fn new(mut object: K) -> serde_json::Result<Self> {
        Ok(Self {
            metadata: std::mem::take(object.meta_mut()),
            rest: serde_json::to_string(&object)?.into(),
            kind: PhantomData,
        })
    }

    fn unpack(&self) -> Option<K> {
        let mut object: K = serde_json::from_str(&self.rest).ok()?;
        object.meta_mut().clone_from(&self.metadata);
        Some(object)
    }
}

impl<'de, K: Kind + Serialize> Deserialize<'de> for Packed<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::new(K::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}

impl<K: Kind> Resource for Packed<K> {
    type DynamicType = ();
    type Scope = K::Scope;

    fn kind((): &()) -> Cow<'_, str> {
        K::kind(&())
    }

    fn group((): &()) -> Cow<'_, str> {
        K::group(&())
    }

    fn version((): &()) -> Cow<'_, str> {
        K::version(&())
    }

    fn plural((): &()) -> Cow<'_, str> {
        K::plural(&())
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::apps::v1::Deployment;
    use serde_json::json;

    use super::*;

    #[test]
    fn packing_loses_nothing() {
        let text = json!({
            "metadata": {"name": "a", "managedFields": [{"manager": "us", "fieldsV1": {"f:spec": {}}}]},
            "spec": {"selector": {}, "template": {"spec": {"containers": [{"name": "a", "env": [{"name": "A", "value": ""}]}]}}},
            "status": {"readyReplicas": 0},
        })
        .to_string();
        let packed: Packed<Deployment> = serde_json::from_str(&text).unwrap();
        assert_eq!(packed.unpack(), Some(serde_json::from_str(&text).unwrap()));
    }
}
