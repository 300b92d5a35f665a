//! What must hold for any duration. A target in `e2e/fuzz` calls this.

#![allow(
    clippy::missing_panics_doc,
    clippy::unwrap_used,
    reason = "a panic is how a check fails"
)]

use std::time::Duration;

use super::positive_duration;

/// Takes the duration.
pub fn duration(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let parsed = super::duration(&text);
    let is_positive = parsed.as_ref().is_ok_and(|time| !time.is_zero());
    assert_eq!(positive_duration(&text).is_ok(), is_positive);
    let Ok(parsed) = parsed else { return };

    assert!(i64::try_from(parsed.as_nanos()).is_ok());

    // jiff's syntax overlaps with Go's, which makes it a second opinion.
    if let Ok(other) = text.parse::<jiff::SignedDuration>() {
        assert!(is_close(parsed, other.unsigned_abs()));
    }
}

/// kube computes each term as a float, which may round its last digits.
pub(super) fn is_close(parsed: Duration, exact: Duration) -> bool {
    parsed.abs_diff(exact).as_nanos() <= 8 + exact.as_nanos() / 10_u128.pow(14)
}
