//! The forms that a repository's URL can take.

use std::fmt;

use percent_encoding::percent_decode_str;
use url::{Host, Url};

use crate::Error;
use crate::credential::Password;
use crate::net::Endpoint;

const MAX_URL_BYTES: usize = 4096;
pub(crate) const SSH_PORT: u16 = 22;
const DAEMON_PORT: u16 = 9418;

/// A parsed repository URL. It displays without a password or an HTTP user.
#[derive(Clone, Debug)]
pub(crate) enum Address {
    /// `url` has no user, password or trailing slash.
    Http {
        url: Url,
        password: Option<Password>,
    },
    Ssh(SshAddress),
    Daemon {
        endpoint: Endpoint,
        path: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SshAddress {
    pub(crate) user: String,
    pub(crate) endpoint: Endpoint,
    /// As the server is given it: absolute, or relative to the user's home.
    pub(crate) path: String,
}

impl Address {
    pub(crate) fn parse(text: &str) -> Result<Self, Error> {
        let text = text.trim();
        if text.len() > MAX_URL_BYTES {
            return Err(invalid(format!("it is over {MAX_URL_BYTES} bytes long")));
        }
        if text.contains(char::is_control) {
            return Err(invalid("it contains a control character"));
        }
        if !text.contains("://") {
            return parse_scp(text).map(Self::Ssh);
        }

        let mut url = Url::parse(text).map_err(|error| invalid(error.to_string()))?;
        if url.query().is_some() || url.fragment().is_some() {
            return Err(invalid("write `?` as %3F and `#` as %23"));
        }
        match url.scheme() {
            "http" | "https" => {
                let password = Password::take_from(&mut url);
                let path = url.path().trim_end_matches('/').to_owned();
                url.set_path(&path);
                Ok(Self::Http { url, password })
            }
            "ssh" | "git+ssh" | "ssh+git" => parse_ssh(&url).map(Self::Ssh),
            "git" => Ok(Self::Daemon {
                endpoint: endpoint(url.host_str(), url.port().unwrap_or(DAEMON_PORT))?,
                path: checked_path(&decode(url.path())?)?,
            }),
            _ => Err(unknown_form()),
        }
    }

    pub(crate) fn endpoint(&self) -> Endpoint {
        match self {
            Self::Http { url, .. } => Endpoint::of(url),
            Self::Ssh(SshAddress { endpoint, .. }) | Self::Daemon { endpoint, .. } => {
                endpoint.clone()
            }
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Http { url, .. } => url.fmt(f),
            Self::Ssh(address) => address.fmt(f),
            Self::Daemon { endpoint, path } => write!(f, "git://{endpoint}{path}"),
        }
    }
}

impl fmt::Display for SshAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            user,
            endpoint,
            path,
        } = self;
        let server = match endpoint.port {
            SSH_PORT => endpoint.url_host(),
            _ => endpoint.to_string(),
        };
        if path.starts_with('/') {
            write!(f, "ssh://{user}@{server}{path}")
        } else {
            write!(f, "{user}@{server}:{path}")
        }
    }
}

fn parse_ssh(url: &Url) -> Result<SshAddress, Error> {
    let path = decode(url.path())?;
    // As in Git, `/~user/repo` is relative to that user's home.
    let home_path = path.strip_prefix('/').filter(|rest| rest.starts_with('~'));
    Ok(SshAddress {
        user: user_or_default(&decode(url.username())?),
        endpoint: endpoint(url.host_str(), url.port().unwrap_or(SSH_PORT))?,
        path: checked_path(home_path.unwrap_or(&path))?,
    })
}

/// Parses `[user@]host:[port:]path`.
fn parse_scp(text: &str) -> Result<SshAddress, Error> {
    let before_path = text.split('/').next().unwrap_or_default();
    let (user, rest) = match before_path.rfind('@') {
        Some(at) => (&text[..at], &text[at + 1..]),
        None => ("", text),
    };
    if user.contains(':') {
        return Err(invalid("SSH takes a key, not a password"));
    }

    let host_end = match rest.strip_prefix('[') {
        Some(_) => rest.find("]:").map(|bracket| bracket + 1),
        None => rest.find(':'),
    };
    let host_end = host_end.ok_or_else(unknown_form)?;
    let (host, rest) = (&rest[..host_end], &rest[host_end + 1..]);
    let (port, path) = rest
        .split_once(':')
        .and_then(|(port, path)| Some((port.parse().ok()?, path)))
        .unwrap_or((SSH_PORT, rest));
    Ok(SshAddress {
        user: user_or_default(user),
        endpoint: endpoint(Some(host), port)?,
        path: checked_path(path)?,
    })
}

