//! The Secrets or ConfigMaps that objects refer to by name. RBAC: `get`, `list` and `watch`.
//!
//! A metadata-only watch notices changes and keeps nothing. Only referenced objects are read and
//! held, so memory does not follow the number of Secrets in the cluster.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use kube::Client;
use kube::runtime::watcher::Event;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::error::ApiError;
use crate::objects::{self, Kind};
use crate::raw::RawObject;
use crate::watch::{Sink, version_of};
use crate::{Key, managed_fields};

/// The most reads at once. Many reconciles want the same object at the same moment, and those that
/// have to wait then find it cached.
const READS_AT_ONCE: usize = 8;

/// Who refers to which objects of kind `K`, and those objects.
/// [`Process::references`](crate::process::Process::references) makes one.
#[derive(Clone)]
pub struct References<K> {
    client: Client,
    table: Arc<Mutex<Table<K>>>,
    reads: Arc<Semaphore>,
    wake: Arc<dyn Fn(Key) + Send + Sync>,
}

impl<K: Kind> References<K> {
    pub(crate) fn new(client: Client, wake: impl Fn(Key) + Send + Sync + 'static) -> Self {
        Self {
            client,
            table: Arc::default(),
            reads: Arc::new(Semaphore::new(READS_AT_ONCE)),
            wake: Arc::new(wake),
        }
    }

    /// For a command that soon ends: each tracked object is read once, and never again.
    pub fn unwatched(client: Client) -> Self {
        Self::new(client, drop)
    }

    /// Replaces what `referrer` refers to. Call it before reading, so that no change is missed.
    pub fn track(&self, referrer: &Key, targets: impl IntoIterator<Item = Key>) {
        self.table
            .lock()
            .track(referrer, targets.into_iter().collect());
    }

    /// Ends every reference of an object that has gone.
    pub fn forget(&self, referrer: &Key) {
        self.track(referrer, []);
    }

    /// The object, if it exists. A tracked one costs a request only after it has changed.
    pub async fn get(&self, key: &Key) -> Result<Option<Arc<K>>, ApiError> {
        if let Ok(known) = self.table.lock().look_up(key) {
            return Ok(known);
        }
        self.read(key).await
    }

    #[tracing::instrument(name = "read reference", skip_all)]
    async fn read(&self, key: &Key) -> Result<Option<Arc<K>>, ApiError> {
        let _read = self.reads.acquire().await;
        let ticket = match self.table.lock().look_up(key) {
            Ok(known) => return Ok(known),
            Err(ticket) => ticket,
        };
        let object = objects::get::<K>(&self.client, key)
            .await?
            .map(|mut object| {
                managed_fields::pack(object.meta_mut());
                Arc::new(object)
            });
        if let Some(ticket) = ticket {
            self.table.lock().fill(key, ticket, object.clone());
        }
        Ok(object)
    }

    /// Caches the object that our own write returned, which saves a read. The object must have been
    /// tracked before that write.
    pub fn remember(&self, object: &K) {
        let mut object = object.clone();
        managed_fields::pack(object.meta_mut());
        self.table.lock().remember(object);
    }

    /// Drops the held copy after our own write, so that the next reconcile cannot read the old
    /// content.
    pub fn invalidate(&self, key: &Key) {
        self.table.lock().invalidate(key);
    }
}

impl<K: Kind> Sink for References<K> {
    fn receive(&self, event: Event<RawObject>) {
        let referrers = match event {
            Event::Apply(object) => {
                let version = version_of(object.identity());
                self.table.lock().notice(&object.key(), version)
            }
            Event::Delete(object) => self.table.lock().invalidate(&object.key()),
            // Anything may have happened while the watch was down.
            Event::InitDone => self.table.lock().invalidate_all(),
            Event::Init | Event::InitApply(_) => return,
        };
        referrers.into_iter().for_each(&*self.wake);
    }
}

/// Each key is held once: thousands of referrers may name the same few targets.
struct Table<K> {
    referrers: HashMap<Arc<Key>, Vec<Arc<Key>>>,
    targets: HashMap<Arc<Key>, Target<K>>,
    last_ticket: u64,
}

struct Target<K> {
    referrers: BTreeSet<Arc<Key>>,
    state: State<K>,
    /// The latest resource version that the watch has seen, or `u64::MAX` if that is unknown. A
    /// write's response with a lower version is outdated.
    newest: u64,
}

enum State<K> {
    /// Not read since it last changed. Each change issues a new ticket, so that a read which began
    /// before the change is not cached.
    Unknown {
        ticket: u64,
    },
    Absent,
    Present(Arc<K>),
}

impl<K> Default for Table<K> {
    fn default() -> Self {
        Self {
            referrers: HashMap::new(),
            targets: HashMap::new(),
            last_ticket: 0,
        }
    }
}

impl<K> Table<K> {
    fn track(&mut self, referrer: &Key, mut targets: BTreeSet<Key>) {
        let known = self.referrers.remove_entry(referrer);
        let (referrer, mut tracked) =
            known.unwrap_or_else(|| (referrer.clone().into(), Vec::new()));
        for dropped in tracked.extract_if(.., |old| !targets.remove(&**old)) {
            if self.targets.get_mut(&dropped).is_some_and(|target| {
                target.referrers.remove(&referrer) && target.referrers.is_empty()
            }) {
                self.targets.remove(&dropped);
            }
        }
        for added in targets {
            let state = self.unknown();
            let entry = self.targets.entry(added.into());
            tracked.push(Arc::clone(entry.key()));
            let target = entry.or_insert(Target {
                referrers: BTreeSet::new(),
                state,
                newest: 0,
            });
            target.referrers.insert(Arc::clone(&referrer));
        }
        if !tracked.is_empty() {
            self.referrers.insert(referrer, tracked);
        }
    }

