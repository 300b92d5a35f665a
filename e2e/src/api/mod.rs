//! A Kubernetes client on plain JSON. It shares no code with the operators that it checks.

mod kubeconfig;
mod secrets;
mod waits;

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use http::Request;
pub use kubeconfig::Kubeconfig;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::web::{Client, Reply};
use crate::{Kind, Object, kinds, patience};

/// The field manager of everything that tests write.
const MANAGER: &str = "e2e";
const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";

/// A client with a default namespace. Cluster-scoped kinds ignore the namespace.
#[derive(Clone)]
pub struct Api {
    client: Client,
    config: Kubeconfig,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    /// Discovery's entry for each API version and kind.
    resources: Mutex<HashMap<(String, String), Value>>,
    /// Every confidential value of every Secret that was read or written.
    secrets: Mutex<BTreeSet<String>>,
}

/// The API server's refusal. Get at it with `error.downcast_ref::<ApiError>()`.
#[derive(Debug)]
pub struct ApiError {
    /// The HTTP status.
    pub code: u16,
    /// The server's explanation.
    pub message: String,
    request: String,
}

impl fmt::Display for ApiError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{}: {} {}",
            self.request, self.code, self.message
        )
    }
}

impl std::error::Error for ApiError {}

impl Api {
    /// Connects as the kubeconfig's user.
    pub fn new(config: Kubeconfig) -> Result<Self> {
        Ok(Self {
            client: Client::trusting(&config.ca)?,
            config,
            shared: Arc::default(),
        })
    }

    /// The server, identity and namespace in use.
    pub fn kubeconfig(&self) -> &Kubeconfig {
        &self.config
    }

    /// The default namespace.
    pub fn namespace(&self) -> &str {
        &self.config.namespace
    }

    /// The same client with another default namespace. With `""`, lists span all namespaces.
    #[must_use]
    pub fn in_namespace(&self, namespace: &str) -> Self {
        let mut api = self.clone();
        namespace.clone_into(&mut api.config.namespace);
        api
    }

    /// Applies an object on the server, taking any field that another manager holds.
    pub async fn apply(&self, object: Value) -> Result<Value> {
        self.apply_as(MANAGER, object).await
    }

    /// [`Self::apply`], as another field manager.
    pub async fn apply_as(&self, manager: &str, object: Value) -> Result<Value> {
        let (collection, name) = (self.collection_of(&object).await?, object.name());
        let path = format!("{collection}/{name}?force=true&fieldManager={manager}");
        self.call("PATCH", &path, "application/apply-patch+yaml", &object)
            .await
    }

    /// Creates an object, which must not exist.
    pub async fn create(&self, object: Value) -> Result<Value> {
        self.create_as(MANAGER, object).await
    }

    /// [`Self::create`], as another field manager.
    pub async fn create_as(&self, manager: &str, object: Value) -> Result<Value> {
        let path = format!(
            "{}?fieldManager={manager}",
            self.collection_of(&object).await?
        );
        self.call("POST", &path, JSON, &object).await
    }

    /// Creates a namespace unless it exists, and returns a client in it.
    pub async fn ensure_namespace(&self, name: &str) -> Result<Self> {
        if self.find(kinds::NAMESPACE, name).await?.is_none() {
            let metadata = json!({"name": name});
            self.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
                .await?;
        }
        Ok(self.in_namespace(name))
    }

    /// Replaces a whole object.
    pub async fn replace(&self, object: Value) -> Result<Value> {
        let (collection, name) = (self.collection_of(&object).await?, object.name());
        let path = format!("{collection}/{name}?fieldManager={MANAGER}");
        self.call("PUT", &path, JSON, &object).await
    }

    /// Reads an object, which must exist.
    pub async fn get(&self, kind: Kind, name: &str) -> Result<Value> {
        self.read(&format!("{}/{name}", self.path(kind).await?))
            .await
    }

    /// Reads an object, if it exists.
    pub async fn find(&self, kind: Kind, name: &str) -> Result<Option<Value>> {
        let path = format!("{}/{name}", self.path(kind).await?);
        unless_absent(self.read(&path).await)
    }

    /// Lists a kind.
    pub async fn list(&self, kind: Kind) -> Result<Vec<Value>> {
        self.list_labelled(kind, "").await
    }

    /// Lists the objects that match a label selector.
    pub async fn list_labelled(&self, kind: Kind, selector: &str) -> Result<Vec<Value>> {
        let selector: String = url::form_urlencoded::byte_serialize(selector.as_bytes()).collect();
        let path = format!("{}?labelSelector={selector}", self.path(kind).await?);
        let mut items = self.read(&path).await?.items("/items").to_vec();
        // The items of a built-in list come without their type.
        for item in &mut items {
            item["apiVersion"] = kind.api_version.into();
            item["kind"] = kind.kind.into();
        }
        Ok(items)
    }

    /// Sends a JSON merge patch, in which `null` removes a field.
    pub async fn patch(&self, kind: Kind, name: &str, changes: Value) -> Result<Value> {
        let path = format!("{}/{name}?fieldManager={MANAGER}", self.path(kind).await?);
        self.call("PATCH", &path, MERGE_PATCH, &changes).await
    }

    /// Merges `status`, the content of that field, into an object's status.
    pub async fn patch_status(&self, kind: Kind, name: &str, status: Value) -> Result<Value> {
        self.patch(kind, &format!("{name}/status"), json!({"status": status}))
            .await
    }

