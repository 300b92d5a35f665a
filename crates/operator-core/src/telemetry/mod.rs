//! Logs on standard error, and traces over OTLP.

#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod logs;
mod otlp;
mod settings;

use std::time::Duration;

use tracing::level_filters::LevelFilter;
use tracing::{Level, Metadata};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::layer::SubscriberExt;

use crate::flags::LogFormat;
use crate::identity::Identity;
use crate::trace::{Exporter, Recorder};

/// An unreachable collector must not hold up the exit.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);

/// Logging is misconfigured.
#[derive(Debug, thiserror::Error)]
pub enum TelemetryError {
    #[error("invalid value for {variable}: expected {expected}")]
    Setting {
        variable: &'static str,
        expected: &'static str,
    },
    #[error("logging is already set up")]
    Installed(#[from] tracing::subscriber::SetGlobalDefaultError),
}

pub(crate) struct Telemetry {
    exporter: Option<&'static Exporter>,
}

impl Telemetry {
    /// Installs the global subscriber. Must run inside Tokio.
    pub(crate) fn install(identity: &Identity, format: LogFormat) -> Result<Self, TelemetryError> {
        let crates = OwnCrates::of(identity);
        let wanted = wanted_levels(
            variable("RUST_LOG")
                .as_deref()
                .or(identity.debug.then_some("debug")),
        )?;
        // A bad trace setting must not stop the process. Its warning is logged once logging is set
        // up.
        let mut warnings = Vec::new();
        let settings = settings::Settings::read(&variable, &mut warnings);
        let exporter = settings.and_then(|settings| {
            let failed = |error| warnings.push(format!("no traces are exported: {error}"));
            otlp::install(identity, &settings).map_err(failed).ok()
        });
        let traces = exporter.map(|exporter| {
            let crates = crates.clone();
            Recorder(exporter).with_filter(filter_fn(move |site| crates.may_trace(site)))
        });
        let logs = tracing_subscriber::fmt::layer()
            .with_writer(std::io::stderr)
            .fmt_fields(logs::Fields)
            .event_format(logs::Lines(format))
            .with_filter(filter_fn(move |site| {
                // Spans pass at any log level: they tell a warning which object it is about. Nothing
                // is logged inside an API request's span, so its fields need no formatting.
                if site.is_span() {
                    return crates.may_trace(site) && site.name() != "request";
                }
                crates.may_log(site.target(), *site.level())
                    && wanted.would_enable(site.target(), site.level())
            }));
        let subscriber = tracing_subscriber::registry()
            .with(traces)
            .with(logs)
            .into();
        tracing::dispatcher::set_global_default(subscriber)?;
        for warning in warnings {
            tracing::warn!("{warning}");
        }
        Ok(Self { exporter })
    }

    /// Sends the last spans. The wait runs on a blocking thread, because the export needs Tokio's
    /// workers.
    pub(crate) async fn flush(self) {
        let Some(exporter) = self.exporter else {
            return;
        };
        let flush = tokio::task::spawn_blocking(move || exporter.shut_down(FLUSH_TIMEOUT));
        if let Ok(Err(error)) = flush.await {
            tracing::warn!(%error, "the last spans were not exported");
        }
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name)
        .ok()
        .filter(|value| !value.trim().is_empty())
}

fn wanted_levels(setting: Option<&str>) -> Result<Targets, TelemetryError> {
    let targets: Targets =
        setting
            .unwrap_or("info")
            .parse()
            .map_err(|_| TelemetryError::Setting {
                variable: "RUST_LOG",
                expected: "a level, or a list such as warn,operator_core=debug",
            })?;
    let default = targets.default_level().unwrap_or(LevelFilter::INFO);
    Ok(targets.with_default(default))
}

/// Decides whose lines are safe to show. Libraries print headers and bodies at their verbose
/// levels, so `RUST_LOG` opens up only our own crates. kube and the AWS SDK print them in warnings
/// too.
#[derive(Clone)]
struct OwnCrates {
    own: Vec<String>,
}

impl OwnCrates {
    fn of(identity: &Identity) -> Self {
        let fixed = [identity.binary, env!("CARGO_CRATE_NAME")];
        Self {
            own: fixed
                .iter()
                .chain(identity.libraries)
                .map(|name| name.replace('-', "_"))
                .collect(),
        }
    }

    fn is_own(&self, target: &str) -> bool {
        let krate = target.split("::").next().unwrap_or(target);
        self.own.iter().any(|own| own == krate)
    }

    fn may_log(&self, target: &str, level: Level) -> bool {
        let prints_bodies = ["kube", "aws"].iter().any(|name| target.starts_with(name));
        self.is_own(target) || (level <= Level::WARN && !prints_bodies)
    }

    fn may_trace(&self, site: &Metadata<'_>) -> bool {
        *site.level() <= Level::INFO && self.is_own(site.target())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_crates_may_be_verbose() {
        let crates = OwnCrates::of(&Identity::new("demo-operator", "1").libraries(&["git-remote"]));
        for own in [
            "demo_operator::reconcile",
            "operator_core",
            "git_remote::ssh",
        ] {
            assert!(crates.may_log(own, Level::TRACE), "{own}");
        }
        assert!(crates.may_log("opentelemetry_sdk", Level::WARN));
        assert!(!crates.may_log("hyper::proto", Level::INFO));
        assert!(!crates.may_log("kube_client::client", Level::WARN));
    }

    #[test]
    fn naming_one_target_does_not_silence_the_rest() {
        let wanted = wanted_levels(Some("operator_core=debug")).unwrap();
        assert!(wanted.would_enable("operator_core::watch", &Level::DEBUG));
        assert!(wanted.would_enable("demo_operator", &Level::INFO));
        assert!(
            wanted_levels(Some("a=loud"))
                .unwrap_err()
                .to_string()
                .contains("RUST_LOG")
        );
    }
}
