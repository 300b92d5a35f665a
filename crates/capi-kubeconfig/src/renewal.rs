//! Decides whether the published token can stay. All that it needs is kept on the Secret, so a
//! restart or a new leader comes to the same answer.

use std::collections::BTreeMap;
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};

use crate::kubeconfig::{Kubeconfig, Target};

const ISSUED_AT: &str = "capi-kubeconfig.quintet.dev/token-issued-at";
const EXPIRES_AT: &str = "capi-kubeconfig.quintet.dev/token-expires-at";
const CHECKSUM: &str = "capi-kubeconfig.quintet.dev/token-sha256";
const ACCOUNT_UID: &str = "capi-kubeconfig.quintet.dev/service-account-uid";

/// No API server grants a shorter token lifetime.
pub const MIN_LIFETIME: Duration = Duration::from_mins(10);
const MIN_RENEWAL_INTERVAL: Duration = Duration::from_secs(1);
/// How far ahead the previous leader's clock may have been.
const CLOCK_SKEW: Duration = Duration::from_mins(1);

/// What we ask for, and when we ask again.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub lifetime: Duration,
    /// The share of the granted lifetime after which a token is replaced.
    pub renew_at: f64,
}

/// The facts about a token that the API server granted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    pub issued_at: Timestamp,
    pub expires_at: Timestamp,
    pub account_uid: String,
    pub checksum: String,
}

impl Grant {
    pub fn from_annotations(annotations: &BTreeMap<String, String>) -> Option<Self> {
        Some(Self {
            issued_at: annotations.get(ISSUED_AT)?.parse().ok()?,
            expires_at: annotations.get(EXPIRES_AT)?.parse().ok()?,
            account_uid: annotations.get(ACCOUNT_UID)?.clone(),
            checksum: annotations.get(CHECKSUM)?.clone(),
        })
    }

    pub fn to_annotations(&self) -> BTreeMap<String, String> {
        BTreeMap::from([
            (ISSUED_AT.into(), format!("{:.3}", self.issued_at)),
            (EXPIRES_AT.into(), self.expires_at.to_string()),
            (ACCOUNT_UID.into(), self.account_uid.clone()),
            (CHECKSUM.into(), self.checksum.clone()),
        ])
    }

    /// The time left until renewal: zero once it is due.
    pub fn renewal_in(&self, policy: Policy, now: Timestamp) -> Duration {
        // `issued_at` is from our clock and `expires_at` from the API server's, so clamp the
        // difference to a lifetime that could have been granted.
        let granted = elapsed(self.issued_at, self.expires_at)
            .max(MIN_LIFETIME)
            .min(policy.lifetime);
        granted
            .mul_f64(policy.renew_at)
            .max(MIN_RENEWAL_INTERVAL)
            .saturating_sub(elapsed(self.issued_at, now))
    }
}

pub fn checksum(token: &SecretString) -> String {
    hex::encode(digest(&SHA256, token.expose_secret().as_bytes()))
}

fn elapsed(from: Timestamp, to: Timestamp) -> Duration {
    to.duration_since(from).try_into().unwrap_or_default()
}

/// Why a new token is needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// There is no kubeconfig, or it is not as we left it.
    Unrecognised,
    AccountChanged,
    CaChanged,
    ServerChanged,
    Due,
}

impl Cause {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Unrecognised => "the Secret held no token of ours",
            Self::AccountChanged => "the ServiceAccount changed",
            Self::CaChanged => "the CA changed",
            Self::ServerChanged => "the server address changed",
            Self::Due => "the previous one reached its renewal point",
        }
    }
}

/// What to do about the published token.
#[derive(Debug)]
pub enum Decision {
    Keep { token: SecretString, grant: Grant },
    Renew(Cause),
}

