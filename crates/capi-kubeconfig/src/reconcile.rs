//! One pass: make the kubeconfig Secret hold a token that works.

use std::sync::{Arc, Once};
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use operator_core::Key;
use operator_core::apply::{Applier, Claim, Effect};
use operator_core::controller::Next;
use operator_core::references::References;
use tracing::{info_span, instrument};

use crate::cluster::ClusterSource;
use crate::error::Error;
use crate::kubeconfig::Destination;
use crate::output::{self, Credential, Published};
use crate::report::{self, Findings, Reporter};
use crate::token_request::TokenRequester;
use crate::token_secret::{Reading, TokenSecret, Wait};

pub struct Context {
    pub cluster: ClusterSource,
    pub destination: Destination,
    pub source: Source,
    pub secrets: References<Secret>,
    pub applier: Applier,
    pub reporter: Reporter,
    pub first_pass: Once,
}

pub enum Source {
    Request(TokenRequester),
    Secret(TokenSecret),
}

pub enum Outcome {
    Published {
        secret: Key,
        /// The time until the token is renewed or rotated.
        due_in: Option<Duration>,
    },
    Waiting(Wait),
    NoPlatform,
}

pub async fn reconcile(context: Arc<Context>, job: Key) -> Result<Next, Error> {
    context.first_pass.call_once(|| resume(&context));
    let mut findings = Findings::default();
    let result = converge(&context, &job, &mut findings).await;
    context.reporter.report(findings, &result).await?;
    Ok(match result? {
        Outcome::Published { due_in, .. } => due_in.map_or(Next::Wait, Next::After),
        Outcome::Waiting(wait) => Next::After(wait.recheck_in),
        Outcome::NoPlatform => Next::Wait,
    })
}

/// Without this, each restart would turn a degraded operator back into a progressing one.
fn resume(context: &Context) {
    if let Source::Secret(source) = &context.source
        && let Some(cluster_operator) = &context.reporter.cluster_operator
    {
        source.resume_waiting(cluster_operator.waiting_since());
    }
}

async fn converge(context: &Context, job: &Key, findings: &mut Findings) -> Result<Outcome, Error> {
    findings.cluster = context.cluster.read()?;
    let Some(cluster) = findings.cluster.as_ref().map(|c| c.name.clone()) else {
        return Ok(Outcome::NoPlatform);
    };
    let secret = output::key(&context.destination.namespace, &cluster);
    let published = read(context, job, &secret).await?;
    info_span!("validate").in_scope(|| published.check_writable())?;

    let destination = &context.destination;
    let offer = match &context.source {
        Source::Request(source) => {
            let stored = published.credential.as_ref();
            source.offer(destination, &cluster, stored).await?
        }
        Source::Secret(source) => match source.read_or_rotate(destination, &cluster).await? {
            Reading::Filled(offer) => {
                if offer.due_in.is_none() {
                    findings.caveat = Some(report::never_rotated(&source.key));
                }
                offer
            }
            Reading::Rotated(wait) => {
                findings.news = Some(report::rotated(&source.key));
                return Ok(Outcome::Waiting(wait));
            }
            Reading::Unfilled(wait) => return Ok(Outcome::Waiting(wait)),
        },
    };

    let build = || published.desired(&cluster, &offer.credential);
    let desired = info_span!("build").in_scope(build)?;
    if apply(context, &desired, published.secret).await? != Effect::Unchanged {
        findings.news = Some(report::published(offer.cause));
    }
    show_expiry(context, Some(&offer.credential));
    let due_in = offer.due_in;
    Ok(Outcome::Published { secret, due_in })
}

#[instrument(skip_all)]
async fn read(context: &Context, job: &Key, secret: &Key) -> Result<Published, Error> {
    let token_secret = match &context.source {
        Source::Request(_) => None,
        Source::Secret(source) => Some(source.key.clone()),
    };
    let wanted = token_secret.into_iter().chain([secret.clone()]);
    context.secrets.track(job, wanted);

    let published = Published::new(secret.clone(), context.secrets.get(secret).await?);
    // The expiry matters most when the renewal that follows fails.
    show_expiry(context, published.credential.as_ref());
    Ok(published)
}

#[instrument(skip_all)]
async fn apply(
    context: &Context,
    desired: &Secret,
    live: Option<Arc<Secret>>,
) -> Result<Effect, Error> {
    let applied = context.applier.apply(desired, live, Claim::Named).await;
    let effect = applied.map(|applied| applied.effect);
    // A write that seems to have failed may have been stored.
    if !matches!(effect, Ok(Effect::Unchanged)) {
        context.secrets.invalidate(&Key::of(desired));
    }
    Ok(effect?)
}

fn show_expiry(context: &Context, credential: Option<&Credential>) {
    let grant = credential.and_then(|credential| credential.grant.as_ref());
    let expiry = grant.map(|grant| grant.expires_at);
    context.reporter.metrics.set_expiry(expiry);
}
