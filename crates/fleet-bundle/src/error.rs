//! Why a build gave no Bundles.

use std::{fmt, io};

use crate::limits::Limit;

/// A file or directory, and the line in it where one applies.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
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
    #[error("{at}: over the limit of {limit}")]
    TooLarge {
        /// What was being read.
        at: Place,
        /// The limit.
        limit: Limit,
    },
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
            Self::TooLarge { .. } => "LimitExceeded",
            Self::Timeout => "BuildTimeout",
            Self::Downgrade { .. } => "DependencyDowngrade",
            Self::NameClash { .. } => "BundleNameClash",
            Self::Unreadable { .. } => "TreeUnreadable",
        }
    }
}

/// Something that only Fleet's own Job can build. It reads as the end of "a Job is needed because".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unsupported {
    /// A path reaches into a submodule.
    #[error("{0} is a Git submodule")]
    Submodule(Place),
    /// `helm.chart` names a Git repository.
    #[error("{0} takes a chart from a Git repository")]
    GitChart(Place),
    /// A chart is not a plain `.tgz`, or its URL has `//subdirectory`, `checksum` or `archive`.
    #[error("{0} takes a chart from something other than a plain .tgz archive")]
    ChartFormat(Place),
    /// Helm would have to package a directory.
    #[error("{0} has a file:// dependency to package")]
    LocalDependency(Place),
    /// fleet.yaml asks for ImageScans.
    #[error("{0} has imageScans")]
    ImageScans(Place),
    /// fleet.yaml sets a field that Fleet fills in by itself.
    #[error("{0} sets {1}")]
    InternalField(Place, &'static str),
    /// Bundle contents go to an OCI registry.
    #[error("Bundle contents are stored in an OCI registry")]
    OciStorage,
    /// A chart must be downloaded, and the credentials depend on the Bundle's path.
    #[error("{0} needs a chart, and Helm credentials are given by path")]
    CredentialsByPath(Place),
}

impl Unsupported {
    /// A fixed word for Events and metric labels.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Submodule(_) => "Submodule",
            Self::GitChart(_) => "GitChart",
            Self::ChartFormat(_) => "ChartFormat",
            Self::LocalDependency(_) => "LocalDependency",
            Self::ImageScans(_) => "ImageScans",
            Self::InternalField(..) => "InternalField",
            Self::OciStorage => "OciStorage",
            Self::CredentialsByPath(_) => "CredentialsByPath",
        }
    }
}

/// Either way that a build ends early.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Stop {
    #[error(transparent)]
    Failed(#[from] Error),
    #[error(transparent)]
    NeedsJob(#[from] Unsupported),
}
