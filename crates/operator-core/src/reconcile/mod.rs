//! The skeleton of a reconcile: run the operator's own steps, then report on every way out.
//!
//! An operator with a custom resource implements [`ResourceReconciler`], which adds the handling of
//! an object that is gone, undecodable or being deleted, and the one status write. An operator that
//! keeps something else in order, such as one Secret, implements [`Reconciler`].

mod resource;

pub use self::resource::{ForResource, Lookup, ResourceError, ResourceReconciler};
use crate::Key;
use crate::controller::Next;
use crate::error::{Failure, Retry, describe};

/// An operator's own steps. [`Process::reconcile`](crate::process::Process::reconcile) runs them.
pub trait Reconciler: Send + Sync + 'static {
    /// What the steps found and did. It reaches the report even if a later step failed.
    type Findings: Default + Send;
    /// Why a step failed, and when to try again.
    type Error: Failure + Sync;

    /// Compares what should be with what is, and closes the gap.
    fn converge(
        &self,
        key: &Key,
        findings: &mut Self::Findings,
    ) -> impl Future<Output = Result<Next, Self::Error>> + Send;

    /// Shows the outcome. Only a conflict is not reported, since its retry follows at once.
    fn report(
        &self,
        findings: Self::Findings,
        failure: Option<&Self::Error>,
    ) -> impl Future<Output = Result<(), Self::Error>> + Send;
}

/// Runs one reconcile now. A controller calls this for each key; call it directly only when the
/// work cannot wait in the queue.
pub async fn run<R: Reconciler>(reconciler: &R, key: &Key) -> Result<Next, R::Error> {
    let mut findings = R::Findings::default();
    let outcome = reconciler.converge(key, &mut findings).await;
    let failure = outcome.as_ref().err();
    if failure.is_some_and(|failure| failure.retry() == Retry::Conflict) {
        return outcome;
    }
    let report = reconciler.report(findings, failure);
    // The report's error takes precedence. If the step's error were a stall, no retry would follow,
    // and the report would never be written.
    if let Err(unreported) = report.await {
        if let Some(failure) = failure {
            tracing::warn!(reason = failure.reason(), "{}", describe(failure));
        }
        return Err(unreported);
    }
    outcome
}
