//! Decides when a pod template may change, since a restart erases an Ironic that has no database.
//!
//! A workload's labels say which spec its template was built from. While the spec stays the same, a
//! template that we would now build differently is *held*: it takes only the changes that would
//! restart the pod under upstream too, such as a renewed Secret. So neither a takeover from
//! upstream nor a new release of this operator restarts a pod.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Container, PodTemplateSpec};
use kube::ResourceExt;

use crate::api::Ironic;
use crate::linked::{self, Contents, Role};
use crate::names::{
    CA_LABEL, CREDENTIALS_VOLUME, DHCP_RANGE_VARIABLE, NETWORKING_HOST_VARIABLE, Names,
    OLDER_RPC_PORT_VARIABLE, OVERRIDES_LABEL, RPC_PORT_VARIABLE, SPEC_LABEL, TEMPLATE_LABEL,
    TLS_CA_VARIABLE, TRUSTED_CA_VARIABLE, VERSION_LABEL,
};
use crate::settings::{self, DOWNLOADER_VARIABLES};
use crate::template::{self, Foreign, RunsPods};
use crate::{adoption, digests, pods};

/// The spec label's value when we know only that the pods were built from an older spec.
const EARLIER_SPEC: &str = "earlier";

const VERSION_VARIABLES: [&str; 3] = [
    RPC_PORT_VARIABLE,
    OLDER_RPC_PORT_VARIABLE,
    DHCP_RANGE_VARIABLE,
];

/// The labels for a workload that has no record of its spec, or whose record may be stale because
/// upstream has managed it since. `None` removes a label. `running` is the template of Ironic's own
/// pod.
pub fn first_record(
    ironic: &Ironic,
    running: Option<&PodTemplateSpec>,
) -> BTreeMap<&'static str, Option<String>> {
    let spec = &ironic.spec;
    let pod = running.and_then(|template| template.spec.as_ref());
    let credentials = match spec.api_credentials_name.as_str() {
        "" => pod.and_then(|pod| pods::mounted_secret(pod, CREDENTIALS_VOLUME)),
        name => Some(name),
    };
    let (spec, overrides) = if is_behind(ironic, running) {
        (EARLIER_SPEC.to_owned(), None)
    } else {
        let digest = digests::of_spec(spec, credentials.unwrap_or_default());
        (digest, digests::of_overrides(&spec.overrides))
    };
    [
        (SPEC_LABEL, Some(spec)),
        (OVERRIDES_LABEL, overrides),
        (TEMPLATE_LABEL, None),
    ]
    .into()
}

/// Whether the spec has certainly changed since the pods were built.
fn is_behind(ironic: &Ironic, running: Option<&PodTemplateSpec>) -> bool {
    let Some(ready) = ironic.ready_condition() else {
        return false;
    };
    let observed = ready.observed_generation;
    if observed.is_some() && observed < ironic.metadata.generation {
        return true;
    }
    // Even an observed change may not have reached the pods: it may be waiting for a Secret, or for
    // a new database's first Job.
    let lacks_a_mount = |template: &PodTemplateSpec| {
        let links = linked::links(Names(&ironic.name_any()), &ironic.spec);
        let mut links = links.iter().filter(|link| !link.role.is_for_switches());
        links.any(|link| !pods::mounts(template, &link.name))
    };
    ready.status != "True"
        && ironic.spec.overrides.volumes.is_empty()
        && running.is_some_and(lacks_a_mount)
}

/// The digest of a wanted template, without the values that may change while it is held.
pub fn template_digest(template: &PodTemplateSpec) -> String {
    let mut template = template.clone();
    let annotations = template
        .metadata
        .iter_mut()
        .flat_map(|m| &mut m.annotations);
    for (key, value) in annotations.flatten() {
        if Role::ALL.iter().any(|role| role.annotation() == key) {
            value.clear();
        }
    }
    for container in template.spec.iter_mut().flat_map(pods::all_containers_mut) {
        let mut env = container.env.take().unwrap_or_default();
        env.retain(|variable| !is_from_outside(&variable.name));
        container.env = Some(env);
    }
    digests::of(&template)
}

/// The template that `live` keeps in place of the wanted one, if it is held.
pub fn held<K: RunsPods>(wanted: &K, live: &K, contents: &Contents) -> Option<PodTemplateSpec> {
    let same = |label| wanted.labels().get(label) == live.labels().get(label);
    // Nothing is held if the spec changed, or if we would build the template that we last wrote. In
    // that case any difference is someone's edit or a renewed Secret, and is written.
    if !same(SPEC_LABEL) || same(TEMPLATE_LABEL) {
        return None;
    }
    let (wanted, mut kept) = (wanted.template()?, live.template()?.clone());
    refresh(&mut kept, wanted, contents);
    let others = adoption::foreign_fields(live.meta());
    let waiting = template::differences(wanted, &kept, &Foreign::new(&others));
    (!waiting.is_empty()).then_some(kept)
}

