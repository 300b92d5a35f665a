//! Holds a restart back while hosts are being worked on, since it would lose that work.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::PodTemplateSpec;
use kube::ResourceExt;
use operator_core::watch::Cache;
use operator_core::{Key, objects};
use serde_json::json;

use super::Writer;
use crate::api::Ironic;
use crate::error::Error;
use crate::linked::{Contents, Role};
use crate::names::{HELD_SINCE_LABEL, RESTART_NOW};
use crate::template::{self, Foreign, RunsPods};
use crate::{adoption, pods};

const HOSTS_NAMED: usize = 3;

/// A restart that waits.
#[derive(Debug)]
pub struct HeldRestart {
    pub message: String,
    pub time_left: Duration,
}

impl Writer<'_> {
    /// `wanted` is the template that is about to be written, as a DaemonSet if
    /// `is_highly_available`.
    pub(super) async fn hold_restart(
        &self,
        ironic: &Ironic,
        wanted: &PodTemplateSpec,
        contents: &Contents,
        is_highly_available: bool,
    ) -> Result<Option<HeldRestart>, Error> {
        let context = self.context;
        let single = self
            .hold(
                &context.deployments,
                ironic,
                wanted,
                contents,
                is_highly_available,
            )
            .await?;
        Ok(single.or(self
            .hold(
                &context.daemon_sets,
                ironic,
                wanted,
                contents,
                !is_highly_available,
            )
            .await?))
    }

    async fn hold<K: RunsPods>(
        &self,
        cache: &Cache<K>,
        ironic: &Ironic,
        wanted: &PodTemplateSpec,
        contents: &Contents,
        is_replaced: bool,
    ) -> Result<Option<HeldRestart>, Error> {
        let live = cache.get(&self.key.sibling(self.names().workload()));
        let Some((live, running)) = live
            .as_deref()
            .and_then(|live| Some((live, live.template()?)))
        else {
            return Ok(None);
        };
        let since = live
            .labels()
            .get(HELD_SINCE_LABEL)
            .and_then(|text| Timestamp::from_second(text.parse().ok()?).ok());
        let is_released = ironic.annotations().contains_key(RESTART_NOW);
        let hosts = self
            .context
            .busy_hosts
            .as_ref()
            .map(Cache::list)
            .unwrap_or_default();
        if hosts.is_empty() && since.is_none() && !is_released {
            return Ok(None);
        }

        let others = adoption::foreign_fields(live.meta());
        if !is_replaced && template::differences(wanted, running, &Foreign::new(&others)).is_empty()
        {
            if since.is_some() {
                self.label(cache, live, json!({HELD_SINCE_LABEL: null}))
                    .await?;
            }
            return self.end_release(ironic).await.map(|()| None);
        }
        if hosts.is_empty()
            || is_released
            || !live.is_up()
            || !is_usable_meanwhile(running, wanted, contents)
        {
            return Ok(None);
        }

        let now = Timestamp::now();
        let start = since.unwrap_or(Timestamp::from_second(now.as_second()).unwrap_or(now));
        if since.is_none() {
            self.label(
                cache,
                live,
                json!({HELD_SINCE_LABEL: start.as_second().to_string()}),
            )
            .await?;
        }
        let end = start
            .checked_add(self.context.restart_wait)
            .unwrap_or(Timestamp::MAX);
        let named = hosts.iter().take(HOSTS_NAMED).map(|host| {
            format!(
                "{} is {}",
                Key::of(&**host),
                host.work().unwrap_or_default()
            )
        });
        let message = format!(
            "A restart waits for {} BareMetalHost(s) ({}), until {end} at the latest. To restart now, run \
             `kubectl annotate -n {} ironic {} {RESTART_NOW}=true`",
            hosts.len(),
            named.collect::<Vec<_>>().join(", "),
            self.key.namespace,
            self.key.name,
        );
        Ok(end
            .duration_since(now)
            .try_into()
            .ok()
            .map(|time_left| HeldRestart { message, time_left }))
    }

    /// Removes the `restart-now` annotation once no restart is due, so that it cannot release a
    /// later one.
    async fn end_release(&self, ironic: &Ironic) -> Result<(), Error> {
        if ironic.annotations().contains_key(RESTART_NOW) {
            let patch = json!({"metadata": {"resourceVersion": ironic.resource_version(), "annotations": {RESTART_NOW: null}}});
            self.context
                .ironics
                .remember(&objects::merge(&self.context.client, &self.key, &patch).await?);
        }
        Ok(())
    }
}

/// Whether Bare Metal Operator can still use the running pod. It switches to a new password, URL
/// scheme or pinned certificate at once, and no host could finish while such a restart is held.
fn is_usable_meanwhile(
    running: &PodTemplateSpec,
    wanted: &PodTemplateSpec,
    contents: &Contents,
) -> bool {
    let is_pinned = contents.get(&Role::Tls).is_some_and(|tls| tls.is_pinned);
    let access = |template| {
        let certificate = pods::annotation(template, Role::Tls.annotation());
        (
            pods::annotation(template, Role::Api.annotation()),
            certificate.is_some(),
            certificate.filter(|_| is_pinned),
        )
    };
    access(running) == access(wanted)
}
