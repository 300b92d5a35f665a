//! Why a build gave no Bundles.

use std::{fmt, io};

use serde::{Deserialize, Serialize};

use crate::limits::Limit;

/// A file or directory, and the line in it where one applies.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Place {
    /// Relative to the tree's root.
    pub path: String,
    /// Counted from 1.
    pub line: Option<usize>,
}

impl Place {
    pub(crate) fn file(path: &str) -> Self {
        let path = if path.is_empty() { "." } else { path };
        Self {
            path: path.to_owned(),
            line: None,
        }
    }

    pub(crate) fn line(path: &str, line: usize) -> Self {
        Self {
            line: Some(line),
            ..Self::file(path)
        }
    }

    pub(crate) fn invalid(self, problem: impl fmt::Display) -> Error {
        Error::Invalid {
            at: self,
            problem: problem.to_string(),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.path)?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

/// A failed build. No message quotes a Helm value or a URL's password.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file is malformed, or names something that does not exist.
    #[error("{at}: {problem}")]
    Invalid {
        /// The file.
        at: Place,
        /// What is wrong with it.
        problem: String,
    },
    /// A symbolic link, a `..` or an archive entry leads out of its tree.
    #[error("{at}: {target:?} leads outside {boundary}")]
    Outside {
        /// What refers to it.
        at: Place,
        /// The path as written.
        target: String,
        /// What it must stay in.
        boundary: &'static str,
    },
    /// One of the [`limits`](crate::limits) was passed.
    #[error("{at}: over the limit of {limit}; {}", limit.remedy)]
    TooLarge {
        /// What was being read.
        at: Place,
        /// The limit.
        limit: Limit,
    },
    /// The [`Bounds`](crate::Bounds) allow too little memory. More may help.
    #[error(
        "{at}: needs more than the {} MiB of memory that a build may take; split the Bundle, or \
         leave files out with .fleetignore",
        limit >> 20
    )]
    OutOfMemory {
        /// What was being read.
        at: Place,
        /// The bound, in bytes.
        limit: usize,
    },
    /// The tree has yet to fetch files that the build asked it for.
    #[error("the files have not been fetched")]
    NotFetched,
    /// A downloaded chart is cut short, or is something else such as an error page. That may pass.
    #[error("{0}: the download is not a whole archive")]
    DamagedChart(Place),
    /// The deadline passed.
    #[error("building the Bundles took too long; split the GitRepo into several")]
    Timeout,
    /// A lock file pins an older version of a dependency than the stored Bundle has.
    #[error(
        "{at}: the dependency {name:?} is pinned to {pinned}, but {deployed} is deployed; run `helm \
         dependency update` and commit the lock file, or to go back, write `version: {pinned}` for \
         it in the chart's dependencies"
    )]
    Downgrade {
        /// The entry in the lock file.
        at: Place,
        /// The dependency.
        name: String,
        /// The lock file's version.
        pinned: String,
        /// The stored Bundle's version.
        deployed: String,
    },
    /// Two Bundles would have the same name.
    #[error("{first} and {second} both make a Bundle named {name}; set `name` in one fleet.yaml")]
    NameClash {
        /// That name.
        name: String,
        /// Where the first comes from.
        first: Place,
        /// Where the second comes from.
        second: Place,
    },
    /// A Bundle could not be put aside.
    #[error("cannot use the cache directory: {0}")]
    NotKept(io::Error),
    /// The tree failed.
    #[error("{at}: cannot be read: {cause}")]
    Unreadable {
        /// What was being read.
        at: Place,
        /// The tree's error.
        cause: io::Error,
    },
}

impl Error {
    /// A fixed word for conditions, Events and metric labels.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Invalid { .. } => "InvalidBundle",
            Self::Outside { .. } => "PathOutsideTree",
            Self::TooLarge { .. } | Self::OutOfMemory { .. } => "LimitExceeded",
            Self::NotKept(_) => "CacheUnusable",
            Self::DamagedChart(_) => "ChartUnavailable",
            Self::Timeout => "BuildTimeout",
            Self::Downgrade { .. } => "DependencyDowngrade",
            Self::NameClash { .. } => "BundleNameClash",
            Self::Unreadable { cause, .. } if cause.kind() == io::ErrorKind::PermissionDenied => {
                "PolicyViolation"
            }
            Self::Unreadable { .. } | Self::NotFetched => "TreeUnreadable",
        }
    }
}