/// Updates a held template with what can change while the spec does not: the digests of linked
/// objects, and the Ironic version and images from the operator's settings.
pub fn refresh(live: &mut PodTemplateSpec, wanted: &PodTemplateSpec, contents: &Contents) {
    let before = live.clone();
    let metadata = live.metadata.get_or_insert_default();
    for (&role, content) in contents {
        let annotations = metadata.annotations.as_mut();
        if let Some(value) = annotations.and_then(|all| all.get_mut(role.annotation()))
            && let Some(digest) = pods::annotation(wanted, role.annotation())
            && !content.has_digest(value)
        {
            digest.clone_into(value);
        }
    }
    let version = pods::label(wanted, VERSION_LABEL);
    let is_new_version = version != pods::label(&before, VERSION_LABEL);
    if let Some(version) = version {
        let labels = metadata.labels.get_or_insert_default();
        labels.insert(VERSION_LABEL.to_owned(), version.to_owned());
    }
    let (Some(pod), Some(wanted_pod)) = (&mut live.spec, &wanted.spec) else {
        return;
    };
    let bundle_moved =
        pods::variable(pod, TRUSTED_CA_VARIABLE) != pods::variable(wanted_pod, TRUSTED_CA_VARIABLE);
    pods::for_each_pair(pod, wanted_pod, |live, wanted| {
        // Replace an image with a default one only when the version changes. Upstream may have been
        // configured with a mirror that our settings do not name.
        let is_chosen = |image: &str| is_new_version || !settings::is_default_image(image);
        if live.image != wanted.image && wanted.image.as_deref().is_some_and(is_chosen) {
            live.image.clone_from(&wanted.image);
            live.image_pull_policy.clone_from(&wanted.image_pull_policy);
        }
    });

    // These variables are not worth a restart by themselves, so they are updated only when the pod
    // restarts anyway, or the path of the trusted CA bundle has changed.
    if bundle_moved || *live != before {
        let follows = |name: &str| {
            is_from_outside(name) || (is_new_version && VERSION_VARIABLES.contains(&name))
        };
        let pod = live.spec.get_or_insert_default();
        pods::for_each_pair(pod, wanted_pod, |live, wanted| {
            copy_variables(live, wanted, follows);
        });
    }
}

/// Whether a variable's value comes from a linked object or from the operator's settings.
fn is_from_outside(variable: &str) -> bool {
    [
        TRUSTED_CA_VARIABLE,
        TLS_CA_VARIABLE,
        NETWORKING_HOST_VARIABLE,
    ]
    .contains(&variable)
        || DOWNLOADER_VARIABLES
            .iter()
            .any(|(_, name)| *name == variable)
}

fn copy_variables(live: &mut Container, wanted: &Container, chosen: impl Fn(&str) -> bool) {
    let mut env = live.env.take().unwrap_or_default();
    env.retain(|variable| !chosen(&variable.name));
    for (index, variable) in wanted.env.iter().flatten().enumerate() {
        if chosen(&variable.name) {
            env.insert(index.min(env.len()), variable.clone());
        }
    }
    live.env = pods::non_empty(env);
}

/// Which CA bundles a workload's pods started with. It is tracked only without a database, where a
/// new bundle does not restart the pod.
pub struct LoadedBundles {
    /// The value of [`CA_LABEL`]: the digests of the stored template and of the bundles.
    pub label: String,
    pub are_current: bool,
}

impl LoadedBundles {
    /// `current` has the bundles' digests, by their annotations. Any change of the stored template,
    /// such as by `kubectl rollout restart`, starts pods that read the current ones.
    pub fn of<K: RunsPods>(live: &K, current: &BTreeMap<String, String>) -> Self {
        let template = digests::of(&live.template());
        let label = match live.labels().get(CA_LABEL) {
            Some(label) if label.starts_with(&template) => label.clone(),
            Some(_) => format!("{template}.{}", digests::of(current)),
            None => {
                let mut loaded = current.clone();
                for (key, digest) in &mut loaded {
                    if let Some(held) = live.template().and_then(|t| pods::annotation(t, key)) {
                        held.clone_into(digest);
                    }
                }
                format!("{template}.{}", digests::of(&loaded))
            }
        };
        let are_current = label.ends_with(&digests::of(current));
        Self { label, are_current }
    }
}

#[cfg(test)]
mod tests;
