//! All that the tests, `xtask` and the benchmarks need to know about one operator.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::kinds::SECRET;
use crate::{Api, Kind, eventually, random_hex};

/// One operator, as seen from outside.
pub struct Descriptor {
    /// The name of its folders under `crates/`, `deploy/` and `e2e/tests/`.
    pub name: &'static str,
    /// The libraries, other than `operator-core`, whose unit tests run with its own.
    pub libraries: &'static [&'static str],
    /// The targets of `e2e/tests` that run with its own.
    pub other_targets: &'static [&'static str],
    /// The operators whose objects it changes, by name. It needs their CRDs and examples.
    pub acts_on: &'static [&'static str],
    /// The flags and variables that confine the operator to one test, when they are set to the
    /// test's namespace.
    pub confined_by: &'static [&'static str],
    /// Its webhook listener, if it has one.
    pub listener: Option<Listener>,
    /// The flags that every test gives it, unless it opts out with `Launch::without`.
    pub test_flags: &'static [(&'static str, &'static str)],
    /// The further flags that it needs for [`Self::work`] when it lacks its Deployment's arguments.
    pub work_flags: &'static [(&'static str, &'static str)],
    /// How to make it write, and to see that it has.
    pub work: Work,
    /// The API resources, such as `secrets`, of which that work creates exactly one object.
    pub creates: &'static [&'static str],
    /// The size limit of its optimised binary, in MiB.
    pub binary_limit: f64,
}

/// A listener besides those for metrics and probes.
pub struct Listener {
    /// The flag that takes its address.
    pub flag: &'static str,
    /// Whether it listens without that flag too, in which case every test must give it a port.
    pub is_on_by_default: bool,
}

/// The simplest thing that an operator does.
pub enum Work {
    /// It keeps one Secret in its own namespace.
    Secret {
        /// The Secret's name.
        name: &'static str,
        /// A key that it must have.
        key: &'static str,
    },
    /// It reconciles the objects of a kind, and keeps their Ready condition.
    Objects(Objects),
}

/// How to make and judge the objects of an operator's own kind.
pub struct Objects {
    /// That kind.
    pub kind: Kind,
    /// A valid spec, given the object's name and the URL of a Git repository with the branch
    /// `main`.
    pub spec: fn(name: &str, repository: &str) -> Value,
    /// Whether that spec needs a Secret of the object's name, with the key `token`.
    pub needs_token: bool,
    /// Whether an object has progressed as far as it can without a node, given the repository's
    /// commit.
    pub is_done: fn(object: &Value, commit: &str) -> bool,
    /// The kind of a child that then exists, under the object's name.
    pub child: Option<Kind>,
    /// A merge patch that makes the spec name something missing, so that Ready becomes False.
    pub failing: fn() -> Value,
    /// How many objects a large installation has. Its memory request must cover them.
    pub typical_count: usize,
}

impl Objects {
    /// A valid object.
    pub fn manifest(&self, name: &str, repository: &str) -> Value {
        json!({
            "apiVersion": self.kind.api_version,
            "kind": self.kind.kind,
            "metadata": {"name": name},
            "spec": (self.spec)(name, repository),
        })
    }
}

impl Work {
    /// What is known of the operator's own kind, if it has one.
    pub fn objects(&self) -> Option<&Objects> {
        match self {
            Self::Secret { .. } => None,
            Self::Objects(objects) => Some(objects),
        }
    }

    /// Deletes the Secret, or creates an object with this name and these labels. Returns the name
    /// of what the operator must now write.
    pub async fn give(
        &self,
        api: &Api,
        name: &str,
        labels: Value,
        repository: &str,
    ) -> Result<String> {
        match self {
            Self::Secret { name, .. } => {
                api.delete(SECRET, name).await?;
                Ok((*name).to_owned())
            }
            Self::Objects(objects) => {
                if objects.needs_token {
                    api.put_secret(name, &[("token", &random_hex(20)?)]).await?;
                }
                let mut object = objects.manifest(name, repository);
                object["metadata"]["labels"] = labels;
                api.apply(object).await?;
                Ok(name.to_owned())
            }
        }
    }

    /// Returns the Secret or object of this name, or fails if the work on it is not done.
    pub async fn check_done(&self, api: &Api, name: &str, commit: &str) -> Result<Value> {
        match self {
            Self::Secret { key, .. } => {
                let secret = api.get(SECRET, name).await?;
                let value = secret["data"].get(key);
                value.with_context(|| format!("the Secret has no {key}"))?;
                Ok(secret)
            }
            Self::Objects(objects) => {
                let object = api.get(objects.kind, name).await?;
                ensure!((objects.is_done)(&object, commit), "{}", object["status"]);
                if let Some(child) = objects.child {
                    api.get(child, name).await?;
                }
                Ok(object)
            }
        }
    }

    /// Waits until [`Self::check_done`] succeeds.
    pub async fn wait_done(&self, api: &Api, name: &str, commit: &str) -> Result<Value> {
        let check = async || self.check_done(api, name, commit).await;
        eventually(&format!("the work on {name}"), check).await
    }
}
