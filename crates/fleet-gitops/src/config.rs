//! The ConfigMap that configures all of Fleet. Only `gitClientTimeout` concerns this operator.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Client;
use operator_core::flags::positive_duration;
use operator_core::process::Process;
use operator_core::watch::Watch;
use operator_core::{Key, objects};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

/// The name of that ConfigMap, and of the Deployment of Fleet's controller.
pub const FLEET_CONTROLLER: &str = "fleet-controller";
const DEFAULT_GIT_TIMEOUT: Duration = Duration::from_secs(30);

/// The message does not quote the ConfigMap, which also holds other programs' settings.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the key \"config\" of ConfigMap {FLEET_CONTROLLER} is not a JSON or YAML object; correct it"
)]
pub struct BadConfig;

/// The latest readable configuration.
#[derive(Clone, Debug)]
pub struct Config(Arc<Mutex<Duration>>);

impl Config {
    pub fn watch(process: &mut Process, namespace: &str) -> Self {
        let config = Self(Arc::new(Mutex::new(DEFAULT_GIT_TIMEOUT)));
        let current = config.clone();
        let watch = Watch::<ConfigMap>::one(&Key::new(namespace, FLEET_CONTROLLER));
        process.watch(
            watch.on_change(move |change| match git_timeout(change.new) {
                Ok(timeout) => {
                    *current.0.lock() = timeout;
                    tracing::info!(git_client_timeout = ?timeout, "read Fleet's configuration");
                }
                Err(error) => tracing::warn!("{error}; the previous settings stay in force"),
            }),
        );
        config
    }

    /// The deadline of one lookup.
    pub fn git_timeout(&self) -> Duration {
        *self.0.lock()
    }
}

/// Refuses to start on a broken configuration. An unreachable API server is left to the watch.
pub async fn check(client: &Client, namespace: &str) -> Result<(), BadConfig> {
    match objects::get(client, &Key::new(namespace, FLEET_CONTROLLER)).await {
        Ok(config_map) => git_timeout(config_map.as_ref()).map(drop),
        Err(error) => {
            tracing::warn!("{error}");
            Ok(())
        }
    }
}

fn git_timeout(config_map: Option<&ConfigMap>) -> Result<Duration, BadConfig> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct File {
        git_client_timeout: Option<Value>,
    }

    let text = config_map.and_then(|config_map| config_map.data.as_ref()?.get("config"));
    let Some(text) = text.filter(|text| !text.trim().is_empty()) else {
        return Ok(DEFAULT_GIT_TIMEOUT);
    };
    let file: File = serde_saphyr::from_str(text).or(Err(BadConfig))?;
    let Some(value) = file.git_client_timeout.filter(|value| value != "") else {
        return Ok(DEFAULT_GIT_TIMEOUT);
    };
    Ok(
        positive_duration(value.as_str().unwrap_or_default()).unwrap_or_else(|error| {
            tracing::warn!("ignoring gitClientTimeout: {error}");
            DEFAULT_GIT_TIMEOUT
        }),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds(text: &str) -> Result<u64, BadConfig> {
        let config_map = ConfigMap {
            data: Some([("config".into(), text.into())].into()),
            ..ConfigMap::default()
        };
        git_timeout(Some(&config_map)).map(|timeout| timeout.as_secs())
    }

    #[test]
    fn the_timeout_is_read_from_json_or_yaml() {
        assert_eq!(
            seconds(r#"{"bootstrap": {"paths": ""}, "gitClientTimeout": "1m"}"#),
            Ok(60)
        );
        assert_eq!(seconds("gitClientTimeout: 5s"), Ok(5));
    }

    #[test]
    fn a_missing_or_invalid_timeout_is_thirty_seconds() {
        for text in [
            "",
            "{}",
            "gitClientTimeout: ''",
            "gitClientTimeout: soon",
            "gitClientTimeout: 7",
        ] {
            assert_eq!(seconds(text), Ok(30), "{text}");
        }
    }

    #[test]
    fn text_that_is_no_object_is_refused() {
        assert_eq!(seconds("{\"gitClientTimeout\": "), Err(BadConfig));
        assert_eq!(seconds("words"), Err(BadConfig));
    }
}
