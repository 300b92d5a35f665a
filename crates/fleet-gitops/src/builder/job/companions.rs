//! Stores what a Job needs before it starts. It makes do with the rights that Fleet's chart grants.

use std::sync::atomic::{AtomicBool, Ordering};

use k8s_openapi::api::core::v1::{ConfigMap, PodSpec, Secret, ServiceAccount};
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::api::{ListParams, ObjectMeta};
use kube::{Api, Client, ResourceExt};
use operator_core::Key;
use operator_core::apply::{Applier, ApplyError};
use operator_core::error::ApiError;
use operator_core::objects::{self, Kind};
use operator_core::ownership::{self, Claim};
use serde::Serialize;

use super::manifests::{self, Desired};
use super::names;
use crate::api::{GitRepo, Text};

pub struct Companions {
    client: Client,
    applier: Applier,
    /// Whether we may grant a Job the right to `bundles/finalizers`. RBAC lets us grant only rights
    /// that we hold, and Fleet's chart does not give us this one.
    may_grant_finalizers: AtomicBool,
}

impl Companions {
    pub fn new(client: Client, applier: Applier) -> Self {
        Self {
            client,
            applier,
            may_grant_finalizers: AtomicBool::new(true),
        }
    }

    pub async fn apply(&self, repo: &GitRepo, desired: &Desired) -> Result<(), ApplyError> {
        let (key, claim) = (Key::of(repo), Claim::ControlledBy(repo.metadata.uid.text()));
        let Desired {
            role_binding,
            targets,
            ..
        } = desired;
        self.service_account(&desired.service_account, claim)
            .await?;
        self.role(&desired.role, claim).await?;
        self.ensure(role_binding, claim, |live| {
            live.subjects.clone_from(&role_binding.subjects);
            live.role_ref.clone_from(&role_binding.role_ref);
        })
        .await?;
        self.ensure(targets, claim, |live| {
            live.binary_data.clone_from(&targets.binary_data);
        })
        .await?;
        for (name, secret) in [
            (names::git_ca(&key.name), &desired.git_ca),
            (names::rancher_ca(&key.name), &desired.rancher_ca),
            (names::url(&key.name), &desired.url),
        ] {
            self.secret(&key.sibling(name), secret.as_ref(), claim)
                .await?;
        }

        let observed = repo
            .status
            .as_ref()
            .and_then(|status| status.observed_generation);
        if observed.is_some() && observed != repo.metadata.generation {
            self.prune_targets(&Key::of(targets), claim).await?;
        }
        Ok(())
    }

    async fn ensure<K: Kind + Serialize>(
        &self,
        desired: &K,
        claim: Claim<'_>,
        edit: impl Fn(&mut K),
    ) -> Result<(), ApplyError> {
        let live = objects::get::<K>(&self.client, &Key::of(desired)).await?;
        let stored = self
            .applier
            .create_or_update(desired, live.map(Into::into), claim, edit);
        stored.await.map(drop)
    }

    /// Creates the Job's ServiceAccount, and refuses one that belongs to someone else. The Job
    /// would get that account's rights, and the account would get the Job's Role.
    async fn service_account(
        &self,
        desired: &ServiceAccount,
        claim: Claim<'_>,
    ) -> Result<(), ApplyError> {
        let key = Key::of(desired);
        match objects::create(&self.client, desired).await {
            Err(error) if error.is_conflict() => {}
            created => return Ok(created.map(drop)?),
        }
        let proof = match objects::get::<ServiceAccount>(&self.client, &key).await {
            // Fleet's chart allows only `create` on ServiceAccounts. We make the RoleBinding only
            // for our own account, so it serves as proof.
            Err(error) if error.is_forbidden() => {
                let binding = objects::get::<RoleBinding>(&self.client, &key).await?;
                binding.map(|binding| binding.metadata)
            }
            account => account?.map(|account| account.metadata),
        };
        if proof.is_some_and(|meta| claim.permits(&meta)) {
            return Ok(());
        }
        Err(ApplyError::NotOwned(format!("ServiceAccount {key}")))
    }

    async fn role(&self, basic: &Role, claim: Claim<'_>) -> Result<(), ApplyError> {
        if self.may_grant_finalizers.load(Ordering::Relaxed) {
            let full = manifests::with_finalizers(basic.clone());
            match self
                .ensure(&full, claim, |live| live.rules.clone_from(&full.rules))
                .await
            {
                Err(ApplyError::Api(error)) if error.is_forbidden() => {}
                result => return result,
            }
        }
        self.ensure(basic, claim, |live| live.rules.clone_from(&basic.rules))
            .await?;
        self.may_grant_finalizers.store(false, Ordering::Relaxed);
        Ok(())
    }

    /// Stores a Secret, or removes ours if none is needed any more.
    async fn secret(
        &self,
        key: &Key,
        desired: Option<&Secret>,
        claim: Claim<'_>,
    ) -> Result<(), ApplyError> {
        let Some(desired) = desired else {
            if let Some(live) = objects::get::<Secret>(&self.client, key).await? {
                self.applier.delete(&live, claim).await?;
            }
            return Ok(());
        };
        let edit = |live: &mut Secret| {
            if live.data != desired.data {
                live.data.clone_from(&desired.data);
                live.annotations_mut().extend(desired.annotations().clone());
            }
        };
        self.ensure(desired, claim, edit).await
    }

    /// Deletes the targets of earlier specs. They have no label, so the whole namespace is
    /// searched.
    async fn prune_targets(&self, current: &Key, claim: Claim<'_>) -> Result<(), ApiError> {
        let namespace = &current.namespace;
        let api = Api::<ConfigMap>::namespaced(self.client.clone(), namespace);
        let mut params = ListParams::default().limit(500);
        loop {
            let page = api.list_metadata(&params).await;
            let page = page.map_err(|error| {
                ApiError::new(format!("list the ConfigMaps of {namespace}"), error)
            })?;
            for meta in page.items.into_iter().map(|item| item.metadata) {
                if meta.name.text() != current.name {
                    ownership::delete::<ConfigMap>(&self.client, &meta, claim).await?;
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
        &self,
        repo: &GitRepo,
        controller_pod: &PodSpec,
        from_namespace: &str,
    ) -> Result<(), ApplyError> {
        let owner = manifests::owner(repo);
        let claim = Claim::OwnedByKind(&owner.kind);
        for reference in controller_pod.image_pull_secrets.iter().flatten() {
            let key = Key::of(repo).sibling(&reference.name);
            let live = objects::get::<Secret>(&self.client, &key).await?;
            if live
                .as_ref()
                .is_some_and(|live| !claim.permits(&live.metadata))
            {
                continue;
            }
            let original = Key::new(from_namespace, &reference.name);
            let Some(original) = objects::get::<Secret>(&self.client, &original).await? else {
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
                live.data.clone_from(&copy.data);
                if !Claim::OwnedBy(&owner.uid).covers(&live.metadata) {
                    live.owner_references_mut().push(owner.clone());
                }
            };
            self.applier
                .create_or_update(&copy, live.map(Into::into), claim, edit)
                .await?;
        }
        Ok(())
    }
}
