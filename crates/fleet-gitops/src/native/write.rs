//! Stores built Bundles and their values: every check first, then the writes, and pruning last.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fleet_bundle::Bundle;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ListParams, ObjectMeta, TypeMeta};
use kube::{Api, Resource};
use operator_core::apply::{Applied, ApplyError, Claim, Effect};
use operator_core::error::ApiError;
use operator_core::{Key, objects};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::api::{self, Text, keys};
use crate::cleanup;
use crate::context::Context;
use crate::error::Error;

const COMPARE_TIME: Duration = Duration::from_secs(30);

/// A Bundle with its whole spec, which the cached type leaves out.
#[derive(Resource, Clone, Debug, PartialEq, Deserialize, Serialize)]
#[resource(inherit = api::Bundle)]
struct WholeBundle {
    #[serde(flatten)]
    types: Option<TypeMeta>,
    metadata: ObjectMeta,
    #[serde(default)]
    spec: Value,
}

/// What has a built Bundle's name now.
struct Place {
    bundle: Option<WholeBundle>,
    values: Option<Arc<Secret>>,
}

#[tracing::instrument(name = "apply", skip_all)]
pub(super) async fn store(context: &Context, gitrepo: &Key, built: &[Bundle]) -> Result<(), Error> {
    let places = inspect_all(context, gitrepo, built).await?;
    let obsolete = if places.iter().any(|place| place.bundle.is_none()) {
        let own = cleanup::bundles(context, gitrepo, None).await?;
        let obsolete = obsolete_among(own, built);
        put_all(context, gitrepo, built, places, &obsolete).await?;
        obsolete
    } else {
        update_all(context, gitrepo, built, places).await?
    };
    for meta in obsolete
        .iter()
        .filter(|meta| meta.deletion_timestamp.is_none())
    {
        objects::delete::<api::Bundle>(&context.client, meta).await?;
    }
    prune_values(context, gitrepo, built).await
}

fn obsolete_among(mut own: Vec<ObjectMeta>, built: &[Bundle]) -> Vec<ObjectMeta> {
    own.retain(|meta| built.iter().all(|bundle| bundle.name != meta.name.text()));
    own
}

/// For the usual commit, which adds no Bundle. The cache nearly always knows what there is to
/// prune, and after a write it costs the API server little to check that. Returns what there is.
async fn update_all(
    context: &Context,
    gitrepo: &Key,
    built: &[Bundle],
    places: Vec<Place>,
) -> Result<Vec<ObjectMeta>, Error> {
    let cached = context.watches.share.bundles_of(gitrepo);
    let cached = cached.iter().map(|bundle| bundle.metadata.clone());
    let expected = obsolete_among(cached.collect(), built);
    let latest_write = put_all(context, gitrepo, built, places, &expected).await?;

    let own = cleanup::bundles(context, gitrepo, latest_write.as_deref()).await?;
    let obsolete = obsolete_among(own, built);
    let was_missed = |meta: &ObjectMeta| expected.iter().all(|known| known.uid != meta.uid);
    if obsolete.iter().any(was_missed) {
        let places = inspect_all(context, gitrepo, built).await?;
        put_all(context, gitrepo, built, places, &obsolete).await?;
    }
    Ok(obsolete)
}

async fn inspect_all(
    context: &Context,
    gitrepo: &Key,
    built: &[Bundle],
) -> Result<Vec<Place>, Error> {
    let mut places = Vec::new();
    for bundle in built {
        places.push(inspect(context, gitrepo, bundle).await?);
    }
    Ok(places)
}

/// Returns the resource version of the last Bundle that had to be written.
async fn put_all(
    context: &Context,
    gitrepo: &Key,
    built: &[Bundle],
    places: Vec<Place>,
    obsolete: &[ObjectMeta],
) -> Result<Option<String>, Error> {
    let successors = take_over(context, built, obsolete).await?;

    // Where etcd's limit is below ours, it then refuses the first write and not a later one.
    let mut writes: Vec<_> = successors
        .as_deref()
        .unwrap_or(built)
        .iter()
        .zip(places)
        .collect();
    writes.sort_by_cached_key(|(bundle, _)| std::cmp::Reverse(bundle.spec.to_string().len()));
    let mut latest_write = None;
    for (bundle, place) in writes {
        let stored = put(context, gitrepo, bundle, place.bundle).await?;
        put_values(
            context,
            gitrepo,
            bundle,
            &stored.object.metadata,
            place.values,
        )
        .await?;
        if stored.effect != Effect::Unchanged {
            latest_write.clone_from(&stored.object.metadata.resource_version);
        }
    }
    Ok(latest_write)
}

fn claim(gitrepo: &Key) -> Claim<'_> {
    Claim::Labelled(keys::REPO_NAME, &gitrepo.name)
}

