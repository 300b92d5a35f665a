//! Stores one build: every check first, then the writes, then pruning, and last the Bundles that
//! take objects from a pruned one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use fleet_bundle::{Build, Bundle};
use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::{ObjectMeta, PartialObjectMeta};
use operator_core::apply::ApplyError;
use operator_core::{Key, objects};

use super::bundles::{Bundles, Live, WholeBundle};
use super::handover::{Change, Handovers};
use super::hold::hold_back;
use super::inventory::{Inventory, commit_of};
use super::redeploy;
use crate::api::{GitRepo, Shard, keys};
use crate::builder::{Fault, Product};
use crate::context::Context;
use crate::error::Error;
use crate::watches::Watches;

const COMPARE_TIME: Duration = Duration::from_secs(30);
/// How long built Bundles are held in memory for a Bundle that is being deleted.
const DELETION_TIME: Duration = Duration::from_mins(2);
/// Fleet's controller writes each Bundle's status, so a conflict or two are routine.
const ATTEMPTS: usize = 4;

pub enum Outcome {
    /// This Bundle must be gone before the rest can be stored.
    Waiting(String),
    Stored {
        /// Sums up what the GitRepo has now.
        inventory: String,
        written: Vec<String>,
        /// Why some of the build is held back, if it is.
        hold: Option<Fault>,
    },
}

pub struct Store<'a> {
    bundles: Bundles<'a>,
    watches: &'a Watches,
    shard: &'a Shard,
    gitrepo: &'a ObjectMeta,
}

/// A built Bundle that is to be written.
struct Write<'a> {
    built: &'a Bundle,
    live: Live,
}

impl Write<'_> {
    /// Its stored spec, unless that Bundle is being deleted.
    fn before(&self) -> Option<&WholeBundle> {
        self.live
            .bundle
            .as_ref()
            .filter(|bundle| bundle.metadata.deletion_timestamp.is_none())
    }

    fn is_being_deleted(&self) -> bool {
        self.live.bundle.is_some() && self.before().is_none()
    }
}

impl<'a> Store<'a> {
    pub fn new(context: &'a Context, repo: &'a GitRepo) -> Self {
        Self {
            bundles: Bundles::new(&context.client, &context.applier, Key::of(repo)),
            watches: &context.watches,
            shard: &context.settings.shard,
            gitrepo: &repo.metadata,
        }
    }

