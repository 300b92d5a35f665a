//! Leader election on a Lease. RBAC: `get`, `create` and `update` on leases.
//!
//! Every write is conditional. The leader's term ends at the renew deadline, counted from before
//! its last successful renewal; a standby waits the longer lease duration, counted from after it.

mod fence;
mod record;

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use kube::Client;
use kube::api::ObjectMeta;
use tokio::time::{Instant, sleep, timeout, timeout_at};

pub(crate) use self::fence::Fence;
use self::record::Observer;
use crate::Key;
use crate::backoff::Backoff;
use crate::error::ApiError;
use crate::flags::ProcessArgs;
use crate::objects::Target;

/// A standby looks at least this often, so that a released Lease is taken quickly.
const STANDBY_PERIOD: Duration = Duration::from_secs(1);
const STANDBY_BACKOFF: Backoff = Backoff::new(STANDBY_PERIOD, Duration::from_secs(10));

/// Why a term ended.
#[derive(Debug, thiserror::Error)]
pub enum Deposed {
    #[error("the Lease {0} could not be renewed in time")]
    Expired(Key),
    #[error("the Lease {lease} is now held by {holder}")]
    Taken { lease: Key, holder: String },
}

/// The election's durations contradict each other.
#[derive(Debug, thiserror::Error)]
#[error(
    "--leader-elect-retry-period ({:?}) must be shorter than --leader-elect-renew-deadline ({:?}), \
     and that shorter than --leader-elect-lease-duration ({:?})",
    .0.retry_period, .0.renew_deadline, .0.lease_duration
)]
pub struct InvalidTiming(Timing);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Timing {
    lease_duration: Duration,
    renew_deadline: Duration,
    retry_period: Duration,
}

impl TryFrom<&ProcessArgs> for Timing {
    type Error = InvalidTiming;

    fn try_from(args: &ProcessArgs) -> Result<Self, InvalidTiming> {
        let timing = Self {
            lease_duration: args.leader_elect_lease_duration,
            renew_deadline: args.leader_elect_renew_deadline,
            retry_period: args.leader_elect_retry_period,
        };
        let ordered = timing.retry_period < timing.renew_deadline
            && timing.renew_deadline < timing.lease_duration;
        if ordered {
            Ok(timing)
        } else {
            Err(InvalidTiming(timing))
        }
    }
}

pub(crate) struct Election {
    client: Client,
    key: Key,
    identity: String,
    timing: Timing,
    fence: Fence,
    /// The end of our term, once we have had one.
    deadline: Option<Instant>,
    /// The Lease as we last wrote it, unless a write since then has an unknown outcome.
    written: Option<Lease>,
}

impl Election {
    pub(crate) fn new(client: Client, key: Key, host: &str, timing: Timing, fence: Fence) -> Self {
        let identity = format!("{host}_{:032x}", fastrand::u128(..));
        Self {
            client,
            key,
            identity,
            timing,
            fence,
            deadline: None,
            written: None,
        }
    }

    /// Returns once this replica leads.
    ///
    /// `obstruct` is called with the reason if an error will keep this replica from ever leading,
    /// such as a missing right, and otherwise with `None`.
    pub(crate) async fn acquire(&mut self, obstruct: impl Fn(Option<String>)) {
        tracing::info!(lease = %self.key, "waiting for the Lease");
        let mut observer = Observer::default();
        let mut failures = 0;
        loop {
            let pause =
                match timeout(self.timing.renew_deadline, self.try_acquire(&mut observer)).await {
                    Ok(Ok(true)) => break,
                    Ok(Err(error)) if !error.is_conflict() => {
                        tracing::warn!(%error, "cannot take part in the election");
                        let lasts = error.is_forbidden() || error.is_not_found();
                        obstruct(lasts.then(|| format!("it cannot lead: {error}")));
                        failures += 1;
                        STANDBY_BACKOFF.delay(failures)
                    }
                    _ => {
                        obstruct(None);
                        failures = 0;
                        self.timing.retry_period.min(STANDBY_PERIOD)
                    }
                };
            sleep(pause).await;
        }
        obstruct(None);
        tracing::info!(lease = %self.key, identity = self.identity, "became the leader");
    }

