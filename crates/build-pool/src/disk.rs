//! A cache directory of limited size. Its files may be lost or truncated at any time, so readers
//! verify what they read.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use parking_lot::Mutex;
use tempfile::{NamedTempFile, TempDir};

use crate::Scratch;

const PREFIX: &str = "quintet-builds-";
/// A file or folder larger than this may not use the last eighth of the disk, which stays free for
/// small builds.
const SMALL_BYTES: u64 = 4 << 20;
const OWNER_ONLY: u32 = 0o700;

/// The disk space that all builds share. The directory is removed when the last clone is dropped.
#[derive(Clone)]
pub struct Disk(Arc<Shared>);

struct Shared {
    root: TempDir,
    /// Tells another process with the same parent directory that `root` is in use.
    _lock: File,
    capacity: u64,
    used: AtomicU64,
    next_folder: AtomicU64,
    folders: Mutex<Folders>,
}

/// Each folder by its key, with the time when it was last requested.
type Folders = HashMap<Vec<u8>, (Arc<Contents>, Instant)>;

struct Contents {
    path: PathBuf,
    size: AtomicU64,
    writer: tokio::sync::Mutex<()>,
}

/// A cached directory. It stays after its last user is gone, until it is evicted to make room.
#[derive(Clone)]
pub struct Folder {
    disk: Disk,
    contents: Arc<Contents>,
}

impl Disk {
    /// Creates an empty directory below `parent`, and removes any that dead processes left there.
    pub fn open(parent: &Path, capacity: u64) -> io::Result<Self> {
        fs::create_dir_all(parent)?;
        // The parent stays locked until the new directory is locked. Otherwise another process that
        // starts now could remove the new directory as abandoned.
        let starting = File::open(parent)?;
        starting.lock()?;
        for entry in fs::read_dir(parent)?.flatten() {
            let is_dead = || File::open(entry.path()).is_ok_and(|root| root.try_lock().is_ok());
            if entry.file_name().to_string_lossy().starts_with(PREFIX) && is_dead() {
                fs::remove_dir_all(entry.path()).ok();
            }
        }
        let root = tempfile::Builder::new()
            .prefix(PREFIX)
            .permissions(fs::Permissions::from_mode(OWNER_ONLY))
            .tempdir_in(parent)?;
        let lock = File::open(root.path())?;
        lock.lock()?;
        Ok(Self(Arc::new(Shared {
            root,
            _lock: lock,
            capacity,
            used: AtomicU64::new(0),
            next_folder: AtomicU64::new(0),
            folders: Mutex::default(),
        })))
    }

    /// The size limit, in bytes.
    pub fn capacity(&self) -> u64 {
        self.0.capacity
    }

    /// Creates an empty file, which is deleted when it is dropped.
    pub fn scratch(&self) -> io::Result<Scratch> {
        let path = self.new_file(self.0.root.path())?.into_temp_path();
        Ok(Scratch::new(self.clone(), path))
    }

    /// The folder for `key`. Its path says nothing about the key.
    pub fn folder(&self, key: &[u8]) -> Folder {
        let mut folders = self.0.folders.lock();
        folders.retain(|_, (own, _)| Arc::strong_count(own) > 1 || own.size.load(Relaxed) > 0);
        let (contents, last_use) = folders.entry(key.to_vec()).or_insert_with(|| {
            let name = self.0.next_folder.fetch_add(1, Relaxed).to_string();
            let contents = Contents {
                path: self.0.root.path().join(name),
                size: AtomicU64::new(0),
                writer: tokio::sync::Mutex::default(),
            };
            (Arc::new(contents), Instant::now())
        });
        *last_use = Instant::now();
        Folder {
            disk: self.clone(),
            contents: Arc::clone(contents),
        }
    }

    /// Reserves `bytes` more for a file or folder whose current size is `size`, evicting unused
    /// folders if necessary.
    pub(crate) fn reserve(&self, size: u64, bytes: u64) -> io::Result<()> {
        let kept_free = u64::from(size.saturating_add(bytes) > SMALL_BYTES) * self.0.capacity / 8;
        let fitting = |used: u64| {
            used.checked_add(bytes)
                .filter(|sum| *sum <= self.0.capacity - kept_free)
        };
        while self.0.used.fetch_update(Relaxed, Relaxed, fitting).is_err() {
            if !self.evict() {
                let cause = "other builds are using all of it; raise --cache-size if this lasts";
                return Err(io::Error::new(ErrorKind::QuotaExceeded, cause));
            }
        }
        Ok(())
    }

    pub(crate) fn release(&self, bytes: u64) {
        self.0.used.fetch_sub(bytes, Relaxed);
    }

    /// Returns `error`. If it says that the volume is full, first evicts every unused folder, so
    /// that the next attempt has room.
    pub fn recover(&self, error: io::Error) -> io::Error {
        while error.kind() == ErrorKind::StorageFull && self.evict() {}
        error
    }

    /// Removes the folder that has gone unused for longest. Returns whether there was one.
    fn evict(&self) -> bool {
        let mut folders = self.0.folders.lock();
        let unused = folders
            .iter()
            .filter(|(_, (contents, _))| Arc::strong_count(contents) == 1);
        let oldest = unused.min_by_key(|(_, (_, last_use))| *last_use);
        let key = oldest.map(|(key, _)| key.clone());
        let evicted = key.and_then(|key| folders.remove(&key));
        drop(folders);
        evicted.map(|(contents, _)| self.empty(&contents)).is_some()
    }

