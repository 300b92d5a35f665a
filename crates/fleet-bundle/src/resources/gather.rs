//! Walks a directory or an unpacked chart, and takes the files that belong in the Bundle.

use std::collections::{BTreeMap, HashSet};

use bytes::Bytes;

use super::Files;
use super::ignore::{self, Rule};
use super::settings_files::{self, NestedValues, Use};
use crate::budget::if_fetched;
use crate::config::Config;
use crate::discover::{BundleDir, FLEET_YAML_NAMES};
use crate::helm::{self, Pin, Supply};
use crate::tree::{self, Found, Reader};
use crate::warning::quoted;
use crate::{Error, Kind, Place, lfs, limits};

/// Collects one Bundle's files.
pub(crate) struct Gatherer {
    bundle: Place,
    settings_files: HashSet<String>,
    /// The values files of nested Bundles, by their path in this Bundle, each with the fleet.yaml
    /// that lists it.
    nested_values_files: BTreeMap<String, Place>,
    /// Whether its fleet.yaml names a chart or a kustomization.
    names_renderer: bool,
    /// Its files that are LFS pointers, and where each is.
    pointers: Vec<(String, Place)>,
    fetches_dependencies: bool,
    files: Files,
    size: usize,
    pins: Vec<Pin>,
}

/// A directory's entries, with the changes that fetching dependencies would make on disk.
type Listing = BTreeMap<String, Item>;

enum Item {
    InTree(Kind),
    Added(Bytes),
    Replaced(Listing),
}

impl Gatherer {
    pub(crate) fn new(
        reader: Reader<'_>,
        bundle: &BundleDir,
        config: &Config,
    ) -> Result<Self, Error> {
        Ok(Self {
            bundle: bundle.place(),
            settings_files: settings_files::paths(reader, bundle, config)?,
            nested_values_files: BTreeMap::new(),
            names_renderer: config.scopes().any(|scope| {
                scope.settings["helm"]["chart"].is_string()
                    || scope.settings["kustomize"]["dir"].is_string()
            }),
            fetches_dependencies: config.spec["helm"]["disableDependencyUpdate"] != true,
            pointers: Vec::new(),
            files: Files::new(),
            size: 0,
            pins: Vec::new(),
        })
    }

    /// Takes what is below `root`, and puts `prefix` before the names.
    pub(crate) fn add(
        &mut self,
        reader: Reader<'_>,
        root: &str,
        prefix: &str,
        supply: &mut Supply<'_>,
    ) -> Result<(), Error> {
        let mut walk = Walk {
            gatherer: self,
            reader,
            root,
            prefix,
            rules: Vec::new(),
        };
        walk.directory("", listing_of(reader, root)?, supply)
    }

    pub(crate) fn finish(mut self, reader: Reader<'_>) -> Result<(Files, Vec<Pin>), Error> {
        let renders = self.names_renderer
            || ["Chart.yaml", "kustomization.yaml"]
                .iter()
                .any(|name| self.files.contains_key(*name));
        for (file, at) in self.nested_values_files {
            reader.budget.check_time()?;
            match settings_files::use_of(&file, &self.files) {
                Use::Named if renders => {}
                Use::Possible(template) if renders => {
                    return Err(at.invalid(format!(
                        "the values file {} would be readable in the Bundle of {}, since {} may take any file; list the values file or its directory in a .fleetignore there",
                        quoted(&file),
                        quoted(&self.bundle.path),
                        quoted(&template),
                    )));
                }
                _ => drop(self.files.remove(&file)),
            }
        }
        for (file, at) in self
            .pointers
            .into_iter()
            .filter(|(file, _)| self.files.contains_key(file))
        {
            if lfs::is_parsed(&file, renders) {
                return Err(at.invalid(lfs::PROBLEM));
            }
            reader.warn(at, lfs::PROBLEM);
        }
        Ok((self.files, self.pins))
    }

    fn keep(&mut self, name: String, content: Bytes) -> Result<(), Error> {
        self.size += name.len() + content.len();
        self.files.insert(name, content);
        limits::BUNDLE_CONTENT.check(self.size, || self.bundle.clone())?;
        limits::BUNDLE_FILES.check(self.files.len(), || self.bundle.clone())
    }
}

struct Walk<'a> {
    gatherer: &'a mut Gatherer,
    reader: Reader<'a>,
    root: &'a str,
    prefix: &'a str,
    /// From the `.fleetignore` files of the current directory and those above it.
    rules: Vec<Rule>,
}