    /// Renews the Lease for as long as that succeeds.
    pub(crate) async fn hold(&mut self) -> Deposed {
        while let Some(deadline) = self.deadline.filter(|deadline| Instant::now() < *deadline) {
            // One hung request must leave time for another.
            let attempt_timeout = self.timing.renew_deadline / 2;
            let attempt = async {
                sleep(self.timing.retry_period).await;
                timeout(attempt_timeout, self.renew()).await
            };
            match timeout_at(deadline, attempt).await {
                Ok(Ok(Ok(None))) => {}
                Ok(Ok(Ok(Some(holder)))) => {
                    return Deposed::Taken {
                        lease: self.key.clone(),
                        holder,
                    };
                }
                Ok(Ok(Err(error))) => tracing::warn!(%error, "cannot renew the Lease"),
                Ok(Err(_)) | Err(_) => tracing::warn!("cannot renew the Lease: no answer in time"),
            }
        }
        Deposed::Expired(self.key.clone())
    }

    /// Gives the Lease up, if we hold it, so that a standby need not wait for it to expire.
    pub(crate) async fn release(&mut self) -> Result<(), ApiError> {
        if self.deadline.is_none() {
            return Ok(());
        }
        // A renewal that was cut short may land between our read and our write, but only once.
        match self.try_release().await {
            Err(error) if error.is_conflict() => self.try_release().await,
            other => other,
        }
    }

    async fn try_release(&self) -> Result<(), ApiError> {
        let Some(mut lease) = self.target().get::<Lease>().await? else {
            return Ok(());
        };
        let Some(spec) = lease
            .spec
            .take()
            .filter(|spec| record::holder(spec) == Some(&self.identity))
        else {
            return Ok(());
        };
        lease.spec = Some(record::released(&spec, Timestamp::now()));
        self.store(&lease).await?;
        tracing::info!(lease = %self.key, "released the Lease");
        Ok(())
    }

    async fn try_acquire(&mut self, observer: &mut Observer) -> Result<bool, ApiError> {
        let lease = self.target().get::<Lease>().await?;
        let free = observer.is_free(
            spec_of(lease.as_ref()),
            &self.identity,
            self.timing.lease_duration,
        );
        if free {
            self.claim(lease).await?;
        }
        Ok(free)
    }

    /// Returns the other holder, if there is one.
    async fn renew(&mut self) -> Result<Option<String>, ApiError> {
        if let Some(lease) = self.written.take() {
            match self.claim(Some(lease)).await {
                Err(error) if error.is_conflict() || error.is_not_found() => {}
                other => return other.map(|()| None),
            }
        }
        let lease = self.target().get::<Lease>().await?;
        match spec_of(lease.as_ref()).and_then(record::holder) {
            Some(holder) if holder != self.identity => Ok(Some(holder.to_owned())),
            _ => self.claim(lease).await.map(|()| None),
        }
    }

    async fn claim(&mut self, current: Option<Lease>) -> Result<(), ApiError> {
        let deadline = Instant::now() + self.timing.renew_deadline;
        let spec = record::held(
            spec_of(current.as_ref()),
            &self.identity,
            self.timing.lease_duration,
            Timestamp::now(),
        );
        let metadata = current.map_or_else(
            || ObjectMeta {
                namespace: Some(self.key.namespace.clone()),
                name: Some(self.key.name.clone()),
                ..ObjectMeta::default()
            },
            |lease| lease.metadata,
        );
        self.written = Some(
            self.store(&Lease {
                metadata,
                spec: Some(spec),
            })
            .await?,
        );
        self.deadline = Some(deadline);
        self.fence.open_until(deadline);
        Ok(())
    }

    async fn store(&self, lease: &Lease) -> Result<Lease, ApiError> {
        let target = self.target();
        let body = target.encode(lease)?;
        match lease.metadata.resource_version {
            Some(_) => target.replace(&body, None).await,
            None => target.create(&body, None).await,
        }
    }

    fn target(&self) -> Target<'_> {
        Target::of::<Lease>(&self.client, &self.key)
    }
}

fn spec_of(lease: Option<&Lease>) -> Option<&LeaseSpec> {
    lease?.spec.as_ref()
}
