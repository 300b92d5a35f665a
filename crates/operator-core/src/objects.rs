//! Single requests by [`Key`], with errors that name the object.

use std::fmt::Debug;

use kube::api::{
    DeleteParams, GetParams, ObjectMeta, Patch, PatchParams, PostParams, Preconditions,
};
use kube::core::{Request, request};
use kube::{Client, Resource};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Key;
use crate::error::ApiError;
use crate::raw::without_managed_fields;

/// A Kubernetes kind known at compile time.
pub trait Kind:
    Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
}

impl<K> Kind for K where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
}

/// Reads an object. `None` if it, or its whole kind, does not exist.
pub async fn get<K: Kind>(client: &Client, key: &Key) -> Result<Option<K>, ApiError> {
    Target::of::<K>(client, key).get().await
}

/// [`get`], less the managed fields, which can cost more to decode than the rest of the object.
pub async fn get_lean<K: Kind>(client: &Client, key: &Key) -> Result<Option<K>, ApiError> {
    Target::of::<K>(client, key).lean().get().await
}

/// Creates an object. An existing one gives a [conflict](ApiError::is_conflict).
pub async fn create<K: Kind + Serialize>(client: &Client, object: &K) -> Result<K, ApiError> {
    let target = Target::of::<K>(client, &Key::of(object));
    target.create(object, None).await
}

/// Merge-patches an object. Put `metadata.resourceVersion` in the patch to make it conditional.
pub async fn merge<K: Kind>(client: &Client, key: &Key, patch: &Value) -> Result<K, ApiError> {
    Target::of::<K>(client, key).merge(patch).await
}

/// Merge-patches an object's status subresource. For a reconcile's own report, see
/// [`crate::status`].
///
/// The answer has no managed fields.
pub async fn merge_status<K: Kind>(
    client: &Client,
    key: &Key,
    patch: &Value,
) -> Result<K, ApiError> {
    let target = Target::of::<K>(client, key).lean();
    let request = target.collection.patch_subresource(
        "status",
        &key.name,
        &PatchParams::default(),
        &Patch::Merge(patch),
    );
    target.send("write the status of", request).await
}

/// Deletes the object with this UID, never a newer one of the same name. Its dependents are deleted
/// in the background.
///
/// Returns `false` if it was already gone.
pub(crate) async fn delete<K: Kind>(client: &Client, meta: &ObjectMeta) -> Result<bool, ApiError> {
    let target = Target::of::<K>(client, &meta.into());
    // An object that never came from the server gets a UID that matches nothing.
    let uid = Some(meta.uid.clone().unwrap_or_default());
    let params = DeleteParams::background().preconditions(Preconditions {
        uid,
        resource_version: None,
    });
    let request = target.collection.delete(&target.key.name, &params);
    match target
        .send::<serde::de::IgnoredAny>("delete", request)
        .await
    {
        Ok(_) => Ok(true),
        Err(error) if error.is_not_found() || error.is_conflict() => Ok(false),
        Err(error) => Err(error),
    }
}

/// One object's address. Unlike [`kube::Api`], it serves both scopes and any response type.
pub(crate) struct Target<'a> {
    client: &'a Client,
    collection: Request,
    kind: String,
    key: Key,
    is_lean: bool,
}

impl<'a> Target<'a> {
    pub(crate) fn of<K: Kind>(client: &'a Client, key: &Key) -> Self {
        let collection = Request::new(K::url_path(&(), key.scope()));
        Self {
            client,
            collection,
            kind: K::kind(&()).into_owned(),
            key: key.clone(),
            is_lean: false,
        }
    }

    /// Leaves the managed fields out of the answer, which must be an object.
    fn lean(self) -> Self {
        Self {
            is_lean: true,
            ..self
        }
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self) -> Result<Option<T>, ApiError> {
        if !is_path_segment(&self.key.name) {
            return Ok(None);
        }
        match self.read().await {
            Err(error) if error.is_not_found() => Ok(None),
            other => other.map(Some),
        }
    }

    pub(crate) async fn read<T: DeserializeOwned>(&self) -> Result<T, ApiError> {
        self.send(
            "read",
            self.collection.get(&self.key.name, &GetParams::default()),
        )
        .await
    }