    /// With `is_restoring`, a Bundle that is whole and at its commit stays as it is, hand edits and all.
    pub async fn run(&self, product: &Product, is_restoring: bool) -> Result<Outcome, Error> {
        let (build, key) = (&product.build, &self.bundles.gitrepo);
        let awaited = product.pending.lock().awaited.clone();
        let cached = self.watches.children.bundles_of(key);
        if let Some(name) = cached
            .iter()
            .map(|bundle| bundle.name_any())
            .find(|name| awaited.contains(name))
        {
            return self.wait_for(product, name);
        }

        let mut inventory = Inventory::live(self.bundles.client, key).await?;
        let mut writes = self.inspect(build, &inventory, is_restoring).await?;
        let mut obsolete = inventory.bundles.clone();
        obsolete.retain(|name, _| build.bundles.iter().all(|bundle| bundle.name != *name));
        let handovers = self.find_handovers(&writes, &obsolete).await?;
        let (held, why) = hold_back(build, &obsolete, &handovers);
        writes.retain(|write| !held.contains(&write.built.name));
        obsolete.retain(|name, _| !held.contains(name));
        self.note_takers(product, &writes, &handovers);

        // Where etcd's limit is below ours, it refuses the first write and not a later one.
        writes.sort_by_cached_key(|write| {
            let (name, size) = (&write.built.name, write.built.spec.to_string().len());
            let is_only_taker =
                handovers.givers_to(name).next().is_some() && !handovers.is_giver(name);
            (is_only_taker, Reverse(size))
        });
        let written = writes
            .iter()
            .map(|write| write.built.name.clone())
            .collect();
        let mut awaited = BTreeSet::new();
        let (last, first): (Vec<_>, Vec<_>) = writes.into_iter().partition(|write| {
            let name = write.built.name.as_str();
            let pruned = handovers
                .givers_to(name)
                .filter(|giver| obsolete.contains_key(*giver));
            let blockers: Vec<_> = pruned
                .chain(write.is_being_deleted().then_some(name))
                .collect();
            awaited.extend(blockers.iter().map(|name| (*name).to_owned()));
            !blockers.is_empty()
        });
        // Once the giver is pruned, a refusal would leave its workload deleted.
        for write in last.iter().filter(|write| !write.is_being_deleted()) {
            self.bundles.try_out(write.built, &write.live).await?;
        }

        self.confirm().await?;
        for write in first {
            self.put(product, write, &mut inventory).await?;
        }
        if !obsolete.is_empty() {
            self.confirm().await?;
        }
        for (name, meta) in &obsolete {
            self.bundles.delete(meta).await?;
            inventory.bundles.remove(name);
        }
        for name in &awaited {
            if self.bundles.get(name).await?.is_some() {
                product.pending.lock().awaited.clone_from(&awaited);
                return self.wait_for(product, name.clone());
            }
        }
        for write in last {
            let live = self.bundles.inspect(write.built).await?;
            self.put(product, Write { live, ..write }, &mut inventory)
                .await?;
        }
        self.prune_values(build, &held, &mut inventory).await?;
        Ok(Outcome::Stored {
            inventory: inventory.summary(self.shard),
            written,
            hold: why,
        })
    }

    fn wait_for(&self, product: &Product, name: String) -> Result<Outcome, Error> {
        if product.age() < DELETION_TIME {
            Ok(Outcome::Waiting(name))
        } else {
            Err(Error::BundleTerminating(self.bundles.gitrepo.sibling(name)))
        }
    }

