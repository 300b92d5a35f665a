//! Holds a commit back until a listed key is known to have signed it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use build_pool::Lane;
use git_remote::signature::{Signed, Signers, Untrusted};
use git_remote::{CommitId, Remote};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use operator_core::backoff::Backoff;
use operator_core::controller::Queue;
use operator_core::{Key, fingerprint, trace};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, info_span};

use crate::api::{GitRepo, Text};
use crate::builder::{Wanted, Workshop};
use crate::error::Unverified;

const BACKOFF: Backoff = Backoff::new(Duration::from_secs(2), Duration::from_mins(5));

type Verdict = Result<(), Unverified>;

/// One commit, and those who must have signed it.
pub struct Demand {
    namespace: String,
    remote: Remote,
    commit: CommitId,
    /// The tag that is followed, whose signature counts as the commit's.
    tag: Option<String>,
    signers: Vec<(String, Option<Arc<ConfigMap>>)>,
}

impl Demand {
    /// `None` if no signers are set.
    pub fn of(
        repo: &GitRepo,
        wanted: &Wanted,
        strict_host_keys: bool,
    ) -> Result<Option<Self>, git_remote::Error> {
        let Wanted {
            trigger,
            credentials,
            ..
        } = wanted;
        if credentials.signers.is_empty() {
            return Ok(None);
        }
        let no_hash = || git_remote::Error::RevisionNotFound(trigger.commit.clone());
        let tag = repo
            .spec
            .revision
            .non_empty()
            .filter(|revision| CommitId::parse(revision).is_none());
        Ok(Some(Self {
            namespace: repo.metadata.namespace.text().to_owned(),
            remote: credentials.remote(&repo.spec, strict_host_keys)?,
            commit: CommitId::parse(&trigger.commit).ok_or_else(no_hash)?,
            tag: tag.map(str::to_owned),
            signers: credentials.signers.clone(),
        }))
    }

    pub async fn verify(&self, workshop: &Workshop) -> Verdict {
        let ticket = workshop.pool.ticket(&self.namespace);
        let objects = Signed::fetch(
            &workshop.git,
            &ticket,
            &self.remote,
            &self.commit,
            self.tag.as_deref(),
        )
        .await?;
        let signers = self.signers.clone();
        let judge = move |_| {
            signers
                .iter()
                .try_for_each(|(name, keys)| judge(&objects, name, keys.as_deref()))
        };
        ticket.compute(Lane::Small, judge).await
    }

    fn fingerprint(&self) -> u64 {
        let versions = self.signers.iter().map(|(name, keys)| {
            (
                name,
                keys.as_ref().map(|keys| &keys.metadata.resource_version),
            )
        });
        fingerprint((
            self.remote.id(),
            &self.commit,
            &self.tag,
            versions.collect::<Vec<_>>(),
        ))
    }
}

fn judge(objects: &[Signed], name: &str, keys: Option<&ConfigMap>) -> Verdict {
    let keys = keys.ok_or_else(|| Unverified::NoSigners(name.to_owned()))?;
    let texts = keys
        .data
        .iter()
        .flatten()
        .map(|(file, text)| (&**file, text.as_bytes()));
    let others = keys
        .binary_data
        .iter()
        .flatten()
        .map(|(file, bytes)| (&**file, &*bytes.0));
    let signers = Signers::parse(texts.chain(others))
        .map_err(|cause| Unverified::BadSigners(name.to_owned(), cause))?;
    let mut faults = Vec::new();
    for object in objects {
        match signers.verify(object, Timestamp::now()) {
            Ok(()) => return Ok(()),
            Err(cause) => faults.push((object.name.clone(), cause)),
        }
    }
    // Prefer to report a bad signature over a missing one, since that tells the user more.
    let telling = faults
        .into_iter()
        .min_by_key(|(_, cause)| *cause == Untrusted::Unsigned);
    let (object, cause) = telling.unwrap_or((String::new(), Untrusted::Unsigned));
    Err(Unverified::Untrusted {
        object,
        cause,
        config_map: name.to_owned(),
    })
}

/// Verifies in the background, since a reconcile must not wait for a Git server.
pub struct Verifier {
    workshop: Workshop,
    queue: Queue,
    checks: Mutex<HashMap<Key, Check>>,
}

struct Check {
    inputs: (u64, Option<i64>),
    verdict: watch::Receiver<Option<Verdict>>,
    _task: AbortOnDropHandle<()>,
}

impl Verifier {
    pub fn new(workshop: Workshop, queue: Queue) -> Self {
        Self {
            workshop,
            queue,
            checks: Mutex::default(),
        }
    }

    /// `None` until it is known. Each new verdict brings a reconcile.
    pub fn verdict(&self, repo: &GitRepo, demand: Option<Demand>) -> Option<Verdict> {
        let key = Key::of(repo);
        let Some(demand) = demand else {
            self.forget(&key);
            return Some(Ok(()));
        };
        let (inputs, mut checks) = (
            (demand.fingerprint(), repo.metadata.generation),
            self.checks.lock(),
        );
        if let Some(check) = checks.get(&key).filter(|check| check.inputs == inputs) {
            return check.verdict.borrow().clone();
        }
        let (sender, verdict) = watch::channel(None);
        let (workshop, queue, woken, change) = (
            self.workshop.clone(),
            self.queue.clone(),
            key.clone(),
            trace::change(),
        );
        let task = tokio::spawn(async move {
            for attempt in 1.. {
                let span = info_span!(parent: None, "verify signature", kind = "GitRepo", namespace = woken.namespace, name = woken.name);
                if let Some(change) = change.filter(|_| attempt == 1) {
                    span.in_scope(|| (trace::join(change), trace::keep()));
                }
                let found = demand.verify(&workshop).instrument(span).await;
                // Keep checking an untrusted tag: it can be signed again for the same commit, which
                // no lookup would show.
                let may_change = match &found {
                    Err(Unverified::Untrusted { .. }) => demand.tag.is_some(),
                    found => matches!(found, Err(Unverified::Remote(_))),
                };
                if sender.send_replace(Some(found.clone())) != Some(found) {
                    queue.add(woken.clone());
                }
                if !may_change {
                    return;
                }
                tokio::time::sleep(BACKOFF.delay(attempt)).await;
            }
        });
        checks.insert(
            key,
            Check {
                inputs,
                verdict,
                _task: AbortOnDropHandle::new(task),
            },
        );
        None
    }

    pub fn forget(&self, key: &Key) {
        self.checks.lock().remove(key);
    }
}
