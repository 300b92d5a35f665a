//! Makes objects match what a reconcile built. An object that already matches is not written, and
//! nor is one that is not [ours](crate::ownership).

mod settled;
mod write;

use std::sync::Arc;

use kube::Client;
use serde::Serialize;
use serde_json::{Value, json};

use self::write::Write;
use crate::contention::{Contested, WriteLog};
use crate::error::{AnyFailure, ApiError, Failure, Retry};
use crate::managed_fields::Succession;
use crate::objects::Kind;
use crate::ownership;
pub use crate::ownership::Claim;

/// No stored object has this version, so an apply that names it can create but never overwrite.
const ONLY_IF_ABSENT: &str = "1";

/// What was done to an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// It did not exist.
    Created,
    /// It differed.
    Updated,
    /// It already matched.
    Unchanged,
}

/// An object that now matches.
#[derive(Debug)]
pub struct Applied<K> {
    /// The object as stored, to be [remembered](crate::watch::Cache::remember).
    pub object: Arc<K>,
    /// Whether it was created, updated or left alone.
    pub effect: Effect,
}

/// Why an object was not written.
#[derive(Debug, thiserror::Error)]
pub enum ApplyError {
    /// Someone else's object has the name.
    #[error("{0} already exists and belongs to someone else; delete or rename it")]
    NotOwned(String),
    /// Our writes keep being undone.
    #[error(transparent)]
    Contested(#[from] Contested),
    /// A request failed.
    #[error(transparent)]
    Api(#[from] ApiError),
}

impl Failure for ApplyError {
    fn reason(&self) -> &'static str {
        match self {
            Self::NotOwned(_) => "NotOwned",
            Self::Contested(error) => error.reason(),
            Self::Api(error) => error.reason(),
        }
    }

    fn retry(&self) -> Retry {
        match self {
            // Our watches select only our own objects, so none would see this one deleted.
            Self::NotOwned(_) => Retry::Backoff,
            Self::Contested(error) => error.retry(),
            Self::Api(error) => error.retry(),
        }
    }
}

impl From<ApplyError> for AnyFailure {
    fn from(error: ApplyError) -> Self {
        Self::new(&error)
    }
}

/// Writes objects as one field manager.
///
/// Each method takes `live`, the object as last seen, or `None` if none was seen. A cache that
/// feeds [`apply`](Self::apply) must [keep managed
/// fields](crate::watch::Watch::keep_managed_fields).
#[derive(Clone)]
pub struct Applier {
    client: Client,
    predecessors: Vec<String>,
    log: WriteLog,
}

impl Applier {
    /// `manager` is the field manager's name.
    pub fn new(client: Client, manager: impl Into<String>) -> Self {
        Self {
            client,
            predecessors: Vec::new(),
            log: WriteLog::new(manager.into()),
        }
    }

    /// Takes over the fields of a Go controller's field manager, so that an apply can remove them.
    #[must_use]
    pub fn succeeding(mut self, predecessor: impl Into<String>) -> Self {
        self.predecessors.push(predecessor.into());
        self
    }

    /// Server-side applies `desired`, unless `live` already matches. RBAC: `get`, `create`,
    /// `patch`.
    ///
    /// Fields that we set earlier and `desired` lacks are removed; other writers' fields stay. If
    /// `desired` has a resource version, the write is conditional on it.
    pub async fn apply<K: Kind + Serialize>(
        &self,
        desired: &K,
        live: Option<Arc<K>>,
        claim: Claim<'_>,
    ) -> Result<Applied<K>, ApplyError> {
        let write = Write::new(self, desired)?;
        let mut body = write.target.encode(desired)?;
        let mut live = if let Some(live) = live {
            live
        } else {
            write.check_contention(None)?;
            let mut body = body.clone();
            body["metadata"]["resourceVersion"] = ONLY_IF_ABSENT.into();
            match write.target.apply(&body, self.log.manager()).await {
                Ok(created) => return Ok(write.done(None, created)),
                Err(error) => Arc::new(write.unseen(error).await?),
            }
        };
        write.check_claim(live.meta(), claim)?;

        let succession = Succession {
            manager: self.log.manager(),
            predecessors: &self.predecessors,
        };
        let inherits = succession.is_due(live.meta());
        if !inherits && write.is_needless(&body, &*live)? {
            return Ok(Applied {
                object: live,
                effect: Effect::Unchanged,
            });
        }
        write.check_contention(Some(live.meta()))?;
        if inherits {
            let (previous_version, object) = write.take_over::<K>(&succession, claim).await?;
            // The takeover changed the resource version, which must not fail the caller's
            // precondition.
            if desired.meta().resource_version == Some(previous_version) {
                body["metadata"]["resourceVersion"] = json!(object.meta().resource_version);
            }
            live = Arc::new(object);
        }

        // With a UID, the apply can neither recreate a deleted object nor change a new one of the
        // same name.
        body["metadata"]["uid"] = json!(live.meta().uid);
        let stored = write.target.apply(&body, self.log.manager()).await?;
        Ok(write.done(Some(live.meta()), stored))
    }

