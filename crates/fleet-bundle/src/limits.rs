//! What one build may read and make. Each limit is far above real use.

use std::fmt;

use crate::{Error, Place};

const MIB: usize = 1024 * 1024;
const SPLIT: &str = "narrow the GitRepo's paths, or split it into several";
const IGNORE: &str = "leave files out with .fleetignore, or split the Bundle";
const SHRINK: &str = "make it smaller";

/// Directory entries looked at in one build. Nested Bundles count theirs again.
pub const ENTRIES: Limit = Limit::count(1_000_000, "files in one build", SPLIT);
/// Bytes read or unpacked in one build.
pub const READ: Limit = Limit::mib(1024, "read in one build", SPLIT);
/// Bundles from one GitRepo.
pub const BUNDLES: Limit = Limit::count(5_000, "Bundles", SPLIT);
/// The JSON of all of a GitRepo's Bundles and values.
pub const OUTPUT: Limit = Limit::mib(128, "for all Bundles together", SPLIT);
/// Files in one Bundle, its charts' included.
pub const BUNDLE_FILES: Limit = Limit::count(20_000, "files in a Bundle", IGNORE);
/// One Bundle's files before compression.
pub const BUNDLE_CONTENT: Limit = Limit::mib(64, "for a Bundle's files", IGNORE);
/// One Bundle's JSON. The API server accepts no larger request.
pub const BUNDLE: Limit = Limit::mib(
    3,
    "for a compressed Bundle",
    "leave files out with .fleetignore, or use OCI storage",
);
/// The JSON of one Bundle's files in an OCI registry.
pub const CONTENTS: Limit = Limit::mib(24, "for a compressed Bundle in a registry", IGNORE);
/// One Bundle's annotations, keys included. The API server accepts no more.
pub const ANNOTATIONS: Limit = Limit::count(256 * 1024, "bytes in a Bundle's annotations", SHRINK);
/// One Bundle's Helm values. A Secret holds no more.
pub const VALUES: Limit = Limit::mib(1, "for a Bundle's Helm values", "move some to valuesFrom");
/// A file that is parsed: fleet.yaml, a values file, Chart.yaml or an ignore file.
pub const SETTINGS_FILE: Limit = Limit::mib(5, "for a settings file", SHRINK);
/// Such a file once each alias is replaced by what it stands for.
pub const YAML_EXPANDED: Limit = Limit::mib(8, "for YAML with its aliases expanded", SHRINK);
/// Nesting, of YAML and of directories.
pub const DEPTH: Limit = Limit::count(100, "levels of nesting", SHRINK);
/// Symbolic links followed for one path.
pub const LINKS: Limit = Limit::count(40, "symbolic links in a row", "look for a loop");
/// A path, a link's target or a pattern.
pub const PATH: Limit = Limit::count(4096, "bytes in a path", SHRINK);
/// A chart's address, which may include a whole SSH key.
pub const CHART_ADDRESS: Limit = Limit::count(32 * 1024, "bytes in a chart's address", SHRINK);
/// Patterns in one ignore file.
pub const IGNORE_RULES: Limit = Limit::count(5_000, "patterns in an ignore file", SHRINK);
/// Different charts downloaded for one build.
pub const CHARTS: Limit = Limit::count(500, "charts to download", SPLIT);
/// A subchart's name and version together.
pub const CHART_IDENTITY: Limit = Limit::count(1024, "bytes in a chart's name and version", SHRINK);
/// Entries in one chart archive, counting the directories that its paths imply.
pub const ARCHIVE_ENTRIES: Limit = Limit::count(20_000, "entries in a chart archive", SHRINK);
/// One chart archive, unpacked.
pub const ARCHIVE: Limit = Limit::mib(64, "for an unpacked chart", SHRINK);
/// A Helm repository's index.yaml.
pub const INDEX: Limit = Limit::mib(
    64,
    "for a Helm repository's index",
    "name the chart by its archive's URL",
);

/// A maximum. `Display` prints it with its unit and subject.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit {
    /// The largest amount allowed.
    pub max: usize,
    in_mib: bool,
    subject: &'static str,
    pub(crate) remedy: &'static str,
}

impl Limit {
    const fn count(max: usize, subject: &'static str, remedy: &'static str) -> Self {
        Self {
            max,
            in_mib: false,
            subject,
            remedy,
        }
    }

    const fn mib(max: usize, subject: &'static str, remedy: &'static str) -> Self {
        Self {
            max: max * MIB,
            in_mib: true,
            subject,
            remedy,
        }
    }

    pub(crate) fn check(self, amount: usize, at: impl FnOnce() -> Place) -> Result<(), Error> {
        if amount > self.max {
            return Err(self.passed(at()));
        }
        Ok(())
    }

    pub(crate) fn passed(self, at: Place) -> Error {
        Error::TooLarge { at, limit: self }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.in_mib {
            write!(f, "{} MiB {}", self.max / MIB, self.subject)
        } else {
            write!(f, "{} {}", self.max, self.subject)
        }
    }
}
