//! Durations in Go's syntax.

use std::time::Duration;

const SECOND: u128 = 1_000_000_000;

/// The text was no usable duration.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidDuration {
    /// It does not follow the syntax.
    #[error("expected a duration such as 500ms, 30s or 1h30m (units: ns, us, ms, s, m, h)")]
    Syntax,
    /// It is negative, or zero where that makes no sense.
    #[error("expected a duration above zero, such as 30s or 1h30m")]
    TooShort,
    /// It does not fit Go's type either.
    #[error("expected a duration below 290 years, such as 30s or 1h30m")]
    TooLong,
}

/// Parses a duration such as `1h30m` or `1.5s`. Zero is allowed; a negative one is not.
pub fn duration(text: &str) -> Result<Duration, InvalidDuration> {
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    if rest == "0" {
        return Ok(Duration::ZERO);
    }
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut nanos: u128 = 0;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c)).unwrap_or(rest.len()));
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        nanos = nanos.saturating_add(term(number, unit).ok_or(InvalidDuration::Syntax)?);
        rest = tail;
        if rest.is_empty() {
            break;
        }
    }
    if nanos > 0 && text.starts_with('-') {
        return Err(InvalidDuration::TooShort);
    }
    let nanos = i64::try_from(nanos).map_err(|_| InvalidDuration::TooLong)?;
    Ok(Duration::from_nanos(nanos.unsigned_abs()))
}

/// Like [`duration`], but refuses zero.
pub fn positive_duration(text: &str) -> Result<Duration, InvalidDuration> {
    Some(duration(text)?)
        .filter(|duration| !duration.is_zero())
        .ok_or(InvalidDuration::TooShort)
}

/// The nanoseconds in one number with its unit.
fn term(number: &str, unit: &str) -> Option<u128> {
    let unit = match unit {
        "ns" => 1,
        "us" | "µs" | "μs" => 1_000,
        "ms" => 1_000_000,
        "s" => SECOND,
        "m" => 60 * SECOND,
        "h" => 3600 * SECOND,
        _ => return None,
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if (whole.is_empty() && fraction.is_empty()) || fraction.contains('.') {
        return None;
    }
    let value = |digit: u8| u128::from(digit - b'0');
    let whole = whole.bytes().fold(0_u128, |sum, digit| {
        sum.saturating_mul(10).saturating_add(value(digit))
    });
    let fraction = fraction
        .bytes()
        .rev()
        .fold(0, |sum, digit| (sum + value(digit) * unit) / 10);
    Some(whole.saturating_mul(unit).saturating_add(fraction))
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
            "", "-", "30", "s", "1d", "1 s", " 1s", "1.2.3s", ".s", "1H", "1s-1s", "１s",
        ] {
            assert_eq!(duration(text), Err(InvalidDuration::Syntax), "{text:?}");
        }
        assert_eq!(duration("-1s"), Err(InvalidDuration::TooShort));
        assert_eq!(positive_duration("0s"), Err(InvalidDuration::TooShort));
        assert_eq!(
            duration(&format!("{}h", "9".repeat(99))),
            Err(InvalidDuration::TooLong)
        );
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
            prop_assert_eq!(duration(&parts.concat()), Ok(Duration::from_nanos(nanos)));
        }

        #[test]
        fn the_fuzz_checks_hold(text in r"[+-]?([0-9]{0,8}(\.[0-9]{0,10})?(ns|µs|ms|s|m|h|d)?){1,2}") {
            crate::flags::fuzz::duration(text.as_bytes());
        }
    }
}
