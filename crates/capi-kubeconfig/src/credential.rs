//! What a token source hands to a reconcile.

use std::time::Duration;

use crate::kubeconfig::Kubeconfig;
use crate::renewal::{Cause, Grant};

/// A kubeconfig and, if its token expires, the details of that token.
#[derive(Clone)]
pub struct Credential {
    pub kubeconfig: Kubeconfig,
    pub grant: Option<Grant>,
}

/// What a token source wants published.
pub struct Offer {
    pub credential: Credential,
    /// The time until the token is renewed or rotated, if it ever is.
    pub due_in: Option<Duration>,
    /// Why the published token could not stay, if a new one was requested.
    pub cause: Option<Cause>,
}
