//! Stores one build: every check first, then the writes, then pruning, and last the Bundles that
//! take objects from a pruned one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bundle_builder::{Built, Packed};
use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::{ObjectMeta, PartialObjectMeta};
use operator_core::apply::ApplyError;
use operator_core::{Key, objects};

use super::bundles::{Bundle, Bundles};
use super::handover::Handovers;
use super::hold::hold_back;
use super::inventory::{Inventory, commit_of};
use super::redeploy;
use super::survey::{Survey, Write, footprint, survey};
use crate::api::{GitRepo, Shard};
use crate::builder::{Fault, Native, Product};
use crate::context::Context;
use crate::error::Error;
use crate::watches::Watches;

/// How long built Bundles wait for a Bundle that is being deleted.
const DELETION_TIME: Duration = Duration::from_mins(2);
/// Fleet's controller writes each Bundle's status, so a conflict or two are routine.
const ATTEMPTS: usize = 4;

pub enum Outcome {
    /// This Bundle must be gone before the rest can be stored.
    Waiting(String),
    /// Fleet deletes a pruned Bundle's OCI artifact. Another Bundle needs that artifact, so a new
    /// build must upload it again.
    BuildAgain,
    Stored {
        /// Sums up what the GitRepo has now.
        inventory: String,
        written: Vec<String>,
        /// Why some of the build is held back, if it is.
        hold: Option<Fault>,
    },
}

/// The writes before and after pruning.
struct Order<'a> {
    first: Vec<Write<'a>>,
    last: Vec<Write<'a>>,
    /// The Bundles that must be gone before the last writes.
    awaited: BTreeSet<String>,
}

impl<'a> Order<'a> {
    fn of(
        mut writes: Vec<Write<'a>>,
        handovers: &Handovers,
        obsolete: &BTreeMap<String, ObjectMeta>,
    ) -> Self {
        // Largest first, so that an etcd with a limit below ours refuses before anything is
        // written.
        writes.sort_by_cached_key(|write| {
            let (name, size) = (&write.built.name, write.built.size());
            let is_only_taker =
                handovers.givers_to(name).next().is_some() && !handovers.is_giver(name);
            (is_only_taker, Reverse(size))
        });
        let mut awaited = BTreeSet::new();
        let (last, first) = writes.into_iter().partition(|write| {
            let name = write.built.name.as_str();
            let pruned = handovers
                .givers_to(name)
                .filter(|giver| obsolete.contains_key(*giver));
            let blockers: Vec<_> = pruned
                .chain(write.is_being_deleted.then_some(name))
                .collect();
            awaited.extend(blockers.iter().map(|name| (*name).to_owned()));
            !blockers.is_empty()
        });
        Self {
            first,
            last,
            awaited,
        }
    }
}

pub struct Store<'a> {
    bundles: Bundles<'a>,
    watches: &'a Watches,
    shard: &'a Shard,
    native: &'a Native,
    has_image_scans: bool,
    gitrepo: &'a ObjectMeta,
    /// If it is known, the build has every edit that was made before its commit was pushed. See
    /// [`Native::note_replaced`].
    previous_summary: Option<String>,
}

impl<'a> Store<'a> {
    pub fn new(context: &'a Context, repo: &'a GitRepo) -> Self {
        Self {
            bundles: Bundles::new(&context.client, &context.applier, Key::of(repo)),
            watches: &context.watches,
            shard: &context.settings.shard,
            native: &context.builder.native,
            has_image_scans: context.settings.job.image_scan,
            gitrepo: &repo.metadata,
            previous_summary: context.builder.native.take_replaced(&Key::of(repo)),
        }
    }

