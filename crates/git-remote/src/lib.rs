//! Asks a Git remote which commits its branches and tags point at, and fetches as much of a
//! commit as is read from its [`Checkout`].
//!
//! It speaks Git's protocol itself, versions 2 and 0, over smart HTTP(S), SSH and `git://`, and
//! runs no other program. Every lookup has a deadline and a size limit, and dropping its future
//! closes its connection.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use git_remote::{Client, Credential, ProxySettings, Ref, Remote};
//!
//! # async fn example() -> Result<(), git_remote::Error> {
//! let client = Client::new(&ProxySettings::from_env())?;
//! let remote = Remote::new("https://git.example.com/team/config.git")?
//!     .with_credential(Credential::basic("deploy", "password"));
//!
//! let wanted = [Ref::branch("main")?, Ref::tag("v1.2.0")?];
//! let refs = client.list_refs(&remote, &wanted, Duration::from_secs(30)).await?;
//! println!("main is at {}", refs.commit(&wanted[0])?);
//! # Ok(())
//! # }
//! ```
//!
//! The layers, from the top: `client` picks a transport; `protocol` holds the conversation with
//! `git-upload-pack`; `transport` authenticates and carries it; `net` opens connections, with TLS
//! and through proxies.
//!
//! [`signature`] says who signed a commit, and [`status`] tells the host what became of it.
//!
//! [`Address`] is what rules judge and connections use, for repositories and for charts.

mod address;
mod checkout;
mod client;
mod credential;
mod error;
mod fingerprint;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod github_app;
pub mod ip;
mod known_hosts;
mod location;
mod net;
mod pem;
mod pkt_line;
mod protocol;
mod refs;
mod remote;
pub mod signature;
pub mod status;
mod transport;
mod web;

pub use address::{Address, AddressPattern, Anchoring, InvalidPattern};
pub use checkout::{Checkout, Node, SubmoduleRule};
pub use client::Client;
pub use credential::{Credential, GitHubApp, Password, SshKey};
pub use error::Error;
pub use fingerprint::Fingerprint;
pub use net::{Body, Payload, ProxySettings};
pub use refs::{CommitId, Ref, Refs};
pub use remote::{HostKeys, Remote, RemoteId};
pub use transport::keeps_credential;
pub use web::WebClient;

/// Makes a property test try the same cases in every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