fn endpoint(host: Option<&str>, port: u16) -> Result<Endpoint, Error> {
    let host = Host::parse(host.unwrap_or_default()).map_err(|_| unknown_form())?;
    Ok(Endpoint::new(&host.to_string(), port))
}

fn user_or_default(user: &str) -> String {
    if user.is_empty() { "git" } else { user }.to_owned()
}

fn checked_path(path: &str) -> Result<String, Error> {
    match path {
        "" | "/" => Err(invalid("it names no repository")),
        // The server would read it as an option of `git-upload-pack`.
        _ if path.starts_with('-') => Err(invalid("its path cannot start with `-`")),
        _ => Ok(path.to_owned()),
    }
}

fn decode(text: &str) -> Result<String, Error> {
    match percent_decode_str(text).decode_utf8() {
        Ok(decoded) if !decoded.contains(char::is_control) => Ok(decoded.into_owned()),
        _ => Err(invalid("it encodes a control character or invalid UTF-8")),
    }
}

fn unknown_form() -> Error {
    invalid("use https://host/path, http://, ssh://, git:// or user@host:path")
}

fn invalid(detail: impl Into<String>) -> Error {
    Error::InvalidUrl(detail.into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn ssh_urls_give_a_user_an_endpoint_and_a_path() {
        for (text, user, endpoint, path) in [
            (
                "git@Example.com:org/r.git",
                "git",
                "example.com:22",
                "org/r.git",
            ),
            (
                "example.com:/srv/r@2.git",
                "git",
                "example.com:22",
                "/srv/r@2.git",
            ),
            (
                "me@corp@example.com:2222:r",
                "me@corp",
                "example.com:2222",
                "r",
            ),
            ("git@example.com:123/r", "git", "example.com:22", "123/r"),
            ("git@[::1]:r", "git", "[::1]:22", "r"),
            (
                "ssh://example.com/org/my%20r",
                "git",
                "example.com:22",
                "/org/my r",
            ),
            ("ssh://me@[::1]:2222/~me/r", "me", "[::1]:2222", "~me/r"),
        ] {
            let Address::Ssh(address) = Address::parse(text).unwrap() else {
                panic!("{text} is not SSH");
            };
            assert_eq!(address.user, user, "{text}");
            assert_eq!(address.endpoint.to_string(), endpoint, "{text}");
            assert_eq!(address.path, path, "{text}");
        }
    }

    #[test]
    fn addresses_print_without_secrets() {
        for (text, shown) in [
            (
                "https://me:s3cret@example.com:443/r.git/",
                "https://example.com/r.git",
            ),
            (
                "http://s3cret@example.com:8080/r",
                "http://example.com:8080/r",
            ),
            ("ssh://me:s3cret@example.com/r", "ssh://me@example.com/r"),
            ("git://s3cret@example.com/r", "git://example.com:9418/r"),
            (" git@example.com:org/r.git\n", "git@example.com:org/r.git"),
        ] {
            let address = Address::parse(text).unwrap();
            assert_eq!(address.to_string(), shown);
            assert!(!format!("{address:?}").contains("s3cret"));
        }
    }

    #[test]
    fn bad_urls_are_refused_without_being_repeated() {
        for text in [
            "",
            "/srv/s3cret.git",
            "./a:s3cret",
            "file:///srv/s3cret.git",
            "https://me:s3cret@",
            "https://me:s3cret/x@example.com/r",
            "https://example.com/r?token=s3cret",
            "me:s3cret@example.com:r",
            "git@example.com:",
            "git@example.com:--help",
            "git@example.com:a\nb",
            "ssh://example.com/a%00b",
            &format!("https://example.com/{}", "x".repeat(MAX_URL_BYTES)),
        ] {
            let error = Address::parse(text).unwrap_err();
            assert_eq!(error.reason(), "InvalidUrl", "{text}");
            assert!(!error.to_string().contains("s3cret"), "{error}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_ssh_address_is_read_back_from_what_it_prints(
            user in "[a-z][a-z.-]{0,3}",
            host in "[a-z]{1,3}(\\.example)?|::1|192\\.0\\.2\\.1",
            port in prop_oneof![Just(SSH_PORT), 1_u16..],
            path in "(/|~/)?[a1][a1/@.é-]{0,8}[a1]",
        ) {
            // A URL's dot segments are resolved, and an `@` before any slash ends the user.
            prop_assume!(!path.contains("/.") && !path.split('/').next().unwrap().contains('@'));
            let address = SshAddress { user, endpoint: Endpoint::new(&host, port), path };
            let read = Address::parse(&address.to_string());
            prop_assert!(matches!(&read, Ok(Address::Ssh(read)) if *read == address), "{read:?}");
        }
    }
}
