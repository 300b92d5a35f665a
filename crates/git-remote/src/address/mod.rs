//! The address of a repository or a chart, parsed once.
//!
//! Allow rules and connections use the same parsed address, so they cannot disagree about the host.
//! An address that URL parsers and servers could read in different ways is refused.

mod pattern;
#[cfg(test)]
mod tests;

use std::fmt;

use percent_encoding::percent_decode_str;
use url::{Host, Position, Url};

pub use self::pattern::{AddressPattern, Anchoring, InvalidPattern};
use crate::{Error, ip};

const MAX_URL_BYTES: usize = 4096;
/// How many times a path is percent-decoded before it is checked, since a proxy and the server
/// behind it may each decode it again.
const DECODINGS: usize = 3;

/// A URL, or SSH's `[user@]host:[port:]path`. It displays without its login and its query.
#[derive(Clone)]
pub struct Address {
    pub(crate) form: Form,
    host: String,
    written: String,
    parts: Parts,
}

#[derive(Clone)]
pub(crate) enum Form {
    Url(Url),
    Scp {
        user: String,
        port: Option<u16>,
        path: String,
    },
}

/// The text that patterns are matched against. It is the address as written, normalised only where
/// the spelling would disguise the host.
#[derive(Clone)]
struct Parts {
    /// With its `://`, or empty.
    scheme: String,
    /// With its `@`, or empty.
    login: String,
    /// The host and any port.
    server: String,
    rest: String,
}

impl Address {
    /// Takes a URL of any scheme that has a host. No error repeats the text.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let text = text.trim();
        if text.len() > MAX_URL_BYTES {
            return Err(invalid(format!("it is over {MAX_URL_BYTES} bytes long")));
        }
        if text.contains(char::is_control) {
            return Err(invalid("it contains a control character"));
        }
        if text.contains('\\') {
            return Err(invalid(
                "it contains a backslash; write `/` in a path, and %5C in a user name or password",
            ));
        }
        match text.split_once("://") {
            Some((scheme, rest)) => Self::parse_url(text, scheme, rest),
            None => Self::parse_scp(text),
        }
    }

    fn parse_url(text: &str, scheme: &str, rest: &str) -> Result<Self, Error> {
        let url = Url::parse(text).map_err(|error| invalid(error.to_string()))?;
        let (authority, rest) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        // For `https:///a` and `https:a/://b`, the URL parser would take the host from a later part
        // of the text.
        if authority.is_empty() || !scheme.eq_ignore_ascii_case(url.scheme()) {
            return Err(unknown_form());
        }
        check_path(rest.split(['?', '#']).next().unwrap_or_default())?;

        let host = parse_host(url.host_str().unwrap_or_default())?;
        let written = authority.rsplit('@').next().unwrap_or_default();
        // A pattern may spell out the scheme's default port.
        let port = url.port().or(url
            .port_or_known_default()
            .filter(|port| written.ends_with(&format!(":{port}"))));
        let parts = Parts {
            scheme: format!("{scheme}://"),
            login: url[Position::BeforeUsername..Position::BeforeHost].to_owned(),
            server: spell(written, &host, port),
            // Insert a slash, so that `[^/]+` in a pattern cannot match past the host into the
            // query.
            rest: if rest.starts_with(['?', '#']) {
                format!("/{rest}")
            } else {
                rest.to_owned()
            },
        };
        Ok(Self::new(Form::Url(url), &host, text, parts))
    }

    fn parse_scp(text: &str) -> Result<Self, Error> {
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
        let (host, after_host) = (parse_host(&rest[..host_end])?, &rest[host_end + 1..]);
        let (port, path) = after_host
            .split_once(':')
            .and_then(|(port, path)| Some((Some(port.parse().ok()?), path)))
            .unwrap_or((None, after_host));
        check_path(path)?;

        let parts = Parts {
            scheme: String::new(),
            login: text[..text.len() - rest.len()].to_owned(),
            server: spell(&rest[..rest.len() - path.len() - 1], &host, port),
            rest: format!(":{path}"),
        };
        let (user, path) = (user.to_owned(), path.to_owned());
        Ok(Self::new(
            Form::Scp { user, port, path },
            &host,
            text,
            parts,
        ))
    }

    fn new(form: Form, host: &str, written: &str, parts: Parts) -> Self {
        Self {
            form,
            host: host.trim_matches(['[', ']']).to_owned(),
            written: written.to_owned(),
            parts,
        }
    }

    /// The address of a `relative` path on the same server, as if this one were a directory.
    pub(crate) fn join(&self, relative: &str) -> Result<Self, Error> {
        let (start, path) = match &self.form {
            Form::Url(_) => ("/", &self.parts.rest),
            Form::Scp { path, .. } if path.starts_with('/') => (":/", path),
            Form::Scp { path, .. } => (":", path),
        };
        let mut names = Vec::new();
        for name in path.split('/').chain(relative.split('/')) {
            match name {
                "" | "." => {}
                ".." if names.pop().is_some() => {}
                ".." => return Err(invalid("it climbs above the server's root")),
                name => names.push(name),
            }
        }
        let (
            Parts {
                scheme,
                login,
                server,
                ..
            },
            path,
        ) = (&self.parts, names.join("/"));
        let joined = Self::parse(&format!("{scheme}{login}{server}{start}{path}"))?;
        // In SSH's short form, a path such as `2222:lib` reads as a port.
        if joined.parts.server != *server {
            return Err(invalid(
                "its path would be read as part of the server's name",
            ));
        }
        Ok(joined)
    }

    /// The host that is connected to: a lowercase name, or an IP address without brackets.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The URL to request, with any login still in it. SSH's short form has none.
    pub fn url(&self) -> Option<&Url> {
        match &self.form {
            Form::Url(url) => Some(url),
            Form::Scp { .. } => None,
        }
    }

    /// The user name and password that an address other than SSH's carries, decoded. Either may be
    /// a token.
    pub fn login(&self) -> Option<(String, String)> {
        let url = self
            .url()
            .filter(|_| !self.is_ssh() && !self.parts.login.is_empty())?;
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        Some((
            decode(url.username()),
            decode(url.password().unwrap_or_default()),
        ))
    }

    /// The address to give another program, which gets the [login](Self::login) by other means.
    /// SSH keeps its user name, which is no secret.
    pub fn without_login(&self) -> String {
        let Parts {
            scheme,
            login,
            server,
            rest,
        } = &self.parts;
        let user = match login.split_once(':') {
            _ if !self.is_ssh() => String::new(),
            Some((user, _)) => format!("{user}@"),
            None => login.clone(),
        };
        format!("{scheme}{user}{server}{rest}")
    }

    /// Refuses a host that is [link-local or a metadata service](ip::is_forbidden), as far as that
    /// shows without a lookup. It is for callers that leave connecting to another program.
    pub fn check_host(&self) -> Result<(), Error> {
        if ip::is_forbidden_host(&self.host) {
            return Err(Error::ForbiddenAddress {
                host: self.parts.server.clone(),
                what: ip::FORBIDDEN,
            });
        }
        Ok(())
    }

    pub(crate) fn is_ssh(&self) -> bool {
        self.url()
            .is_none_or(|url| matches!(url.scheme(), "ssh" | "git+ssh" | "ssh+git"))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = self.without_login();
        f.write_str(text.split(['?', '#']).next().unwrap_or_default())
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Address({self})")
    }
}