/// fleet.yaml can choose any name, so whatever has it already must be this GitRepo's own.
async fn inspect(context: &Context, gitrepo: &Key, built: &Bundle) -> Result<Place, Error> {
    let key = gitrepo.sibling(&built.name);
    let bundle = objects::get::<WholeBundle>(&context.client, &key).await?;
    if let Some(bundle) = &bundle {
        if !claim(gitrepo).covers(&bundle.metadata) || !bundle.spec["helmOpOptions"].is_null() {
            return Err(ApplyError::NotOwned(format!("Bundle {key}")).into());
        }
        if bundle.metadata.deletion_timestamp.is_some() {
            return Err(Error::BundleTerminating(key));
        }
    }
    let values = if built.values.is_empty() {
        None
    } else {
        objects::get::<Secret>(&context.client, &key).await?
    };
    let is_ours = |secret: &Secret| {
        secret.type_.text() == Bundle::VALUES_SECRET_TYPE && claim(gitrepo).covers(&secret.metadata)
    };
    if values.as_ref().is_some_and(|secret| !is_ours(secret)) {
        return Err(ApplyError::NotOwned(format!("Secret {key}")).into());
    }
    Ok(Place {
        bundle,
        values: values.map(Arc::new),
    })
}

/// The Bundles with a note of the objects that move to them from those about to be pruned.
async fn take_over(
    context: &Context,
    built: &[Bundle],
    obsolete: &[ObjectMeta],
) -> Result<Option<Vec<Bundle>>, Error> {
    if obsolete.is_empty() {
        return Ok(None);
    }
    let mut handover = fleet_bundle::Handover::new(built);
    let mut deadline = Instant::now() + COMPARE_TIME;
    for meta in obsolete {
        let asked = Instant::now();
        let pruned = objects::get::<WholeBundle>(&context.client, &meta.into()).await?;
        // Waiting for the API server is not comparing.
        deadline += asked.elapsed();
        if let Some(pruned) = pruned {
            tokio::task::block_in_place(|| handover.note_pruned(&pruned.spec, deadline))
                .map_err(Error::Bundle)?;
        }
    }
    tokio::task::block_in_place(|| handover.successors(deadline)).map_err(Error::Bundle)
}

async fn put(
    context: &Context,
    gitrepo: &Key,
    built: &Bundle,
    live: Option<WholeBundle>,
) -> Result<Applied<WholeBundle>, Error> {
    let desired: WholeBundle = typed(built, built.manifest())?;
    let edit = |bundle: &mut WholeBundle| {
        bundle.metadata.labels.clone_from(&desired.metadata.labels);
        bundle
            .metadata
            .annotations
            .clone_from(&desired.metadata.annotations);
        if !is_same_spec(&bundle.spec, &desired.spec) {
            bundle.spec = desired.spec.clone();
        }
    };
    let (applier, claim) = (&context.applier, claim(gitrepo));
    if let Some(live) = &live {
        match applier.update(&desired, live, claim, edit).await {
            // Fleet's controller may have written its status since it was inspected.
            Err(ApplyError::Api(error)) if error.is_conflict() => {}
            result => return Ok(result?),
        }
    }
    let stored = applier.create_or_update(&desired, live.map(Arc::new), claim, edit);
    Ok(stored.await?)
}

async fn put_values(
    context: &Context,
    gitrepo: &Key,
    built: &Bundle,
    stored: &ObjectMeta,
    live: Option<Arc<Secret>>,
) -> Result<(), Error> {
    let Some(values) = built.values_secret(stored.uid.as_deref()) else {
        return Ok(());
    };
    let mut desired: Secret = typed(built, values)?;
    // Where that is enforced, setting it takes a right to the Bundle's finalizers.
    desired
        .metadata
        .owner_references
        .iter_mut()
        .flatten()
        .for_each(|owner| owner.block_owner_deletion = None);
    let edit = |secret: &mut Secret| {
        secret.metadata.labels.clone_from(&desired.metadata.labels);
        secret
            .metadata
            .owner_references
            .clone_from(&desired.metadata.owner_references);
        secret.data.clone_from(&desired.data);
    };
    context
        .applier
        .create_or_update(&desired, live, claim(gitrepo), edit)
        .await?;
    Ok(())
}

/// `overwrites` comes from Bundles that have since been pruned, so its absence is no change.
fn is_same_spec(stored: &Value, built: &Value) -> bool {
    let (Some(stored), Some(built)) = (stored.as_object(), built.as_object()) else {
        return false;
    };
    built
        .iter()
        .all(|(field, value)| stored.get(field) == Some(value))
        && stored
            .keys()
            .all(|field| field == "overwrites" || built.contains_key(field))
}

async fn prune_values(context: &Context, gitrepo: &Key, built: &[Bundle]) -> Result<(), Error> {
    let own = ListParams::default()
        .labels(&format!("{}={}", keys::REPO_NAME, gitrepo.name))
        .fields(&format!("type={}", Bundle::VALUES_SECRET_TYPE));
    let secrets = Api::<Secret>::namespaced(context.client.clone(), &gitrepo.namespace)
        .list_metadata(&own)
        .await;
    for secret in secrets
        .map_err(|error| ApiError::new(format!("list the values Secrets of {gitrepo}"), error))?
    {
        if !built
            .iter()
            .any(|bundle| bundle.name == secret.metadata.name.text() && !bundle.values.is_empty())
        {
            objects::delete::<Secret>(&context.client, &secret.metadata).await?;
        }
    }
    Ok(())
}

fn typed<K: DeserializeOwned>(built: &Bundle, object: Value) -> Result<K, ApiError> {
    serde_json::from_value(object).map_err(|error| {
        ApiError::new(
            format!("encode Bundle {}", built.name),
            kube::Error::SerdeError(error),
        )
    })
}