    /// What is known of an object, or else the ticket for reading it, if it is tracked.
    fn look_up(&self, key: &Key) -> Result<Option<Arc<K>>, Option<u64>> {
        match &self.targets.get(key).ok_or(None)?.state {
            State::Present(object) => Ok(Some(Arc::clone(object))),
            State::Absent => Ok(None),
            State::Unknown { ticket } => Err(Some(*ticket)),
        }
    }

    fn fill(&mut self, key: &Key, read_with: u64, object: Option<Arc<K>>) {
        if let Some(target) = self.targets.get_mut(key)
            && matches!(target.state, State::Unknown { ticket } if ticket == read_with)
        {
            target.state = object.map_or(State::Absent, State::Present);
        }
    }

    /// Returns the referrers.
    fn invalidate(&mut self, key: &Key) -> Vec<Key> {
        let state = self.unknown();
        let Some(target) = self.targets.get_mut(key) else {
            return Vec::new();
        };
        target.state = state;
        target.newest = u64::MAX;
        target.referrers.iter().map(|key| Key::clone(key)).collect()
    }

    fn invalidate_all(&mut self) -> Vec<Key> {
        self.last_ticket += 1;
        for target in self.targets.values_mut() {
            target.state = State::Unknown {
                ticket: self.last_ticket,
            };
            target.newest = u64::MAX;
        }
        self.referrers.keys().map(|key| Key::clone(key)).collect()
    }

    fn unknown(&mut self) -> State<K> {
        self.last_ticket += 1;
        State::Unknown {
            ticket: self.last_ticket,
        }
    }
}

impl<K: Kind> Table<K> {
    fn remember(&mut self, object: K) {
        if let Some(target) = self.targets.get_mut(&Key::of(&object))
            && version_of(object.meta()) >= target.newest.max(1)
        {
            target.state = State::Present(Arc::new(object));
        }
    }

    /// As [`Self::invalidate`], but keeps a cached copy that already has this version.
    fn notice(&mut self, key: &Key, version: u64) -> Vec<Key> {
        let held = self.look_up(key).ok().flatten();
        let referrers = self.invalidate(key);
        if let Some(target) = self.targets.get_mut(key).filter(|_| version > 0) {
            target.newest = version;
            if let Some(held) = held.filter(|held| version_of(held.meta()) == version) {
                target.state = State::Present(held);
            }
        }
        referrers
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Secret;

    use super::*;

    fn key(name: &str) -> Key {
        Key::new("team", name)
    }

    fn ticket(table: &Table<&str>, name: &str) -> Option<u64> {
        match table.targets[&key(name)].state {
            State::Unknown { ticket } => Some(ticket),
            State::Absent | State::Present(_) => None,
        }
    }

    #[test]
    fn a_target_is_held_only_while_someone_refers_to_it() {
        let mut table = Table::<&str>::default();
        table.track(&key("a"), [key("shared"), key("own")].into());
        table.track(&key("b"), [key("shared")].into());
        assert_eq!(table.invalidate(&key("shared")), [key("a"), key("b")]);
        assert_eq!(table.invalidate(&key("unrelated")), []);

        table.track(&key("a"), BTreeSet::new());
        assert_eq!(
            table.targets.keys().collect::<Vec<_>>(),
            [&key("shared").into()]
        );
        assert_eq!(table.invalidate_all(), [key("b")]);
    }

    #[test]
    fn our_own_write_is_held_whenever_its_echo_comes_but_never_over_a_later_change() {
        type Step = fn(&mut Table<Secret>);
        let write: Step = |table| {
            let mut secret = Secret::default();
            secret.metadata.namespace = Some("team".into());
            secret.metadata.name = Some("token".into());
            secret.metadata.resource_version = Some("5".into());
            table.remember(secret);
        };
        let echo: Step = |table| assert_eq!(table.notice(&key("token"), 5), [key("a")]);
        let edit: Step = |table| drop(table.notice(&key("token"), 6));
        let delete: Step = |table| drop(table.invalidate(&key("token")));
        let relist: Step = |table| drop(table.invalidate_all());
        let is_held_after = |steps: &[Step]| {
            let mut table = Table::default();
            table.track(&key("a"), [key("token")].into());
            for step in steps {
                step(&mut table);
            }
            table.look_up(&key("token")).is_ok()
        };

        assert!(is_held_after(&[write, echo]) && is_held_after(&[echo, write]));
        for change in [edit, delete, relist] {
            assert!(!is_held_after(&[write, echo, change]));
            assert!(!is_held_after(&[echo, change, write]));
        }
    }

    #[test]
    fn a_read_that_raced_with_a_change_is_not_kept() {
        let mut table = Table::default();
        table.track(&key("a"), [key("token")].into());
        let before_change = ticket(&table, "token").unwrap();
        table.invalidate(&key("token"));
        table.fill(&key("token"), before_change, Some(Arc::new("stale")));

        let after_change = ticket(&table, "token").unwrap();
        table.fill(&key("token"), after_change, Some(Arc::new("fresh")));
        assert!(
            matches!(&table.targets[&key("token")].state, State::Present(value) if **value == "fresh")
        );
    }
}