/// Decodes a host as for HTTP, whatever the scheme: `0x7f.1` is 127.0.0.1, and `%41` is `a`.
fn parse_host(host: &str) -> Result<String, Error> {
    Ok(Host::parse(host).map_err(|_| unknown_form())?.to_string())
}

/// The host and port for patterns to match: as `written` if that differs from the normal spelling
/// only in case, and otherwise the normal spelling.
fn spell(written: &str, host: &str, port: Option<u16>) -> String {
    let plain = port.map_or_else(|| host.to_owned(), |port| format!("{host}:{port}"));
    if written.eq_ignore_ascii_case(&plain) {
        written.to_owned()
    } else {
        plain
    }
}

/// Refuses dot segments and backslashes, which could lead out of a directory that a pattern allows.
fn check_path(path: &str) -> Result<(), Error> {
    let mut path = path.to_owned();
    for _ in 0..DECODINGS {
        path = percent_decode_str(&path).decode_utf8_lossy().into_owned();
    }
    // Java's servers drop what follows a `;` in a segment.
    let is_dots = |segment: &str| matches!(segment.split(';').next(), Some("." | ".."));
    if path.contains('\\') {
        Err(invalid("its path encodes a backslash; write `/`"))
    } else if path.split('/').any(is_dots) {
        Err(invalid(
            "its path has a `.` or `..` segment; write the path without",
        ))
    } else {
        Ok(())
    }
}

pub(crate) fn unknown_form() -> Error {
    invalid("use https://host/path, http://, ssh://, git:// or user@host:path")
}

pub(crate) fn invalid(detail: impl Into<String>) -> Error {
    Error::InvalidUrl(detail.into())
}

impl Parts {
    /// The address as text, with `login` in place of its own.
    fn with_login(&self, login: &str) -> String {
        [&self.scheme, login, &self.server, &self.rest].concat()
    }
}