pub fn decide(
    published: Option<(&Kubeconfig, &Grant)>,
    target: &Target,
    account_uid: &str,
    policy: Policy,
    now: Timestamp,
) -> Decision {
    let Some((kubeconfig, grant)) = published else {
        return Decision::Renew(Cause::Unrecognised);
    };
    let Some(token) = kubeconfig.token().filter(|t| checksum(t) == grant.checksum) else {
        return Decision::Renew(Cause::Unrecognised);
    };
    let cause = if grant.account_uid != account_uid {
        Cause::AccountChanged
    } else if kubeconfig.ca().as_ref() != Some(&target.ca) {
        Cause::CaChanged
    } else if kubeconfig.server() != Some(&target.server) {
        Cause::ServerChanged
    } else if elapsed(now, grant.issued_at) > CLOCK_SKEW {
        Cause::Unrecognised
    } else if grant.renewal_in(policy, now).is_zero() {
        Cause::Due
    } else {
        let grant = grant.clone();
        return Decision::Keep { token, grant };
    };
    Decision::Renew(cause)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kubeconfig::tests::target;

    const HOURLY: Policy = Policy {
        lifetime: Duration::from_hours(1),
        renew_at: 0.5,
    };

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(1_800_000_000 + second).unwrap()
    }

    fn granted(seconds: i64) -> Grant {
        Grant {
            issued_at: at(0),
            expires_at: at(seconds),
            account_uid: "uid".into(),
            checksum: checksum(&"token".into()),
        }
    }

    fn cause(grant: &Grant, wanted: &Target, account_uid: &str, second: i64) -> Option<Cause> {
        let kubeconfig = Kubeconfig::new(&target(), &"token".into());
        let published = Some((&kubeconfig, grant));
        match decide(published, wanted, account_uid, HOURLY, at(second)) {
            Decision::Keep { .. } => None,
            Decision::Renew(cause) => Some(cause),
        }
    }

    #[test]
    fn renews_at_half_of_what_was_granted_not_of_what_was_asked() {
        let shortened = granted(600);
        assert_eq!(shortened.renewal_in(HOURLY, at(0)).as_secs(), 300);
        assert_eq!(cause(&shortened, &target(), "uid", 299), None);
        assert_eq!(cause(&shortened, &target(), "uid", 300), Some(Cause::Due));
    }

    #[test]
    fn a_shorter_lifetime_setting_applies_to_the_published_token() {
        assert_eq!(granted(86_400).renewal_in(HOURLY, at(0)).as_secs(), 1800);
    }

    #[test]
    fn a_clock_far_ahead_of_the_server_causes_no_renewal_loop() {
        assert_eq!(granted(-7200).renewal_in(HOURLY, at(0)).as_secs(), 300);
    }

    #[test]
    fn an_issue_time_in_the_future_cannot_postpone_renewal() {
        let grant = granted(3600);
        assert_eq!(cause(&grant, &target(), "uid", -20), None);
        assert_eq!(
            cause(&grant, &target(), "uid", -900),
            Some(Cause::Unrecognised)
        );
    }

    #[test]
    fn a_changed_input_renews_at_once() {
        let grant = granted(3600);
        let ca = Target {
            ca: b"next".to_vec(),
            ..target()
        };
        let server = Target {
            server: "https://api.example:6443".into(),
            ..target()
        };
        assert_eq!(cause(&grant, &ca, "uid", 1), Some(Cause::CaChanged));
        assert_eq!(cause(&grant, &server, "uid", 1), Some(Cause::ServerChanged));
        assert_eq!(
            cause(&grant, &target(), "recreated", 1),
            Some(Cause::AccountChanged)
        );
    }

    #[test]
    fn a_token_that_we_did_not_publish_is_replaced() {
        let other = Grant {
            checksum: checksum(&"other".into()),
            ..granted(3600)
        };
        assert_eq!(
            cause(&other, &target(), "uid", 1),
            Some(Cause::Unrecognised)
        );
    }

    #[test]
    fn a_grant_survives_in_annotations_only_whole() {
        let grant = granted(3600);
        let annotations = grant.to_annotations();
        assert_eq!(Grant::from_annotations(&annotations), Some(grant));
        for key in annotations.keys() {
            let mut partial = annotations.clone();
            partial.remove(key);
            assert_eq!(Grant::from_annotations(&partial), None, "{key}");
        }
    }
}