    /// When `restoring` a commit, a Bundle that is already at that commit with its values is left
    /// alone, so manual edits to it survive.
    pub async fn run(&self, product: &Product, restoring: Option<&str>) -> Result<Outcome, Error> {
        let (built, key) = (&product.built, &self.bundles.gitrepo);
        let awaited = product.pending.lock().awaited.clone();
        let cached = self.watches.children.bundles_of(key);
        if let Some(name) = cached
            .iter()
            .map(|bundle| bundle.name_any())
            .find(|name| awaited.contains(name))
        {
            return self.wait_for(product, name);
        }
        if product.pending.lock().loses_artifact {
            return Ok(Outcome::BuildAgain);
        }

        let mut inventory = self.inventory(built).await?;
        let mut obsolete = inventory.bundles.clone();
        obsolete.retain(|name, _| built.bundles.iter().all(|bundle| bundle.name != *name));
        let is_whole =
            |bundle| restoring.is_some_and(|commit| self.is_whole(bundle, commit, &inventory));
        let due = built
            .bundles
            .iter()
            .filter(|bundle| !is_whole(bundle))
            .collect();
        let Survey {
            mut writes,
            handovers,
            loses_artifact,
        } = survey(&self.bundles, &product.ticket, due, &obsolete).await?;
        let (held, why) = hold_back(built, &obsolete, &handovers);
        writes.retain(|write| !held.contains(&write.built.name));
        obsolete.retain(|name, _| !held.contains(name));
        self.note_takers(product, &writes, &handovers);

        let written = writes
            .iter()
            .map(|write| write.built.name.clone())
            .collect();
        let Order {
            first,
            last,
            mut awaited,
        } = Order::of(writes, &handovers, &obsolete);
        // Dry-run the late writes now. If one were refused after the old Bundle had been pruned,
        // the workload would stay deleted.
        for write in last.iter().filter(|write| !write.is_being_deleted) {
            let bundle = write.built.load()?;
            self.bundles
                .try_out(&bundle, &self.bundles.inspect(&bundle).await?)
                .await?;
        }

        // Skip the confirming read if every write updates a Bundle of this shard. An update is
        // conditional, so it cannot overwrite the work of a shard that has taken the GitRepo over.
        let is_update = |write: &Write<'_>| {
            write
                .kept
                .as_ref()
                .is_some_and(|live| live.is_of(self.shard))
        };
        if !(self.previous_summary.is_some() && first.iter().chain(&last).all(is_update)) {
            self.confirm().await?;
        }
        for write in first {
            self.put(product, write, &mut inventory).await?;
        }
        if !obsolete.is_empty() {
            self.confirm().await?;
        }
        for (name, meta) in &obsolete {
            self.bundles.delete(meta).await?;
            inventory.bundles.remove(name);
            if loses_artifact {
                product.pending.lock().loses_artifact = true;
                awaited.insert(name.clone());
            }
        }
        for name in &awaited {
            if self.bundles.get(name).await?.is_some() {
                product.pending.lock().awaited.clone_from(&awaited);
                return self.wait_for(product, name.clone());
            }
        }
        if product.pending.lock().loses_artifact {
            return Ok(Outcome::BuildAgain);
        }
        for write in last {
            self.put(product, write, &mut inventory).await?;
        }
        self.prune_values(built, &held, &mut inventory).await?;
        if self.has_image_scans && held.is_empty() {
            let scans = built.bundles.iter().flat_map(|bundle| &bundle.image_scans);
            self.bundles.prune_scans(&scans.collect()).await?;
        }
        Ok(Outcome::Stored {
            inventory: inventory.summary(self.shard),
            written,
            hold: why,
        })
    }

    /// What the GitRepo has now. The cache serves if it has exactly what the previous build left,
    /// and none of that is to be pruned.
    async fn inventory(&self, built: &Built) -> Result<Inventory, Error> {
        let key = &self.bundles.gitrepo;
        let cached = Inventory::cached(&self.watches.children, key);
        let stays = |name: &String| built.bundles.iter().any(|bundle| bundle.name == *name);
        if self.previous_summary == Some(cached.summary(self.shard))
            && cached.bundles.keys().all(stays)
        {
            return Ok(cached);
        }
        Ok(Inventory::live(self.bundles.client, key).await?)
    }

    fn wait_for(&self, product: &Product, name: String) -> Result<Outcome, Error> {
        if product.age() < DELETION_TIME {
            Ok(Outcome::Waiting(name))
        } else {
            Err(Error::BundleTerminating(self.bundles.gitrepo.sibling(name)))
        }
    }

    fn is_whole(&self, bundle: &Packed, commit: &str, inventory: &Inventory) -> bool {
        let commit = fleet_bundle::commit_label(commit);
        let is_in = |objects: &BTreeMap<_, ObjectMeta>| {
            let stored = objects.get(&bundle.name);
            stored.is_some_and(|meta| commit_of(meta) == Some(commit) && self.shard.owns(meta))
        };
        is_in(&inventory.bundles) && (!bundle.has_values || is_in(&inventory.values))
    }

    /// Remembers which Bundles take over deployed objects. A later reconcile could not tell,
    /// because the old Bundle is gone by then.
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
        let _turn = self
            .native
            .turn_to_store(&product.ticket, write.built)
            .await;
        let built: &Bundle = &write.built.load()?;
        let mut live = match write.kept {
            Some(live) => live,
            None => self.bundles.inspect(built).await?,
        };
        if live.version() != write.version {
            // The other writer may be the shard that has the GitRepo now.
            self.confirm().await?;
        }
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
                Err(ApplyError::Api(error))
                    if (error.is_conflict() || error.is_not_found())
                        && attempts.next().is_some() =>
                {
                    live = self.bundles.inspect(built).await?;
                    self.confirm().await?;
                }
                result => break result?,
            }
        };
        if let Some(values) = self.bundles.put_values(built, &live, &stored).await? {
            inventory.values.insert(built.name.clone(), values);
        }
        self.bundles.put_scans(built).await?;
        let before = live.bundle.and_then(|bundle| bundle.spec.get("contentsId"));
        self.move_artifact(product, &stored, before, write.built)
            .await?;
        inventory.bundles.insert(built.name.clone(), stored);
        Ok(())
    }

    async fn move_artifact(
        &self,
        product: &Product,
        stored: &ObjectMeta,
        before: Option<String>,
        built: &Packed,
    ) -> Result<(), Error> {
        if let Some((id, storage)) = built.contents_id.as_ref().zip(product.storage.as_ref()) {
            let footprint = footprint(&product.ticket, built).await?;
            self.bundles
                .link_artifact(id, stored, storage, &footprint)
                .await?;
        }
        let mut wanted = product.built.bundles.iter();
        if let Some(id) = before.filter(|id| built.contents_id.as_ref() != Some(id))
            && let Some(storage) = self.bundles.unlink_artifact(&id, stored).await?
            && wanted.all(|other| other.contents_id.as_ref() != Some(&id))
        {
            self.native.discard(&product.ticket, storage, id);
        }
        Ok(())
    }

    /// Deletes the values that no Bundle uses any more.
    async fn prune_values(
        &self,
        built: &Built,
        held: &BTreeSet<String>,
        inventory: &mut Inventory,
    ) -> Result<(), Error> {
        let has_values = built.bundles.iter().filter(|bundle| bundle.has_values);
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

    /// The same check as [`Self::confirm`], but against the cache, so it costs no request.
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
