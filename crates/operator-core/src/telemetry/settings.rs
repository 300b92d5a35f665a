//! The standard `OTEL_*` variables. As the specification asks, a bad value is a warning and counts
//! as unset.
//!
//! The SDK itself reads `_HEADERS`, `_COMPRESSION` and `OTEL_BSP_*`.

use std::time::Duration;

use http::{HeaderName, Uri};
use percent_encoding::percent_decode_str;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// Replaces a timeout of 0, which means no limit, because a timer needs a finite duration.
const LONGEST_TIMEOUT: Duration = Duration::from_hours(24);

#[derive(Debug, PartialEq)]
pub(super) struct Settings {
    pub(super) is_grpc: bool,
    /// With its scheme, and over HTTP with its whole path.
    pub(super) endpoint: String,
    pub(super) timeout: Duration,
    /// The share of traces to export.
    pub(super) ratio: f64,
    /// The collector's CA, our certificate and our key: each variable's name, and the file that it
    /// names.
    pub(super) files: [Option<(String, String)>; 3],
    /// The attributes of the OpenTelemetry resource. Later ones win.
    pub(super) attributes: Vec<(String, String)>,
}

struct Variables<'a> {
    get: &'a dyn Fn(&str) -> Option<String>,
    warnings: &'a mut Vec<String>,
}

