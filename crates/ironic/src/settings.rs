//! The operator's settings that shape an installation. `render` takes them too.

use std::str::FromStr;

use operator_core::flags;

use crate::api::IronicSpec;
use crate::version::{self, NotAVersion, Version};

/// Variables of the operator, and the names under which the ramdisk downloader gets them.
pub const DOWNLOADER_VARIABLES: [(&str, &str); 6] = [
    ("IPA_BASEURI", "IPA_BASEURI"),
    ("IPA_FLAVOR", "IPA_FLAVOR"),
    ("IPA_ARCH", "IPA_ARCH"),
    ("IPA_HTTPS_PROXY", "HTTPS_PROXY"),
    ("IPA_HTTP_PROXY", "HTTP_PROXY"),
    ("IPA_NO_PROXY", "NO_PROXY"),
];

const DOWNLOADER_IMAGE: &str = "quay.io/metal3-io/ironic-ipa-downloader:latest";
const KEEPALIVED_IMAGE: &str = "quay.io/metal3-io/keepalived:latest";

// As in the spec, an empty value means "not set": a ConfigMap often lists a variable without one.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Installations")]
pub struct Settings {
    /// Move every Ironic that names no version to this one; else each keeps its own, and a new one gets the newest release
    #[arg(
        long,
        env,
        global = true,
        value_name = "VERSION",
        default_value = "",
        hide_default_value = true
    )]
    pub ironic_version: DefaultVersion,

    /// Image for an Ironic that names neither an image nor a version
    #[arg(long, env, global = true, value_name = "IMAGE")]
    pub ironic_image: Option<String>,

    /// Image that downloads the ramdisk
    #[arg(long, env, global = true, value_name = "IMAGE")]
    pub ramdisk_downloader_image: Option<String>,

    /// Image of keepalived
    #[arg(long, env, global = true, value_name = "IMAGE")]
    pub keepalived_image: Option<String>,

    #[arg(long, env, global = true, hide = true)]
    pub mariadb_image: Option<String>,

    /// DNS domain of the cluster, such as cluster.local
    #[arg(long, env, global = true, value_name = "DOMAIN")]
    pub cluster_domain: Option<String>,

    /// Gates to turn on or off: `HighAvailability` and `Overrides`, both off by default
    #[arg(long, env, global = true, value_name = "NAME=BOOL,...")]
    pub feature_gates: Vec<FeatureGates>,

    /// With false, Ironic's pods mount a service account token, from the next change of their spec [default: true]
    #[arg(long, global = true, value_name = "BOOL", value_parser = flags::boolean)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub no_service_account_token: Option<bool>,

    #[arg(skip = downloader_environment())]
    pub downloader_environment: Vec<(&'static str, String)>,
}

/// The version for an Ironic that names none, if one was chosen.
#[derive(Clone, Copy, Debug, Default)]
pub struct DefaultVersion(pub Option<Version>);

impl FromStr for DefaultVersion {
    type Err = NotAVersion;

    fn from_str(text: &str) -> Result<Self, NotAVersion> {
        given(Some(text)).map(str::parse).transpose().map(Self)
    }
}

fn downloader_environment() -> Vec<(&'static str, String)> {
    DOWNLOADER_VARIABLES
        .into_iter()
        .filter_map(|(ours, theirs)| Some((theirs, std::env::var(ours).ok()?)))
        .collect()
}

/// Settings that cannot work together.
#[derive(Debug, thiserror::Error)]
pub enum BadSettings {
    #[error(
        "--ironic-version (IRONIC_VERSION) {0} has no stock image: give --ironic-image too, or use one of {list}",
        list = version::supported_list()
    )]
    NoImage(Version),
    #[error(
        "--mariadb-image (MARIADB_IMAGE) is no longer supported: remove it, and point spec.database at a database of your own"
    )]
    MariaDb,
}

impl Settings {
    pub fn check(&self) -> Result<(), BadSettings> {
        if given(self.mariadb_image.as_deref()).is_some() {
            return Err(BadSettings::MariaDb);
        }
        if let Some(version) = self.ironic_version.0
            && !version.is_supported()
            && given(self.ironic_image.as_deref()).is_none()
        {
            return Err(BadSettings::NoImage(version));
        }
        Ok(())
    }

    /// A copy of the settings whose default version is `installed`, unless `--ironic-version` is
    /// given.
    pub fn keeping(&self, installed: Option<Version>) -> Self {
        Self {
            ironic_version: DefaultVersion(self.ironic_version.0.or(installed)),
            ..self.clone()
        }
    }

    pub fn mounts_a_token(&self) -> bool {
        self.no_service_account_token == Some(false)
    }

    pub fn is_on(&self, gate: Gate) -> bool {
        let mut choices = self.feature_gates.iter().flat_map(|gates| &gates.0);
        choices
            .rfind(|(named, _)| *named == gate)
            .is_some_and(|(_, on)| *on)
    }

    /// The version to run, unless the spec's cannot be parsed.
    pub fn version(&self, spec: &IronicSpec) -> Result<Version, NotAVersion> {
        match spec.version.as_str() {
            "" => Ok(self.ironic_version.0.unwrap_or(Version::NEWEST)),
            text => text.parse(),
        }
    }

