//! Ironic's versions.

use std::fmt;
use std::str::FromStr;

/// The releases that have a stock image. Each is `<major>.0`.
pub const SUPPORTED: [u32; 6] = [32, 33, 34, 35, 37, 38];
pub const FIRST_WITH_NETWORKING_SERVICE: u32 = 35;
pub const FIRST_WITH_EXTRA_RANGES: u32 = 37;

const STOCK_IMAGE: &str = "quay.io/metal3-io/ironic";

/// The supported versions, for a message.
pub fn supported_list() -> String {
    let releases = SUPPORTED.map(|major| format!("{major}.0"));
    format!("{}, latest", releases.join(", "))
}

/// A release, or `latest`, which is newer than all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    Release { major: u32, minor: u32 },
    Latest,
}

impl Version {
    /// The newest release that has a stock image.
    pub const NEWEST: Self = Self::release(SUPPORTED[SUPPORTED.len() - 1]);

    pub const fn release(major: u32) -> Self {
        Self::Release { major, minor: 0 }
    }

    pub fn is_supported(self) -> bool {
        self == Self::Latest || SUPPORTED.map(Self::release).contains(&self)
    }

    pub fn of_stock_image(image: &str) -> Option<Self> {
        let tag = image.strip_prefix(STOCK_IMAGE)?.strip_prefix(':')?;
        tag.strip_prefix("release-").unwrap_or(tag).parse().ok()
    }

    pub fn stock_image(self) -> String {
        match self {
            Self::Latest => format!("{STOCK_IMAGE}:latest"),
            release @ Self::Release { .. } => format!("{STOCK_IMAGE}:release-{release}"),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a version: write MAJOR.MINOR, such as \"38.0\", or \"latest\"")]
pub struct NotAVersion(String);

impl FromStr for Version {
    type Err = NotAVersion;

    fn from_str(text: &str) -> Result<Self, NotAVersion> {
        if text == "latest" {
            return Ok(Self::Latest);
        }
        let numbers = text.split_once('.');
        match numbers.map(|(major, minor)| (major.parse(), minor.parse())) {
            Some((Ok(major @ 1..), Ok(minor))) => Ok(Self::Release { major, minor }),
            _ => Err(NotAVersion(text.to_owned())),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Release { major, minor } => write!(f, "{major}.{minor}"),
            Self::Latest => f.write_str("latest"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Version {
        text.parse().unwrap()
    }

    #[test]
    fn spellings_are_normalised() {
        for text in ["38.0", "38.00", "+38.0", "038.0"] {
            assert_eq!(parse(text).to_string(), "38.0");
        }
    }

    #[test]
    fn other_forms_are_refused() {
        for text in ["", "38", "38.0.1", "v38.0", "0.1", "-1.0", "38.", "Latest"] {
            assert!(text.parse::<Version>().is_err(), "{text}");
        }
    }

    #[test]
    fn order_is_numeric_and_latest_is_newest() {
        let rising = ["9.0", "37.2", "37.10", "38.0", "latest"].map(parse);
        assert!(rising.is_sorted_by(|older, newer| older < newer));
    }

    #[test]
    fn only_releases_with_an_image_are_supported() {
        assert!(parse("32.0").is_supported() && parse("latest").is_supported());
        assert!(!parse("36.0").is_supported() && !parse("38.1").is_supported());
    }
}
