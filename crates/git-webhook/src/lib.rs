//! Verifies and parses the push deliveries of Git hosts. It knows nothing of Kubernetes and does no
//! I/O.
//!
//! A [`Delivery`] is one HTTP request. Verifying and parsing it are independent, so a caller that
//! knows the secret up front verifies first, and one that chooses the secret by repository parses
//! first. Parsing is safe on unauthenticated input: its memory is bounded by the size of the body,
//! which the caller must limit.
//!
//! ```
//! use git_webhook::{Credential, Delivery, Event, Provider, Ref, RepoUrl};
//!
//! let mut headers = http::HeaderMap::new();
//! headers.insert("x-gitlab-event", "Push Hook".parse()?);
//! headers.insert("x-gitlab-token", "s3cr3t".parse()?);
//! let body = br#"{"ref": "refs/heads/main", "project": {"web_url": "https://git.example/acme/shop"}}"#;
//!
//! let delivery = Delivery::new(Provider::GitLab, &headers, body);
//! delivery.verify(Credential::Token(b"s3cr3t"))?;
//! let Event::Push(push) = delivery.parse()? else {
//!     panic!("not a push");
//! };
//! assert_eq!(push.updates[0].reference, Ref::Branch("main".into()));
//! assert_eq!(push.repositories.first(), RepoUrl::parse("git@git.example:acme/shop.git").as_ref());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod buffer;
mod delivery;
mod event;
mod followed;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod payload;
mod provider;
mod repo_url;
mod verify;

pub use delivery::Delivery;
pub use event::{CommitId, Event, Push, Ref, RefUpdate};
pub use followed::{DEFAULT_BRANCH, gitrepo_update};
pub use payload::ParseError;
pub use provider::Provider;
pub use repo_url::RepoUrl;
pub use verify::{Credential, VerifyError};
