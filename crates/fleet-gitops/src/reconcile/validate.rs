//! What a spec must satisfy beyond its schema.

use std::time::Duration;

use operator_core::flags;

use crate::api::{GitRepoSpec, Text};
use crate::error::Error;

const DEFAULT_INTERVAL: Duration = Duration::from_secs(15);

/// Returns the time between lookups.
pub fn interval(spec: &GitRepoSpec) -> Result<Duration, Error> {
    if spec.repo.is_empty() {
        return Err(Error::NoRepo);
    }
    let interval = spec.polling_interval.non_empty().map(flags::duration);
    let interval = interval.transpose().map_err(Error::PollingInterval)?;
    Ok(interval
        .filter(|interval| !interval.is_zero())
        .unwrap_or(DEFAULT_INTERVAL))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interval_of_zero_is_the_default() {
        let seconds = |text: &str| {
            let spec = GitRepoSpec {
                repo: "http://127.0.0.1/app.git".into(),
                polling_interval: Some(text.into()),
                ..GitRepoSpec::default()
            };
            interval(&spec).map(|interval| interval.as_secs())
        };
        assert_eq!(seconds("0s").unwrap(), 15);
        assert_eq!(seconds("1h0m0s").unwrap(), 3600);
        let refusal = seconds("1d").unwrap_err().to_string();
        assert!(
            refusal.starts_with("invalid pollingInterval: expected"),
            "{refusal}"
        );
    }
}
