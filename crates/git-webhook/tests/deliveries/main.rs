//! The crate's behaviour, seen through its public API.

#![cfg(test)]

mod authentication;
mod bad_bodies;
mod hosts;
mod repo_urls;
mod round_trips;

use aws_lc_rs::hmac;
use git_webhook::{Delivery, Event, ParseError, Provider};
use http::{HeaderMap, HeaderName};

const TOKEN: &[u8] = b"s3cr3t-token";
const FORM: (&str, &str) = ("Content-Type", "application/x-www-form-urlencoded");

fn headers(pairs: &[(&str, &str)]) -> HeaderMap {
    let parse = |(name, value): &(&str, &str)| {
        (name.parse::<HeaderName>().unwrap(), value.parse().unwrap())
    };
    pairs.iter().map(parse).collect()
}

fn signature(body: &[u8]) -> String {
    hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, TOKEN), body))
}

fn form(payload: &str) -> String {
    form_urlencoded::Serializer::new(String::new())
        .append_pair("payload", payload)
        .finish()
}

/// Parses a body that `provider` announces as `event`.
fn parse(provider: Provider, event: &str, body: impl AsRef<[u8]>) -> Result<Event, ParseError> {
    let header = match provider {
        Provider::GitHub => "X-GitHub-Event",
        Provider::GitLab => "X-Gitlab-Event",
        Provider::Gitea => "X-Gitea-Event",
        Provider::Gogs => "X-Gogs-Event",
        Provider::BitbucketCloud | Provider::BitbucketServer => "X-Event-Key",
        Provider::AzureDevOps | Provider::Generic => "X-Unused",
    };
    Delivery::new(provider, &headers(&[(header, event)]), body.as_ref()).parse()
}

/// Makes a property test try the same cases in every run.
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
