//! Reads what a reconcile works from. An object that is missing is for a later phase to report.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{PodTemplateSpec, Secret};
use kube::ResourceExt;
use kube::api::ObjectMeta;
use operator_core::Key;
use operator_core::apply::Claim;
use operator_core::watch::Cache;

use crate::api::{Ironic, SourceKind};
use crate::context::Context;
use crate::error::Error;
use crate::linked::{self, Content, Contents, Link, Role};
use crate::names::{MIGRATION_OWED_LABEL, Names};
use crate::reconcile::build::secrets::credentials_name;
use crate::reconcile::upgrade::History;
use crate::reconcile::validate::Running;
use crate::template::RunsPods;

pub struct Inputs {
    /// Each link, with the metadata of its object if that exists.
    pub links: Vec<(Link, Option<ObjectMeta>)>,
    /// The contents of the linked objects that exist and that we may use.
    pub contents: Contents,
    pub credentials: Option<Arc<Secret>>,
    pub jobs: Vec<Arc<Job>>,
    pub running: Option<PodTemplateSpec>,
    workload_labels: BTreeMap<String, String>,
}

#[tracing::instrument(skip_all)]
pub async fn read(context: &Context, ironic: &Ironic) -> Result<Inputs, Error> {
    let key = Key::of(ironic);
    let (names, uid) = (Names(&key.name), ironic.uid().unwrap_or_default());
    let links = linked::links(names, &ironic.spec);
    let of_kind = |kind| {
        let links = links.iter().filter(move |link| link.kind == kind);
        links.map(|link| key.sibling(&link.name))
    };
    // Tracked before it is generated, so that it need not be read back.
    let generated = (ironic.spec.api_credentials_name.is_empty())
        .then(|| key.sibling(credentials_name(ironic)));
    let secrets = of_kind(SourceKind::Secret).chain(generated);
    context.secrets.track(&key, secrets);
    context
        .config_maps
        .track(&key, of_kind(SourceKind::ConfigMap));

    let workload = key.sibling(names.workload());
    let (running, workload_labels) = template_and_labels(&context.deployments, &workload, &uid)
        .or_else(|| template_and_labels(&context.daemon_sets, &workload, &uid))
        .unzip();
    let mut inputs = Inputs {
        links: Vec::new(),
        contents: Contents::new(),
        credentials: None,
        jobs: context.jobs_controlled_by(&uid),
        running,
        workload_labels: workload_labels.unwrap_or_default(),
    };
    for link in links {
        let target = key.sibling(&link.name);
        let found = match link.kind {
            SourceKind::Secret => {
                let secret = context.secrets.get(&target).await?;
                if link.role == Role::Api {
                    inputs.credentials.clone_from(&secret);
                }
                secret.map(|secret| (secret.metadata.clone(), Content::of_secret(&secret)))
            }
            SourceKind::ConfigMap => context
                .config_maps
                .get(&target)
                .await?
                .map(|found| (found.metadata.clone(), Content::of_config_map(&found))),
        };
        let (metadata, data) = found.unzip();
        if metadata
            .as_ref()
            .is_some_and(|meta| link.may_use(meta, context.adopt_secrets))
        {
            inputs.contents.extend(data.map(|data| (link.role, data)));
        }
        inputs.links.push((link, metadata));
    }
    Ok(inputs)
}

fn template_and_labels<K: RunsPods>(
    cache: &Cache<K>,
    key: &Key,
    owner: &str,
) -> Option<(PodTemplateSpec, BTreeMap<String, String>)> {
    let live = cache.get(key)?;
    let ours = Claim::ControlledBy(owner).covers(live.meta());
    let template = live.template().filter(|_| ours)?;
    Some((template.clone(), live.labels().clone()))
}

impl Inputs {
    pub fn history<'a>(&'a self, ironic: &'a Ironic) -> History<'a> {
        History {
            ironic,
            jobs: &self.jobs,
            running: self.running.as_ref(),
            migration_owed: self.workload_labels.contains_key(MIGRATION_OWED_LABEL),
        }
    }

    pub fn workload(&self) -> Option<Running<'_>> {
        Some(Running {
            pod: self.running.as_ref()?.spec.as_ref()?,
            labels: &self.workload_labels,
        })
    }

    /// Fails at the first object that is missing or not ours to use.
    pub fn require_links(&self) -> Result<(), Error> {
        let unusable = |(link, _): &&(Link, _)| !self.contents.contains_key(&link.role);
        for (link, object) in self.links.iter().filter(unusable) {
            let (kind, name) = (link.kind.as_str(), link.name.clone());
            match (object, link.field) {
                (Some(object), _) => {
                    let namespace = object.namespace.clone().unwrap_or_default();
                    return Err(Error::Unlabelled {
                        kind,
                        namespace,
                        name,
                    });
                }
                (None, Some(field)) => return Err(Error::Missing { kind, name, field }),
                // The reconcile will create it.
                (None, None) => {}
            }
        }
        Ok(())
    }
}
