//! Checks an SSH server's key against text in the format of OpenSSH's `known_hosts`.
//!
//! russh's own check reads only a file, and knows no wildcards, authorities or revoked keys.

use aws_lc_rs::hmac;
use encoding_rs::UTF_8;
use russh::keys::ssh_key::known_hosts::{Entry, HostPatterns, Marker};
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Algorithm, Certificate, HashAlg};
use wildmatch::WildMatch;

use crate::Error;
use crate::location::SSH_PORT;
use crate::net::Endpoint;

/// What `known_hosts` says about one server.
#[derive(Debug)]
pub(crate) struct KnownHost {
    endpoint: Endpoint,
    keys: Vec<KeyData>,
    authorities: Vec<KeyData>,
    revoked: Vec<KeyData>,
}

impl KnownHost {
    /// Collects the entries for `endpoint`. Like OpenSSH, it skips lines that it cannot parse, so
    /// that one key of an unknown type does not lock out every other host. A `@revoked` line that
    /// cannot be parsed is an error.
    pub(crate) fn find(known_hosts: &str, endpoint: &Endpoint) -> Result<Self, Error> {
        if known_hosts.trim().is_empty() {
            return Err(Error::NoKnownHosts);
        }
        let mut host = Self {
            endpoint: endpoint.clone(),
            keys: Vec::new(),
            authorities: Vec::new(),
            revoked: Vec::new(),
        };
        let names = [name(endpoint), name_with_port(endpoint)];
        for (index, line) in known_hosts.lines().enumerate() {
            // Each of the files that were joined into this text may start with a byte-order mark.
            let (line, _) = UTF_8.decode_with_bom_removal(line.as_bytes());
            let words: Vec<_> = line.split_whitespace().collect();
            let entry = match (words.first(), words.join(" ").parse::<Entry>()) {
                (Some(first), _) if first.starts_with('#') => continue,
                (_, Ok(entry)) => entry,
                (Some(first), Err(_)) if first.to_lowercase().contains("@revoked") => {
                    return Err(Error::UnreadableRevocation { line: index + 1 });
                }
                _ => continue,
            };
            let list = match entry.marker() {
                // A revoked key is refused for every host, not only for the hosts that its line
                // names.
                Some(Marker::Revoked) => &mut host.revoked,
                _ if !applies(entry.host_patterns(), &names) => continue,
                Some(Marker::CertAuthority) => &mut host.authorities,
                None => &mut host.keys,
            };
            list.push(entry.public_key().key_data().clone());
        }
        Ok(host)
    }

    /// Whether a listed key can sign with `algorithm`. A server has a key of each type and shows
    /// only one, so we must ask for a type that we can check.
    pub(crate) fn has_key_for(&self, algorithm: &Algorithm) -> bool {
        self.keys.iter().any(|key| match algorithm {
            Algorithm::Rsa { .. } => key.is_rsa(),
            _ => key.algorithm() == *algorithm,
        })
    }

    pub(crate) fn has_authority(&self) -> bool {
        !self.authorities.is_empty()
    }

    pub(crate) fn check_key(&self, key: &KeyData) -> Result<(), Error> {
        self.check_not_revoked(key)?;
        if self.keys.contains(key) {
            return Ok(());
        }
        let (name, key) = (name(&self.endpoint), describe(key));
        if self.keys.is_empty() {
            Err(Error::UnknownHostKey { name, key })
        } else {
            Err(Error::HostKeyMismatch { name, key })
        }
    }

    /// Checks a host certificate. An invalid one still passes if `known_hosts` lists its plain key.
    pub(crate) fn check_certificate(&self, certificate: &Certificate) -> Result<(), Error> {
        let authority = certificate.signature_key();
        self.check_not_revoked(authority)?;
        self.check_not_revoked(certificate.public_key())?;

        let principals = certificate.valid_principals();
        let is_valid = self.authorities.contains(authority)
            && certificate.cert_type().is_host()
            && certificate.critical_options().is_empty()
            && (principals.is_empty() || principals.contains(&self.endpoint.host))
            && certificate
                .validate([&authority.fingerprint(HashAlg::Sha256)])
                .is_ok();
        if is_valid {
            Ok(())
        } else {
            self.check_key(certificate.public_key())
        }
    }

