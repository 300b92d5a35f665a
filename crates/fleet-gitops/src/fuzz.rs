//! What must hold for any `helmRepoURLRegex`, URL and Helm Secret. The targets in `e2e/fuzz` call these.

#![allow(clippy::missing_panics_doc, reason = "a panic is how a check fails")]

use std::sync::Arc;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use regex::RegexBuilder;

use crate::api::GitRepoSpec;
use crate::builder::job::manifests::helm_regex::whole_host;
use crate::credentials::{Credentials, helm_access, redact};

/// Stands for a password, so it is first removed from the input.
const MARK: &str = "🔑🔑🔑🔑";

/// Takes the expression on one line, and then a URL.
pub fn helm_regex(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let (regex, url) = text.split_once('\n').unwrap_or((&text, ""));
    let allows = |regex: &str| {
        let compiled = RegexBuilder::new(regex).size_limit(1 << 16).build();
        compiled.ok().map(|compiled| compiled.is_match(url))
    };
    let verdicts = (allows(regex), allows(&whole_host(regex)));
    assert_ne!(
        verdicts,
        (Some(false), Some(true)),
        "the login goes further"
    );
}

/// Takes what follows the login in a GitRepo's URL.
pub fn url_password(data: &[u8]) {
    let rest = String::from_utf8_lossy(data).replace('🔑', "");
    for start in ["https://", "https://me:", "ssh://me:", "me:"] {
        let url = format!("{start}{MARK}@{rest}");
        let shown = redact::without_password(&format!("cannot clone {url}: refused"), &url);
        assert!(!shown.contains(MARK), "{shown}");
    }
}

/// Takes the entries of `secrets-path.yaml` that follow one with a password.
pub fn helm_secret(data: &[u8]) {
    let entries = String::from_utf8_lossy(data).replace('🔑', "");
    let file = format!("first: {{username: me, password: {MARK}}}\n{entries}");
    let credentials = Credentials {
        helm: Some(Arc::new(Secret {
            data: Some([("secrets-path.yaml".into(), ByteString(file.into()))].into()),
            ..Secret::default()
        })),
        ..Credentials::default()
    };
    let spec = GitRepoSpec {
        helm_secret_name_for_paths: Some("paths".into()),
        ..GitRepoSpec::default()
    };
    let output = redact::without_logins(&format!("401 for {MARK}"), &spec, &credentials);
    assert!(!output.contains(MARK), "{output}");
    if let Err(error) = helm_access(&spec, &credentials, true) {
        assert!(!error.to_string().contains(MARK), "{error}");
    }
}
