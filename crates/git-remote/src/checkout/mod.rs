//! A commit's files, with its submodules', fetched only as far as they are read.

mod fetch;
#[cfg(any(test, feature = "fuzz"))]
pub(crate) mod fuzz;
mod repository;
mod scope;
mod store;
mod submodule;
#[cfg(test)]
mod tests;
mod tree;
mod unpack;

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use build_pool::Ticket;
use gix_hash::{ObjectId, oid};
use gix_object::Kind;
use gix_object::tree::EntryKind;
use parking_lot::Mutex;

use self::repository::Repository;
use self::scope::Scope;
pub(crate) use self::tree::Trees;
use self::tree::{MAX_TREE_BYTES, Tree};
use crate::error::quote;
use crate::protocol::Filter;
use crate::{Address, Client, Error, Remote};

const MAX_SUBMODULES: usize = 200;

/// What a commit has at a path. A submodule is a directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Node {
    /// A file.
    File,
    /// A symbolic link.
    Symlink,
    /// A directory.
    Directory,
}

/// Says what is wrong with a submodule's address, if anything.
pub type SubmoduleRule = Box<dyn Fn(&Address) -> Option<String> + Send + Sync>;

/// One commit. A path is relative, joined with `/`, and empty for the root.
///
/// Reading blocks on the disk, never on the network. It fails with [`ErrorKind::WouldBlock`] for
/// what has yet to be fetched: read on as far as possible, call [`Self::fetch_missing`], and read
/// again. Objects are found by their hash, so what is read is exactly the commit's.
pub struct Checkout {
    client: Client,
    ticket: Ticket,
    /// Decides which submodule addresses are allowed. If it is `None`, submodules are empty
    /// directories.
    rule: Option<SubmoduleRule>,
    scope: Scope,
    root: Arc<Repository>,
    /// The submodules that have been entered, by path.
    submodules: Mutex<BTreeMap<String, Arc<Repository>>>,
}

/// An entry, and the repository that has it.
struct Place {
    module: Arc<Repository>,
    /// Where the module's root is in the checkout, with a closing slash unless it is the root.
    prefix: String,
    kind: EntryKind,
    id: ObjectId,
}

impl Checkout {
    /// Fetches nothing yet. `revision` is a hash in lowercase hex, or the start of one.
    pub fn new(client: Client, ticket: Ticket, remote: Remote, revision: &str) -> Self {
        let root = Repository::new(&client, &ticket, remote, revision.to_owned());
        Self {
            client,
            ticket,
            rule: None,
            scope: Scope::default(),
            root: Arc::new(root),
            submodules: Mutex::default(),
        }
    }

    /// Reads submodules too, instead of showing them as empty directories. Reading one that `rule`
    /// objects to fails with [`ErrorKind::PermissionDenied`].
    #[must_use]
    pub fn with_submodules(self, rule: SubmoduleRule) -> Self {
        Self {
            rule: Some(rule),
            ..self
        }
    }