    fn empty(&self, contents: &Contents) {
        fs::remove_dir_all(&contents.path).ok();
        self.release(contents.size.swap(0, Relaxed));
    }

    fn new_file(&self, directory: &Path) -> io::Result<NamedTempFile> {
        NamedTempFile::new_in(directory)
            .or_else(|_| {
                let mut directories = fs::DirBuilder::new();
                directories.recursive(true).mode(OWNER_ONLY);
                directories.create(directory)?;
                NamedTempFile::new_in(directory)
            })
            .map_err(|error| self.recover(error))
    }
}

impl Folder {
    /// File sizes are rounded up to this, since a file system allocates whole blocks.
    const BLOCK: u64 = 4096;

    /// The folder's path. The directory may not exist yet.
    pub fn path(&self) -> &Path {
        &self.contents.path
    }

    /// The bytes that the folder's files take of the disk's capacity.
    pub fn size(&self) -> u64 {
        self.contents.size.load(Relaxed)
    }

    /// Waits until no other build is writing to the folder, and keeps others out while the guard
    /// lives.
    pub async fn lock(&self) -> tokio::sync::MutexGuard<'_, ()> {
        self.contents.writer.lock().await
    }

    /// Adds a file of `size` bytes atomically. `write` fills the file and returns the name to give
    /// it.
    pub fn add(
        &self,
        size: u64,
        write: impl FnOnce(&mut File) -> io::Result<String>,
    ) -> io::Result<String> {
        let size = size.div_ceil(Self::BLOCK).saturating_mul(Self::BLOCK);
        self.disk.reserve(self.size(), size)?;
        let add = || {
            let mut file = self.disk.new_file(self.path())?;
            let name = write(file.as_file_mut())?;
            let path = self.path().join(&name);
            let is_new = !path.exists();
            file.persist(path)?;
            Ok((name, is_new))
        };
        let added = add().map_err(|error| self.disk.recover(error));
        if matches!(added, Ok((_, true))) {
            self.contents.size.fetch_add(size, Relaxed);
        } else {
            self.disk.release(size);
        }
        added.map(|(name, _)| name)
    }

    /// Removes its files.
    pub fn clear(&self) {
        self.disk.empty(&self.contents);
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn fill(folder: &Folder) -> io::Result<String> {
        folder.add(1, |file| file.write_all(b"1").map(|()| "file".into()))
    }

    #[test]
    fn the_longest_unused_folder_makes_room_and_one_in_use_never_does() {
        let parent = tempfile::tempdir().unwrap();
        let disk = Disk::open(parent.path(), 3 * Folder::BLOCK).unwrap();
        let in_use = disk.folder(b"in use");
        fill(&in_use).unwrap();
        for key in [b"a", b"b", b"c"] {
            fill(&disk.folder(key)).unwrap();
        }
        let folders = [b"a", b"b", b"c"].map(|key| disk.folder(key));
        let kept = folders.each_ref().map(|folder| folder.path().exists());
        assert_eq!(kept, [false, true, true]);
        assert!(in_use.path().join("file").exists());

        let error = fill(&folders[0]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::QuotaExceeded);
        folders[1].clear();
        fill(&folders[0]).unwrap();
    }

    #[test]
    fn large_files_leave_room_for_small_ones() {
        let disk = Disk::open(&std::env::temp_dir(), 8 * SMALL_BYTES).unwrap();
        disk.reserve(0, 7 * SMALL_BYTES).unwrap();
        assert!(disk.reserve(SMALL_BYTES, 1).is_err());
        disk.reserve(0, SMALL_BYTES).unwrap();
    }

    #[test]
    fn a_start_removes_only_what_a_dead_process_left() {
        let parent = tempfile::tempdir().unwrap();
        let [dead, foreign] = ["quintet-builds-1", "other"].map(|name| parent.path().join(name));
        let alive = Disk::open(parent.path(), 1).unwrap();
        fs::create_dir(&dead).unwrap();
        fs::create_dir(&foreign).unwrap();
        Disk::open(parent.path(), 1).unwrap();
        assert!(alive.0.root.path().exists() && foreign.exists() && !dead.exists());
    }

    #[test]
    fn a_file_that_is_lost_or_cut_short_is_an_error_and_the_disk_goes_on() {
        let parent = tempfile::tempdir().unwrap();
        let disk = Disk::open(parent.path(), Folder::BLOCK).unwrap();
        let scratch = disk.scratch().unwrap();
        scratch.append(b"whole").unwrap();
        assert_eq!(scratch.read(1..5).unwrap(), b"hole");
        let file = fs::read_dir(disk.0.root.path()).unwrap().next().unwrap();
        fs::write(file.unwrap().path(), "who").unwrap();
        assert!(scratch.read(0..5).is_err());
        scratch.append(b"more").unwrap_err();

        fs::remove_dir_all(parent.path()).unwrap();
        assert!(scratch.read(0..1).is_err());
        drop(scratch);
        fill(&disk.folder(b"a")).unwrap();
    }
}
