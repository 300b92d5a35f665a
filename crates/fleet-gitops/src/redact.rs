//! Keeps a GitRepo's credentials out of messages and metrics.

use git_remote::Credential;

use crate::api::GitRepoSpec;
use crate::read::{self, Referenced};
use crate::validate;

/// Hides the credentials and the query of `url` wherever `text` repeats them, even if `url` is malformed.
pub fn without_password(text: &str, url: &str) -> String {
    let text = without_user_info(text, url);
    match url.split_once('?') {
        Some((_, query)) if !query.is_empty() => text.replace(&format!("?{query}"), "?***"),
        _ => text,
    }
}

/// Hides only what comes before the host. Over HTTP that includes the user, who is often a token.
pub fn without_user_info(text: &str, url: &str) -> String {
    let (scheme, rest) = url.split_once("://").unwrap_or(("ssh", url));
    let slashes = if rest == url { "" } else { "//" };
    match rest.rsplit_once('@') {
        Some((user, _)) if user.contains(':') || !(scheme == "ssh" || user.contains('/')) => {
            text.replace(&format!("{slashes}{user}@"), &format!("{slashes}***@"))
        }
        _ => text.to_owned(),
    }
}

/// Hides the passwords that a Job was given. Its errors quote whatever a server answered.
pub fn without_logins(output: &str, spec: &GitRepoSpec, referenced: &Referenced) -> String {
    let mut text = without_password(output, &spec.repo);
    if let Ok(remote) = validate::remote(spec, referenced, false) {
        text = remote.hide_in(&text);
    }
    if let Some(helm) = &referenced.helm
        && let Some(password) = read::text(helm, "password").filter(|text| !text.is_empty())
    {
        let user = read::text(helm, "username").unwrap_or_default();
        text = Credential::basic(user, password).hide_in(&text);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_in_an_address_are_hidden() {
        for (url, shown) in [
            ("https://me:p@ss@host/r", "https://***@host/r"),
            ("https://me:p/ss@host/r", "https://***@host/r"),
            ("https://token@host/r", "https://***@host/r"),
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
