//! Writes the children, in the order that an upgrade needs.

pub mod credentials;
mod jobs;
pub mod ownership;
mod restart;
mod rollout;
mod switch_secrets;
mod workloads;

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::ResourceExt;
use kube::api::ObjectMeta;
use operator_core::Key;
use operator_core::apply::{Applier, Claim};
use operator_core::objects::Kind;
use operator_core::watch::Cache;
use serde::Serialize;

use self::restart::HeldRestart;
use self::rollout::Rollout;
use crate::adoption;
use crate::context::Context;
use crate::error::Error;
use crate::linked::Contents;
use crate::names::{MIGRATION_OWED_LABEL, Names};
use crate::reconcile::build::{Children, Workload};
use crate::reconcile::upgrade::History;
use crate::version::Version;

/// How far a reconcile got without failing.
#[derive(Debug, Default)]
pub struct Progress {
    /// `None` once Ironic is ready.
    pub waiting_for: Option<String>,
    /// For each held workload, the fields of its template that wait for the spec to change.
    pub deferred: BTreeMap<String, Vec<String>>,
    /// A CA bundle has changed since Ironic's pod started.
    pub restart_pending: bool,
    /// Set while a restart waits for busy hosts. Ironic runs unchanged, and all later steps wait
    /// too.
    pub held_restart: Option<HeldRestart>,
}

/// Writes on behalf of one Ironic, and only to what that Ironic controls.
pub struct Writer<'a> {
    context: &'a Context,
    key: Key,
    uid: &'a str,
    progress: Progress,
}

impl<'a> Writer<'a> {
    pub fn new(context: &'a Context, ironic: &'a ObjectMeta) -> Self {
        Self {
            context,
            key: ironic.into(),
            uid: ironic.uid.as_deref().unwrap_or_default(),
            progress: Progress::default(),
        }
    }

    #[tracing::instrument(skip_all)]
    pub async fn apply(
        mut self,
        children: &Children,
        contents: &Contents,
        history: History<'_>,
        version: Version,
    ) -> Result<Progress, Error> {
        let waiting_for = match self.roll_out(children, contents, history, version).await? {
            Rollout::Done => None,
            Rollout::Pending(what) => Some(what),
            Rollout::Failed(cause) => return Err(Error::Rollout(cause)),
        };
        Ok(Progress {
            waiting_for,
            ..self.progress
        })
    }

    /// Stops at the first step that later ones must wait for.
    async fn roll_out(
        &mut self,
        children: &Children,
        contents: &Contents,
        history: History<'_>,
        version: Version,
    ) -> Result<Rollout, Error> {
        let held = match &children.workload {
            Workload::Single(wanted) => {
                workloads::held(&self.context.deployments, wanted, contents)
            }
            Workload::HighlyAvailable(wanted) => {
                workloads::held(&self.context.daemon_sets, wanted, contents)
            }
        };
        let template = held.as_ref().or(children.workload.template());
        if let Some(template) = template {
            let is_highly_available = matches!(children.workload, Workload::HighlyAvailable(_));
            self.progress.held_restart = self
                .hold_restart(history.ironic, template, contents, is_highly_available)
                .await?;
        }
        if self.progress.held_restart.is_some() {
            // Leave the other children as they are, to match the old pod. A missing Service is
            // still recreated, because no host can finish without it.
            if self
                .context
                .services
                .get(&self.key.sibling(self.names().0))
                .is_none()
            {
                self.put(&self.context.services, &children.service).await?;
            }
            return Ok(Rollout::Done);
        }
        let networking = self.networking_service(children, contents, history).await?;
        if networking != Rollout::Done {
            return Ok(networking);
        }
        let earlier = self
            .clear_abandoned_jobs(children.jobs.as_ref(), history)
            .await?;
        if earlier != Rollout::Done {
            return Ok(earlier);
        }
        let due = children
            .jobs
            .as_ref()
            .filter(|jobs| history.is_due(jobs, version, template));
        if let Some(jobs) = due {
            let schema = self.migrate_schema(jobs, history).await?;
            if schema != Rollout::Done {
                return Ok(schema);
            }
        }

        let owed = due.is_some_and(|jobs| history.owes_migration(jobs, version));
        let workload = self.workload(children, contents, owed).await?;
        self.routes(children).await?;
        // Data migrations assume that no replica of the old version is left.
        let rollout = match due {
            Some(jobs) if workload == Rollout::Done => self.run_job(&jobs.post, history).await?,
            _ => workload,
        };
        if children.service_monitor.is_some() && !self.context.service_monitors.is_served() {
            return Err(Error::NoServiceMonitors);
        }
        Ok(rollout)
    }

