//! Finds the directories that are Bundles.

use std::collections::{BTreeMap, BTreeSet};

use crate::budget::if_fetched;
use crate::glob::Glob;
use crate::tree::{self, Found, Reader};
use crate::{BundlePath, Error, Kind, Options, Place, limits, names};

/// The first that exists is read.
pub(crate) const FLEET_YAML_NAMES: [&str; 2] = ["fleet.yaml", "fleet.yml"];

const NO_FILES: &str = "gives no files to deploy";
const WILDCARDS: [char; 3] = ['*', '?', '['];

/// Where one Bundle comes from.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct BundleDir {
    /// The directory's path before links are resolved. The Bundle's name comes from it.
    path: String,
    /// The file to read instead of fleet.yaml, as written in `spec.bundles`, or empty.
    pub(crate) options_file: String,
    /// The directory with links resolved.
    pub(crate) directory: String,
    /// It has a fleet.yaml or is listed in `spec.bundles`, so it is meant to be a Bundle.
    pub(crate) is_declared: bool,
    pub(crate) is_link: bool,
}

impl BundleDir {
    /// Fleet takes no files from a directory that is hidden or is itself a link. Such a Bundle
    /// exists only if it downloads a chart.
    pub(crate) fn contributes_files(&self) -> bool {
        !self.is_link && !tree::base_name(&self.path).starts_with('.')
    }

    /// Why it would give no Bundle, as the end of a sentence about its path.
    pub(crate) fn why_empty(&self) -> &'static str {
        if self.is_link {
            "gives no files, since it is a symbolic link"
        } else if self.contributes_files() {
            NO_FILES
        } else {
            "gives no files, since it is a hidden directory"
        }
    }

    pub(crate) fn place(&self) -> Place {
        Place::file(&tree::join(&self.path, &self.options_file))
    }

    /// The first of `patterns` that is its path, or else the first that matches it as a glob.
    pub(crate) fn best_match<'a>(&self, patterns: &'a [String]) -> Option<&'a String> {
        fn names(path: &str) -> Vec<&str> {
            tree::components(path).collect()
        }
        let own = names(&self.path);
        let matches = |pattern: &&String| {
            let globs = names(pattern);
            let fits = |(glob, name): (&&str, &&str)| {
                Glob::parse(glob).is_ok_and(|glob| glob.matches(name))
            };
            // To Fleet the root is named `.`, which `*` matches.
            (globs.len() == own.len() && globs.iter().zip(&own).all(fits))
                || (own.is_empty() && globs == ["*"])
        };
        let exact = patterns.iter().find(|pattern| names(pattern) == own);
        exact.or_else(|| patterns.iter().find(matches))
    }

    /// The Bundle's name, unless fleet.yaml gives one.
    pub(crate) fn default_name(&self, gitrepo: &str) -> String {
        let file = self.options_file.as_str();
        let stem = file
            .rsplit_once('.')
            .filter(|(_, extension)| !extension.contains('/'));
        let stem = stem.map_or(file, |(stem, _)| stem);
        let path = tree::clean(&tree::join(&self.path, stem));
        names::release(&tree::join(gitrepo, path.as_ref().unwrap_or(&self.path)))
    }
}

/// One of the GitRepo's paths.
pub(crate) struct WrittenPath {
    pub(crate) path: String,
    pub(crate) field: &'static str,
    pub(crate) is_glob: bool,
    /// The problem to report if the path gives no Bundle.
    pub(crate) problem: &'static str,
}

#[derive(Default)]
pub(crate) struct Discovery {
    pub(crate) paths: Vec<WrittenPath>,
    /// The Bundles' directories, each with the indexes of the `paths` that lead to it.
    pub(crate) directories: BTreeMap<BundleDir, BTreeSet<usize>>,
    /// The symbolic links that a search met and did not follow.
    pub(crate) links: BTreeSet<String>,
}