    pub fn ironic_image(&self, spec: &IronicSpec, version: Version) -> String {
        let ours = given(self.ironic_image.as_deref()).filter(|_| spec.version.is_empty());
        let chosen = given(Some(&spec.images.ironic)).or(ours);
        chosen.map_or_else(|| version.stock_image(), str::to_owned)
    }

    /// Whether `spec.version` selects a stock image although the operator was given another.
    pub fn image_is_bypassed(&self, spec: &IronicSpec) -> bool {
        given(self.ironic_image.as_deref()).is_some()
            && !spec.version.is_empty()
            && spec.images.ironic.is_empty()
    }

    pub fn downloader_image<'a>(&'a self, spec: &'a IronicSpec) -> &'a str {
        given(Some(&spec.images.deploy_ramdisk_downloader))
            .or(given(self.ramdisk_downloader_image.as_deref()))
            .unwrap_or(DOWNLOADER_IMAGE)
    }

    pub fn keepalived_image<'a>(&'a self, spec: &'a IronicSpec) -> &'a str {
        given(Some(&spec.images.keepalived))
            .or(given(self.keepalived_image.as_deref()))
            .unwrap_or(KEEPALIVED_IMAGE)
    }

    pub fn service_host(&self, service: &str, namespace: &str) -> String {
        match given(self.cluster_domain.as_deref()) {
            Some(domain) => {
                let domain = domain.trim_start_matches('.');
                format!("{service}.{namespace}.svc.{domain}")
            }
            None => format!("{service}.{namespace}.svc"),
        }
    }
}

/// Whether a pod gets this image when nobody has named one.
pub fn is_default_image(image: &str) -> bool {
    [DOWNLOADER_IMAGE, KEEPALIVED_IMAGE].contains(&image)
        || Version::of_stock_image(image).is_some()
}

fn given(value: Option<&str>) -> Option<&str> {
    value.filter(|value| !value.is_empty())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gate {
    HighAvailability,
    Overrides,
}

/// One `Name=bool,...` list.
#[derive(Clone, Debug)]
pub struct FeatureGates(Vec<(Gate, bool)>);

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not HighAvailability=true|false or Overrides=true|false")]
pub struct NotAGate(String);

impl FromStr for FeatureGates {
    type Err = NotAGate;

    fn from_str(list: &str) -> Result<Self, NotAGate> {
        let choices = list.split(',').filter(|choice| !choice.trim().is_empty());
        choices
            .map(|choice| parse_choice(choice).ok_or_else(|| NotAGate(choice.to_owned())))
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

fn parse_choice(choice: &str) -> Option<(Gate, bool)> {
    let (name, value) = choice.split_once('=')?;
    let gate = match name.trim() {
        "HighAvailability" => Gate::HighAvailability,
        "Overrides" => Gate::Overrides,
        _ => return None,
    };
    Some((gate, flags::boolean(value.trim()).ok()?))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::ironic;

    #[test]
    fn the_image_comes_from_the_spec_then_its_version_then_the_flag() {
        let mirrored = Settings {
            ironic_image: Some("mirror/ironic".into()),
            ..Default::default()
        };
        let image = |settings: &Settings, spec| {
            settings.ironic_image(&ironic(&spec).spec, Version::release(37))
        };
        let stock = "quay.io/metal3-io/ironic:release-37.0";
        let own = json!({"version": "37.0", "images": {"ironic": "own"}});
        assert_eq!(image(&mirrored, own), "own");
        assert_eq!(image(&mirrored, json!({"version": "37.0"})), stock);
        assert_eq!(image(&mirrored, json!({})), "mirror/ironic");
        assert_eq!(image(&Settings::default(), json!({})), stock);
    }

    #[test]
    fn the_version_comes_from_the_spec_then_the_flag_then_the_installation() {
        let version = |spec: &str, flag: &str, installed: &str| {
            let settings = Settings {
                ironic_version: flag.parse().unwrap(),
                ..Default::default()
            };
            let (settings, ironic) = (
                settings.keeping(installed.parse().ok()),
                ironic(&json!({"version": spec})),
            );
            settings.version(&ironic.spec).unwrap().to_string()
        };
        assert_eq!(version("34.0", "35.0", "37.0"), "34.0");
        assert_eq!(version("", "35.0", "37.0"), "35.0");
        assert_eq!(version("", "", "37.0"), "37.0");
        assert_eq!(version("", "", "latest"), "latest");
        assert_eq!(version("", "", ""), "38.0");
    }

    #[test]
    fn an_unknown_default_version_needs_an_image() {
        let mut settings = Settings {
            ironic_version: "99.0".parse().unwrap(),
            ..Default::default()
        };
        assert!(matches!(settings.check(), Err(BadSettings::NoImage(_))));
        settings.ironic_image = Some("own".into());
        settings.check().unwrap();
    }

    #[test]
    fn the_last_choice_for_a_gate_wins() {
        let lists = ["HighAvailability=true, Overrides=1", "", "Overrides=False"];
        let settings = Settings {
            feature_gates: lists.map(|list| list.parse().unwrap()).into(),
            ..Default::default()
        };
        assert!(settings.is_on(Gate::HighAvailability));
        assert!(!settings.is_on(Gate::Overrides));
    }

    #[test]
    fn unknown_gates_and_values_are_refused() {
        for list in ["Other=true", "Overrides", "Overrides=yes"] {
            assert!(list.parse::<FeatureGates>().is_err(), "{list}");
        }
    }
}
