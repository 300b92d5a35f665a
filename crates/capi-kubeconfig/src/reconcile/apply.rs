//! Writes the Secret.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use operator_core::Key;
use operator_core::apply::{Applier, ApplyError, Effect};
use operator_core::ownership::Claim;
use operator_core::references::References;
use tracing::instrument;

#[instrument(skip_all)]
pub async fn apply(
    applier: &Applier,
    secrets: &References<Secret>,
    desired: &Secret,
    live: Option<Arc<Secret>>,
    claim: Claim<'_>,
) -> Result<Effect, ApplyError> {
    let outcome = applier.apply(desired, live, claim).await;
    let effect = outcome.map(|stored| stored.effect);
    // A write that seems to have failed may have been stored.
    if !matches!(effect, Ok(Effect::Unchanged)) {
        secrets.invalidate(&Key::of(desired));
    }
    effect
}
