//! Asks the vendor as rarely as possible, and hands out only verified tokens.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use operator_core::error::Retry;
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, timeout};
use tracing::instrument;

use crate::error::Error;
use crate::metrics::Metrics;
use crate::vendor::{RegisterError, Registration, Vendor};

pub struct Registrar {
    vendor: Box<dyn Vendor>,
    metrics: Metrics,
    /// How long a refusal is reused before the vendor is asked again.
    refusal_lasts: Duration,
    refusal_lifted: AtomicBool,
    retry_now: Notify,
    /// Locked for the whole call, so that two callers share one registration.
    latest: Mutex<Option<Answer>>,
}

enum Answer {
    Granted(Registration),
    Refused(RegisterError, Instant),
}

impl Registrar {
    pub fn new(vendor: Box<dyn Vendor>, metrics: Metrics, refusal_lasts: Duration) -> Self {
        Self {
            vendor,
            metrics,
            refusal_lasts,
            refusal_lifted: AtomicBool::new(false),
            retry_now: Notify::new(),
            latest: Mutex::default(),
        }
    }

    pub fn vendor(&self) -> &dyn Vendor {
        self.vendor.as_ref()
    }

    /// Lets the next attempt reach the vendor even if it has just refused.
    pub fn lift_refusal(&self) {
        self.refusal_lifted.store(true, Ordering::Relaxed);
        self.retry_now.notify_one();
    }

    /// Waits for `delay`, or until a refusal is lifted.
    pub async fn pause(&self, delay: Duration) {
        timeout(delay, self.retry_now.notified()).await.ok();
    }

    /// This process's registration, made now unless an earlier one is still good.
    pub async fn register(&self, installation: &str) -> Result<Registration, Error> {
        let mut latest = self.latest.lock().await;
        let lifted = self.refusal_lifted.swap(false, Ordering::Relaxed);
        match &*latest {
            Some(Answer::Granted(granted)) if self.accepts(&granted.token, installation) => {
                return Ok(granted.clone());
            }
            Some(Answer::Refused(cause, at)) if !lifted && at.elapsed() < self.refusal_lasts => {
                return Err(self.failure(cause, at.elapsed()));
            }
            _ => {}
        }

        match self.ask(installation).await {
            Ok(granted) => {
                self.metrics.count_registration("Registered");
                *latest = Some(Answer::Granted(granted.clone()));
                Ok(granted)
            }
            Err(cause) => {
                self.metrics.count_registration(cause.reason());
                let failure = self.failure(&cause, Duration::ZERO);
                *latest = cause
                    .is_permanent()
                    .then(|| Answer::Refused(cause, Instant::now()));
                Err(failure)
            }
        }
    }

    pub fn accepts(&self, token: &SecretString, installation: &str) -> bool {
        let verdict = self.vendor.verify(token.expose_secret(), installation);
        verdict.is_ok()
    }

    #[instrument(name = "register", skip_all, fields(vendor = self.vendor.name()))]
    async fn ask(&self, installation: &str) -> Result<Registration, RegisterError> {
        let registration = self.vendor.register(installation).await?;
        if let Some(at) = registration.key_retired_at {
            self.metrics.set_key_retired(at);
        }
        self.vendor
            .verify(registration.token.expose_secret(), installation)
            .map_err(RegisterError::Unverifiable)?;
        Ok(registration)
    }

    fn failure(&self, cause: &RegisterError, age: Duration) -> Error {
        let retry = if cause.is_permanent() {
            Retry::Wait(self.refusal_lasts.saturating_sub(age))
        } else {
            Retry::Backoff
        };
        let cause = cause.clone();
        Error::Registration { cause, retry }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::AtomicUsize;

    use async_trait::async_trait;
    use operator_core::error::Failure;
    use tokio::time::sleep;

    use super::*;
    use crate::vendor::InvalidToken;

    const SLOW: Duration = Duration::from_mins(15);

    /// Takes a second to answer, and accepts a token that equals the installation.
    struct Scripted {
        answer: fn(&str) -> Result<&str, RegisterError>,
        calls: Arc<AtomicUsize>,
    }

    #[async_trait]
    impl Vendor for Scripted {
        fn name(&self) -> &'static str {
            "scripted"
        }

        async fn register(&self, installation: &str) -> Result<Registration, RegisterError> {
            self.calls.fetch_add(1, Ordering::Relaxed);
            sleep(Duration::from_secs(1)).await;
            Ok(Registration {
                token: (self.answer)(installation)?.into(),
                key_retired_at: None,
            })
        }

        fn verify(&self, token: &str, installation: &str) -> Result<(), InvalidToken> {
            (token == installation)
                .then_some(())
                .ok_or(InvalidToken::WrongInstallation)
        }
    }

    fn registrar(
        answer: fn(&str) -> Result<&str, RegisterError>,
    ) -> (Registrar, impl Fn() -> usize) {
        let calls = Arc::<AtomicUsize>::default();
        let vendor = Scripted {
            answer,
            calls: Arc::clone(&calls),
        };
        let metrics = Metrics::register(&Default::default(), vendor.name());
        let registrar = Registrar::new(Box::new(vendor), metrics, SLOW);
        (registrar, move || calls.load(Ordering::Relaxed))
    }

    #[tokio::test(start_paused = true)]
    async fn registers_once_for_each_installation() {
        let (registrar, calls) = registrar(|installation| Ok(installation));
        let (first, second) = tokio::join!(registrar.register("a"), registrar.register("a"));
        assert_eq!(first.unwrap().token.expose_secret(), "a");
        assert_eq!(second.unwrap().token.expose_secret(), "a");
        assert_eq!(calls(), 1);

        let recreated = registrar.register("b").await.unwrap();
        assert_eq!((recreated.token.expose_secret(), calls()), ("b", 2));
    }

    #[tokio::test(start_paused = true)]
    async fn a_refusal_stands_until_it_runs_out_or_is_lifted() {
        let (registrar, calls) = registrar(|_| Ok("never verifies"));
        let attempt = async || registrar.register("a").await.unwrap_err();
        let first = attempt().await;
        assert_eq!(first.reason(), "TokenRejected");
        assert_eq!(first.retry(), Retry::Wait(SLOW));

        sleep(Duration::from_mins(5)).await;
        assert_eq!(
            attempt().await.retry(),
            Retry::Wait(Duration::from_mins(10))
        );
        assert_eq!(calls(), 1);

        sleep(Duration::from_mins(10)).await;
        attempt().await;
        assert_eq!(calls(), 2);

        registrar.lift_refusal();
        attempt().await;
        attempt().await;
        assert_eq!(calls(), 3);
    }

    #[tokio::test(start_paused = true)]
    async fn an_outage_is_not_remembered() {
        let (registrar, calls) = registrar(|_| Err(RegisterError::Unavailable("down".into())));
        for attempt in 1..=2 {
            let error = registrar.register("a").await.unwrap_err();
            assert_eq!((error.retry(), calls()), (Retry::Backoff, attempt));
        }
    }
}
