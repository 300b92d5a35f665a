//! Compares each built Bundle with the stored one, one at a time, and writes nothing.

use std::collections::BTreeMap;
use std::sync::Arc;

use build_pool::Ticket;
use bundle_builder::{Packed, compute};
use fleet_bundle::{Bounds, Deployed, Footprint, Place};
use kube::api::ObjectMeta;

use super::bundles::{Bundle, Bundles, Live, Spec};
use super::handover::{Change, Handovers};
use crate::error::Error;

/// The memory that comparing takes, for each byte of the two Bundles.
const COMPARE_FACTOR: u64 = 4;
/// Bounds memory: each object that a build adds or removes takes about 50 bytes.
const MAX_CHANGED_OBJECTS: usize = 200_000;
/// Stored Bundles stay in memory for the writes up to this total. The rest are read again.
const MAX_KEPT_BYTES: usize = 64 << 10;
/// About what a Bundle's metadata takes.
const METADATA_BYTES: usize = 2 << 10;

/// A built Bundle that is to be written.
pub struct Write<'a> {
    pub built: &'a Packed,
    /// The resource version of the stored Bundle with this name, if there is one.
    pub version: Option<String>,
    pub is_being_deleted: bool,
    /// The stored Bundle that this write replaces, if it fitted within `MAX_KEPT_BYTES`.
    pub kept: Option<Live>,
}

pub struct Survey<'a> {
    pub writes: Vec<Write<'a>>,
    pub handovers: Handovers,
    /// Whether a Bundle that will be pruned shares its OCI artifact with one that will be written.
    pub loses_artifact: bool,
}

/// Fails if any of `built` may not be written.
pub async fn survey<'a>(
    bundles: &Bundles<'_>,
    ticket: &Ticket,
    built: Vec<&'a Packed>,
    obsolete: &BTreeMap<String, ObjectMeta>,
) -> Result<Survey<'a>, Error> {
    let may_move = built.len() + obsolete.len() > 1;
    let (mut writes, mut changes, mut newcomers) = (Vec::new(), Changes::default(), Vec::new());
    let (mut loses_artifact, mut read_bytes) = (false, 0);
    for name in obsolete.keys() {
        if let Some(live) = bundles.get(name).await? {
            let id = live.spec.get("contentsId");
            loses_artifact |= id.is_some() && built.iter().any(|built| built.contents_id == id);
            changes.add(compare(bundles, ticket, name, Some(live.spec), None, may_move).await?)?;
        }
    }
    for packed in built {
        let bundle: Bundle = packed.load()?;
        let live = bundles.inspect(&bundle).await?;
        bundles.check_scans(&bundle).await?;
        let version = live.version();
        read_bytes += METADATA_BYTES + live.size();
        let kept = (read_bytes <= MAX_KEPT_BYTES).then(|| live.clone());
        let standing = live
            .bundle
            .filter(|live| live.metadata.deletion_timestamp.is_none());
        writes.push(Write {
            built: packed,
            is_being_deleted: version.is_some() && standing.is_none(),
            kept: kept.filter(|_| standing.is_some()),
            version,
        });
        let Some(live) = standing else {
            newcomers.push(packed);
            continue;
        };
        let fields = ["resources", "contentsId", "helm"];
        if fields
            .iter()
            .any(|field| live.spec.text(field) != bundle.spec.text(field))
        {
            drop(bundle);
            changes.add(
                compare(
                    bundles,
                    ticket,
                    &packed.name,
                    Some(live.spec),
                    Some(packed),
                    may_move,
                )
                .await?,
            )?;
        }
    }
    if changes.all.iter().any(Change::may_give) {
        for packed in newcomers {
            changes.add(compare(bundles, ticket, &packed.name, None, Some(packed), true).await?)?;
        }
    }
    Ok(Survey {
        writes,
        handovers: Handovers::find(&changes.all),
        loses_artifact,
    })
}

#[derive(Default)]
struct Changes {
    all: Vec<Change>,
    objects: usize,
}