    pub(crate) async fn create<T: DeserializeOwned>(
        &self,
        object: &impl Serialize,
        manager: Option<&str>,
    ) -> Result<T, ApiError> {
        let request = self
            .collection
            .create(&post_params(manager), self.to_bytes(object)?);
        self.send("create", request).await
    }

    pub(crate) async fn replace<T: DeserializeOwned>(
        &self,
        object: &impl Serialize,
        manager: Option<&str>,
    ) -> Result<T, ApiError> {
        let request = self.collection.replace(
            &self.key.name,
            &post_params(manager),
            self.to_bytes(object)?,
        );
        self.send("update", request).await
    }

    pub(crate) async fn merge<T: DeserializeOwned>(&self, patch: &Value) -> Result<T, ApiError> {
        let request = self.collection.patch(
            &self.key.name,
            &PatchParams::default(),
            &Patch::Merge(patch),
        );
        self.send("patch", request).await
    }

    pub(crate) async fn apply<T: DeserializeOwned>(
        &self,
        object: &Value,
        manager: &str,
    ) -> Result<T, ApiError> {
        let params = PatchParams::apply(manager).force();
        let request = self
            .collection
            .patch(&self.key.name, &params, &Patch::Apply(object));
        self.send("apply", request).await
    }

    pub(crate) fn encode(&self, value: &impl Serialize) -> Result<Value, ApiError> {
        serde_json::to_value(value)
            .map_err(|error| self.error("encode", kube::Error::SerdeError(error)))
    }

    pub(crate) fn to_bytes(&self, value: &impl Serialize) -> Result<Vec<u8>, ApiError> {
        serde_json::to_vec(value)
            .map_err(|error| self.error("encode", kube::Error::SerdeError(error)))
    }

    pub(crate) fn decode<T: DeserializeOwned>(&self, value: &Value) -> Result<T, ApiError> {
        // Decoding from text reuses the decoder for responses, so each kind's is compiled only
        // once.
        serde_json::from_str(&value.to_string())
            .map_err(|error| self.error("decode", kube::Error::SerdeError(error)))
    }

    async fn send<T: DeserializeOwned>(
        &self,
        verb: &str,
        request: Result<http::Request<Vec<u8>>, request::Error>,
    ) -> Result<T, ApiError> {
        let answer = self.exchange(verb, request).await?;
        serde_json::from_str(&answer)
            .map_err(|error| self.error(verb, kube::Error::SerdeError(error)))
    }

    /// The part of [`send`](Self::send) that need not be compiled once for each kind.
    async fn exchange(
        &self,
        verb: &str,
        request: Result<http::Request<Vec<u8>>, request::Error>,
    ) -> Result<String, ApiError> {
        let request = request.and_then(|request| self.check_name().map(|()| request));
        let request =
            request.map_err(|error| self.error(verb, kube::Error::BuildRequest(error)))?;
        let answer = self.client.request_text(request).await;
        let answer = answer.map_err(|error| self.error(verb, error))?;
        Ok(if self.is_lean {
            without_managed_fields(answer)
        } else {
            answer
        })
    }

    /// Names come from users' specs, and kube puts them into the URL as they are.
    fn check_name(&self) -> Result<(), request::Error> {
        let parts = [&self.key.namespace, &self.key.name];
        match parts
            .into_iter()
            .find(|part| !part.is_empty() && !is_path_segment(part))
        {
            Some(part) => Err(request::Error::Validation(format!(
                "{part:?} is not a valid name"
            ))),
            None => Ok(()),
        }
    }

    fn error(&self, verb: &str, cause: kube::Error) -> ApiError {
        ApiError::new(format!("{verb} {self}"), cause)
    }
}

impl std::fmt::Display for Target<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.kind, self.key)
    }
}

fn post_params(manager: Option<&str>) -> PostParams {
    PostParams {
        field_manager: manager.map(str::to_owned),
        ..PostParams::default()
    }
}

fn is_path_segment(name: &str) -> bool {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._:".contains(&byte);
    !matches!(name, "" | "." | "..") && name.len() <= 253 && name.bytes().all(plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_reach_another_path() {
        for name in [
            "",
            "..",
            "../../other/secrets/x",
            "a?watch=true",
            "a#b",
            "a%2fb",
            "a b",
        ] {
            assert!(!is_path_segment(name), "{name:?}");
        }
        for name in ["web", "ironic-pre-37.0-to-38.0", "system:reader"] {
            assert!(is_path_segment(name), "{name:?}");
        }
    }
}
