//! What must hold for any duration. A target in `e2e/fuzz` calls this.

#![allow(
    clippy::missing_panics_doc,
    clippy::unwrap_used,
    reason = "a panic is how a check fails"
)]

use std::time::Duration;

use super::{InvalidDuration, positive_duration};

/// Takes the duration.
pub fn duration(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let parsed = super::duration(&text);
    let is_positive = parsed.as_ref().is_ok_and(|time| !time.is_zero());
    assert_eq!(positive_duration(&text).is_ok(), is_positive);
    let Ok(parsed) = parsed else { return };

    let nanos = i64::try_from(parsed.as_nanos()).unwrap();
    assert_eq!(super::duration(&format!("{nanos}ns")), Ok(parsed));

    let longer = super::duration(&format!("{}1ns", text.trim_start_matches('-')));
    if nanos == i64::MAX {
        assert_eq!(longer, Err(InvalidDuration::TooLong));
    } else {
        assert_eq!(longer, Ok(parsed + Duration::from_nanos(1)));
    }

    // jiff's syntax overlaps with Go's, which makes it a second opinion.
    if let Ok(other) = text.parse::<jiff::SignedDuration>() {
        assert_eq!(other.as_nanos(), i128::from(nanos));
    }
}
