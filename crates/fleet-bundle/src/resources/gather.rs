//! Walks a directory or an unpacked chart, and takes the files that belong in the Bundle.

use std::collections::{BTreeMap, HashSet};

use bytes::Bytes;

use super::Files;
use super::ignore::{self, Rule};
use crate::config::Config;
use crate::discover::Source;
use crate::error::Stop;
use crate::helm::{self, Supply};
use crate::tree::{self, Found, Reader};
use crate::{Error, Kind, Place, Unsupported, limits};

/// Collects one Bundle's files.
pub(crate) struct Gatherer<'a> {
    bundle: Place,
    /// Files that became settings, by their paths as written.
    settings_files: HashSet<&'a str>,
    fetches_dependencies: bool,
    files: Files,
    size: usize,
}

/// A directory's entries, with the changes that fetching dependencies would make on disk.
type Listing = BTreeMap<String, Item>;

enum Item {
    Stored(Kind),
    Added(Bytes),
    Replaced(Listing),
}

impl<'a> Gatherer<'a> {
    pub(crate) fn new(source: &'a Source, config: &'a Config) -> Self {
        let values_files = config.helm_blocks().flat_map(|block| block.values_files());
        let values_files = values_files.flat_map(|file| [file, tree::base_name(file)]);
        Self {
            bundle: source.place(),
            settings_files: values_files
                .chain(["fleet.yaml", &source.options_file])
                .collect(),
            fetches_dependencies: config.spec["helm"]["disableDependencyUpdate"] != true,
            files: Files::new(),
            size: 0,
        }
    }

    /// Takes what is below `root`, and puts `prefix` before the names.
    pub(crate) fn add(
        &mut self,
        reader: Reader<'_>,
        root: &str,
        prefix: &str,
        supply: &mut Supply<'_>,
    ) -> Result<(), Stop> {
        let mut walk = Walk {
            gatherer: self,
            reader,
            root,
            prefix,
            rules: Vec::new(),
        };
        walk.directory("", stored(reader, root)?, supply)
    }

    pub(crate) fn into_files(self) -> Files {
        self.files
    }

    fn keep(&mut self, name: String, content: Bytes) -> Result<(), Error> {
        self.size += name.len() + content.len();
        self.files.insert(name, content);
        limits::BUNDLE_CONTENT.check(self.size, || self.bundle.clone())?;
        limits::BUNDLE_FILES.check(self.files.len(), || self.bundle.clone())
    }
}

struct Walk<'a, 'b> {
    gatherer: &'a mut Gatherer<'b>,
    reader: Reader<'a>,
    root: &'a str,
    prefix: &'a str,
    /// From the `.fleetignore` files of the current directory and those above it.
    rules: Vec<Rule>,
}

impl Walk<'_, '_> {
    fn directory(
        &mut self,
        relative: &str,
        mut listing: Listing,
        supply: &mut Supply<'_>,
    ) -> Result<(), Stop> {
        let directory = tree::join(self.root, relative);
        limits::DEPTH.check(tree::components(relative).count(), || {
            self.reader.place(&directory)
        })?;
        let inherited_rules = self.rules.len();
        if listing.contains_key(".fleetignore")
            && let Some((file, content)) = self.reader.settings(&directory, ".fleetignore")?
        {
            self.rules.extend(ignore::parse(&content, &file)?);
        }
        if self.gatherer.fetches_dependencies && listing.contains_key("Chart.yaml") {
            self.add_dependencies(&directory, &mut listing, supply)?;
        }

        for (name, item) in listing {
            let is_directory = matches!(
                item,
                Item::Stored(Kind::Directory | Kind::Submodule) | Item::Replaced(_)
            );
            let relative = tree::join(relative, &name);
            let is_setting =
                !is_directory && self.gatherer.settings_files.contains(relative.as_str());
            if name.starts_with('.') || is_setting || self.is_ignored(&name, is_directory)? {
                continue;
            }
            let path = tree::join(&directory, &name);
            let name_in_bundle = tree::join(self.prefix, &relative);
            match item {
                Item::Stored(Kind::File) => {
                    self.gatherer.keep(
                        name_in_bundle,
                        self.reader.read(&path, limits::BUNDLE_CONTENT)?,
                    )?;
                }
                Item::Stored(Kind::Symlink) => self
                    .gatherer
                    .keep(name_in_bundle, self.follow(&directory, &name)?)?,
                Item::Added(content) => self.gatherer.keep(name_in_bundle, content)?,
                Item::Stored(Kind::Directory) => {
                    self.directory(&relative, stored(self.reader, &path)?, supply)?;
                }
                Item::Replaced(listing) => self.directory(&relative, listing, supply)?,
                Item::Stored(Kind::Submodule) => {
                    return Err(Unsupported::Submodule(self.reader.place(&path)).into());
                }
            }
        }
        self.rules.truncate(inherited_rules);
        Ok(())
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
        &self,
        chart: &str,
        listing: &mut Listing,
        supply: &mut Supply<'_>,
    ) -> Result<(), Stop> {
        let Some(update) = helm::update_dependencies(self.reader, chart, supply)? else {
            return Ok(());
        };
        let path = tree::join(chart, "charts");
        let mut charts = match listing.get("charts") {
            None => Listing::new(),
            Some(Item::Stored(Kind::Directory)) => stored(self.reader, &path)?,
            Some(_) => {
                return Err(self
                    .reader
                    .place(&path)
                    .invalid("must be a directory to hold dependencies")
                    .into());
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
    fn follow(&self, directory: &str, link: &str) -> Result<Bytes, Stop> {
        let path = tree::join(directory, link);
        let at = self.reader.place(&path);
        let is_inside = |file: &str| {
            self.root.is_empty()
                || file
                    .strip_prefix(self.root)
                    .is_some_and(|rest| rest.starts_with('/'))
        };
        let target = self.reader.link_target(&path)?;
        let error = match self.reader.find(directory, link)? {
            Found::File(file) if is_inside(&file) => {
                return Ok(self.reader.read(&file, limits::BUNDLE_CONTENT)?);
            }
            Found::File(_) => Error::Outside {
                at,
                target,
                boundary: "the Bundle's directory",
            },
            Found::Outside => self.reader.outside(at, &target),
            Found::Directory(_) => {
                at.invalid("links to a directory; link each file, or list it in .fleetignore")
            }
            Found::Missing => at.invalid(format!("links to {target:?}, which does not exist")),
        };
        Err(error.into())
    }
}

fn stored(reader: Reader<'_>, directory: &str) -> Result<Listing, Error> {
    Ok(reader
        .list(directory)?
        .into_iter()
        .map(|(name, kind)| (name, Item::Stored(kind)))
        .collect())
}
