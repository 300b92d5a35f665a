//! Computing that would hold up the async workers.

use tokio::task::JoinError;
use tracing::Span;

/// Runs `work` in `span` on a thread of its own. `None` means that the runtime is shutting down.
///
/// `permit` goes with the work, which cannot be cancelled.
pub async fn run<T: Send + 'static>(
    permit: impl Send + 'static,
    span: Span,
    work: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    let task = tokio::task::spawn_blocking(move || {
        let _permit = permit;
        span.in_scope(work)
    });
    match task.await.map_err(JoinError::try_into_panic) {
        Ok(result) => Some(result),
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        Err(Err(_)) => None,
    }
}
