//! Has Fleet's agent deploy a Bundle again, when an object's move between releases went wrong.
//!
//! The agent uninstalls the old release in its own time. If it installs the new one first, Helm
//! refuses, or the uninstall then deletes the object. Either way, the agent tries again only if the
//! Bundle's options change. We change `forceSyncGeneration`, which has no other effect, and lower
//! it so that it never equals a value that a user sets later. The next build resets it.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use operator_core::Key;
use operator_core::apply::ApplyError;
use operator_core::events::{Event, Events};

use super::bundles::Bundles;
use crate::api::{GitRepo, keys};
use crate::watches::Children;

/// Attempts are limited, because another release may keep the object for good.
const ATTEMPTS: u32 = 10;
/// For this long after a takeover, we assume that the takeover removed a missing object, and not a
/// person.
const TAKEOVER_TIME: Duration = Duration::from_hours(1);

/// When the Bundle took objects over from another, if that may still go wrong.
pub fn recent_takeover(bundle: &ObjectMeta, now: Timestamp) -> Option<Timestamp> {
    time(bundle, keys::TOOK_OVER_AT)
        .filter(|at| now.duration_since(*at).unsigned_abs() < TAKEOVER_TIME)
}

/// Redeploys the Bundles whose takeover went wrong. Returns the time until the next attempt, if one
/// is waiting.
pub async fn mend(
    bundles: &Bundles<'_>,
    events: &Events,
    children: &Children,
    repo: &GitRepo,
) -> Result<Option<Duration>, ApplyError> {
    let (key, now) = (Key::of(repo), Timestamp::now());
    let mut troubled = BTreeMap::<_, Vec<_>>::new();
    for deployment in children.deployments_of(&key) {
        if deployment.report.met_another_release() || deployment.report.lacks_an_object() {
            troubled
                .entry(deployment.name_any())
                .or_default()
                .push(deployment);
        }
    }

    let mut delays = Vec::new();
    for bundle in children.bundles_of(&key) {
        let (meta, forced) = (&bundle.metadata, bundle.spec.force_sync_generation);
        let took_over = recent_takeover(meta, now).is_some();
        let reports = troubled.get(&bundle.name_any()).into_iter().flatten();
        // A report with another `forceSyncGeneration` predates the last attempt.
        let mut reports = reports
            .map(|deployment| &deployment.report)
            .filter(|report| report.force_sync == forced);
        let is_due = reports.any(|report| took_over || report.met_another_release());
        let attempts = u32::try_from(repo.spec.force_sync_generation.saturating_sub(forced));
        let (true, Ok(attempts @ ..ATTEMPTS)) = (is_due, attempts) else {
            continue;
        };
        if meta.deletion_timestamp.is_some() {
            continue;
        }
        let waited =
            time(meta, keys::REDEPLOYED_AT).map(|at| now.duration_since(at).unsigned_abs());
        let pause = Duration::from_secs(1 << attempts);
        if let Some(left) = waited.and_then(|waited| pause.checked_sub(waited)) {
            delays.push(left);
            continue;
        }

        if !bundles.force_sync(meta, forced, now).await? {
            continue;
        }
        let note = format!(
            "the Bundle {} is deployed again, because another release had or removed one of its objects",
            bundle.name_any()
        );
        let event = Event::normal("BundleRedeployed", note).action("RedeployBundle");
        events.publish(&repo.object_ref(&()), event).await;
    }
    Ok(delays.into_iter().min())
}

fn time(meta: &ObjectMeta, annotation: &str) -> Option<Timestamp> {
    meta.annotations.as_ref()?.get(annotation)?.parse().ok()
}