    /// Creates `desired`. An object that has its name gives a conflict. RBAC: `create`.
    pub async fn create<K: Kind + Serialize>(&self, desired: &K) -> Result<Applied<K>, ApplyError> {
        let write = Write::new(self, desired)?;
        write.check_contention(None)?;
        let created = write.target.create(desired, Some(self.log.manager()));
        Ok(write.done(None, created.await?))
    }

    /// Creates `desired`, or has `edit` bring the existing object in line and updates it
    /// conditionally. RBAC: `get`, `create`, `update`.
    ///
    /// Use it where server-side apply does not work: without the `patch` right, or with repeated
    /// keys in a list. `edit` must change nothing in an object that already matches.
    pub async fn create_or_update<K: Kind + Serialize>(
        &self,
        desired: &K,
        live: Option<Arc<K>>,
        claim: Claim<'_>,
        edit: impl Fn(&mut K),
    ) -> Result<Applied<K>, ApplyError> {
        let write = Write::new(self, desired)?;
        if let Some(live) = &live {
            write.check_claim(live.meta(), claim)?;
            if write.edits(&**live, &edit)?.is_none() {
                return Ok(Applied {
                    object: Arc::clone(live),
                    effect: Effect::Unchanged,
                });
            }
        }
        write.check_contention(live.as_deref().map(K::meta))?;

        // A cached object is trimmed, and a typed one lacks fields newer than our types, so the
        // update is made on the server's own JSON.
        let stored = if live.is_some() {
            write.target.get().await?
        } else {
            None
        };
        let mut stored: Value = match stored {
            Some(stored) => stored,
            None => match write.target.create(desired, Some(self.log.manager())).await {
                Ok(created) => return Ok(write.done(None, created)),
                Err(error) => write.unseen(error).await?,
            },
        };
        let current: K = write.target.decode(&stored)?;
        write.check_claim(current.meta(), claim)?;
        let Some(edits) = write.edits(&current, &edit)? else {
            return Ok(Applied {
                object: Arc::new(current),
                effect: Effect::Unchanged,
            });
        };
        json_patch::merge(&mut stored, &edits);
        let updated = write
            .target
            .replace(&stored, Some(self.log.manager()))
            .await?;
        Ok(write.done(Some(current.meta()), updated))
    }

    /// Like [`create_or_update`](Self::create_or_update), but with one request less: `live` must
    /// come straight from the API server, in a type that drops no field. RBAC: `update`.
    pub async fn update<K: Kind + Serialize + PartialEq>(
        &self,
        desired: &K,
        live: &K,
        claim: Claim<'_>,
        edit: impl FnOnce(&mut K),
    ) -> Result<Applied<K>, ApplyError> {
        let write = Write::new(self, desired)?;
        write.check_claim(live.meta(), claim)?;
        let mut edited = live.clone();
        edit(&mut edited);
        if edited == *live {
            return Ok(Applied {
                object: Arc::new(edited),
                effect: Effect::Unchanged,
            });
        }
        write.check_contention(Some(live.meta()))?;
        // The server keeps the stored managed fields when an update sends none.
        edited.meta_mut().managed_fields = None;
        let updated = write
            .target
            .replace(&edited, Some(self.log.manager()))
            .await?;
        Ok(write.done(Some(live.meta()), updated))
    }

    /// Deletes `live` if it is ours and not already being deleted. Returns whether it did.
    pub async fn delete<K: Kind>(&self, live: &K, claim: Claim<'_>) -> Result<bool, ApiError> {
        ownership::delete::<K>(&self.client, live.meta(), claim).await
    }
}