impl Walk<'_> {
    fn directory(
        &mut self,
        relative: &str,
        mut listing: Listing,
        supply: &mut Supply<'_>,
    ) -> Result<(), Error> {
        let directory = tree::join(self.root, relative);
        limits::DEPTH.check(tree::components(relative).count(), || {
            self.reader.place(&directory)
        })?;
        let inherited_rules = self.rules.len();
        if listing.contains_key(".fleetignore")
            && let Some((file, content)) = self.reader.settings(&directory, ".fleetignore")?
        {
            self.rules
                .extend(ignore::parse(self.reader, &content, &file)?);
        }
        if self.gatherer.fetches_dependencies && listing.contains_key("Chart.yaml") {
            if_fetched(self.add_dependencies(relative, &mut listing, supply))?;
        }

        for (name, item) in listing {
            let is_directory = matches!(item, Item::InTree(Kind::Directory) | Item::Replaced(_));
            let relative = tree::join(relative, &name);
            let path = tree::join(&directory, &name);
            let is_setting =
                !self.reader.is_archive() && self.gatherer.settings_files.contains(&path);
            if name.starts_with('.') || is_setting || self.is_ignored(&name, is_directory)? {
                continue;
            }
            let taken = match item {
                Item::InTree(Kind::File) => (self.reader.read(&path, limits::BUNDLE_CONTENT))
                    .and_then(|content| self.keep(&relative, content)),
                Item::InTree(Kind::Symlink) => (self.follow(&directory, &name))
                    .and_then(|content| self.keep(&relative, content)),
                Item::Added(content) => self.keep(&relative, content),
                Item::InTree(Kind::Directory) => listing_of(self.reader, &path)
                    .and_then(|listing| self.directory(&relative, listing, supply)),
                Item::Replaced(listing) => self.directory(&relative, listing, supply),
            };
            if_fetched(taken)?;
        }
        self.rules.truncate(inherited_rules);
        Ok(())
    }

    /// Adds a file to the Bundle. A nested fleet.yaml with inline values is emptied, so that they
    /// do not leak. Fleet's agent only needs the file to exist, in order to skip that directory.
    fn keep(&mut self, relative: &str, mut content: Bytes) -> Result<(), Error> {
        if let Some((directory, name)) = relative.rsplit_once('/')
            && FLEET_YAML_NAMES.contains(&name)
            && !self.reader.is_archive()
        {
            let nested = NestedValues::read(self.reader, &content);
            if nested.are_inline {
                content.clear();
            }
            let at = self.reader.place(&tree::join(self.root, relative));
            let files = nested
                .files
                .iter()
                .take(limits::BUNDLE_FILES.max - self.gatherer.nested_values_files.len());
            let files = files.filter_map(|file| tree::clean(&tree::join(directory, file)));
            self.gatherer
                .nested_values_files
                .extend(files.map(|file| (file, at.clone())));
        }
        let name = tree::join(self.prefix, relative);
        if lfs::is_pointer(&content) {
            let at = self.reader.place(&tree::join(self.root, relative));
            self.gatherer.pointers.push((name.clone(), at));
        }
        self.gatherer.keep(name, content)
    }

    fn is_ignored(&self, name: &str, is_directory: bool) -> Result<bool, Error> {
        for rules in self.rules.chunks(32) {
            self.reader.budget.check_time()?;
            if rules.iter().any(|rule| rule.matches(name, is_directory)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn add_dependencies(
        &mut self,
        relative: &str,
        listing: &mut Listing,
        supply: &mut Supply<'_>,
    ) -> Result<(), Error> {
        let chart = &tree::join(self.root, relative);
        let Some(update) = helm::update_dependencies(self.reader, chart, supply)? else {
            return Ok(());
        };
        for mut pin in update.pins {
            pin.chart = tree::join(self.prefix, relative);
            self.gatherer.pins.push(pin);
        }
        let path = tree::join(chart, "charts");
        let mut charts = match listing.get("charts") {
            None => Listing::new(),
            Some(Item::InTree(Kind::Directory)) => listing_of(self.reader, &path)?,
            Some(_) => {
                return Err(self
                    .reader
                    .place(&path)
                    .invalid("must be a directory to hold dependencies"));
            }
        };
        charts.retain(|name, _| !update.outdated.contains(name));
        charts.extend(
            update
                .archives
                .into_iter()
                .map(|(name, archive)| (name, Item::Added(archive))),
        );
        listing.insert("charts".into(), Item::Replaced(charts));
        listing.extend(
            update
                .lock
                .map(|(name, lock)| (name.to_owned(), Item::Added(lock.into()))),
        );
        Ok(())
    }

    /// The contents of the file that a link leads to.
    fn follow(&self, directory: &str, link: &str) -> Result<Bytes, Error> {
        let path = tree::join(directory, link);
        let at = self.reader.place(&path);
        let target = self.reader.link_target(&path)?;
        let error = match self.reader.find(directory, link)? {
            // A tree on disk may have a `.git` directory, which can hold the checkout's
            // credentials.
            Found::File(file) if tree::components(&file).any(|name| name == ".git") => {
                self.reader.outside(at, &target)
            }
            Found::File(file) => return self.reader.read(&file, limits::BUNDLE_CONTENT),
            Found::Outside => self.reader.outside(at, &target),
            Found::Directory(_) => {
                at.invalid("links to a directory; link each file, or list it in .fleetignore")
            }
            Found::Missing => at.invalid(format!("links to {target:?}, which does not exist")),
        };
        Err(error)
    }
}

fn listing_of(reader: Reader<'_>, directory: &str) -> Result<Listing, Error> {
    Ok(reader
        .list(directory)?
        .into_iter()
        .map(|(name, kind)| (name, Item::InTree(kind)))
        .collect())
}