    fn check_not_revoked(&self, key: &KeyData) -> Result<(), Error> {
        if self.revoked.contains(key) {
            return Err(Error::RevokedHostKey {
                name: name(&self.endpoint),
                key: describe(key),
            });
        }
        Ok(())
    }
}

/// The server's name as OpenSSH writes it in `known_hosts`.
fn name(endpoint: &Endpoint) -> String {
    match endpoint.port {
        SSH_PORT => endpoint.host.clone(),
        _ => name_with_port(endpoint),
    }
}

fn name_with_port(endpoint: &Endpoint) -> String {
    format!("[{}]:{}", endpoint.host, endpoint.port)
}

fn describe(key: &KeyData) -> String {
    format!("{} {}", key.algorithm(), key.fingerprint(HashAlg::Sha256))
}

fn applies(patterns: &HostPatterns, names: &[String; 2]) -> bool {
    match patterns {
        HostPatterns::HashedName { salt, hash } => {
            let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, salt);
            names
                .iter()
                .any(|name| hmac::verify(&key, name.as_bytes(), hash).is_ok())
        }
        HostPatterns::Patterns(patterns) => {
            // Only a pattern in brackets is matched against the port. Otherwise `*2` would match
            // every host, through `[host]:22`.
            let [name, name_with_port] = names;
            let matches = |pattern: &str| {
                let has_port = pattern.starts_with('[');
                let name = if has_port { name_with_port } else { name };
                WildMatch::new(&pattern.to_ascii_lowercase()).matches(name)
            };
            let mut negated = patterns
                .iter()
                .filter_map(|pattern| pattern.strip_prefix('!'));
            patterns.iter().any(|pattern| matches(pattern)) && !negated.any(matches)
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use russh::keys::PublicKey;
    use russh::keys::ssh_key::private::Ed25519Keypair;

    use super::*;

    fn key(seed: u8) -> KeyData {
        KeyData::Ed25519(Ed25519Keypair::from_seed(&[seed; 32]).public)
    }

    fn line(hosts: &str, seed: u8) -> String {
        format!(
            "{hosts} {}\n",
            PublicKey::from(key(seed)).to_openssh().unwrap()
        )
    }

    /// The verdict on a server that presents key 1.
    fn verdict(known_hosts: &str, host: &str, port: u16) -> &'static str {
        KnownHost::find(known_hosts, &Endpoint::new(host, port))
            .and_then(|known| known.check_key(&key(1)))
            .map_or_else(|error| error.reason(), |()| "Accepted")
    }

    #[test]
    fn a_line_applies_to_the_hosts_and_ports_that_it_names() {
        for (hosts, host, port, applies) in [
            ("git.example.com", "git.example.com", 22, true),
            ("other,GIT.example.com", "git.example.com", 22, true),
            ("[git.example.com]:22", "git.example.com", 22, true),
            ("[git.example.com]:2222", "git.example.com", 2222, true),
            ("[::1]:2222", "::1", 2222, true),
            ("*.example.com", "a.b.example.com", 22, true),
            ("git?.example.com", "git1.example.com", 22, true),
            ("[*.example.com]:2222", "git.example.com", 2222, true),
            (
                "*.example.com,!bad.example.com",
                "git.example.com",
                22,
                true,
            ),
            ("git.example.com", "git.example.com", 2222, false),
            ("[git.example.com]:2222", "git.example.com", 22, false),
            ("example.com", "git.example.com", 22, false),
            ("*.0.0.*2", "10.0.0.1", 22, false),
            ("git.example.com", "git.example.com.evil", 22, false),
            ("*.example.com", "example.com", 22, false),
            ("git?.example.com", "git.example.com", 22, false),
            (
                "*.example.com,!bad.example.com",
                "bad.example.com",
                22,
                false,
            ),
            ("*,!bad.example.com", "bad.example.com", 22, false),
            ("!bad.example.com", "git.example.com", 22, false),
        ] {
            let expected = if applies {
                "Accepted"
            } else {
                "UnknownHostKey"
            };
            assert_eq!(
                verdict(&line(hosts, 1), host, port),
                expected,
                "{hosts} {host}:{port}"
            );
        }
    }

    #[test]
    fn any_of_a_hosts_keys_will_do_and_another_is_a_mismatch() {
        assert_eq!(
            verdict(&(line("host", 2) + &line("host", 1)), "host", 22),
            "Accepted"
        );
        assert_eq!(
            verdict(&(line("host", 2) + &line("other", 1)), "host", 22),
            "HostKeyMismatch"
        );
    }

    #[test]
    fn revocation_wins_wherever_it_stands_and_whatever_host_it_names() {
        for revoked in [line("@revoked *", 1), line("@revoked other", 1)] {
            assert_eq!(
                verdict(&(line("host", 1) + &revoked), "host", 22),
                "RevokedHostKey"
            );
            assert_eq!(
                verdict(&(revoked + &line("host", 1)), "host", 22),
                "RevokedHostKey"
            );
        }
        assert_eq!(
            verdict(&(line("@revoked *", 2) + &line("host", 1)), "host", 22),
            "Accepted"
        );
    }

    #[test]
    fn an_authoritys_key_is_not_a_host_key() {
        assert_eq!(
            verdict(&line("@cert-authority *", 1), "host", 22),
            "UnknownHostKey"
        );
    }

    #[test]
    fn comments_unreadable_lines_and_windows_line_ends_are_passed_over() {
        let text = format!(
            "# note\n\nhost ssh-future AAAA\nnonsense\n{}",
            line("host", 1)
        );
        assert_eq!(verdict(&text.replace('\n', "\r\n"), "host", 22), "Accepted");
        assert_eq!(verdict(&line("\u{feff}host", 1), "host", 22), "Accepted");
        assert_eq!(
            verdict(&line("#other,host", 1), "host", 22),
            "UnknownHostKey"
        );
    }

    #[test]
    fn a_revocation_holds_behind_the_byte_order_mark_of_a_joined_file() {
        let text = line("host", 1) + &line("\u{feff}@revoked *", 1);
        assert_eq!(verdict(&text, "host", 22), "RevokedHostKey");
    }

    #[test]
    fn a_revocation_is_never_passed_over() {
        let known = line("host", 1);
        let spaced = line(" @revoked\t * ", 1);
        assert_eq!(
            verdict(&(known.clone() + &spaced), "host", 22),
            "RevokedHostKey"
        );
        let lacks_hosts = line("@revoked", 1);
        for broken in ["@revoked * ssh-ed25519 AAAA", "@Revoked", &lacks_hosts] {
            let found = KnownHost::find(&(known.clone() + broken), &Endpoint::new("host", 22));
            assert_eq!(found.unwrap_err(), Error::UnreadableRevocation { line: 2 });
        }
    }

    #[test]
    fn no_data_is_an_error_of_its_own() {
        let error = KnownHost::find(" \n", &Endpoint::new("host", 22)).unwrap_err();
        assert_eq!(error, Error::NoKnownHosts);
    }

    /// Tries every way for a `*` to match.
    fn model_matches(pattern: &[u8], name: &[u8]) -> bool {
        match (pattern, name) {
            ([b'*', rest @ ..], _) => (0..=name.len()).any(|n| model_matches(rest, &name[n..])),
            ([symbol, pattern @ ..], [byte, name @ ..]) => {
                [b'?', *byte].contains(symbol) && model_matches(pattern, name)
            }
            _ => pattern.is_empty() && name.is_empty(),
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_line_applies_if_a_pattern_matches_and_no_negated_one_does(
            patterns in prop::collection::vec("!?[a2*?]{1,3}", 1..4),
            hosts in prop::collection::vec("[a2]{1,3}", 4),
        ) {
            for host in hosts {
                let matches = |pattern: &str| model_matches(pattern.as_bytes(), host.as_bytes());
                let expected = patterns.iter().any(|pattern| matches(pattern))
                    && !patterns.iter().any(|pattern| pattern.strip_prefix('!').is_some_and(matches));
                let verdict = verdict(&line(&patterns.join(","), 1), &host, 22);
                prop_assert_eq!(verdict == "Accepted", expected, "{}", host);
            }
        }
    }
}
