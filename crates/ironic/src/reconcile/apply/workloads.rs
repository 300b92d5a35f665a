//! Writes a Deployment or DaemonSet without restarting pods that need no restart.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::PodTemplateSpec;
use kube::ResourceExt;
use operator_core::watch::Cache;
use operator_core::{Key, objects};
use serde_json::{Value, json};

use super::Writer;
use crate::adoption;
use crate::api::Ironic;
use crate::error::Error;
use crate::hold::{self, LoadedBundles};
use crate::linked::Contents;
use crate::names::{
    CA_LABEL, DATABASE_OVERRIDES_LABEL, IRONIC_LABEL, MIGRATION_OWED_LABEL, OVERRIDES_LABEL,
    SPEC_LABEL, TEMPLATE_LABEL,
};
use crate::template::{self, Foreign, RunsPods};

/// The labels that a workload does not always have, and that an update must therefore be able to
/// remove.
const OPTIONAL_LABELS: [&str; 4] = [
    CA_LABEL,
    DATABASE_OVERRIDES_LABEL,
    MIGRATION_OWED_LABEL,
    OVERRIDES_LABEL,
];

impl Writer<'_> {
    /// Records which spec the running pods have, unless their workloads say so already.
    pub async fn record_spec(&self, ironic: &Ironic) -> Result<(), Error> {
        let (context, names) = (self.context, self.names());
        let (deployments, daemon_sets) = (&context.deployments, &context.daemon_sets);
        let key = self.key.sibling(names.workload());
        let is_watched = deployments.get(&key).is_some() || daemon_sets.get(&key).is_some();
        if !is_watched && ironic.installed_version().is_some() {
            self.restore_label(deployments, &key).await?;
            self.restore_label(daemon_sets, &key).await?;
        }
        let running = (deployments
            .get(&key)
            .and_then(|live| live.template().cloned()))
        .or_else(|| daemon_sets.get(&key)?.template().cloned());
        let networking = self.key.sibling(names.networking_deployment());
        let running = running.as_ref();
        self.record(deployments, &key, ironic, running).await?;
        self.record(daemon_sets, &key, ironic, running).await?;
        self.record(
            &context.networking_deployments,
            &networking,
            ironic,
            running,
        )
        .await
    }

    /// Without its label a workload is not watched, and would be written as if it were new.
    async fn restore_label<K: RunsPods>(&self, cache: &Cache<K>, key: &Key) -> Result<(), Error> {
        match objects::get::<K>(&self.context.client, key).await? {
            Some(live) => {
                let labels = json!({IRONIC_LABEL: self.key.name});
                self.label(cache, &live, labels).await
            }
            None => Ok(()),
        }
    }

    async fn record<K: RunsPods>(
        &self,
        cache: &Cache<K>,
        key: &Key,
        ironic: &Ironic,
        running: Option<&PodTemplateSpec>,
    ) -> Result<(), Error> {
        let is_due = |live: &Arc<K>| {
            !live.labels().contains_key(SPEC_LABEL) || adoption::upstream_reported_last(ironic)
        };
        match cache.get(key).filter(is_due) {
            Some(live) => {
                let labels = json!(hold::first_record(ironic, running));
                self.label(cache, &live, labels).await
            }
            None => Ok(()),
        }
    }

    pub(super) async fn label<K: RunsPods>(
        &self,
        cache: &Cache<K>,
        live: &K,
        labels: Value,
    ) -> Result<(), Error> {
        if self.claim().permits(live.meta()) {
            let metadata = json!({"resourceVersion": live.resource_version(), "labels": labels});
            let patch = json!({"metadata": metadata});
            cache.remember(&objects::merge(&self.context.client, &Key::of(live), &patch).await?);
        }
        Ok(())
    }

    /// Writes Ironic's own workload, and finds out whether its pods have read these CA bundles.
    pub(super) async fn put_workload<K: RunsPods>(
        &mut self,
        cache: &Cache<K>,
        mut wanted: K,
        contents: &Contents,
        bundles: &BTreeMap<String, String>,
    ) -> Result<Arc<K>, Error> {
        if bundles.is_empty() {
            return self.put_pods(cache, &wanted, contents).await;
        }
        let before = cache.get(&Key::of(&wanted));
        let label = before.and_then(|live| live.labels().get(CA_LABEL).cloned());
        let labels = wanted.labels_mut();
        labels.extend(label.map(|label| (CA_LABEL.to_owned(), label)));
        let live = self.put_pods(cache, &wanted, contents).await?;

        // The label holds a digest of the template as it is stored, which is known only now.
        let LoadedBundles { label, are_current } = LoadedBundles::of(&*live, bundles);
        self.progress.restart_pending = !are_current;
        if live.labels().get(CA_LABEL) == Some(&label) {
            return Ok(live);
        }
        wanted.labels_mut().insert(CA_LABEL.to_owned(), label);
        self.put_pods(cache, &wanted, contents).await
    }

    pub(super) async fn put_pods<K: RunsPods>(
        &mut self,
        cache: &Cache<K>,
        wanted: &K,
        contents: &Contents,
    ) -> Result<Arc<K>, Error> {
        if held(cache, wanted, contents).is_some() {
            let mut wanted = wanted.clone();
            wanted.labels_mut().remove(TEMPLATE_LABEL);
            let refresh = |live: &mut K| {
                if let Some(template) = wanted.template() {
                    hold::refresh(live.template_mut(), template, contents);
                }
            };
            let live = self.update(cache, &wanted, refresh).await?;
            let subject = format!("{} {}", K::kind(&()), live.name_any());
            let paths = differences(&wanted, &live);
            self.progress.deferred.insert(subject, paths);
            Ok(live)
        } else if wanted.template().is_some_and(template::repeats_a_variable) {
            self.update(cache, wanted, |live| overwrite(live, wanted))
                .await
        } else {
            self.put(cache, wanted).await
        }
    }

    async fn update<K: RunsPods>(
        &self,
        cache: &Cache<K>,
        wanted: &K,
        edit: impl Fn(&mut K),
    ) -> Result<Arc<K>, Error> {
        let live = cache.get(&Key::of(wanted));
        let edit = |live: &mut K| {
            let labels = live.labels_mut();
            labels.retain(|label, _| !OPTIONAL_LABELS.contains(&label.as_str()));
            labels.extend(wanted.labels().clone());
            live.scale_like(wanted);
            edit(live);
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

/// The template that the live workload keeps in place of the wanted one, if it is held.
pub(super) fn held<K: RunsPods>(
    cache: &Cache<K>,
    wanted: &K,
    contents: &Contents,
) -> Option<PodTemplateSpec> {
    hold::held(wanted, &*cache.get(&Key::of(wanted))?, contents)
}

fn differences<K: RunsPods>(wanted: &K, live: &K) -> Vec<String> {
    let others = adoption::foreign_fields(live.meta());
    let templates = wanted.template().zip(live.template());
    templates.map_or_else(Vec::new, |(wanted, live)| {
        template::differences(wanted, live, &Foreign::new(&others))
    })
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