    async fn inspect<'b>(
        &self,
        build: &'b Build,
        inventory: &Inventory,
        is_restoring: bool,
    ) -> Result<Vec<Write<'b>>, Error> {
        let mut writes = Vec::new();
        for built in &build.bundles {
            let commit = built.labels.get(keys::BUILT_COMMIT).map(String::as_str);
            let is_there = |objects: &BTreeMap<_, ObjectMeta>| {
                let stored = objects.get(&built.name);
                stored.is_some_and(|meta| commit_of(meta) == commit && self.shard.owns(meta))
            };
            let is_whole = is_there(&inventory.bundles)
                && (built.values.is_empty() || is_there(&inventory.values));
            if is_restoring && is_whole {
                continue;
            }
            let live = self.bundles.inspect(built).await?;
            let write = Write { built, live };
            if let Some(before) = write.before().filter(|_| built.has_locked_dependencies()) {
                tokio::task::block_in_place(|| built.check_downgrade(&before.spec))?;
            }
            writes.push(write);
        }
        Ok(writes)
    }

    async fn find_handovers(
        &self,
        writes: &[Write<'_>],
        obsolete: &BTreeMap<String, ObjectMeta>,
    ) -> Result<Handovers, Error> {
        let mut pruned = Vec::new();
        for name in obsolete.keys() {
            pruned.extend(
                self.bundles
                    .get(name)
                    .await?
                    .map(|bundle| (name, bundle.spec)),
            );
        }
        let written = writes.iter().map(|write| Change {
            name: &write.built.name,
            before: write.before().map(|bundle| &bundle.spec),
            after: Some(&write.built.spec),
        });
        let pruned = pruned.iter().map(|(name, spec)| Change {
            name,
            before: Some(spec),
            after: None,
        });
        let changes: Vec<_> = written.chain(pruned).collect();
        if changes.len() < 2 {
            return Ok(Handovers::default());
        }
        Ok(tokio::task::block_in_place(|| {
            Handovers::find(changes, Instant::now() + COMPARE_TIME)
        })?)
    }

    /// Remembers who takes over deployed objects, which no longer shows once the giver has gone.
    fn note_takers(&self, product: &Product, writes: &[Write<'_>], handovers: &Handovers) {
        let deployments = self.watches.children.deployments_of(&self.bundles.gitrepo);
        let deployed: BTreeSet<_> = deployments
            .iter()
            .map(|deployment| deployment.name_any())
            .collect();
        let names = writes.iter().map(|write| &write.built.name);
        let takers = names.filter(|name| {
            handovers
                .givers_to(name)
                .any(|giver| deployed.contains(giver))
        });
        product.pending.lock().takers.extend(takers.cloned());
    }

    async fn put(
        &self,
        product: &Product,
        write: Write<'_>,
        inventory: &mut Inventory,
    ) -> Result<(), Error> {
        let Write { built, mut live } = write;
        let took_over_at = if product.pending.lock().takers.contains(&built.name) {
            Some(product.finished)
        } else {
            let before = live.bundle.as_ref();
            before.and_then(|bundle| redeploy::recent_takeover(&bundle.metadata, Timestamp::now()))
        };
        let took_over_at = took_over_at.map(|time| format!("{time:.0}"));

        let mut attempts = 1..ATTEMPTS;
        let stored = loop {
            self.check_cached()?;
            match self
                .bundles
                .put(built, &live, took_over_at.as_deref())
                .await
            {
                Err(ApplyError::Api(error)) if error.is_conflict() && attempts.next().is_some() => {
                    live = self.bundles.inspect(built).await?;
                    // The other writer may be the shard that has the GitRepo now.
                    self.confirm().await?;
                }
                result => break result?,
            }
        };
        if let Some(values) = self.bundles.put_values(built, &live, &stored).await? {
            inventory.values.insert(built.name.clone(), values);
        }
        inventory.bundles.insert(built.name.clone(), stored);
        Ok(())
    }

    /// Deletes the values that no Bundle uses any more.
    async fn prune_values(
        &self,
        build: &Build,
        held: &BTreeSet<String>,
        inventory: &mut Inventory,
    ) -> Result<(), Error> {
        let has_values = build
            .bundles
            .iter()
            .filter(|bundle| !bundle.values.is_empty());
        let used: BTreeSet<_> = has_values.map(|bundle| &bundle.name).chain(held).collect();
        let unused: Vec<_> = inventory
            .values
            .extract_if(.., |name, _| !used.contains(name))
            .collect();
        if !unused.is_empty() {
            self.confirm().await?;
        }
        for (_, values) in unused {
            self.bundles.delete_values(&values).await?;
        }
        Ok(())
    }

    /// Fails unless the GitRepo is still this shard's, and its spec still the one that was built.
    async fn confirm(&self) -> Result<(), Error> {
        let (client, key) = (self.bundles.client, &self.bundles.gitrepo);
        let live = objects::get_lean::<PartialObjectMeta<GitRepo>>(client, key).await?;
        let is_same = live.is_some_and(|live| {
            self.shard.owns(&live.metadata) && self.is_unchanged(&live.metadata)
        });
        is_same.then_some(()).ok_or(Error::Outdated)
    }

    /// [`Self::confirm`] at no cost, as far as the cache knows.
    fn check_cached(&self) -> Result<(), Error> {
        let cached = self.watches.gitrepos.get(&self.bundles.gitrepo);
        let is_same = cached.is_some_and(|repo| {
            self.shard.is(repo.shard.as_ref()) && self.is_unchanged(&repo.metadata)
        });
        is_same.then_some(()).ok_or(Error::Outdated)
    }

    fn is_unchanged(&self, now: &ObjectMeta) -> bool {
        now.uid == self.gitrepo.uid
            && now.generation <= self.gitrepo.generation
            && now.deletion_timestamp.is_none()
    }
}
