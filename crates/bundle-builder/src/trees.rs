//! What was fetched or downloaded, as `fleet-bundle` reads it.

use std::io;
use std::sync::Arc;

use build_pool::Scratch;
use bytes::Bytes;
use fleet_bundle::{Kind, Tree};
use git_remote::{Checkout, Node};

pub(crate) struct Commit(pub(crate) Checkout);

impl Tree for Commit {
    fn kind(&self, path: &str) -> io::Result<Option<Kind>> {
        Ok(self.0.node(path)?.map(kind))
    }

    fn list(&self, directory: &str) -> io::Result<Vec<(String, Kind)>> {
        let entries = self.0.list(directory)?.into_iter();
        Ok(entries.map(|(name, node)| (name, kind(node))).collect())
    }

    fn read(&self, path: &str, limit: usize) -> io::Result<Bytes> {
        self.0.read(path, limit).map(Bytes::from)
    }
}

fn kind(node: Node) -> Kind {
    match node {
        Node::File => Kind::File,
        Node::Symlink => Kind::Symlink,
        Node::Directory => Kind::Directory,
    }
}

/// One downloaded file.
pub(crate) struct Download {
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) file: Arc<Scratch>,
}

impl Tree for Download {
    fn kind(&self, path: &str) -> io::Result<Option<Kind>> {
        Ok((path == self.name).then_some(Kind::File))
    }

    fn list(&self, _: &str) -> io::Result<Vec<(String, Kind)>> {
        Ok(vec![(self.name.clone(), Kind::File)])
    }

    fn read(&self, _: &str, limit: usize) -> io::Result<Bytes> {
        if self.file.size() > limit as u64 {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.file.read(0..self.file.size()).map(Bytes::from)
    }
}