pub(crate) fn search(reader: Reader<'_>, options: &Options) -> Result<Discovery, Error> {
    let (mut search, listings) = (Search::new(reader), reader.budget.scope());
    match (options.bundles.as_slice(), options.paths.as_slice()) {
        ([], []) => search.scan(".")?,
        ([], paths) => paths.iter().try_for_each(|path| search.scan(path))?,
        (bundles, paths) => {
            if !paths.is_empty() {
                reader.warn(
                    Place::file("spec.paths"),
                    "this is ignored, since spec.bundles is set; keep one",
                );
            }
            bundles.iter().try_for_each(|bundle| search.take(bundle))?;
        }
    }
    drop(listings);
    let Discovery {
        directories, links, ..
    } = &search.found;
    let paths = directories
        .keys()
        .map(|found| &found.directory)
        .chain(links);
    let size = paths.map(|path| 2 * path.len() + 256).sum();
    reader.budget.hold(size, || Place::file("spec.paths"))?;
    Ok(search.found)
}

/// The Bundles that a search would find if `link` were a directory. Errors behind the link are
/// ignored, so the list may be incomplete.
pub(crate) fn behind_link(reader: Reader<'_>, link: &str) -> Vec<BundleDir> {
    let mut start = BundleDir {
        path: link.to_owned(),
        directory: link.to_owned(),
        ..BundleDir::default()
    };
    let mut search = Search::new(reader);
    match reader.find(tree::ROOT, link) {
        Ok(Found::File(_)) => return Vec::new(),
        Ok(Found::Directory(directory)) => {
            start.directory = directory;
            start.is_declared = matches!(fleet_yaml(reader, &start.directory), Ok(Some(_)));
            search.descend(&start, 0).ok();
        }
        Ok(Found::Missing | Found::Outside) | Err(_) => {}
    }
    search
        .found
        .directories
        .into_keys()
        .chain([start])
        .collect()
}

/// The name of the fleet.yaml in `directory`, if it has one.
pub(crate) fn fleet_yaml(
    reader: Reader<'_>,
    directory: &str,
) -> Result<Option<&'static str>, Error> {
    for name in FLEET_YAML_NAMES {
        if reader.find(directory, name)? != Found::Missing {
            return Ok(Some(name));
        }
    }
    Ok(None)
}

struct Search<'a> {
    reader: Reader<'a>,
    found: Discovery,
}

impl<'a> Search<'a> {
    fn new(reader: Reader<'a>) -> Self {
        Self {
            reader,
            found: Discovery::default(),
        }
    }

    /// Adds one entry of `spec.bundles`.
    fn take(&mut self, bundle: &BundlePath) -> Result<(), Error> {
        let at = || Place::file("spec.bundles");
        let path =
            tree::clean(&bundle.base).ok_or_else(|| self.reader.outside(at(), &bundle.base))?;
        let mut reached = Some(BundleDir::default());
        for name in tree::components(&path) {
            let Some(parent) = &reached else { break };
            reached = self.enter(parent, name, Some(at()))?;
        }
        self.begin_path(&bundle.base, "spec.bundles", false, reached.as_slice());
        if let Some(mut directory) = reached {
            directory.options_file.clone_from(&bundle.options);
            directory.is_declared = true;
            self.add(directory)?;
        }
        Ok(())
    }

    /// Searches the directories that one entry of `spec.paths` matches.
    fn scan(&mut self, pattern: &str) -> Result<(), Error> {
        let is_glob = pattern.contains(WILDCARDS);
        let directories = self.expand(pattern)?;
        self.begin_path(pattern, "spec.paths", is_glob, &directories);
        for mut start in directories {
            if start.is_link && is_glob {
                self.note_link(start.path.clone());
            }
            start.is_declared = fleet_yaml(self.reader, &start.directory)?.is_some();
            let has_loose_yaml = !start.is_link && self.descend(&start, 0)?;
            if start.is_declared || has_loose_yaml {
                self.add(start)?;
            }
        }
        Ok(())
    }

    /// Records one of the GitRepo's paths. The directories that are added next belong to it.
    fn begin_path(
        &mut self,
        path: &str,
        field: &'static str,
        is_glob: bool,
        matches: &[BundleDir],
    ) {
        let problem = match matches {
            [] => "matches no directory",
            [only] if !is_glob => only.why_empty(),
            _ => NO_FILES,
        };
        self.found.paths.push(WrittenPath {
            path: path.to_owned(),
            field,
            is_glob,
            problem,
        });
    }

