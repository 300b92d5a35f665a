//! Makes the kubeconfig Secret hold a token that works.

mod apply;
mod build;
mod read;
mod report;
mod validate;

use operator_core::Key;
use operator_core::apply::Effect;
use operator_core::controller::Next;
use operator_core::reconcile::Reconciler;
use tracing::Span;

use self::read::Published;
use self::report::{Findings, Outcome};
use crate::api;
use crate::context::{Context, Tokens};
use crate::credential::{Credential, Offer};
use crate::error::Error;
use crate::token_secret::{Reading, Wait};

impl Reconciler for Context {
    type Findings = Findings;
    type Error = Error;

    async fn converge(&self, job: &Key, findings: &mut Findings) -> Result<Next, Error> {
        self.first_reconcile.call_once(|| resume(self));
        findings.cluster = self.cluster.read()?;
        let Some(cluster) = findings.cluster.as_ref().map(|c| c.name.clone()) else {
            return Ok(Next::Wait);
        };
        let secret = api::secret_key(&self.destination.namespace, &cluster);
        // The queue's fixed key names no real object, so put the Secret's name on the span instead.
        Span::current()
            .record("namespace", &secret.namespace)
            .record("name", &secret.name);
        let published = read::read(&self.secrets, &self.tokens, job, secret.clone()).await?;
        // Export the current expiry first: it matters most if the renewal below fails.
        show_expiry(self, published.credential.as_ref());
        let claim = validate::validate(&published)?;

        let offer = match obtain_token(self, &cluster, &published, findings).await? {
            Ok(offer) => offer,
            Err(wait) => {
                findings.outcome = Outcome::Waiting(wait.message);
                return Ok(Next::After(wait.recheck_in));
            }
        };
        let desired = build::build(&published, &cluster, &offer.credential)?;
        let applied = apply::apply(
            &self.applier,
            &self.secrets,
            &desired,
            published.secret,
            claim,
        );
        if applied.await? != Effect::Unchanged {
            findings.news = Some(report::published(offer.cause));
        }
        show_expiry(self, Some(&offer.credential));
        findings.outcome = Outcome::Published(secret);
        Ok(offer.due_in.map_or(Next::Wait, Next::After))
    }

    async fn report(&self, findings: Findings, failure: Option<&Error>) -> Result<(), Error> {
        Ok(report::report(self, findings, failure).await?)
    }
}

/// Carries on the previous leader's wait for the token Secret. Otherwise each restart would turn
/// `Degraded` back into `Progressing`.
fn resume(context: &Context) {
    if let Tokens::Secret(source) = &context.tokens
        && let Some(cluster_operator) = &context.cluster_operator
    {
        source.resume_waiting(cluster_operator.waiting_since());
    }
}

async fn obtain_token(
    context: &Context,
    cluster: &str,
    published: &Published,
    findings: &mut Findings,
) -> Result<Result<Offer, Wait>, Error> {
    let destination = &context.destination;
    Ok(match &context.tokens {
        Tokens::Request(source) => {
            let stored = published.credential.as_ref();
            Ok(source.offer(destination, cluster, stored).await?)
        }
        Tokens::Secret(source) => match source.read_or_rotate(destination, cluster).await? {
            Reading::Filled(key, offer, never_rotated) => {
                findings.caveat = never_rotated.map(|why| report::never_rotated(&key, &why));
                Ok(offer)
            }
            Reading::Rotated(key, wait) => {
                findings.news = Some(report::rotated(&key));
                Err(wait)
            }
            Reading::Unfilled(wait) => Err(wait),
        },
    })
}

fn show_expiry(context: &Context, credential: Option<&Credential>) {
    let grant = credential.and_then(|credential| credential.grant.as_ref());
    context
        .metrics
        .set_expiry(grant.map(|grant| grant.expires_at));
}