    async fn networking_service(
        &mut self,
        children: &Children,
        contents: &Contents,
        history: History<'_>,
    ) -> Result<Rollout, Error> {
        let (context, wanted) = (self.context, &children.networking_deployment);
        let Some((deployment, service)) = wanted.as_ref().zip(children.networking_service.as_ref())
        else {
            self.remove_networking_service().await?;
            return Ok(Rollout::Done);
        };
        let deployment = self
            .put_pods(&context.networking_deployments, deployment, contents)
            .await?;
        self.put(&context.networking_services, service).await?;
        self.remove_switch_secrets(Some(history.ironic)).await?;
        Ok(rollout::of_networking_service(&deployment))
    }

    pub async fn remove_networking_service(&self) -> Result<(), Error> {
        let (context, names) = (self.context, self.names());
        self.remove(
            &context.networking_deployments,
            names.networking_deployment(),
        )
        .await?;
        self.remove(&context.networking_services, names.networking_service())
            .await?;
        self.remove_switch_secrets(None).await
    }

    /// Writes the Deployment or DaemonSet. A workload of the other kind is deleted only afterwards,
    /// so that a refused write leaves Ironic running.
    async fn workload(
        &mut self,
        children: &Children,
        contents: &Contents,
        owed: bool,
    ) -> Result<Rollout, Error> {
        let (context, name) = (self.context, self.names().workload());
        let bundles = &children.ca_bundles;
        match &children.workload {
            Workload::Single(deployment) => {
                let deployment = marked(deployment.as_ref(), owed);
                let live = self
                    .put_workload(&context.deployments, deployment, contents, bundles)
                    .await?;
                self.remove(&context.daemon_sets, name).await?;
                Ok(rollout::of_deployment(&live))
            }
            Workload::HighlyAvailable(daemon_set) => {
                let daemon_set = marked(daemon_set.as_ref(), owed);
                let live = self
                    .put_workload(&context.daemon_sets, daemon_set, contents, bundles)
                    .await?;
                self.remove(&context.deployments, name).await?;
                Ok(rollout::of_daemon_set(&live))
            }
        }
    }

    async fn routes(&self, children: &Children) -> Result<(), Error> {
        let (context, names) = (self.context, self.names());
        self.put(&context.services, &children.service).await?;
        match &children.ingress {
            Some(ingress) => drop(self.put(&context.ingresses, ingress).await?),
            None => self.remove(&context.ingresses, names.0).await?,
        }
        let monitors = &context.service_monitors;
        match children
            .service_monitor
            .as_ref()
            .filter(|_| monitors.is_served())
        {
            Some(monitor) => drop(self.put(monitors, monitor).await?),
            None => self.remove(monitors, names.service_monitor()).await?,
        }
        Ok(())
    }

    async fn put<K: Kind + Serialize>(
        &self,
        cache: &Cache<K>,
        wanted: &K,
    ) -> Result<Arc<K>, Error> {
        let live = cache.get(&Key::of(wanted));
        let predecessors = live
            .iter()
            .flat_map(|live| adoption::predecessors(live.meta()));
        let applier = predecessors.fold(self.context.applier.clone(), Applier::succeeding);
        let written = applier.apply(wanted, live, self.claim()).await?;
        cache.remember(&written.object);
        Ok(written.object)
    }

    async fn remove<K: Kind + Serialize>(
        &self,
        cache: &Cache<K>,
        name: impl Into<String>,
    ) -> Result<(), Error> {
        if let Some(live) = cache.get(&self.key.sibling(name)) {
            self.context.applier.delete(&*live, self.claim()).await?;
        }
        Ok(())
    }

    fn names(&self) -> Names<'_> {
        Names(&self.key.name)
    }

    fn claim(&self) -> Claim<'a> {
        Claim::ControlledBy(self.uid)
    }
}

fn marked<K: Kind>(workload: &K, migration_owed: bool) -> K {
    let mut workload = workload.clone();
    let label = migration_owed.then(|| (MIGRATION_OWED_LABEL.to_owned(), "true".to_owned()));
    workload.labels_mut().extend(label);
    workload
}