    /// Names the directories that will be searched recursively, so that each is fetched in one
    /// request instead of one per level. A path component with a wildcard matches any name.
    #[must_use]
    pub fn with_searched<'a>(self, directories: impl IntoIterator<Item = &'a str>) -> Self {
        Self {
            scope: Scope::new(directories),
            ..self
        }
    }

    /// Fetches what reads have missed, with one or two requests to each repository if it allows
    /// that. Returns whether there was anything.
    pub async fn fetch_missing(&self) -> Result<bool, Error> {
        let (client, ticket) = (&self.client, &self.ticket);
        let mut any = self.root.fetch_missing(client, ticket).await?;
        let submodules = self.submodules.lock().clone();
        for (path, module) in submodules {
            let fetched = module.fetch_missing(client, ticket).await;
            any |= fetched.map_err(|cause| Error::Submodule {
                path: quote(&path),
                cause: Box::new(cause),
            })?;
        }
        Ok(any)
    }

    /// Fetches the raw commit or annotated tag `id`, which must be this checkout's revision.
    pub(crate) async fn object(&self, id: &oid) -> Result<(Kind, Vec<u8>), Error> {
        loop {
            let stored = self.root.root(Filter::Trees);
            match stored.and_then(|_| self.root.store.read(id, store::MAX_COMMIT_BYTES)) {
                Ok(Some(object)) => return Ok(object),
                Ok(None) => return Err(Error::cache("the commit was lost from it")),
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.fetch_missing().await?,
                Err(error) => return Err(Error::InvalidCommit(error.to_string())),
            };
        }
    }

    /// What is at `path`, if anything.
    pub fn node(&self, path: &str) -> io::Result<Option<Node>> {
        Ok(self.find(path)?.map(|place| node(place.kind)))
    }

    /// A directory's entries, sorted by name.
    pub fn list(&self, directory: &str) -> io::Result<Vec<(String, Node)>> {
        let place = self.find(directory)?.ok_or(ErrorKind::NotFound)?;
        let Some(place) = self.enter(place, directory)? else {
            return Ok(Vec::new());
        };
        let tree = self.tree(&place, self.scope.to_list(directory))?;
        let mut listing = Vec::new();
        for entry in tree.entries() {
            let name = tree::name(&entry);
            if matches!(&*name, "" | "." | "..")
                || name.eq_ignore_ascii_case(".git")
                || name.contains('/')
            {
                let cause = format!("it has the forbidden name {:?}", quote(&name));
                return Err(io::Error::other(cause));
            }
            listing.push((name.into_owned(), node(entry.mode.kind())));
        }
        Ok(listing)
    }

    /// A file's content or a link's target. Over `limit` it fails with [`ErrorKind::FileTooLarge`].
    pub fn read(&self, path: &str, limit: usize) -> io::Result<Vec<u8>> {
        let place = self.find(path)?.ok_or(ErrorKind::NotFound)?;
        place
            .module
            .read(&place.id, Kind::Blob, limit, Filter::Blobs)
    }

    fn find(&self, path: &str) -> io::Result<Option<Place>> {
        let (mut place, mut reached) = (self.root_of(&self.root, String::new())?, 0);
        for name in path.split('/').filter(|name| !name.is_empty()) {
            let parent = path[..reached].trim_end_matches('/');
            let Some(directory) = self.enter(place, parent)? else {
                return Ok(None);
            };
            let tree = self.tree(&directory, self.scope.to_pass(parent))?;
            let Some(entry) = tree.find(name) else {
                return Ok(None);
            };
            place = Place {
                kind: entry.mode.kind(),
                id: entry.oid.to_owned(),
                ..directory
            };
            reached += name.len() + 1;
        }
        Ok(Some(place))
    }

    /// The tree of the directory or the submodule at `path`, if it has one.
    fn enter(&self, place: Place, path: &str) -> io::Result<Option<Place>> {
        match place.kind {
            EntryKind::Tree => Ok(Some(place)),
            EntryKind::Commit => self
                .submodule(&place, path)?
                .map(|module| self.root_of(&module, format!("{path}/")))
                .transpose(),
            _ => Ok(None),
        }
    }

    fn submodule(&self, link: &Place, path: &str) -> io::Result<Option<Arc<Repository>>> {
        let Some(rule) = &self.rule else {
            return Ok(None);
        };
        if let Some(known) = self.submodules.lock().get(path) {
            return Ok(Some(Arc::clone(known)));
        }
        let file = format!("{}.gitmodules", link.prefix);
        let url = match self.read(&file, submodule::MAX_GITMODULES_BYTES) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) if error.kind() == ErrorKind::FileTooLarge => {
                return Err(io::Error::other(".gitmodules is over the limit of 256 KiB"));
            }
            text => submodule::url_of(&text?, &path[link.prefix.len()..])?,
        };
        let Some(url) = url else { return Ok(None) };

        let invalid = |error| io::Error::other(format!("the submodule's URL: {error}"));
        let address = submodule::address(&link.module.remote.address, &url).map_err(invalid)?;
        if let Some(objection) = rule(&address) {
            return Err(io::Error::new(ErrorKind::PermissionDenied, objection));
        }
        let remote = submodule::remote(&self.root.remote, &address).map_err(invalid)?;
        let module = Arc::new(Repository::new(
            &self.client,
            &self.ticket,
            remote,
            link.id.to_string(),
        ));
        let mut submodules = self.submodules.lock();
        if submodules.len() >= MAX_SUBMODULES {
            let cause = format!("over the limit of {MAX_SUBMODULES} submodules; narrow the paths");
            return Err(io::Error::other(cause));
        }
        submodules.insert(path.to_owned(), Arc::clone(&module));
        Ok(Some(module))
    }

    fn tree(&self, Place { module, id, .. }: &Place, filter: Filter) -> io::Result<Arc<Tree>> {
        let (repository, trees) = (module, self.client.trees());
        let key = (repository.id, *id);
        if let Some(tree) = trees.0.lock().get(&key) {
            return Ok(Arc::clone(tree));
        }
        let tree = match repository.read(id, Kind::Tree, MAX_TREE_BYTES, filter) {
            Err(error) if error.kind() == ErrorKind::FileTooLarge => {
                let cause =
                    "a directory's list of entries is over the limit of 4 MiB; narrow the paths";
                return Err(io::Error::other(cause));
            }
            bytes => Arc::new(Tree::parse(bytes?, id.kind())?),
        };
        trees.0.lock().insert(key, Arc::clone(&tree));
        Ok(tree)
    }

    fn root_of(&self, module: &Arc<Repository>, prefix: String) -> io::Result<Place> {
        Ok(Place {
            id: module.root(self.scope.to_pass(&prefix))?,
            module: Arc::clone(module),
            prefix,
            kind: EntryKind::Tree,
        })
    }
}

fn node(kind: EntryKind) -> Node {
    match kind {
        EntryKind::Blob | EntryKind::BlobExecutable => Node::File,
        EntryKind::Link => Node::Symlink,
        EntryKind::Tree | EntryKind::Commit => Node::Directory,
    }
}
