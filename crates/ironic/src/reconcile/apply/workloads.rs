//! Writes a Deployment or DaemonSet without restarting pods that need no restart.

use std::sync::Arc;

use kube::ResourceExt;
use operator_core::{Key, objects};
use serde_json::json;

use super::Writer;
use crate::adoption::{self, RELEASED_LABEL};
use crate::error::Error;
use crate::names::{DATABASE_OVERRIDES_LABEL, MIGRATION_OWED_LABEL};
use crate::template::{self, Foreign, RunsPods};
use operator_core::watch::Cache;

impl Writer<'_> {
    /// Ends the hold on upstream's workloads.
    pub async fn release_workloads(&self) -> Result<(), Error> {
        let (context, names) = (self.context, self.names());
        self.release(&context.deployments, names.workload()).await?;
        self.release(&context.daemon_sets, names.workload()).await?;
        self.release(
            &context.networking_deployments,
            names.networking_deployment(),
        )
        .await
    }

    async fn release<K: RunsPods>(&self, cache: &Cache<K>, name: String) -> Result<(), Error> {
        let key = self.key.sibling(name);
        if let Some(live) = cache.get(&key)
            && self.claim().covers(live.meta())
            && adoption::is_held(live.meta())
        {
            let patch =
                json!({"metadata": {"uid": live.uid(), "labels": {RELEASED_LABEL: "true"}}});
            cache.remember(&objects::merge(&self.context.client, &key, &patch).await?);
        }
        Ok(())
    }

    pub(super) async fn put_pods<K: RunsPods>(
        &mut self,
        cache: &Cache<K>,
        wanted: &K,
    ) -> Result<Arc<K>, Error> {
        let live = cache.get(&Key::of(wanted));
        let held = live
            .filter(|live| adoption::is_held(live.meta()) && !differences(wanted, live).is_empty());
        if held.is_some() {
            let live = self.update(cache, wanted, refresh).await?;
            let subject = format!("{} {}", K::kind(&()), live.name_any());
            let paths = differences(wanted, &live);
            self.deferred
                .extend((!paths.is_empty()).then(|| format!("{subject}: {}", paths.join(", "))));
            Ok(live)
        } else if wanted.template().is_some_and(template::repeats_a_variable) {
            self.update(cache, wanted, overwrite).await
        } else {
            self.put(cache, wanted).await
        }
    }

    async fn update<K: RunsPods>(
        &self,
        cache: &Cache<K>,
        wanted: &K,
        edit: fn(&mut K, &K),
    ) -> Result<Arc<K>, Error> {
        let live = cache.get(&Key::of(wanted));
        let edit = |live: &mut K| {
            // `RELEASED_LABEL` stays: an update leaves upstream the fields that it does not change.
            for passing in [DATABASE_OVERRIDES_LABEL, MIGRATION_OWED_LABEL] {
                live.labels_mut().remove(passing);
            }
            live.labels_mut().extend(wanted.labels().clone());
            live.scale_like(wanted);
            edit(live, wanted);
        };
        let applied = self
            .context
            .applier
            .create_or_update(wanted, live, self.claim(), edit)
            .await?;
        cache.remember(&applied.object);
        Ok(applied.object)
    }
}

fn differences<K: RunsPods>(wanted: &K, live: &K) -> Vec<String> {
    let others = adoption::foreign_fields(live.meta());
    let templates = wanted.template().zip(live.template());
    templates.map_or_else(Vec::new, |(wanted, live)| {
        template::differences(wanted, live, &Foreign::new(&others))
    })
}

fn refresh<K: RunsPods>(live: &mut K, wanted: &K) {
    if let Some(wanted) = wanted.template() {
        adoption::refresh(live.template_mut(), wanted);
    }
}

fn overwrite<K: RunsPods>(live: &mut K, wanted: &K) {
    if let Some(template) = wanted
        .template()
        .filter(|_| !differences(wanted, live).is_empty())
    {
        let others = adoption::foreign_fields(live.meta());
        let live = live.template_mut();
        *live = template::merged(template, live, &Foreign::new(&others));
    }
}
