//! Finds the directories that are Bundles.

use std::collections::BTreeSet;

use crate::error::Stop;
use crate::glob::Glob;
use crate::tree::{self, Found, Reader};
use crate::{BundlePath, Error, Kind, Options, Place, limits};

/// Where one Bundle comes from.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Source {
    /// The directory as the GitRepo reaches it, which names the Bundle.
    path: String,
    /// The file that stands for fleet.yaml, as written in `spec.bundles`; else empty.
    pub(crate) options_file: String,
    /// The directory with links resolved.
    pub(crate) directory: String,
    is_link: bool,
}

impl Source {
    /// Fleet takes no files from a directory that is hidden or is itself a link. Such a Bundle
    /// exists only if it downloads a chart.
    pub(crate) fn contributes_files(&self) -> bool {
        !self.is_link && !tree::base_name(&self.path).starts_with('.')
    }

    pub(crate) fn place(&self) -> Place {
        Place::file(&tree::join(&self.path, &self.options_file))
    }

    /// What the Bundle's name is made from.
    pub(crate) fn identity(&self, gitrepo: &str) -> String {
        let file = self.options_file.as_str();
        let stem = file
            .rsplit_once('.')
            .filter(|(_, extension)| !extension.contains('/'));
        let stem = stem.map_or(file, |(stem, _)| stem);
        let path = tree::clean(&tree::join(&self.path, stem));
        tree::join(gitrepo, path.as_ref().unwrap_or(&self.path))
    }
}

/// The paths as the GitRepo has them.
pub(crate) fn written_paths(options: &Options) -> Vec<String> {
    match (options.bundles.as_slice(), options.paths.as_slice()) {
        ([], []) => vec![".".into()],
        ([], paths) => paths.to_vec(),
        (bundles, _) => bundles.iter().map(|bundle| bundle.base.clone()).collect(),
    }
}

pub(crate) fn sources(reader: Reader<'_>, options: &Options) -> Result<BTreeSet<Source>, Stop> {
    let mut search = Search {
        reader,
        found: BTreeSet::new(),
    };
    let mut unmatched = Vec::new();
    for (index, path) in written_paths(options).into_iter().enumerate() {
        let matched = match options.bundles.get(index) {
            Some(bundle) => search.take(bundle)?,
            None => search.scan(&path)?,
        };
        if !matched {
            unmatched.push(path);
        }
    }
    // Going on without a mistyped path would uninstall what it used to deploy.
    if !unmatched.is_empty() {
        return Err(Error::NothingToDeploy(unmatched).into());
    }
    Ok(search.found)
}

/// The name of the fleet.yaml in `directory`, if it has one.
pub(crate) fn fleet_yaml(
    reader: Reader<'_>,
    directory: &str,
) -> Result<Option<&'static str>, Stop> {
    for name in ["fleet.yaml", "fleet.yml"] {
        if reader.find(directory, name)? != Found::Missing {
            return Ok(Some(name));
        }
    }
    Ok(None)
}

struct Search<'a> {
    reader: Reader<'a>,
    found: BTreeSet<Source>,
}

impl Search<'_> {
    /// Adds one entry of `spec.bundles`, if its directory exists.
    fn take(&mut self, bundle: &BundlePath) -> Result<bool, Stop> {
        let at = || Place::file("spec.bundles");
        let path =
            tree::clean(&bundle.base).ok_or_else(|| self.reader.outside(at(), &bundle.base))?;
        let mut source = Source::default();
        for name in tree::components(&path) {
            match self.enter(&source, name, Some(at()))? {
                Some(next) => source = next,
                None => return Ok(false),
            }
        }
        source.options_file.clone_from(&bundle.options);
        self.add(source)?;
        Ok(true)
    }

    /// Searches the directories that `pattern` matches, if there are any.
    fn scan(&mut self, pattern: &str) -> Result<bool, Stop> {
        let directories = self.expand(pattern)?;
        let matched = !directories.is_empty();
        for source in directories {
            let has_fleet_yaml = fleet_yaml(self.reader, &source.directory)?.is_some();
            let has_loose_yaml = !source.is_link && self.descend(&source, 0)?;
            if has_fleet_yaml || has_loose_yaml {
                self.add(source)?;
            }
        }
        Ok(matched)
    }

    fn expand(&self, pattern: &str) -> Result<Vec<Source>, Stop> {
        let at = || Place::file("spec.paths");
        if pattern.trim_start_matches('/').is_empty() {
            return Ok(Vec::new());
        }
        // Fleet finds nothing for these. Reading them kindly would deploy what it never did.
        let mut from_wildcard = pattern
            .split('/')
            .skip_while(|name| !name.contains(['*', '?', '[', '\\']));
        if from_wildcard.any(|name| matches!(name, "" | "." | "..")) {
            let problem =
                "matches nothing; after a wildcard, leave out '.', '..' and spare slashes";
            return Err(at().invalid(format!("{pattern:?} {problem}")).into());
        }
        let cleaned = tree::clean(pattern).ok_or_else(|| self.reader.outside(at(), pattern))?;
        let mut matches = vec![Source::default()];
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
                        next.extend(self.enter(parent, &name, None)?);
                    }
                }
            }
            matches = next;
        }
        Ok(matches)
    }

    /// The directory `name` in `parent`. A link out of the tree is an
    /// error where it is `named`, and no match for a wildcard.
    fn enter(
        &self,
        parent: &Source,
        name: &str,
        named: Option<Place>,
    ) -> Result<Option<Source>, Stop> {
        let path = tree::join(&parent.path, name);
        match (self.reader.find(&parent.directory, name)?, named) {
            (Found::Directory(directory), _) => {
                let is_link = directory != tree::join(&parent.directory, name);
                Ok(Some(Source {
                    path,
                    directory,
                    is_link,
                    ..Source::default()
                }))
            }
            (Found::Outside, Some(at)) => Err(self.reader.outside(at, &path).into()),
            _ => Ok(None),
        }
    }

    /// Adds the directories below `parent` that have a fleet.yaml. Returns whether there is YAML
    /// outside all of them.
    fn descend(&mut self, parent: &Source, depth: usize) -> Result<bool, Stop> {
        limits::DEPTH.check(depth, || parent.place())?;
        let mut has_loose_yaml = false;
        for (name, kind) in self.reader.list(&parent.directory)? {
            match kind {
                Kind::File | Kind::Symlink => {
                    has_loose_yaml |= matches!(name.rsplit_once('.'), Some((_, "yaml" | "yml")));
                }
                Kind::Directory | Kind::Submodule if name == ".git" => {}
                Kind::Directory | Kind::Submodule => {
                    let Some(child) = self.enter(parent, &name, None)? else {
                        continue;
                    };
                    let has_yaml = self.descend(&child, depth + 1)?;
                    if fleet_yaml(self.reader, &child.directory)?.is_some() {
                        self.add(child)?;
                    } else {
                        has_loose_yaml |= has_yaml;
                    }
                }
            }
        }
        Ok(has_loose_yaml)
    }

    fn add(&mut self, source: Source) -> Result<(), Error> {
        let at = source.place();
        self.found.insert(source);
        limits::BUNDLES.check(self.found.len(), || at)
    }
}
