//! Which redirects are followed, and which of them keep the credential.

use url::Url;

use crate::credential::Password;

/// The URL that `location` names, if it is safe to go there from `from`.
pub(super) fn target(from: &Url, location: &str) -> Result<Url, &'static str> {
    let mut to = from.join(location).map_err(|_| "its target is not a URL")?;
    match (from.scheme(), to.scheme()) {
        (_, "https") | ("http", "http") => {}
        (_, "http") => return Err("it leads from HTTPS to plain HTTP"),
        _ => return Err("its target is not an HTTP(S) URL"),
    }
    Password::take_from(&mut to);
    to.set_fragment(None);
    Ok(to)
}

/// Whether a credential follows a redirect: to the same server, or from plain HTTP to HTTPS on the
/// same host, where it is safer than it was.
pub fn keeps_credential(from: &Url, to: &Url) -> bool {
    let is_upgrade = (from.scheme(), to.scheme()) == ("http", "https") && from.host() == to.host();
    from.origin() == to.origin() || is_upgrade
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(text: &str) -> Url {
        text.parse().unwrap()
    }

    #[test]
    fn only_the_same_server_gets_the_credential() {
        for (from, to, kept) in [
            ("https://a.test/x", "https://A.test:443/y", true),
            ("http://a.test:8080/x", "http://a.test:8080/y", true),
            ("http://a.test/x", "https://a.test/x", true),
            ("http://a.test/x", "https://a.test:8443/x", true),
            ("http://a.test:8080/x", "http://a.test/x", false),
            ("https://a.test/x", "https://a.test:8443/x", false),
            ("https://a.test/x", "https://sub.a.test/x", false),
            ("https://a.test/x", "https://a.test@b.test/x", false),
            ("https://a.test/x", "http://a.test/x", false),
        ] {
            assert_eq!(
                keeps_credential(&url(from), &url(to)),
                kept,
                "{from} to {to}"
            );
        }
    }

    #[test]
    fn targets_are_resolved_and_lose_any_password() {
        let from = url("https://a.test/x/info/refs");
        assert_eq!(target(&from, "/y?z"), Ok(url("https://a.test/y?z")));
        assert_eq!(
            target(&from, "//me:s3cret@b.test/y#z"),
            Ok(url("https://b.test/y"))
        );
    }

    #[test]
    fn downgrades_and_other_schemes_are_refused() {
        for location in [
            "http://a.test/x",
            "ssh://a.test/x",
            "file:///x",
            "https://[",
        ] {
            assert!(
                target(&url("https://a.test/x"), location).is_err(),
                "{location}"
            );
        }
    }
}
