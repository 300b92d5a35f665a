//! Delays between attempts.

use std::time::Duration;

/// A delay that doubles with each failure, up to a cap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backoff {
    first: Duration,
    cap: Duration,
}

impl Backoff {
    /// Starts at `first` and never exceeds `cap`.
    pub const fn new(first: Duration, cap: Duration) -> Self {
        Self { first, cap }
    }

    /// The delay after this many failures in a row, counted from 1.
    ///
    /// Up to a fifth is taken off at random, so that things that failed together drift apart.
    pub fn delay(&self, failures: u32) -> Duration {
        let factor = 2_u32.saturating_pow(failures.saturating_sub(1));
        let full = self.first.saturating_mul(factor).min(self.cap);
        full.saturating_sub((full / 5).mul_f64(fastrand::f64()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_up_to_the_cap_with_jitter_below_it() {
        let backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(10));
        for (failures, full) in [(1, 1.0), (2, 2.0), (4, 8.0), (5, 10.0), (u32::MAX, 10.0)] {
            let delay = backoff.delay(failures).as_secs_f64();
            assert!(
                (full * 0.8..=full).contains(&delay),
                "{failures} failures gave {delay}"
            );
        }
        assert!((0..10).any(|_| backoff.delay(5) != backoff.delay(5)));
    }
}
