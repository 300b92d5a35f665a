//! Stores what a Job needs before it starts, with no more rights than Fleet's chart grants.

use k8s_openapi::api::core::v1::{ConfigMap, PodSpec, Secret};
use kube::api::{ListParams, ObjectMeta};
use kube::{Api, ResourceExt};
use operator_core::Key;
use operator_core::apply::Claim;
use operator_core::error::ApiError;
use operator_core::objects::{self, Kind};
use serde::Serialize;

use super::claim;
use crate::api::GitRepo;
use crate::build::{self, Desired};
use crate::context::Context;
use crate::error::Error;
use crate::names;

pub async fn apply(context: &Context, repo: &GitRepo, desired: &Desired) -> Result<(), Error> {
    let Desired {
        role,
        role_binding,
        targets,
        ..
    } = desired;
    let store = Store {
        context,
        claim: claim(&repo.metadata),
        is_new: repo.is_new(),
    };
    store
        .ensure(role, |live| {
            live.rules.clone_from(&role.rules);
        })
        .await?;
    store
        .ensure(role_binding, |live| {
            live.subjects.clone_from(&role_binding.subjects);
            live.role_ref.clone_from(&role_binding.role_ref);
        })
        .await?;
    store
        .ensure(targets, |live| {
            live.binary_data.clone_from(&targets.binary_data);
        })
        .await?;

    // The chart allows nothing but `create` on ServiceAccounts, not even `get`.
    match objects::create(&context.client, &desired.service_account).await {
        Err(error) if !error.is_conflict() => return Err(error.into()),
        _ => {}
    }

    let key = Key::of(repo);
    for (name, desired) in [
        (names::git_ca(&key.name), &desired.git_ca),
        (names::rancher_ca(&key.name), &desired.rancher_ca),
    ] {
        store
            .certificates(&key.sibling(name), desired.as_ref())
            .await?;
    }

    let observed = repo
        .status
        .as_ref()
        .and_then(|status| status.observed_generation);
    if observed.is_some() && observed != repo.metadata.generation {
        prune_targets(context, repo, &targets.name_any()).await?;
    }
    Ok(())
}

/// Writes on behalf of one GitRepo.
struct Store<'a> {
    context: &'a Context,
    claim: Claim<'a>,
    /// No pass has reported on it, so its objects are created without looking for them first.
    is_new: bool,
}

impl Store<'_> {
    async fn find<K: Kind>(&self, key: &Key) -> Result<Option<K>, ApiError> {
        if self.is_new {
            return Ok(None);
        }
        objects::get(&self.context.client, key).await
    }

    async fn ensure<K: Kind + Serialize>(
        &self,
        desired: &K,
        edit: impl Fn(&mut K),
    ) -> Result<(), Error> {
        let live = self.find::<K>(&Key::of(desired)).await?;
        self.context
            .applier
            .create_or_update(desired, live.map(Into::into), self.claim, edit)
            .await?;
        Ok(())
    }

    /// Stores a Secret with certificates, or removes ours if none is needed any more.
    async fn certificates(&self, key: &Key, desired: Option<&Secret>) -> Result<(), Error> {
        let Some(desired) = desired else {
            if let Some(live) = self.find::<Secret>(key).await? {
                self.context.applier.delete(&live, self.claim).await?;
            }
            return Ok(());
        };
        let edit = |live: &mut Secret| {
            if live.data != desired.data {
                live.data.clone_from(&desired.data);
                live.annotations_mut().extend(desired.annotations().clone());
            }
        };
        self.ensure(desired, edit).await
    }
}

/// Deletes the targets of earlier specs. They have no label, so the whole namespace is searched.
async fn prune_targets(context: &Context, repo: &GitRepo, current: &str) -> Result<(), ApiError> {
    let namespace = Key::of(repo).namespace;
    let api = Api::<ConfigMap>::namespaced(context.client.clone(), &namespace);
    let mut params = ListParams::default().limit(500);
    loop {
        let page = api.list_metadata(&params).await;
        let page = page
            .map_err(|error| ApiError::new(format!("list the ConfigMaps of {namespace}"), error))?;
        for meta in page.items.into_iter().map(|item| item.metadata) {
            let is_outdated =
                meta.name.as_deref() != Some(current) && claim(&repo.metadata).covers(&meta);
            if is_outdated {
                objects::delete::<ConfigMap>(&context.client, &meta).await?;
            }
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(());
        }
    }
}

/// Copies the pull Secrets of Fleet's controller. A copy lasts until its last GitRepo has gone.
pub async fn copy_pull_secrets(
    context: &Context,
    repo: &GitRepo,
    controller_pod: &PodSpec,
) -> Result<(), Error> {
    let owner = build::owner(repo);
    for reference in controller_pod.image_pull_secrets.iter().flatten() {
        let key = Key::of(repo).sibling(&reference.name);
        let live = objects::get::<Secret>(&context.client, &key).await?;
        let is_copy = |secret: &Secret| {
            secret
                .owner_references()
                .iter()
                .any(|other| other.kind == owner.kind)
        };
        if !live.as_ref().is_none_or(is_copy) {
            continue;
        }
        let original = Key::new(&context.settings.namespace, &reference.name);
        let Some(original) = objects::get::<Secret>(&context.client, &original).await? else {
            continue;
        };

        let copy = Secret {
            metadata: ObjectMeta {
                name: Some(key.name),
                namespace: Some(key.namespace),
                owner_references: Some(vec![owner.clone()]),
                ..Default::default()
            },
            type_: original.type_,
            data: original.data,
            ..Default::default()
        };
        let edit = |live: &mut Secret| {
            // Checked again, since this may be a newer object than the one read above.
            if is_copy(live) {
                live.data.clone_from(&copy.data);
                if !Claim::OwnedBy(&owner.uid).covers(&live.metadata) {
                    live.owner_references_mut().push(owner.clone());
                }
            }
        };
        context
            .applier
            .create_or_update(&copy, live.map(Into::into), Claim::Named, edit)
            .await?;
    }
    Ok(())
}
