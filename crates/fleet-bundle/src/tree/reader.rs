//! The only way that a build touches a tree. It keeps paths inside, and counts what is read.

use std::{fmt, io};

use bytes::Bytes;

use super::{Kind, Tree};
use crate::budget::Budget;
use crate::limits::{self, Limit};
use crate::warning::Warnings;
use crate::{Error, Place, lfs, yaml};

/// The memory that a directory entry takes, besides its path.
const ENTRY_BYTES: usize = 128;

#[derive(Clone, Copy)]
pub(crate) struct Reader<'a> {
    tree: &'a dyn Tree,
    /// How messages name the tree, unless it is the repository.
    archive: Option<&'a str>,
    pub(crate) budget: &'a Budget,
    pub(crate) warnings: &'a Warnings,
}

/// Where a path leads once links and `..` are resolved.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Found {
    File(String),
    Directory(String),
    Missing,
    Outside,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(tree: &'a dyn Tree, budget: &'a Budget, warnings: &'a Warnings) -> Self {
        Self {
            tree,
            archive: None,
            budget,
            warnings,
        }
    }

    /// A reader of an unpacked chart, for the same build.
    pub(crate) fn of_archive(self, tree: &'a dyn Tree, label: &'a str) -> Self {
        Self {
            tree,
            archive: Some(label),
            ..self
        }
    }

    pub(crate) fn tree(self) -> &'a dyn Tree {
        self.tree
    }

    pub(crate) fn is_archive(self) -> bool {
        self.archive.is_some()
    }

    /// Adds a warning, unless this is a downloaded chart, which the repository's owner cannot
    /// correct.
    pub(crate) fn warn(self, at: Place, problem: impl fmt::Display) {
        if !self.is_archive() {
            self.warnings.add(at, problem);
        }
    }

    /// How messages name `path`.
    pub(crate) fn name(self, path: &str) -> String {
        super::join(self.archive.unwrap_or_default(), path)
    }

    pub(crate) fn place(self, path: &str) -> Place {
        Place::file(&self.name(path))
    }

    pub(crate) fn outside(self, at: Place, target: &str) -> Error {
        let boundary = self.archive.map_or("the repository", |_| "the archive");
        Error::Outside {
            at,
            target: target.to_owned(),
            boundary,
        }
    }

    pub(crate) fn list(self, directory: &str) -> Result<Vec<(String, Kind)>, Error> {
        let entries = self
            .tree
            .list(directory)
            .map_err(self.unreadable(directory))?;
        self.budget
            .spend_entries(entries.len(), || self.place(directory))?;
        for (name, _) in &entries {
            let path = directory.len() + name.len();
            limits::PATH.check(path, || self.place(directory))?;
            self.budget
                .hold(ENTRY_BYTES + 2 * path, || self.place(directory))?;
        }
        Ok(entries)
    }

    /// Reads a file, or a link's target, by its resolved path.
    pub(crate) fn read(self, path: &str, limit: Limit) -> Result<Bytes, Error> {
        let (at, room) = (|| self.place(path), self.budget.room());
        let content = match self.tree.read(path, limit.max.min(room)) {
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
                return Err(if limit.max <= room {
                    limit.passed(at())
                } else {
                    self.budget.out_of_memory(at())
                });
            }
            content => content.map_err(self.unreadable(path))?,
        };
        limit.check(content.len(), at)?;
        self.budget.hold(content.len(), at)?;
        self.budget
            .spend_bytes(content.len(), || self.place(path))?;
        Ok(content)
    }

    /// Resolves `path` from the already resolved `directory`, following links and `..` as the
    /// kernel does. A path that leaves the tree gives `Found::Outside`.
    pub(crate) fn find(self, directory: &str, path: &str) -> Result<Found, Error> {
        let reversed = |path: &str| {
            super::components(path)
                .rev()
                .map(str::to_owned)
                .collect::<Vec<_>>()
        };
        limits::PATH.check(path.len(), || self.place(directory))?;
        self.budget.check_time()?;
        let mut current = directory.to_owned();
        let mut pending = reversed(path);
        let mut links = 0;
        while let Some(name) = pending.pop() {
            if name == ".." {
                if current.is_empty() {
                    return Ok(Found::Outside);
                }
                current.truncate(current.rfind('/').unwrap_or(0));
                continue;
            }
            let next = super::join(&current, &name);
            match self.tree.kind(&next).map_err(self.unreadable(&next))? {
                Some(Kind::Directory) => current = next,
                Some(Kind::File) if pending.is_empty() => return Ok(Found::File(next)),
                Some(Kind::File) | None => return Ok(Found::Missing),
                Some(Kind::Symlink) => {
                    links += 1;
                    limits::LINKS.check(links, || self.place(&next))?;
                    let target = self.link_target(&next)?;
                    if target.starts_with('/') {
                        return Ok(Found::Outside);
                    }
                    pending.extend(reversed(&target));
                }
            }
        }
        Ok(Found::Directory(current))
    }

    pub(crate) fn link_target(self, link: &str) -> Result<String, Error> {
        Ok(String::from_utf8_lossy(&self.read(link, limits::PATH)?).into_owned())
    }

    /// Reads a file that may be absent. Returns its name for messages, and its contents.
    pub(crate) fn settings(
        self,
        directory: &str,
        file: &str,
    ) -> Result<Option<(String, Bytes)>, Error> {
        self.settings_named_at(directory, file, self.place(directory))
    }

    /// Parses a file that may be absent. Returns its name for messages, and its first document.
    pub(crate) fn yaml(
        self,
        directory: &str,
        file: &str,
    ) -> Result<Option<(String, yaml::Node)>, Error> {
        let Some((name, content)) = self.settings(directory, file)? else {
            return Ok(None);
        };
        let node = yaml::parse(&content, &name, self.budget)?;
        Ok(Some((name, node)))
    }

    /// Parses a fleet.yaml or a values file, which must exist because it is named `at` some place.
    pub(crate) fn yaml_named_at(
        self,
        directory: &str,
        file: &str,
        at: Place,
    ) -> Result<(String, yaml::Node), Error> {
        let Some((name, content)) = self.settings_named_at(directory, file, at.clone())? else {
            return Err(at.invalid(format!("there is no file {file:?}")));
        };
        let node = yaml::parse_settings(&content, &name, self.budget, self.warnings)?;
        Ok((name, node))
    }

    fn settings_named_at(
        self,
        directory: &str,
        file: &str,
        at: Place,
    ) -> Result<Option<(String, Bytes)>, Error> {
        match self.find(directory, file)? {
            Found::File(path) => match self.read(&path, limits::SETTINGS_FILE)? {
                content if lfs::is_pointer(&content) => {
                    Err(self.place(&path).invalid(lfs::PROBLEM))
                }
                content => Ok(Some((self.name(&path), content))),
            },
            Found::Missing => Ok(None),
            Found::Directory(_) => Err(at.invalid(format!("{file:?} is a directory"))),
            Found::Outside => Err(self.outside(at, file)),
        }
    }

    fn unreadable(self, path: &str) -> impl FnOnce(io::Error) -> Error {
        move |cause| match cause.kind() {
            io::ErrorKind::WouldBlock => self.budget.miss(),
            _ => Error::Unreadable {
                at: self.place(path),
                cause,
            },
        }
    }
}