impl Changes {
    fn add(&mut self, change: Change) -> Result<(), fleet_bundle::Error> {
        self.objects += change.lost.size() + change.gained.size();
        if self.objects > MAX_CHANGED_OBJECTS {
            return Err(fleet_bundle::Error::Invalid {
                at: place(&change.name),
                problem: format!(
                    "over {MAX_CHANGED_OBJECTS} objects come or go at once; push the change in parts"
                ),
            });
        }
        self.all.push(change);
        Ok(())
    }
}

/// Fails if a lock file would downgrade the stored Bundle.
async fn compare(
    bundles: &Bundles<'_>,
    ticket: &Ticket,
    name: &str,
    live: Option<Spec>,
    built: Option<&Packed>,
    may_move: bool,
) -> Result<Change, Error> {
    let noted = match live
        .as_ref()
        .and_then(|spec| spec.get::<String>("contentsId"))
    {
        Some(id) => bundles.footprint_of_artifact(&id).await?.map(Arc::new),
        None => None,
    };
    let unreadable = |error: serde_json::Error| fleet_bundle::Error::NotKept(error.into());
    let live = live.map(|spec| serde_json::to_vec(&spec)).transpose();
    let (name, live, built) = (
        name.to_owned(),
        Arc::new(live.map_err(unreadable)?),
        built.cloned(),
    );
    let work = move |bounds: Bounds| {
        let live_size = live.as_deref().unwrap_or_default().len();
        let bounds = less_for(bounds, &name, built.as_ref(), live_size)?;
        let before = live.as_deref().map(serde_json::from_slice::<Deployed>);
        let before = before.transpose().map_err(unreadable)?;
        let after = built.as_ref().map(Packed::load_deployed).transpose();
        let after = after.map_err(fleet_bundle::Error::NotKept)?;
        let mut change = Change::none(&name);
        if let Some((before, after)) = before.as_ref().zip(after.as_ref()) {
            after.check_downgrade(before, bounds)?;
            if *before == after.spec {
                return Ok(change);
            }
        }
        if may_move {
            let footprint = |spec: Option<&Deployed>| {
                spec.map_or(Ok(Footprint::default()), |spec| Footprint::of(spec, bounds))
            };
            let (had, has) = (
                footprint(before.as_ref())?,
                footprint(after.as_ref().map(|after| &after.spec))?,
            );
            let had = noted.as_deref().unwrap_or(&had);
            (change.lost, change.gained) = (had.without(&has), has.without(had));
            change.loses_unseen =
                noted.is_none() && before.as_ref().is_some_and(Deployed::is_opaque);
            change.stays = after.is_some();
            change.keeps_objects =
                after.is_none() && before.is_some_and(|before| before.keep_resources);
        }
        Ok(change)
    };
    Ok(compute(ticket, work).await?)
}

/// The objects that a built Bundle deploys. They are recorded when its files go to a registry,
/// where a later build cannot inspect them.
pub async fn footprint(ticket: &Ticket, built: &Packed) -> Result<Footprint, Error> {
    let built = built.clone();
    let work = move |bounds| {
        let bounds = less_for(bounds, &built.name, Some(&built), 0)?;
        let bundle = built
            .load_deployed()
            .map_err(fleet_bundle::Error::NotKept)?;
        Footprint::of(&bundle.spec, bounds)
    };
    Ok(compute(ticket, work).await?)
}

/// What is left of `bounds` once a built Bundle and a stored one have been read.
fn less_for(
    bounds: Bounds,
    name: &str,
    built: Option<&Packed>,
    live_size: usize,
) -> Result<Bounds, fleet_bundle::Error> {
    let size = built.map_or(0, |built| built.size() + built.contents_size());
    let size = COMPARE_FACTOR * (size + live_size as u64);
    let bytes = bounds
        .bytes
        .checked_sub(size.try_into().unwrap_or(usize::MAX));
    let bytes = bytes.ok_or_else(|| fleet_bundle::Error::OutOfMemory {
        at: place(name),
        limit: bounds.bytes,
    })?;
    Ok(Bounds { bytes, ..bounds })
}

fn place(bundle: &str) -> Place {
    Place {
        path: format!("the Bundle {bundle}"),
        line: None,
    }
}
