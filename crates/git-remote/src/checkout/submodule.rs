//! Where a submodule's repository is, and with which credential it is asked.

use std::io;

use gix_config::file::Metadata;

use crate::location::Location;
use crate::{Address, Error, Remote};

pub(super) const MAX_GITMODULES_BYTES: usize = 256 * 1024;

/// The URL that a `.gitmodules` gives for `path`, unless Git would leave that directory empty.
pub(super) fn url_of(gitmodules: &[u8], path: &str) -> io::Result<Option<String>> {
    let options = gix_config::file::init::Options::default();
    // The parser's own message may quote a URL with a password.
    let file = gix_config::File::from_bytes_no_includes(gitmodules, Metadata::api(), options)
        .map_err(|_| {
            io::Error::other(".gitmodules is malformed; `git submodule status` says where")
        })?;
    let sections = file.sections_by_name("submodule").into_iter().flatten();
    let own = sections.filter(|section| {
        let written = section.value("path").unwrap_or_default().to_string();
        written.trim_start_matches("./").trim_end_matches('/') == path
    });
    Ok(own
        .last()
        .and_then(|own| own.value("url"))
        .map(|url| url.to_string()))
}

/// A URL that starts with `./` or `../` is relative to the parent's, as if that were a directory.
pub(super) fn address(parent: &str, url: &str) -> Result<Address, Error> {
    if url.starts_with("./") || url.starts_with("../") {
        Address::parse(parent)?.join(url)
    } else {
        Address::parse(url)
    }
}

/// The remote for a submodule. It inherits the parent's credential and its `skip_verify` setting
/// only if it is on the same server.
pub(super) fn remote(parent: &Remote, address: &Address) -> Result<Remote, Error> {
    let mut remote = Remote::at(address)?
        .with_ca_bundle(&*parent.trust.ca_bundle)
        .with_host_keys(parent.host_keys.clone());
    let is_same_server = parent.location.endpoint() == remote.location.endpoint();
    match (&parent.location, &mut remote.location) {
        (
            Location::Http {
                url: from,
                password: login,
            },
            Location::Http { url: to, password },
        ) if is_same_server && from.scheme() == to.scheme() => {
            remote.trust = parent.trust.clone();
            if password.is_none() {
                password.clone_from(login);
                remote.credential = parent.credential.clone();
            }
        }
        (Location::Ssh(_), Location::Ssh(_)) if is_same_server => {
            remote.credential = parent.credential.clone();
        }
        _ => {}
    }
    Ok(remote)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Credential;

    #[test]
    fn a_relative_url_starts_from_the_parents() {
        for (parent, url, expected) in [
            (
                "https://h/team/app.git",
                "../lib.git",
                "https://h/team/lib.git",
            ),
            ("https://h/team/app/", "./../../x/lib", "https://h/x/lib"),
            ("git@h:team/app.git", "../lib.git", "git@h:team/lib.git"),
            ("git@h:/srv/app", "../lib", "git@h:/srv/lib"),
            ("ssh://git@h:2222/app", "./lib", "ssh://git@h:2222/app/lib"),
            ("https://h", "./lib", "https://h/lib"),
            ("git@h:team/a:b", "../lib", "git@h:team/lib"),
            (
                "git@[::1]:2222:team/app",
                "../lib",
                "git@[::1]:2222:team/lib",
            ),
            ("https://h/app", "https://other/lib", "https://other/lib"),
        ] {
            assert_eq!(address(parent, url).unwrap().to_string(), expected);
        }
        assert!(address("https://h/app", "../../other/lib").is_err());
        assert!(address("git@h:app", "../2222:lib").is_err());
    }

    #[test]
    fn gitmodules_is_read_as_people_save_it() {
        let text =
            "\u{feff}; note\r\n[submodule \"x\"]\r\n\tpath = \"my lib/\"\r\n\tURL=../lib # c\r\n";
        let url = |path| url_of(text.as_bytes(), path).unwrap();
        assert_eq!((url("my lib"), url("x")), (Some("../lib".into()), None));
    }

    #[test]
    fn a_credential_goes_only_to_the_same_server() {
        let parent = Remote::new("https://h/app").unwrap();
        let parent = parent.with_credential(Credential::basic("user", "password"));
        let has_it = |url| {
            let remote = remote(&parent, &Address::parse(url).unwrap()).unwrap();
            !matches!(remote.credential, Credential::Anonymous)
        };
        assert!(has_it("https://H:443/lib"));
        for url in [
            "https://h:8443/lib",
            "http://h:443/lib",
            "https://h.example/lib",
            "git@h:lib",
        ] {
            assert!(!has_it(url), "{url}");
        }
    }
}