impl Variables<'_> {
    /// No warning shows a value, which may hold a credential.
    fn parse<T>(
        &mut self,
        name: &str,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Option<T> {
        let parsed = parse((self.get)(name)?.trim());
        if parsed.is_none() {
            self.warnings
                .push(format!("{name} is ignored: expected {expected}"));
        }
        parsed
    }

    /// Reads `OTEL_EXPORTER_OTLP_TRACES_<suffix>`, or else `OTEL_EXPORTER_OTLP_<suffix>`. Also
    /// returns the name that was used.
    fn of_exporter<T>(
        &mut self,
        suffix: &str,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Option<(String, T)> {
        ["TRACES_", ""].into_iter().find_map(|signal| {
            let name = format!("OTEL_EXPORTER_OTLP_{signal}{suffix}");
            self.parse(&name, expected, &parse)
                .map(|value| (name, value))
        })
    }

    fn endpoint(&mut self, is_grpc: bool) -> Option<String> {
        let is_insecure = self
            .of_exporter("INSECURE", "true or false", boolean)
            .is_some_and(|(_, value)| value);
        let expected = "a URL such as http://jaeger:4318, or with gRPC also host:port";
        let (name, url) = self.of_exporter("ENDPOINT", expected, |text| {
            let url = match text.split_once("://") {
                Some((scheme, rest)) => format!("{}://{rest}", scheme.to_ascii_lowercase()),
                None if is_grpc => {
                    format!("{}://{text}", if is_insecure { "http" } else { "https" })
                }
                None => return None,
            };
            let parsed: Uri = url.parse().ok()?;
            matches!(parsed.scheme_str(), Some("http" | "https")).then_some(url)
        })?;
        Some(if is_grpc || name.contains("TRACES") {
            url
        } else {
            format!("{}/v1/traces", url.trim_end_matches('/'))
        })
    }

    /// Every trace starts with us, so a sampler means the same with and without `parentbased_`.
    fn ratio(&mut self) -> f64 {
        let expected =
            "always_on, always_off or traceidratio, each with or without the prefix parentbased_";
        let fixed = self.parse("OTEL_TRACES_SAMPLER", expected, |name| {
            match name.to_ascii_lowercase().trim_start_matches("parentbased_") {
                "always_on" => Some(Some(1.0)),
                "always_off" => Some(Some(0.0)),
                "traceidratio" => Some(None),
                _ => None,
            }
        });
        let share = |text: &str| {
            text.parse()
                .ok()
                .filter(|ratio| (0.0..=1.0).contains(ratio))
        };
        let given = || self.parse("OTEL_TRACES_SAMPLER_ARG", "a number from 0 to 1", share);
        fixed.and_then(|fixed| fixed.or_else(given)).unwrap_or(1.0)
    }
}

impl Settings {
    /// `None` if there is to be no exporter.
    pub(super) fn read(
        get: &dyn Fn(&str) -> Option<String>,
        warnings: &mut Vec<String>,
    ) -> Option<Self> {
        let mut variables = Variables { get, warnings };
        let wants_otlp = |list: &str| {
            let has = |wanted| {
                list.split(',')
                    .any(|name| name.trim().eq_ignore_ascii_case(wanted))
            };
            (has("otlp") || has("none")).then(|| has("otlp"))
        };
        if variables.parse("OTEL_SDK_DISABLED", "true or false", boolean) == Some(true)
            || variables.parse("OTEL_TRACES_EXPORTER", "otlp or none", wants_otlp) == Some(false)
        {
            return None;
        }
        let protocol = variables.of_exporter("PROTOCOL", "grpc or http/protobuf", |name| {
            let is_grpc = name.eq_ignore_ascii_case("grpc");
            (is_grpc || name.eq_ignore_ascii_case("http/protobuf")).then_some(is_grpc)
        });
        let is_grpc = protocol.is_some_and(|(_, is_grpc)| is_grpc);
        let endpoint = variables.endpoint(is_grpc)?;

        variables.of_exporter(
            "HEADERS",
            "name=value,name=value, of which the well-formed items still count",
            |list| {
                pairs(list)?
                    .iter()
                    .try_for_each(|(name, _)| name.parse::<HeaderName>().map(drop).ok())
            },
        );
        variables.of_exporter("COMPRESSION", "gzip or none", |name| {
            ["gzip", "none"]
                .contains(&&*name.to_ascii_lowercase())
                .then_some(())
        });
        let timeout = variables.of_exporter("TIMEOUT", "milliseconds", |text| {
            match text.parse().ok()? {
                0 => Some(LONGEST_TIMEOUT),
                millis => Some(Duration::from_millis(millis).min(LONGEST_TIMEOUT)),
            }
        });
        let attributes =
            variables.parse("OTEL_RESOURCE_ATTRIBUTES", "name=value,name=value", pairs);
        let service = get("OTEL_SERVICE_NAME").map(|name| ("service.name".to_owned(), name));
        Some(Self {
            is_grpc,
            endpoint,
            timeout: timeout.map_or(DEFAULT_TIMEOUT, |(_, timeout)| timeout),
            ratio: variables.ratio(),
            files: ["CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY"].map(|suffix| {
                variables.of_exporter(suffix, "a file", |path| Some(path.to_owned()))
            }),
            attributes: attributes.into_iter().flatten().chain(service).collect(),
        })
    }
}

fn boolean(text: &str) -> Option<bool> {
    text.to_ascii_lowercase().parse().ok()
}

/// A `name=value` list, in which both are percent-encoded.
fn pairs(list: &str) -> Option<Vec<(String, String)>> {
    let decode = |text: &str| {
        Some(
            percent_decode_str(text.trim())
                .decode_utf8()
                .ok()?
                .into_owned(),
        )
    };
    let pair = |item: &str| {
        let (name, value) = item.split_once('=')?;
        decode(name).zip(decode(value))
    };
    list.split_terminator(',').map(pair).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const ENDPOINT: (&str, &str) = ("EXPORTER_OTLP_ENDPOINT", "http://collector:4318/");
    const GRPC: (&str, &str) = ("EXPORTER_OTLP_PROTOCOL", "gRPC");

    fn read(variables: &[(&str, &str)]) -> (Option<Settings>, Vec<String>) {
        let get = |name: &str| {
            let found = variables
                .iter()
                .find(|(own, _)| name.strip_prefix("OTEL_") == Some(own));
            found.map(|(_, value)| (*value).to_owned())
        };
        let mut warnings = Vec::new();
        (Settings::read(&get, &mut warnings), warnings)
    }

    #[test]
    fn without_an_endpoint_or_when_switched_off_nothing_is_exported_or_said() {
        let broken = ("EXPORTER_OTLP_TRACES_ENDPOINT", "no url");
        for variables in [
            &[GRPC][..],
            &[ENDPOINT, broken, ("SDK_DISABLED", "TRUE")],
            &[ENDPOINT, broken, ("TRACES_EXPORTER", "None")],
        ] {
            assert_eq!(read(variables), (None, Vec::new()));
        }
    }

    #[test]
    fn each_form_of_an_endpoint_gives_its_url() {
        let bare = (ENDPOINT.0, "collector:4317");
        for (variables, expected) in [
            (&[ENDPOINT][..], "http://collector:4318/v1/traces"),
            (
                &[
                    ENDPOINT,
                    ("EXPORTER_OTLP_TRACES_ENDPOINT", "HTTPS://own/in"),
                ],
                "https://own/in",
            ),
            (&[GRPC, bare], "https://collector:4317"),
            (
                &[GRPC, bare, ("EXPORTER_OTLP_INSECURE", "True")],
                "http://collector:4317",
            ),
        ] {
            assert_eq!(read(variables).0.unwrap().endpoint, expected);
        }
    }

    #[test]
    fn values_come_in_any_case_and_percent_encoded() {
        let (settings, warnings) = read(&[
            ENDPOINT,
            ("TRACES_SAMPLER", "ParentBased_TraceIdRatio"),
            ("TRACES_SAMPLER_ARG", "0.25"),
            ("EXPORTER_OTLP_TIMEOUT", "1500"),
            ("RESOURCE_ATTRIBUTES", "team = a%2Cb%20c"),
        ]);
        let settings = settings.unwrap();
        assert_eq!(
            (settings.ratio, settings.timeout.as_millis(), warnings.len()),
            (0.25, 1500, 0)
        );
        assert_eq!(settings.attributes, [("team".into(), "a,b c".into())]);
    }

    #[test]
    fn a_bad_value_is_named_but_not_shown_and_changes_nothing() {
        for bad @ (name, value) in [
            ("EXPORTER_OTLP_TRACES_ENDPOINT", "collector:4317"),
            ("EXPORTER_OTLP_PROTOCOL", "http/json"),
            ("EXPORTER_OTLP_HEADERS", "Authorization: Bearer hunter2"),
            ("EXPORTER_OTLP_TIMEOUT", "10s"),
            ("EXPORTER_OTLP_COMPRESSION", "snappy"),
            ("RESOURCE_ATTRIBUTES", "a=b,production"),
            ("TRACES_SAMPLER", "jaeger_remote"),
            ("TRACES_EXPORTER", "zipkin"),
        ] {
            let (settings, warnings) = read(&[bad, ENDPOINT]);
            assert_eq!(settings, read(&[ENDPOINT]).0);
            assert!(
                warnings[0].contains(name) && !warnings[0].contains(value),
                "{warnings:?}"
            );
        }
    }
}
