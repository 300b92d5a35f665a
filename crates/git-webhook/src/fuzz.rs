//! What must hold for any delivery and any repository URL. The targets in `e2e/fuzz` call these.

#![allow(
    clippy::missing_panics_doc,
    clippy::unwrap_used,
    reason = "a panic is how a check fails"
)]

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};

use crate::{CommitId, Credential, Delivery, Event, Provider, RepoUrl};

const SECRET: &str = "marked-secret";

/// Takes lines of `name:value`, an empty line, and the body.
pub fn delivery(data: &[u8]) {
    let (mut headers, body) = split_request(data);
    let provider = Provider::detect(&headers).unwrap_or(Provider::Generic);
    let delivery = Delivery::new(provider, &headers, body);

    // The fuzzer learns what it sees compared, and only digests of these are.
    for token in ["unguessable-token", "whsec_bWFya2VkLWtleQ=="] {
        let verdict = delivery.verify(Credential::Token(token.as_bytes()));
        assert!(verdict.is_err(), "verified without the token");
    }

    let event = delivery.parse();
    if let Ok(Event::Push(push)) = &event {
        assert!(!push.repositories.is_empty() && push.repositories.is_sorted_by(|a, b| a < b));
        assert!(!push.updates.is_empty());
        for update in &push.updates {
            let name = update.reference.to_string();
            assert!((1..=1024 + "refs/heads/".len()).contains(&name.len()));
            if let Some(commit) = &update.commit {
                assert_eq!(CommitId::parse(commit.as_str()).as_ref(), Some(commit));
            }
        }
    }
    if body.is_empty() || delivery.form_payload().is_some() {
        return;
    }

    if let (Ok(_), Ok(json)) = (&event, serde_json::from_slice::<serde_json::Value>(body)) {
        let respelt = format!("{json:#}");
        let again = Delivery::new(provider, &headers, respelt.as_bytes()).parse();
        assert_eq!(again, event, "with other spacing and order");
    }
    let form_type = HeaderValue::from_static("application/x-www-form-urlencoded");
    headers.insert(CONTENT_TYPE, form_type);
    let form = format!("a=b&payload={}", percent_encode(body, NON_ALPHANUMERIC));
    let again = Delivery::new(provider, &headers, form.as_bytes()).parse();
    assert_eq!(again, event, "as a form");
}

/// Takes the URL.
pub fn repo_url(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let url = RepoUrl::parse(&text);
    assert_eq!(url.is_some(), (1..=2048).contains(&text.trim().len()));
    let shouted = format!(" {}\n", text.to_ascii_uppercase());
    assert_eq!(key(RepoUrl::parse(&shouted).as_ref()), key(url.as_ref()));

    if let Some(url) = url {
        let path = |url: &RepoUrl| Some(url.as_key().split_once('/')?.1.to_owned());
        assert_eq!(path(&url.without_port()), path(&url));
    }
    for start in ["https://", "ssh://", ""] {
        let with_password = RepoUrl::parse(&format!("{start}me:{SECRET}@{text}"));
        let shown = format!("{with_password:?}");
        assert!(shown.matches(SECRET).count() <= text.to_lowercase().matches(SECRET).count());
    }
}

fn key(url: Option<&RepoUrl>) -> Option<&str> {
    url.map(RepoUrl::as_key)
}

fn split_request(data: &[u8]) -> (HeaderMap, &[u8]) {
    let end = data.windows(2).position(|pair| pair == b"\n\n");
    let (head, body) = end.map_or((&[][..], data), |end| (&data[..end], &data[end + 2..]));
    let header = |line: &[u8]| {
        let (name, value) = line.split_at(line.iter().position(|&byte| byte == b':')?);
        let name = HeaderName::from_bytes(name).ok()?;
        Some((name, HeaderValue::from_bytes(&value[1..]).ok()?))
    };
    let lines = head.split(|&byte| byte == b'\n');
    (lines.filter_map(header).take(100).collect(), body)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_checks_hold_for_deliveries(
            head in "x-(github|gitea|gogs)-event:(push|delete|create)",
            name in r#"(refs/(heads|tags)/)?[a+%é\\"]{0,3}"#,
            after in "0{40}|[0aB]{39,41}",
        ) {
            let rest = r#""ref_type":"tag","repository":{"ssh_url":"h:a","web_url":"http://h/a"}"#;
            let request = format!("{head}\n\n{{\"ref\":\"{name}\",\"after\":\"{after}\",{rest}}}");
            super::delivery(request.as_bytes());
        }

        #[test]
        fn the_checks_hold_for_urls(text in r"(https://|ssh://)?[\[\]:/@%?.éa1 ]{0,16}") {
            super::repo_url(text.as_bytes());
        }
    }
}