    fn note_link(&mut self, path: String) {
        if self.found.links.len() < limits::BUNDLES.max {
            self.found.links.insert(path);
        }
    }

    fn expand(&mut self, pattern: &str) -> Result<Vec<BundleDir>, Error> {
        let at = || Place::file("spec.paths");
        if pattern.trim_start_matches('/').is_empty() {
            return Ok(Vec::new());
        }
        // Fleet matches nothing for such a pattern. Normalising it would deploy directories that
        // Fleet never deployed.
        let mut from_wildcard = pattern
            .split('/')
            .skip_while(|name| !name.contains(['*', '?', '[', '\\']));
        if from_wildcard.any(|name| matches!(name, "" | "." | "..")) {
            let problem =
                "matches nothing; after a wildcard, leave out '.', '..' and spare slashes";
            return Err(at().invalid(format!("{pattern:?} {problem}")));
        }
        let cleaned = tree::clean(pattern).ok_or_else(|| self.reader.outside(at(), pattern))?;
        let mut matches = vec![BundleDir::default()];
        for component in tree::components(&cleaned) {
            let glob = Glob::parse(component)
                .map_err(|problem| at().invalid(format!("{pattern:?} {problem}")))?;
            let mut next = Vec::new();
            for parent in &matches {
                if let Some(name) = glob.literal() {
                    next.extend(self.enter(parent, &name, Some(at()))?);
                    continue;
                }
                for (name, kind) in self.reader.list(&parent.directory)? {
                    self.reader.budget.check_time()?;
                    if kind != Kind::File && name != ".git" && glob.matches(&name) {
                        let entered = self.enter(parent, &name, None)?;
                        if entered.is_none() {
                            self.note_link(tree::join(&parent.path, &name));
                        }
                        next.extend(entered);
                    }
                }
            }
            matches = next;
        }
        Ok(matches)
    }

    /// The directory `name` in `parent`, if there is one. A link that leaves the tree is an error
    /// if the GitRepo names it at `named`, and is skipped if only a wildcard or a search reached
    /// it.
    fn enter(
        &self,
        parent: &BundleDir,
        name: &str,
        named: Option<Place>,
    ) -> Result<Option<BundleDir>, Error> {
        let path = tree::join(&parent.path, name);
        match (self.reader.find(&parent.directory, name)?, named) {
            (Found::Directory(directory), _) => {
                let is_link = directory != tree::join(&parent.directory, name);
                Ok(Some(BundleDir {
                    path,
                    directory,
                    is_link,
                    ..BundleDir::default()
                }))
            }
            (Found::Outside, Some(at)) => Err(self.reader.outside(at, &path)),
            _ => Ok(None),
        }
    }

    /// Adds the directories below `parent` that have a fleet.yaml. Returns whether there is YAML
    /// outside all of them.
    fn descend(&mut self, parent: &BundleDir, depth: usize) -> Result<bool, Error> {
        limits::DEPTH.check(depth, || parent.place())?;
        let mut has_loose_yaml = false;
        for (name, kind) in self.reader.list(&parent.directory)? {
            match kind {
                Kind::File | Kind::Symlink => {
                    has_loose_yaml |= matches!(name.rsplit_once('.'), Some((_, "yaml" | "yml")));
                    if kind == Kind::Symlink {
                        self.note_link(tree::join(&parent.path, &name));
                    }
                }
                Kind::Directory if name == ".git" => {}
                Kind::Directory => {
                    let Some(mut child) = self.enter(parent, &name, None)? else {
                        continue;
                    };
                    let Some(has_yaml) = if_fetched(self.descend(&child, depth + 1))? else {
                        continue;
                    };
                    child.is_declared = fleet_yaml(self.reader, &child.directory)?.is_some();
                    if child.is_declared {
                        self.add(child)?;
                    } else {
                        has_loose_yaml |= has_yaml;
                    }
                }
            }
        }
        Ok(has_loose_yaml)
    }

    fn add(&mut self, directory: BundleDir) -> Result<(), Error> {
        let (at, found) = (directory.place(), &mut self.found);
        let path = found.paths.len().checked_sub(1);
        found.directories.entry(directory).or_default().extend(path);
        limits::BUNDLES.check(found.directories.len(), || at)
    }
}
