//! When a token Secret is due.

use std::time::Duration;

use jiff::Timestamp;
use kube::api::ObjectMeta;

/// Clearing a Secret leaves its creation time unchanged, so the token's age is counted from this
/// annotation.
pub const LAST_REFRESH: &str = "cluster-api.openshift.io/last-token-refresh";

/// The time left until rotation: zero once it is due.
pub fn due_in(secret: &ObjectMeta, max_age: Duration, now: Timestamp) -> Duration {
    let refreshed = secret
        .annotations
        .as_ref()
        .and_then(|annotations| annotations.get(LAST_REFRESH)?.parse::<Timestamp>().ok())
        // A stamp in the far future must not switch rotation off.
        .filter(|&stamp| stamp <= now || stamp.duration_since(now).unsigned_abs() < max_age);
    let created = secret.creation_timestamp.as_ref().map(|time| time.0);
    let age = now.duration_since(refreshed.or(created).unwrap_or(now));
    max_age.saturating_sub(age.try_into().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

    use super::*;

    /// Minutes left at 12:00 for a Secret created at `created`, with a limit of 30.
    fn minutes_left(created: &str, stamp: Option<&str>) -> u64 {
        let at = |time: &str| format!("2026-01-01T{time}:00Z").parse().unwrap();
        let secret = ObjectMeta {
            creation_timestamp: Some(Time(at(created))),
            annotations: stamp.map(|stamp| [(LAST_REFRESH.into(), stamp.into())].into()),
            ..ObjectMeta::default()
        };
        due_in(&secret, Duration::from_mins(30), at("12:00")).as_secs() / 60
    }

    #[test]
    fn age_counts_from_creation() {
        assert_eq!(minutes_left("11:50", None), 20);
        assert_eq!(minutes_left("11:30", None), 0);
        assert_eq!(minutes_left("11:29", None), 0);
    }

    #[test]
    fn a_stamp_in_any_zone_restarts_the_age() {
        assert_eq!(minutes_left("01:00", Some("2026-01-01T11:55:00Z")), 25);
        assert_eq!(minutes_left("01:00", Some("2026-01-01T13:55:00+02:00")), 25);
    }

    #[test]
    fn an_unusable_stamp_is_ignored() {
        for stamp in ["", "yesterday", "2999-01-01T00:00:00Z"] {
            assert_eq!(minutes_left("11:50", Some(stamp)), 20, "{stamp}");
        }
    }

    #[test]
    fn a_clock_slightly_ahead_means_a_new_token() {
        assert_eq!(minutes_left("01:00", Some("2026-01-01T12:01:00Z")), 30);
        assert_eq!(minutes_left("12:01", None), 30);
    }
}
