//! Durations in Go's syntax.

use std::time::Duration;

use kube::core::duration::ParseError;

/// The text was no usable duration.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidDuration {
    /// It does not follow the syntax.
    #[error("expected a duration such as 500ms, 30s or 1h30m (units: ns, us, ms, s, m, h)")]
    Syntax,
    /// It is negative, or zero where that makes no sense.
    #[error("expected a duration above zero, such as 30s or 1h30m")]
    TooShort,
    /// It overflows Go's `time.Duration`.
    #[error("expected a duration below 290 years, such as 30s or 1h30m")]
    TooLong,
}

/// Parses a duration such as `1h30m` or `1.5s`. Zero is allowed; a negative one is not.
pub fn duration(text: &str) -> Result<Duration, InvalidDuration> {
    // kube's parser also accepts an empty string, a second sign and a trailing 0 without a unit. Go
    // refuses all three.
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let has_last_unit = unsigned == "0" || unsigned.ends_with(char::is_alphabetic);
    if !has_last_unit || unsigned.starts_with(['+', '-']) {
        return Err(InvalidDuration::Syntax);
    }
    let parsed: kube::core::Duration = text.parse().map_err(|error| match error {
        ParseError::Overflow => InvalidDuration::TooLong,
        _ => InvalidDuration::Syntax,
    })?;
    let length = Duration::from(parsed);
    if parsed.is_negative() && !length.is_zero() {
        Err(InvalidDuration::TooShort)
    } else if i64::try_from(length.as_nanos()).is_err() {
        Err(InvalidDuration::TooLong)
    } else {
        Ok(length)
    }
}

/// Like [`duration`], but refuses zero.
pub fn positive_duration(text: &str) -> Result<Duration, InvalidDuration> {
    Some(duration(text)?)
        .filter(|duration| !duration.is_zero())
        .ok_or(InvalidDuration::TooShort)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn reads_what_go_reads() {
        for (text, micros) in [
            ("0", 0),
            ("-0s", 0),
            ("750ms", 750_000),
            ("+1h30m0s", 5_400_000_000),
            ("1.5h", 5_400_000_000),
            (".25s", 250_000),
            ("2.s", 2_000_000),
            ("1s1h", 3_601_000_000),
            ("3µs4us", 7),
        ] {
            assert_eq!(duration(text), Ok(Duration::from_micros(micros)), "{text}");
        }
    }

    #[test]
    fn refuses_the_rest_with_the_cause() {
        for text in [
            "", "-", "30", "s", "1d", "1 s", " 1s", "1.2.3s", ".s", "1H", "1s-1s", "１s", "+-1s",
            "--1s", "1s0", "1e3s",
        ] {
            assert_eq!(duration(text), Err(InvalidDuration::Syntax), "{text:?}");
        }
        assert_eq!(duration("-1s"), Err(InvalidDuration::TooShort));
        assert_eq!(positive_duration("0s"), Err(InvalidDuration::TooShort));
        for text in ["2600000h".into(), format!("{}h", "9".repeat(999))] {
            assert_eq!(duration(&text), Err(InvalidDuration::TooLong));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn what_go_prints_is_read_back_if_go_can_hold_it(nanos: u64) {
            let time = Duration::from_nanos(nanos);
            let (seconds, fraction) = (time.as_secs(), time.subsec_nanos());
            let text = format!("{}h{}m{}.{fraction:09}s", seconds / 3600, seconds / 60 % 60, seconds % 60);
            let expected = i64::try_from(nanos).map(|_| time).map_err(|_| InvalidDuration::TooLong);
            prop_assert_eq!(duration(&text), expected);
        }

        #[test]
        fn terms_add_up_in_any_order(
            terms in prop::collection::vec((0..1000_u64, 0..1000_u64, 0..5_usize), 1..5),
        ) {
            // The nanoseconds in a thousandth of each unit.
            let units = [("us", 1), ("ms", 1000), ("s", 1_000_000), ("m", 60_000_000), ("h", 3_600_000_000)];
            let (mut parts, mut nanos) = (Vec::new(), 0);
            for (whole, thousandths, unit) in terms {
                let (name, size) = units[unit];
                parts.push(format!("{whole}.{thousandths:03}{name}"));
                nanos += (whole * 1000 + thousandths) * size;
            }
            let parsed = duration(&parts.concat()).unwrap();
            prop_assert!(crate::flags::fuzz::is_close(parsed, Duration::from_nanos(nanos)));
        }

        #[test]
        fn the_fuzz_checks_hold(text in r"[+-]?([0-9]{0,8}(\.[0-9]{0,10})?(ns|µs|ms|s|m|h|d)?){1,2}") {
            crate::flags::fuzz::duration(text.as_bytes());
        }
    }
}
