//! What must hold for any `OTEL_*` variables and any `traceparent`. A target in `e2e/fuzz` calls this.

#![allow(
    clippy::missing_panics_doc,
    clippy::unwrap_used,
    reason = "a panic is how a check fails"
)]

use std::collections::BTreeMap;
use std::time::Duration;

use http::Uri;

use super::settings::Settings;
use crate::trace::Change;

/// Takes lines of `NAME=value`, without the prefix `OTEL_`. Each line is also read as a `traceparent`.
pub fn telemetry(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    for line in text.lines() {
        if let Some(change) = Change::parse(line) {
            let line = line.trim().to_ascii_lowercase();
            assert_eq!(line[3..35], change.trace_id());
            assert_eq!(Change::parse(&line[..55]), Some(change));
            assert_eq!(Change::parse(&line[..54]), None);
        }
    }

    let mut variables: BTreeMap<_, _> = text
        .lines()
        .filter_map(|line| line.split_once('='))
        .collect();
    let (settings, warnings) = read(&variables);
    if let Some(settings) = &settings {
        let endpoint: Uri = settings.endpoint.parse().unwrap();
        assert!(matches!(endpoint.scheme_str(), Some("http" | "https")));
        assert!((0.0..=1.0).contains(&settings.ratio));
        assert!(!settings.timeout.is_zero() && settings.timeout <= Duration::from_hours(24));
    }

    // Each warning names a variable, which counts as unset.
    for warning in warnings {
        let (name, _) = warning.split_once(' ').unwrap();
        variables
            .remove(name.strip_prefix("OTEL_").unwrap())
            .unwrap();
    }
    assert_eq!(read(&variables), (settings, Vec::new()));
}

fn read(variables: &BTreeMap<&str, &str>) -> (Option<Settings>, Vec<String>) {
    let get = |name: &str| Some((*variables.get(name.strip_prefix("OTEL_")?)?).to_owned());
    let mut warnings = Vec::new();
    (Settings::read(&get, &mut warnings), warnings)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_checks_hold(
            endpoint in r"EXPORTER_OTLP_(TRACES_)?ENDPOINT=(http://|HTTPS://)?[a1:/@?]{0,5}\n",
            others in r"((EXPORTER_OTLP_(PROTOCOL|TIMEOUT|HEADERS)|TRACES_SAMPLER(_ARG)?)=(grpc|traceidratio|0|0\.5|NaN|a=%ff)\n){0,4}",
            traceparent in r"00-[0aF]{31,32}-[0+a]{16}-01(-a)?",
        ) {
            super::telemetry([endpoint, others, traceparent].concat().as_bytes());
        }
    }
}