    /// Asks for an object's deletion, and its dependents'. It need not exist.
    pub async fn delete(&self, kind: Kind, name: &str) -> Result<()> {
        let path = format!("{}/{name}", self.path(kind).await?);
        let options = json!({"propagationPolicy": "Background"});
        unless_absent(self.call("DELETE", &path, JSON, &options).await).map(drop)
    }

    /// The Events about an object, oldest first, with `type`, `reason` and `note`.
    pub async fn events(&self, kind: Kind, name: &str) -> Result<Vec<Value>> {
        let mut events = self.in_namespace("").events_about(kind, name).await?;
        events.retain(|event| {
            let namespace = event.text("/regarding/namespace");
            namespace.is_empty() || namespace == self.namespace()
        });
        // Revisions are numbers in practice, and finer than an Event's own timestamps.
        events.sort_by_key(|event| event.text("/metadata/resourceVersion").parse::<u64>().ok());
        Ok(events)
    }

    async fn events_about(&self, kind: Kind, name: &str) -> Result<Vec<Value>> {
        let selector = format!("regarding.kind%3D{},regarding.name%3D{name}", kind.kind);
        let path = format!(
            "{}?fieldSelector={selector}",
            self.path(kinds::EVENT).await?
        );
        Ok(self.read(&path).await?.items("/items").to_vec())
    }

    /// A token for a ServiceAccount, good for a month.
    pub async fn token_for(&self, service_account: &str) -> Result<String> {
        let path = format!(
            "{}/{service_account}/token",
            self.path(kinds::SERVICE_ACCOUNT).await?
        );
        let request = json!({"spec": {"expirationSeconds": 30 * 24 * 3600}});
        Ok(self
            .call("POST", &path, JSON, &request)
            .await?
            .text("/status/token")
            .to_owned())
    }

    /// The URL path of a kind's collection, for [`Self::call`].
    pub async fn path(&self, kind: Kind) -> Result<String> {
        self.collection(kind.api_version, kind.kind, self.namespace())
            .await
    }

    /// Reads JSON from any path.
    pub async fn read(&self, path: &str) -> Result<Value> {
        self.call("GET", path, JSON, &Value::Null).await
    }

    /// Makes any request that answers with JSON. A `null` body is none. A refusal is an
    /// [`ApiError`].
    pub async fn call(
        &self,
        method: &str,
        path: &str,
        content_type: &str,
        body: &Value,
    ) -> Result<Value> {
        // After a CRD has changed, the API server answers 429 until it has refilled its cache.
        let deadline = Instant::now() + patience();
        let reply = loop {
            let reply = self.send(method, path, content_type, body).await?;
            if reply.status != 429 || Instant::now() > deadline {
                break reply;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        };
        if reply.status / 100 != 2 {
            let status = reply.json().unwrap_or_default();
            let message = status["message"]
                .as_str()
                .map_or_else(|| reply.text(), str::to_owned);
            let request = format!("{method} {path}");
            return Err(ApiError {
                code: reply.status,
                message,
                request,
            }
            .into());
        }
        let answer = reply.json()?;
        self.remember_secrets(&answer);
        Ok(answer)
    }

    /// [`Self::call`], returning the raw reply whatever its status.
    pub async fn send(
        &self,
        method: &str,
        path: &str,
        content_type: &str,
        body: &Value,
    ) -> Result<Reply> {
        let request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.config.server))
            .header("authorization", format!("Bearer {}", self.config.token))
            .header("content-type", content_type)
            .body(if body.is_null() {
                String::new()
            } else {
                body.to_string()
            })?;
        self.client.send(request).await
    }

    /// The URL path of the collection in which `object` belongs.
    pub async fn collection_of(&self, object: &Value) -> Result<String> {
        let namespace = object["metadata"]["namespace"]
            .as_str()
            .unwrap_or(self.namespace());
        self.collection(object.text("/apiVersion"), object.text("/kind"), namespace)
            .await
    }

    async fn collection(&self, api_version: &str, kind: &str, namespace: &str) -> Result<String> {
        let root = if api_version.contains('/') {
            "apis"
        } else {
            "api"
        };
        let base = format!("/{root}/{api_version}");
        let key = (api_version.to_owned(), kind.to_owned());
        let known = self.shared.resources.lock().get(&key).cloned();
        let resource = if let Some(resource) = known {
            resource
        } else {
            let served = unless_absent(self.read(&base).await)?.unwrap_or_default();
            let resource = served
                .items("/resources")
                .iter()
                .find(|resource| resource["kind"] == kind && !resource.text("/name").contains('/'))
                .with_context(|| {
                    format!("the API server has no kind {kind:?} in {api_version:?}")
                })?;
            self.shared.resources.lock().insert(key, resource.clone());
            resource.clone()
        };
        let plural = resource.text("/name");
        Ok(if resource["namespaced"] == true && !namespace.is_empty() {
            format!("{base}/namespaces/{namespace}/{plural}")
        } else {
            format!("{base}/{plural}")
        })
    }
}

fn unless_absent(outcome: Result<Value>) -> Result<Option<Value>> {
    match outcome {
        Err(error)
            if error
                .downcast_ref()
                .is_some_and(|e: &ApiError| e.code == 404) =>
        {
            Ok(None)
        }
        other => other.map(Some),
    }
}
