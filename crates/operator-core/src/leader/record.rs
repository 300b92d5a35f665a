//! What a Lease says, and when it may be taken. The rules are client-go's.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::LeaseSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use tokio::time::Instant;

pub(super) fn holder(spec: &LeaseSpec) -> Option<&str> {
    spec.holder_identity
        .as_deref()
        .filter(|holder| !holder.is_empty())
}

/// `spec`, taken or renewed by `identity`.
pub(super) fn held(
    spec: Option<&LeaseSpec>,
    identity: &str,
    duration: Duration,
    now: Timestamp,
) -> LeaseSpec {
    let mut new = spec.cloned().unwrap_or_default();
    if holder(&new) != Some(identity) {
        let transitions = spec.map(|old| old.lease_transitions.unwrap_or(0).saturating_add(1));
        new.lease_transitions = Some(transitions.unwrap_or(0));
        new.holder_identity = Some(identity.to_owned());
        new.acquire_time = Some(MicroTime(now));
    }
    // Rounded up, so that no standby takes the Lease to be shorter than we do.
    new.lease_duration_seconds =
        Some(i32::try_from(duration.as_millis().div_ceil(1000)).unwrap_or(i32::MAX));
    new.renew_time = Some(MicroTime(now));
    new
}

/// `spec`, given up.
pub(super) fn released(spec: &LeaseSpec, now: Timestamp) -> LeaseSpec {
    LeaseSpec {
        holder_identity: Some(String::new()),
        lease_duration_seconds: Some(1),
        renew_time: Some(MicroTime(now)),
        ..spec.clone()
    }
}

/// A standby's view of the Lease. Expiry is counted on our own monotonic clock from the last change
/// that we saw, so the holder's clock does not matter.
#[derive(Default)]
pub(super) struct Observer {
    last_change: Option<(LeaseSpec, Instant)>,
}

impl Observer {
    /// Notes what the Lease says now, and tells whether `identity` may take it.
    ///
    /// A deleted Lease keeps its last holder until it expires: the holder may not have noticed.
    pub(super) fn is_free(
        &mut self,
        current: Option<&LeaseSpec>,
        identity: &str,
        default_duration: Duration,
    ) -> bool {
        let now = Instant::now();
        if let Some(current) = current
            && self
                .last_change
                .as_ref()
                .is_none_or(|(seen, _)| seen != current)
        {
            self.last_change = Some((current.clone(), now));
        }
        self.last_change.as_ref().is_none_or(|(spec, since)| {
            let seconds = spec
                .lease_duration_seconds
                .and_then(|seconds| u64::try_from(seconds).ok());
            let duration = seconds.map_or(default_duration, Duration::from_secs);
            holder(spec).is_none_or(|holder| holder == identity) || now - *since >= duration
        })
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    const DURATION: Duration = Duration::from_secs(15);

    fn theirs(second: i64) -> LeaseSpec {
        held(
            None,
            "other",
            DURATION,
            Timestamp::from_second(second).unwrap(),
        )
    }

    #[tokio::test(start_paused = true)]
    async fn expiry_follows_our_clock_and_the_holders_duration() {
        let mut observer = Observer::default();
        let ours = Duration::from_secs(1);
        // Renewed in 1970 by its holder's clock, yet only just seen.
        assert!(!observer.is_free(Some(&theirs(0)), "me", ours));
        advance(Duration::from_secs(14)).await;
        assert!(!observer.is_free(Some(&theirs(2)), "me", ours));
        advance(Duration::from_secs(14)).await;
        assert!(!observer.is_free(Some(&theirs(2)), "me", ours));
        advance(Duration::from_secs(1)).await;
        assert!(observer.is_free(Some(&theirs(2)), "me", ours));
    }

    #[tokio::test(start_paused = true)]
    async fn a_deleted_lease_is_free_only_once_its_holder_must_have_stopped() {
        let mut observer = Observer::default();
        assert!(observer.is_free(None, "me", DURATION));
        assert!(!observer.is_free(Some(&theirs(0)), "me", DURATION));
        assert!(!observer.is_free(None, "me", DURATION));
        advance(DURATION).await;
        assert!(observer.is_free(None, "me", DURATION));
    }

    #[tokio::test]
    async fn a_released_lease_is_free_at_once() {
        let lease = released(&theirs(0), Timestamp::UNIX_EPOCH);
        assert!(Observer::default().is_free(Some(&lease), "me", DURATION));
    }

    #[test]
    fn only_a_new_holder_counts_as_a_transition() {
        let later = Timestamp::from_second(9).unwrap();
        let renewed = held(Some(&theirs(0)), "other", DURATION, later);
        assert_eq!(
            (renewed.lease_transitions, renewed.acquire_time),
            (Some(0), theirs(0).acquire_time)
        );
        let taken = held(Some(&theirs(0)), "me", Duration::from_millis(1500), later);
        assert_eq!(
            (taken.lease_transitions, taken.lease_duration_seconds),
            (Some(1), Some(2))
        );
    }
}
