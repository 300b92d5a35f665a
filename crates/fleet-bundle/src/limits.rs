//! What one build may read and make. Each limit is far above real use.

use std::cell::Cell;
use std::fmt;
use std::time::Instant;

use crate::{Error, Place};

const MIB: usize = 1024 * 1024;

/// Directory entries looked at in one build. Nested Bundles count theirs again.
pub const ENTRIES: Limit = Limit::count(1_000_000, "files in one build");
/// Bytes read or unpacked in one build.
pub const READ: Limit = Limit::mib(1024, "read in one build");
/// Bundles from one GitRepo.
pub const BUNDLES: Limit = Limit::count(5_000, "Bundles");
/// The JSON of all of a GitRepo's Bundles and values.
pub const OUTPUT: Limit = Limit::mib(128, "for all Bundles together");
/// Files in one Bundle, its charts' included.
pub const BUNDLE_FILES: Limit = Limit::count(20_000, "files in a Bundle");
/// One Bundle's files before compression.
pub const BUNDLE_CONTENT: Limit = Limit::mib(64, "for a Bundle's files");
/// One Bundle's JSON. The API server accepts no larger request.
pub const BUNDLE: Limit = Limit::mib(3, "for a compressed Bundle");
/// One Bundle's annotations, keys included. The API server accepts no more.
pub const ANNOTATIONS: Limit = Limit::count(256 * 1024, "bytes in a Bundle's annotations");
/// One Bundle's Helm values. A Secret holds no more.
pub const VALUES: Limit = Limit::mib(1, "for a Bundle's Helm values");
/// A file that is parsed: fleet.yaml, a values file, Chart.yaml or an ignore file.
pub const SETTINGS_FILE: Limit = Limit::mib(5, "for a settings file");
/// Such a file once each alias is replaced by what it stands for.
pub const YAML_EXPANDED: Limit = Limit::mib(8, "for YAML with its aliases expanded");
/// Nesting, of YAML and of directories.
pub const DEPTH: Limit = Limit::count(100, "levels of nesting");
/// Symbolic links followed for one path.
pub const LINKS: Limit = Limit::count(40, "symbolic links in a row");
/// A path, a link's target or a pattern.
pub const PATH: Limit = Limit::count(4096, "bytes in a path");
/// Patterns in one ignore file.
pub const IGNORE_RULES: Limit = Limit::count(5_000, "patterns in an ignore file");
/// Different charts downloaded for one build.
pub const CHARTS: Limit = Limit::count(500, "charts to download");
/// A subchart's name and version together.
pub const CHART_IDENTITY: Limit = Limit::count(1024, "bytes in a chart's name and version");
/// Entries in one chart archive, counting the directories that its paths imply.
pub const ARCHIVE_ENTRIES: Limit = Limit::count(20_000, "entries in a chart archive");
/// One chart archive, unpacked.
pub const ARCHIVE: Limit = Limit::mib(64, "for an unpacked chart");
/// A Helm repository's index.yaml.
pub const INDEX: Limit = Limit::mib(64, "for a Helm repository's index");

/// A maximum, which displays with what it counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit {
    /// The largest amount allowed.
    pub max: usize,
    in_mib: bool,
    subject: &'static str,
}

impl Limit {
    const fn count(max: usize, subject: &'static str) -> Self {
        Self {
            max,
            in_mib: false,
            subject,
        }
    }

    const fn mib(max: usize, subject: &'static str) -> Self {
        Self {
            max: max * MIB,
            in_mib: true,
            subject,
        }
    }

    pub(crate) fn check(self, amount: usize, at: impl FnOnce() -> Place) -> Result<(), Error> {
        if amount > self.max {
            return Err(Error::TooLarge {
                at: at(),
                limit: self,
            });
        }
        Ok(())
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

/// What a build has used so far.
pub(crate) struct Budget {
    deadline: Instant,
    entries: Cell<usize>,
    bytes: Cell<usize>,
}

impl Budget {
    pub(crate) fn until(deadline: Instant) -> Self {
        Self {
            deadline,
            entries: Cell::new(0),
            bytes: Cell::new(0),
        }
    }

    pub(crate) fn deadline(&self) -> Instant {
        self.deadline
    }

    pub(crate) fn check_time(&self) -> Result<(), Error> {
        if Instant::now() >= self.deadline {
            return Err(Error::Timeout);
        }
        Ok(())
    }

    pub(crate) fn spend_entries(
        &self,
        count: usize,
        at: impl FnOnce() -> Place,
    ) -> Result<(), Error> {
        self.entries.update(|spent| spent.saturating_add(count));
        ENTRIES.check(self.entries.get(), at)?;
        self.check_time()
    }

    pub(crate) fn spend_bytes(
        &self,
        count: usize,
        at: impl FnOnce() -> Place,
    ) -> Result<(), Error> {
        self.bytes.update(|spent| spent.saturating_add(count));
        READ.check(self.bytes.get(), at)?;
        self.check_time()
    }

    #[cfg(test)]
    pub(crate) fn generous() -> Self {
        Self::until(Instant::now() + std::time::Duration::from_hours(1))
    }
}
