//! The ways of reaching `git-upload-pack`.

mod capability_cache;
mod daemon;
mod own_thread;
mod redirect;
mod smart_http;
mod ssh;
mod ssh_algorithms;
mod ssh_login;

pub use self::redirect::keeps_credential;

use bytes::Bytes;

pub(crate) use self::capability_cache::{CapabilityCache, KnownCapabilities};
pub(crate) use self::daemon::Daemon;
pub(crate) use self::smart_http::SmartHttp;
pub(crate) use self::ssh::Ssh;
use crate::Error;
use crate::net::Endpoint;

/// The protocol version that each transport asks for. A server that does not support it answers in
/// version 0.
const PROTOCOL_VERSION: &str = "version=2";

/// An open conversation with `git-upload-pack`, starting at its advertisement.
///
/// Dropping it closes the connection.
pub(crate) trait Transport: Send {
    fn server(&self) -> &Endpoint;

    /// The next bytes from the server, or `None` if it has no more.
    fn receive(&mut self) -> impl Future<Output = Result<Option<Bytes>, Error>> + Send;

    /// Sends one whole command.
    fn send(&mut self, command: Bytes) -> impl Future<Output = Result<(), Error>> + Send;

    /// Ends the conversation so that the server logs no error and the connection can be reused.
    fn close(self) -> impl Future<Output = ()> + Send;
}
