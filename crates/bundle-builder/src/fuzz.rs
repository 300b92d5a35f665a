//! What must hold for any `oci://` URL and any header of a registry. A target in `e2e/fuzz` calls this.

#![allow(
    clippy::missing_panics_doc,
    clippy::unwrap_used,
    reason = "a panic is how a check fails"
)]

use git_remote::Address;
use http::header::LINK;
use http::{HeaderMap, HeaderValue};
use url::Url;

use crate::challenge::Challenge;
use crate::registry::{Reference, next_page};

/// Takes one text, and reads it as what follows `oci://`, as a challenge and as a `Link` header.
pub fn registry(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    check_reference(&text);
    check_challenge(&text);
    check_link(&text);
}

/// Requests go to the host that the rules judged, and stay in the repository's part of its API.
fn check_reference(text: &str) {
    let Ok(address) = Address::parse(&format!("oci://{text}")) else {
        return;
    };
    let Ok(reference) = Reference::parse(address.url().unwrap(), false) else {
        return;
    };
    let name = reference.digest.as_deref().unwrap_or("1.0.0");
    let url = reference.url(&format!("manifests/{name}")).unwrap();
    let host = url.host_str().unwrap().trim_matches(['[', ']']);
    assert!(
        host == address.host() || (address.host(), host) == ("docker.io", "registry-1.docker.io")
    );
    assert!(url.scheme() == "https" && url.username().is_empty() && url.password().is_none());
    assert!(url.path().starts_with("/v2/") && url.query().is_none() && url.fragment().is_none());
    assert!(
        url.as_str()
            .starts_with(reference.url("manifests/").unwrap().as_str())
    );
}

fn check_challenge(text: &str) {
    let parse = |header: &str| Challenge::parse(header, "app", "pull");
    if let Some(Challenge::Bearer(url)) = parse(text) {
        let (name, value) = url.query_pairs().last().unwrap();
        assert_eq!((&*name, &*value), ("scope", "repository:app:pull"));
    }
    // Nothing between quotes is taken for a parameter.
    let (quoted, realm) = (
        text.replace(['"', '\\'], ""),
        r#"realm="https://auth.example""#,
    );
    assert_eq!(
        parse(&format!(r#"Bearer error="{quoted}",{realm}"#)),
        parse(&format!("Bearer {realm}"))
    );
}

fn check_link(text: &str) {
    let page = Url::parse("https://registry.example/v2/app/tags/list").unwrap();
    let next = |header: &str| {
        let headers = HeaderMap::from_iter([(LINK, HeaderValue::from_str(header).ok()?)]);
        next_page(&page, &headers).ok()
    };
    // A page that is announced is followed, or else the listing fails.
    assert_ne!(next(&format!(r#"{text}, <more>; rel="next""#)), Some(None));
    if text
        .chars()
        .all(|c| c.is_ascii_graphic() && !"<>".contains(c))
    {
        let header = format!(r#"<first>; rel="prev", <{text}>; rel="next""#);
        assert_eq!(next(&header), page.join(text).ok().map(Some));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_checks_hold(text in r#"(h/|Bearer realm=https://h|<)([a1/.:@<>=,;" ]|%2e|%3f|rel|scope){0,10}"#) {
            super::registry(text.as_bytes());
        }
    }
}
