//! Paths that give no Bundle. Pruning after one would uninstall what it used to deploy.

use std::collections::{BTreeSet, HashSet};
use std::fmt;

use crate::config::Config;
use crate::discover::{self, BundleDir, WrittenPath};
use crate::tree::Reader;
use crate::warning::{Warnings, quoted};
use crate::{Error, Options, Place};

/// A path that matches nothing or gives no files. It displays as the cause and the remedy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EmptyPath {
    path: String,
    cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Cause {
    Written {
        field: &'static str,
        is_glob: bool,
        problem: &'static str,
    },
    /// A search met a symbolic link. A directory in its place would give these Bundles.
    Link(BTreeSet<String>),
}

impl EmptyPath {
    /// A fixed word for conditions, Events and metric labels.
    pub const REASON: &str = "NothingToDeploy";

    /// Whether this path must be reported and must stop pruning. `prunable` names the stored
    /// Bundles that this build did not produce.
    ///
    /// A plain path is always an error. A glob is one only if there are such Bundles, and a
    /// symbolic link only if one of them could have come from the link's path.
    pub fn is_error(&self, prunable: impl IntoIterator<Item = impl AsRef<str>>) -> bool {
        let mut prunable = prunable.into_iter();
        match &self.cause {
            Cause::Written { is_glob, .. } => !is_glob || prunable.next().is_some(),
            Cause::Link(names) => prunable.any(|name| names.contains(name.as_ref())),
        }
    }

    pub(crate) fn written(written: &WrittenPath) -> Self {
        Self {
            path: written.path.clone(),
            cause: Cause::Written {
                field: written.field,
                is_glob: written.is_glob,
                problem: written.problem,
            },
        }
    }
}

impl fmt::Display for EmptyPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = quoted(&self.path);
        match self.cause {
            Cause::Written { field, problem, .. } => {
                write!(
                    f,
                    "the path {path} {problem}; correct it, or take it out of {field}"
                )
            }
            Cause::Link(_) => write!(f, "the path {path} {LINK_PROBLEM}"),
        }
    }
}

const LINK_PROBLEM: &str =
    "is a symbolic link, which gives no files; make it a directory, or remove it";

/// The empty paths for `links` that may have replaced a Bundle's directory. A link to a directory
/// in `built` is left out, since that directory is deployed under its real name.
pub(crate) fn of_links(
    reader: Reader<'_>,
    options: &Options,
    links: &BTreeSet<String>,
    built: &HashSet<&str>,
) -> Result<Vec<EmptyPath>, Error> {
    // Nothing behind a link is deployed, so nothing there may fail the build or use up its limits.
    let (budget, unreported) = (reader.budget.beside(), Warnings::default());
    let probe = Reader::new(reader.tree(), &budget, &unreported);
    let mut empty_paths = Vec::new();
    for link in links {
        let _scope = budget.scope();
        let mut directories = discover::behind_link(probe, link);
        directories.retain(|found| !built.contains(found.directory.as_str()));
        let names = directories.iter().map(|found| name(probe, options, found));
        let names: BTreeSet<_> = names.collect();
        if directories.iter().any(|found| found.is_declared) {
            reader.warn(Place::file(link), format!("this {LINK_PROBLEM}"));
        }
        budget.check_time()?;
        if !names.is_empty() {
            empty_paths.push(EmptyPath {
                path: link.clone(),
                cause: Cause::Link(names),
            });
        }
    }
    if budget.has_missed() {
        return Err(reader.budget.miss());
    }
    Ok(empty_paths)
}

fn name(probe: Reader<'_>, options: &Options, found: &BundleDir) -> String {
    let config: Option<Result<_, Error>> = found.is_declared.then(|| Config::read(probe, found));
    let own = config.and_then(|config| config.ok()?.name);
    own.unwrap_or_else(|| found.default_name(&options.name))
}
