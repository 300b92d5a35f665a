//! What must hold for any `helmRepoURLRegex`. The target in `e2e/fuzz` calls this.

#![allow(clippy::missing_panics_doc, reason = "a panic is how a check fails")]

use regex::RegexBuilder;

use crate::builder::job::manifests::helm_regex::whole_host;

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
