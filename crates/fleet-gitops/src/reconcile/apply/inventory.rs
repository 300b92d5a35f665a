//! Which Bundles and values Secrets a GitRepo has, and at which commit each is.

use std::collections::BTreeMap;

use aws_lc_rs::digest::{SHA256, digest};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ListParams, ObjectMeta};
use kube::core::NamespaceResourceScope;
use kube::{Api, Client};
use operator_core::Key;
use operator_core::error::ApiError;
use operator_core::objects::Kind;

use crate::api::{Bundle, Shard, Text, keys};
use crate::watches::Children;

/// The metadata of each, by name.
#[derive(Debug, Default)]
pub struct Inventory {
    pub bundles: BTreeMap<String, ObjectMeta>,
    pub values: BTreeMap<String, ObjectMeta>,
}

impl Inventory {
    pub fn cached(children: &Children, gitrepo: &Key) -> Self {
        let (bundles, values) = (children.bundles_of(gitrepo), children.values_of(gitrepo));
        Self {
            bundles: by_name(bundles.iter().map(|bundle| bundle.metadata.clone())),
            values: by_name(values.iter().map(|values| values.metadata.clone())),
        }
    }

    pub async fn live(client: &Client, gitrepo: &Key) -> Result<Self, ApiError> {
        let of_type = format!("type={}", <fleet_bundle::Bundle>::VALUES_SECRET_TYPE);
        Ok(Self {
            bundles: bundles(client, gitrepo).await?,
            values: list::<Secret>(client, gitrepo, ListParams::default().fields(&of_type)).await?,
        })
    }

    /// Whether every Bundle that came from a commit came from this one.
    pub fn is_at(&self, commit: &str) -> bool {
        self.bundles
            .values()
            .filter_map(commit_of)
            .all(|of_bundle| of_bundle == fleet_bundle::commit_label(commit))
    }

    /// A short text that changes when a Bundle or values Secret is lost, added or moved to another
    /// commit. It is stored in the status, so its format must never change.
    ///
    /// It names the `shard` that asks, so that a GitRepo's new shard stores the Bundles again with
    /// its label.
    pub fn summary(&self, shard: &Shard) -> String {
        let lines = self.bundles.iter().filter_map(|(name, meta)| {
            let values = self.values.get(name).and_then(commit_of);
            Some(format!(
                "{name} {} {}\n",
                commit_of(meta)?,
                values.unwrap_or("-")
            ))
        });
        let lines: Vec<_> = lines.collect();
        let hash = digest(&SHA256, lines.concat().as_bytes());
        let summary = format!(
            "{} Bundle(s), digest {}",
            lines.len(),
            hex::encode(&hash.as_ref()[..8])
        );
        match shard.0.as_str() {
            "" => summary,
            id => format!("{summary}, shard {id}"),
        }
    }
}

/// The commit that an object was built from, unless it is being deleted.
pub fn commit_of(meta: &ObjectMeta) -> Option<&str> {
    let commit = meta.labels.as_ref()?.get(keys::BUILT_COMMIT)?;
    meta.deletion_timestamp.is_none().then_some(commit)
}

/// Listed afresh, because a Bundle that the cache has yet to see would stay deployed for ever.
pub async fn bundles(
    client: &Client,
    gitrepo: &Key,
) -> Result<BTreeMap<String, ObjectMeta>, ApiError> {
    list::<Bundle>(client, gitrepo, ListParams::default()).await
}

pub async fn list<K: Kind<Scope = NamespaceResourceScope>>(
    client: &Client,
    gitrepo: &Key,
    params: ListParams,
) -> Result<BTreeMap<String, ObjectMeta>, ApiError> {
    // No label value can be this long, and the API server would refuse the selector.
    if gitrepo.name.len() > keys::MAX_LABEL_LEN {
        return Ok(BTreeMap::new());
    }
    let params = params.labels(&format!("{}={}", keys::REPO_NAME, gitrepo.name));
    let api = Api::<K>::namespaced(client.clone(), &gitrepo.namespace);
    let listed = api.list_metadata(&params).await;
    let action = || format!("list the {} of {gitrepo}", K::plural(&()));
    let listed = listed.map_err(|error| ApiError::new(action(), error))?;
    Ok(by_name(listed.into_iter().map(|object| object.metadata)))
}

fn by_name(objects: impl Iterator<Item = ObjectMeta>) -> BTreeMap<String, ObjectMeta> {
    objects
        .map(|meta| (meta.name.text().to_owned(), meta))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(commit: &str, names: &[&str]) -> BTreeMap<String, ObjectMeta> {
        by_name(names.iter().map(|name| ObjectMeta {
            name: Some((*name).into()),
            labels: Some([(keys::BUILT_COMMIT.into(), commit.into())].into()),
            ..ObjectMeta::default()
        }))
    }

    #[test]
    fn the_stored_summary_keeps_its_form_and_shows_each_loss() {
        let summary =
            |bundles, values| Inventory { bundles, values }.summary(&Shard(String::new()));
        let whole = summary(at("c1", &["a", "b"]), at("c1", &["b"]));
        assert_eq!(whole, "2 Bundle(s), digest 2f918e0fb16ae17a");
        assert_eq!(
            summary(at("c1", &["a", "b"]), at("c1", &["b", "orphan"])),
            whole
        );
        for other in [
            summary(at("c1", &["b"]), at("c1", &["b"])),
            summary(at("c1", &["a", "b"]), at("c1", &[])),
            summary(at("c1", &["a", "b"]), at("c0", &["b"])),
            summary(at("c0", &["a", "b"]), at("c1", &["b"])),
        ] {
            assert_ne!(other, whole);
        }
    }
}
