//! Keeps a GitRepo's credentials out of messages.

use std::collections::BTreeMap;

use git_remote::Credential;
use k8s_openapi::api::core::v1::Secret;
use serde_json::Value;

use super::charts::BY_PATH_FILE;
use super::{Credentials, text};
use crate::api::GitRepoSpec;

/// Hides the credentials and the query of `url` wherever `text` repeats them, even if `url` is
/// malformed.
pub fn without_password(text: &str, url: &str) -> String {
    let text = without_user_info(text, url);
    match url.split_once('?') {
        Some((_, query)) if !query.is_empty() => text.replace(&format!("?{query}"), "?***"),
        _ => text,
    }
}

/// Hides only what comes before the host. Over HTTP that includes the user, who is often a token.
pub fn without_user_info(text: &str, url: &str) -> String {
    let parts = url
        .split_once("://")
        .filter(|(start, _)| !start.contains('@'));
    let (scheme, rest) = parts.unwrap_or(("ssh", url));
    let slashes = if rest == url { "" } else { "//" };
    // Both a password and a path may hold an `@`, so the longest possible login is hidden.
    let mut candidates = rest.rmatch_indices('@').map(|(end, _)| &rest[..end]);
    match candidates.find(|user| user.contains(':') || !(scheme == "ssh" || user.contains('/'))) {
        Some(user) => text.replace(&format!("{slashes}{user}@"), &format!("{slashes}***@")),
        None => text.to_owned(),
    }
}

/// Hides the passwords that a Job was given. Its errors quote whatever a server answered.
pub fn without_logins(output: &str, spec: &GitRepoSpec, credentials: &Credentials) -> String {
    let Some(logins) = credentials.helm.as_deref().map_or(Some(Vec::new()), logins) else {
        return format!(
            "read the Job's log; it is not shown here because {BY_PATH_FILE} does not map each path \
             to a login, so its passwords cannot be hidden"
        );
    };
    let mut text = without_password(output, &spec.repo);
    if let Ok(remote) = credentials.remote(spec, false) {
        text = remote.hide_in(&text);
    }
    for (user, password) in logins {
        text = Credential::basic(user, password).hide_in(&text);
    }
    text
}

/// The user names and passwords of a Helm Secret, in either of its forms. `None` if it is
/// malformed, though Fleet's parser may still find some in it.
fn logins(secret: &Secret) -> Option<Vec<(String, String)>> {
    let entry = |name| text(secret, name).unwrap_or_default();
    let by_path: Option<BTreeMap<String, Option<BTreeMap<String, Value>>>> =
        serde_saphyr::from_str(&entry(BY_PATH_FILE)).ok()?;
    let by_path = by_path.unwrap_or_default();
    let by_path = by_path.values().flatten().map(|login| {
        // Fleet reads these keys in any case, and a number as text.
        let field = |name| match login.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)) {
            Some((_, Value::String(text))) => text.clone(),
            Some((_, Value::Number(number))) => number.to_string(),
            _ => String::new(),
        };
        (field("username"), field("password"))
    });
    let all = by_path.chain([(entry("username"), entry("password"))]);
    Some(all.filter(|(_, password)| !password.is_empty()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown_with(file: &str) -> String {
        let secret = Secret {
            data: Some(
                [(
                    "secrets-path.yaml".into(),
                    k8s_openapi::ByteString(file.into()),
                )]
                .into(),
            ),
            ..Secret::default()
        };
        let credentials = Credentials {
            helm: Some(secret.into()),
            ..Credentials::default()
        };
        let output = "refused first-secret and 20262027";
        without_logins(output, &GitRepoSpec::default(), &credentials)
    }

    #[test]
    fn passwords_by_path_are_hidden() {
        let file = "web: {username: ci, password: first-secret}\ndb: {Password: 20262027}\nnone:";
        assert_eq!(shown_with(file), "refused [hidden] and [hidden]");
        assert_eq!(shown_with(""), "refused first-secret and 20262027");
    }

    #[test]
    fn no_output_is_shown_if_the_passwords_cannot_be_read() {
        for mistake in ["web: {}", "db: {extra: {~: 1}}", "db: text"] {
            let shown = shown_with(&format!("web: {{password: first-secret}}\n{mistake}"));
            assert!(shown.starts_with("read the Job's log"), "{shown}");
        }
    }

    #[test]
    fn credentials_in_an_address_are_hidden() {
        for (url, shown) in [
            ("https://me:p@ss@host/r", "https://***@host/r"),
            ("https://me:p/ss@host/r", "https://***@host/r"),
            ("https://token@host/r", "https://***@host/r"),
            ("https://token@host/@team/r", "https://***@host/@team/r"),
            ("me:pass@host://r", "***@host://r"),
            ("ssh://git:pass@host/r", "ssh://***@host/r"),
            ("ssh://git@host/r", "ssh://git@host/r"),
            ("git@host:r", "git@host:r"),
            ("me:pass@host:r", "***@host:r"),
            ("https://host/r?token=a", "https://host/r?***"),
            ("https://host/@team/r", "https://host/@team/r"),
        ] {
            let message = without_password(&format!("cannot clone {url}: 401"), url);
            assert_eq!(message, format!("cannot clone {shown}: 401"));
        }
    }
}
