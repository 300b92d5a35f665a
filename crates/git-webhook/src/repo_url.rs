//! A repository's address, with the differences between its spellings removed.

use std::borrow::Cow;
use std::fmt;

use percent_encoding::percent_decode_str;
use url::Url;

const MAX_URL_BYTES: usize = 2048;
const STANDARD_PORTS: [u16; 3] = [22, 80, 443];

/// The names under which public hosts offer SSH on port 443.
const HOST_ALIASES: [(&str, &str); 3] = [
    ("ssh.github.com", "github.com"),
    ("altssh.gitlab.com", "gitlab.com"),
    ("altssh.bitbucket.org", "bitbucket.org"),
];

/// A repository's address, for comparing and indexing. It cannot be fetched from.
///
/// The HTTPS, SSH, scp and Azure DevOps spellings of one repository are equal. Case, the scheme,
/// credentials, the query, ports 22, 80 and 443, outer slashes and a final `.git` are ignored.
/// Any other port is significant. It never prints a password.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RepoUrl(String);

impl RepoUrl {
    /// `None` if the text is blank or longer than 2,048 bytes. Text that is not a URL is only
    /// trimmed and lowercased.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        if text.is_empty() || text.len() > MAX_URL_BYTES {
            return None;
        }
        let address = if text.contains("://") {
            Address::from_url(text)
        } else {
            Address::from_scp(text)
        };
        Some(Self(
            address.map_or_else(|| text.to_lowercase(), Address::normalise),
        ))
    }

    /// Text that is equal exactly when the addresses are, for an index. Unlike `Display`, it
    /// withholds nothing, so it is not for logs.
    pub fn as_key(&self) -> &str {
        &self.0
    }

    /// The same address on a standard port, for callers that match a repository on any port.
    #[must_use]
    pub fn without_port(&self) -> Self {
        let (authority, path) = self.0.split_at(self.0.find('/').unwrap_or(self.0.len()));
        match authority.rsplit_once(':') {
            Some((host, port)) if port.parse::<u16>().is_ok() => Self(format!("{host}{path}")),
            _ => self.clone(),
        }
    }
}

impl fmt::Display for RepoUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Text that did not parse as intended may still hold its credentials.
        if self.0.contains(['@', '?']) {
            f.write_str("(address withheld)")
        } else {
            f.write_str(&self.0)
        }
    }
}

impl fmt::Debug for RepoUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RepoUrl({self})")
    }
}

struct Address {
    host: String,
    port: Option<u16>,
    path: String,
}

impl Address {
    fn from_url(text: &str) -> Option<Self> {
        let url = Url::parse(text).ok()?;
        Some(Self {
            host: url.host_str()?.to_lowercase(),
            port: url.port().filter(|port| !STANDARD_PORTS.contains(port)),
            path: percent_decoded(url.path()).into_owned(),
        })
    }

    /// `[user@]host:path`, where an IPv6 host is in brackets.
    fn from_scp(text: &str) -> Option<Self> {
        let before_slash = text.split('/').next()?;
        let colon = match before_slash.find("]:") {
            Some(bracket) => bracket + 1,
            None => before_slash.find(':')?,
        };
        let (authority, path) = (&text[..colon], &text[colon + 1..]);
        let host = authority.rsplit('@').next()?.to_lowercase();
        // A path is literal in this form, except that Azure DevOps encodes spaces in it.
        let path = if is_azure_ssh(&host) {
            percent_decoded(path).into_owned()
        } else {
            path.to_owned()
        };
        (!host.is_empty()).then_some(Self {
            host,
            port: None,
            path,
        })
    }

    fn normalise(self) -> String {
        let path = self.path.to_lowercase();
        let path = path.trim_matches('/');
        let path = path.strip_suffix(".git").unwrap_or(path);
        let path = path.trim_end_matches('/');
        if let Some(port) = self.port {
            return format!("{}:{port}/{path}", self.host);
        }
        azure(&self.host, path).unwrap_or_else(|| {
            let alias = HOST_ALIASES.iter().find(|(alias, _)| *alias == self.host);
            let host = alias.map_or(self.host.as_str(), |(_, host)| host);
            format!("{host}/{path}")
        })
    }
}

/// Leaves invalid UTF-8 encoded: replacing it would make different paths equal.
fn percent_decoded(path: &str) -> Cow<'_, str> {
    percent_decode_str(path)
        .decode_utf8()
        .unwrap_or(Cow::Borrowed(path))
}

fn is_azure_ssh(host: &str) -> bool {
    matches!(host, "ssh.dev.azure.com" | "vs-ssh.visualstudio.com")
}

/// Azure DevOps has a current and an older spelling for each of HTTPS and SSH.
fn azure(host: &str, path: &str) -> Option<String> {
    let (organisation, rest) = if is_azure_ssh(host) {
        path.strip_prefix("v3/")?.split_once('/')?
    } else if host == "dev.azure.com" {
        path.split_once('/')?
    } else {
        (host.strip_suffix(".visualstudio.com")?, path)
    };
    let (project, repository) = match *rest.split('/').collect::<Vec<_>>() {
        // The project may be left out when it has the repository's name.
        ["_git", repository] | ["defaultcollection", "_git", repository] => {
            (repository, repository)
        }
        [project, repository]
        | [project, "_git", repository]
        | ["defaultcollection", project, "_git", repository] => (project, repository),
        _ => return None,
    };
    Some(format!(
        "dev.azure.com/{organisation}/{project}/_git/{repository}"
    ))
}
