//! Turns the customer's licence into the Secret that the product mounts.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use operator_core::apply::Effect;
use operator_core::controller::Next;
use operator_core::events::Event;
use operator_core::reconcile::Reconciler;
use operator_core::{Key, objects, secrets};
use parking_lot::Mutex;

use super::Settings;
use crate::api::{CLAIMS, STATE, TOKEN};
use crate::context::Output;
use crate::error::Error;
use crate::license::{License, Refusal, State};
use crate::reconcile::{CLAIM, check_writable, read};

const ENTRY: &str = "license";

pub struct Licensing {
    output: Output,
    settings: Settings,
    /// The licence that was last in force, in case it is removed from both the customer's Secret
    /// and ours.
    last: Mutex<Option<License>>,
}

#[derive(Default)]
pub struct Findings {
    in_force: Option<(License, State)>,
    /// What is wrong with the customer's Secret.
    objection: Option<Event>,
    wrote: bool,
}

impl Licensing {
    pub fn new(output: Output, settings: Settings) -> Self {
        Self {
            output,
            settings,
            last: Mutex::default(),
        }
    }

    /// Chooses the customer's licence, unless it is refused or a `known` one ranks better.
    fn choose(
        &self,
        offered: Option<&Result<License, Refusal>>,
        known: Vec<License>,
        now: Timestamp,
    ) -> Findings {
        let Settings { secret, grace, .. } = &self.settings;
        let judge = |license: License| Ok((license.clone(), license.state(*grace, now)?));
        let offered = offered.cloned().map(|verified| verified.and_then(judge));
        let candidates = offered
            .iter()
            .flatten()
            .cloned()
            .chain(known.into_iter().flat_map(judge));
        // Lower is better. All unexpired licences rank equally; among those in their grace period,
        // the latest expiry wins.
        let rank = |(license, state): &(License, State)| {
            (
                State::Expiring.max(*state),
                (*state == State::Grace).then_some(Reverse(license.expiry)),
            )
        };
        let in_force = candidates.min_by_key(rank);
        let refusal = match &offered {
            Some(Ok(offered))
                if in_force
                    .as_ref()
                    .is_some_and(|chosen| rank(chosen) < rank(offered)) =>
            {
                offered.0.expiry.map(Refusal::Expired)
            }
            Some(verdict) => verdict.as_ref().err().cloned(),
            None => None,
        };
        let objection = match (&offered, refusal) {
            (None, _) => Some(Event::warning(
                "LicenseMissing",
                format!("Put the licence in the key {ENTRY} of Secret {secret}"),
            )),
            (_, refusal) => refusal.map(|why| {
                Event::warning(
                    "LicenseRefused",
                    format!("The licence in Secret {secret} is not used, because {why}"),
                )
            }),
        };
        Findings {
            in_force,
            objection,
            wrote: false,
        }
    }

    fn edit(&self, secret: &mut Secret, in_force: Option<&(License, State)>) {
        self.output
            .layout
            .repair(secret, in_force.map(|(license, _)| &license.token));
        let data = secret.data.get_or_insert_default();
        if let Some((license, state)) = in_force {
            data.insert(STATE.into(), ByteString(format!("{state:?}").into()));
            data.insert(CLAIMS.into(), ByteString(license.claims.to_string().into()));
        }
        match data.get(STATE) {
            Some(state) if state.0 == b"Expired" => drop(data.remove(TOKEN)),
            _ if in_force.is_none() => data.retain(|key, _| key != STATE && key != CLAIMS),
            _ => {}
        }
    }
}

impl Reconciler for Licensing {
    type Findings = Findings;
    type Error = Error;

    async fn converge(&self, key: &Key, findings: &mut Findings) -> Result<Next, Error> {
        let (
            Output {
                client,
                layout,
                applier,
                ..
            },
            settings,
        ) = (&self.output, &self.settings);
        let (installation, live) = read(client, key).await?;
        let customers = objects::get::<Secret>(client, &settings.secret).await?;

        let verify = |text: &[u8]| settings.keys.verify(text, Some(&installation));
        let entry = |secret: &Option<Secret>, name| {
            Some(verify(secrets::value(secret.as_ref()?, name)?.expose()))
        };
        let last = self
            .last
            .lock()
            .clone()
            .map(|last| verify(secrecy::ExposeSecret::expose_secret(&last.token).as_bytes()));
        let (offered, now) = (entry(&customers, ENTRY), Timestamp::now());
        let known = last
            .into_iter()
            .chain(entry(&live, TOKEN))
            .flatten()
            .collect();
        *findings = self.choose(offered.as_ref(), known, now);
        let in_force = findings.in_force.as_ref();
        *self.last.lock() = in_force.map(|(license, _)| license.clone());

        let mut desired = live.clone().unwrap_or_else(|| layout.build(None));
        self.edit(&mut desired, in_force);
        if live.as_ref() != Some(&desired) {
            live.iter().try_for_each(|live| check_writable(key, live))?;
            let edit = |secret: &mut Secret| self.edit(secret, in_force);
            let applied = applier
                .create_or_update(&desired, live.map(Arc::new), CLAIM, edit)
                .await?;
            findings.wrote = applied.effect != Effect::Unchanged;
        }

        let licenses = offered
            .iter()
            .flatten()
            .chain(in_force.map(|(license, _)| license));
        let changes = licenses.filter_map(|license| license.next_change(settings.grace, now));
        let delays = changes
            .map(|at| Duration::try_from(at.duration_since(Timestamp::now())).unwrap_or_default());
        Ok(Next::After(
            delays.fold(self.output.recheck_interval, Duration::min),
        ))
    }

    async fn report(&self, findings: Findings, failure: Option<&Error>) -> Result<(), Error> {
        let Output {
            events,
            metrics,
            flux_report,
            layout,
            ..
        } = &self.output;
        let in_force = findings.in_force.as_ref();
        if findings.wrote {
            flux_report.refresh().await;
        }
        let mut states = vec![("Reconciling", failure.map(Event::failure))];
        // A failed request says nothing about the licence.
        if !matches!(failure, Some(Error::Api(_))) {
            metrics.set_valid(
                failure.is_none() && in_force.is_some_and(|(_, state)| *state != State::Expired),
            );
            metrics.set_license_expiry(in_force.and_then(|(license, _)| license.expiry));
            states.push(("Verifying", findings.objection));
        }
        if let Some((license, state)) = in_force.filter(|_| findings.wrote) {
            states.push(("Licensing", Some(announcement(license, *state))));
        }
        for (action, event) in states
            .into_iter()
            .filter(|_| !matches!(failure, Some(Error::NamespaceMissing(_))))
        {
            match event {
                Some(event) => {
                    events
                        .publish_once(&layout.reference(), event.action(action))
                        .await;
                }
                None => events.reset(&layout.reference(), action),
            }
        }
        Ok(())
    }
}

fn announcement(license: &License, state: State) -> Event {
    let (subject, end) = (
        &license.subject,
        license
            .expiry
            .map_or("never".into(), |at| format!("at {at}")),
    );
    match state {
        State::Valid => Event::normal(
            "Licensed",
            format!("The licence for {subject} is in force, and expires {end}"),
        ),
        State::Expiring => Event::warning(
            "LicenseExpiring",
            format!("The licence for {subject} expires {end}; renew it"),
        ),
        State::Grace => Event::warning(
            "LicenseInGrace",
            format!(
                "The licence for {subject} expired {end}, and its token stays only for --license-grace"
            ),
        ),
        State::Expired => Event::warning(
            "LicenseExpired",
            format!("The licence for {subject} expired {end}, so there is no token"),
        ),
    }
}
