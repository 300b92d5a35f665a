//! What an address means to Git: the transport, the server and the repository's path.

use std::fmt;

use percent_encoding::percent_decode_str;
use url::Url;

use crate::Error;
use crate::address::{Address, Form, invalid, unknown_form};
use crate::credential::Password;
use crate::net::Endpoint;

pub(crate) const SSH_PORT: u16 = 22;
const DAEMON_PORT: u16 = 9418;

/// Where a repository is. It displays without a password or an HTTP user.
#[derive(Clone, Debug)]
pub(crate) enum Location {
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

impl Location {
    pub(crate) fn of(address: &Address) -> Result<Self, Error> {
        let endpoint =
            |port: Option<u16>, default| Endpoint::new(address.host(), port.unwrap_or(default));
        let url = match &address.form {
            Form::Url(url) => url,
            Form::Scp { user, port, path } => {
                return Ok(Self::Ssh(SshAddress {
                    user: user_or_default(user),
                    endpoint: endpoint(*port, SSH_PORT),
                    path: checked_path(path)?,
                }));
            }
        };
        if url.query().is_some() || url.fragment().is_some() {
            return Err(invalid("write `?` as %3F and `#` as %23"));
        }
        match url.scheme() {
            "http" | "https" => {
                let mut url = url.clone();
                let password = Password::take_from(&mut url);
                let path = url.path().trim_end_matches('/').to_owned();
                url.set_path(&path);
                Ok(Self::Http { url, password })
            }
            _ if address.is_ssh() => parse_ssh(url, endpoint(url.port(), SSH_PORT)).map(Self::Ssh),
            "git" => Ok(Self::Daemon {
                endpoint: endpoint(url.port(), DAEMON_PORT),
                path: checked_path(&decode(url.path())?)?,
            }),
            _ => Err(unknown_form()),
        }
    }

    #[cfg(any(test, feature = "fuzz"))]
    pub(crate) fn parse(text: &str) -> Result<Self, Error> {
        Self::of(&Address::parse(text)?)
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

impl fmt::Display for Location {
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

fn parse_ssh(url: &Url, endpoint: Endpoint) -> Result<SshAddress, Error> {
    let path = decode(url.path())?;
    // As in Git, `/~user/repo` is relative to that user's home.
    let home_path = path.strip_prefix('/').filter(|rest| rest.starts_with('~'));
    Ok(SshAddress {
        user: user_or_default(&decode(url.username())?),
        endpoint,
        path: checked_path(home_path.unwrap_or(&path))?,
    })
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
            let Location::Ssh(address) = Location::parse(text).unwrap() else {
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
            let address = Location::parse(text).unwrap();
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
            &format!("https://example.com/{}", "x".repeat(4096)),
        ] {
            let error = Location::parse(text).unwrap_err();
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
            // Dot segments are refused, and an `@` before any slash ends the user.
            prop_assume!(!path.contains("/.") && !path.split('/').next().unwrap().contains('@'));
            let address = SshAddress { user, endpoint: Endpoint::new(&host, port), path };
            let read = Location::parse(&address.to_string());
            prop_assert!(matches!(&read, Ok(Location::Ssh(read)) if *read == address), "{read:?}");
        }
    }
}
