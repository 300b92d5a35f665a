//! Finds the pod that keeps an Ironic from being ready.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Pod;
use kube::api::LogParams;
use kube::{Api, ResourceExt};
use operator_core::Key;

use super::build::Jobs;
use crate::api::{Ironic, SourceKind};
use crate::context::Context;
use crate::linked;
use crate::names::Names;
use crate::trouble::{Crash, Trouble, last_words};

const JOB_LABEL: &str = "batch.kubernetes.io/job-name";

/// Which container fails and why, going by the newest pod that is in trouble.
pub async fn diagnose(context: &Context, ironic: &Ironic, jobs: Option<&Jobs>) -> Option<String> {
    let key = Key::of(ironic);
    let is_awaited = |name: &String| {
        let is_wanted = jobs.is_some_and(|Jobs { pre, post }| {
            [pre, post].iter().any(|job| job.name_any() == *name)
        });
        let live = context.jobs.get(&key.sibling(name));
        is_wanted
            && live.is_some_and(|job| {
                job.status
                    .as_ref()
                    .is_none_or(|status| status.completion_time.is_none())
            })
    };
    let pods = context
        .pods_of(&key)
        .into_iter()
        .filter(|pod| pod.labels().get(JOB_LABEL).is_none_or(is_awaited));
    let troubled = pods.filter_map(|pod| Some((Trouble::of(&pod)?, pod)));
    let (Trouble { summary, crash }, pod) =
        troubled.max_by_key(|(_, pod)| pod.creation_timestamp())?;
    let words = async {
        let log = log(context, &pod, crash?).await?;
        Some(last_words(&log, &secrets(context, ironic).await?)).filter(|words| !words.is_empty())
    };
    Some(
        words
            .await
            .map_or(summary.clone(), |words| format!("{summary}: {words}")),
    )
}

async fn log(context: &Context, pod: &Pod, crash: Crash) -> Option<String> {
    if let Some(message) = crash.message.filter(|message| !message.trim().is_empty()) {
        return Some(message);
    }
    let params = LogParams {
        container: Some(crash.container),
        previous: crash.has_restarted,
        tail_lines: Some(10),
        limit_bytes: Some(256 * 1024),
        ..LogParams::default()
    };
    let pods = Api::<Pod>::namespaced(context.client.clone(), &pod.namespace()?);
    let log = pods.logs(&pod.name_any(), &params).await;
    log.inspect_err(|error| {
        tracing::info!("cannot read the log of pod {}: {error}", pod.name_any());
    })
    .ok()
}

/// Every secret value that the pods were given, to be hidden in their logs. `None` if a Secret
/// cannot be read.
async fn secrets(context: &Context, ironic: &Ironic) -> Option<Vec<String>> {
    let key = Key::of(ironic);
    let options = ironic
        .spec
        .extra_config
        .iter()
        .filter(|option| crate::trouble::is_confidential(&option.name));
    let mut values: Vec<_> = options.map(|option| option.value.clone()).collect();
    let links = linked::links(Names(&key.name), &ironic.spec).into_iter();
    let linked = links
        .filter(|link| link.kind == SourceKind::Secret)
        .map(|link| link.name);
    for name in linked
        .chain(ironic.spec.overrides.secret_names())
        .collect::<BTreeSet<_>>()
    {
        let secret = context.secrets.get(&key.sibling(name)).await.ok()?;
        let entries = secret.iter().flat_map(|secret| &secret.data).flatten();
        let entries = entries.filter(|(name, _)| *name != "username");
        values.extend(entries.map(|(_, value)| String::from_utf8_lossy(&value.0).into_owned()));
    }
    Some(values)
}
