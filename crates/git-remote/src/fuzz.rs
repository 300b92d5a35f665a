//! What must hold for any URL, ref listing, `known_hosts` and signature. The targets in `e2e/fuzz` call these.

#![allow(
    clippy::missing_panics_doc,
    clippy::unwrap_used,
    reason = "a panic is how a check fails"
)]

use russh::keys::PublicKey;
use russh::keys::ssh_key::public::{Ed25519PublicKey, KeyData};

use crate::known_hosts::KnownHost;
use crate::location::Location;
use crate::net::Endpoint;
use crate::pkt_line::{FLUSH, frame};
use crate::protocol::recording::Recording;
use crate::signature::{Signed, Signers};
use crate::{Error, Ref};

const SECRET: &str = "marked-secret";

/// Takes the URL.
pub fn address(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    for start in ["https://", "ssh://", "git://", ""] {
        let shown = match Location::parse(&format!("{start}me:{SECRET}@{text}")) {
            Ok(address) => format!("{address} {address:?}"),
            Err(error) => error.to_string(),
        };
        assert!(!shown.contains(SECRET) || text.to_lowercase().contains(SECRET));
    }

    let Ok(address) = Location::parse(&text) else {
        return;
    };
    let (shown, endpoint) = (address.to_string(), address.endpoint());
    assert!(!shown.contains(char::is_control));
    // The host goes into a proxy's CONNECT line as it is.
    let fits = |c: char| c.is_ascii_graphic() && !"/@?#[]".contains(c);
    assert!(!endpoint.host.is_empty() && endpoint.host.chars().all(fits));
    match &address {
        Location::Http { url, .. } => {
            assert!(url.username().is_empty() && url.password().is_none());
            // Escaping may take it over the limit on length.
            if shown.len() <= 4096 {
                assert_eq!(Location::parse(&shown).unwrap().to_string(), shown);
            }
        }
        Location::Ssh(ssh) => assert!(!ssh.user.is_empty() && is_path(&ssh.path)),
        Location::Daemon { path, .. } => assert!(is_path(path)),
    }
}

fn is_path(path: &str) -> bool {
    !path.is_empty() && !path.starts_with('-')
}

/// Takes the server's advertisement and, after a `|`, its answer to a command. If the input starts with
/// `>`, each line is framed first, and an empty one ends a section.
pub fn ref_listing(data: &[u8]) {
    let (is_plain, data) = data
        .strip_prefix(b">")
        .map_or((false, data), |rest| (true, rest));
    let framed = |part: &[u8]| {
        let text = String::from_utf8_lossy(part);
        let packet = |line: &str| {
            if line.is_empty() {
                FLUSH.to_owned()
            } else {
                frame(line)
            }
        };
        text.lines().map(packet).collect::<String>().into_bytes()
    };
    let parts: Vec<_> = data
        .splitn(2, |&byte| byte == b'|')
        .map(|part| {
            if is_plain {
                framed(part)
            } else {
                part.to_vec()
            }
        })
        .collect();

    let wanted = [Ref::branch("main").unwrap(), Ref::tag("v1").unwrap()];
    let list = |wanted, chunk_size| Recording::new(&parts, chunk_size).list_refs(wanted);
    let listing = list(&wanted, usize::MAX);
    assert_eq!(list(&wanted, 5), listing, "in small pieces");

    let Ok(refs) = listing else { return };
    let sent = String::from_utf8_lossy(data).to_ascii_lowercase();
    for one in &wanted {
        // GitRepos share lookups, so one's refs must not change what another gets.
        let alone = list(std::slice::from_ref(one), usize::MAX).unwrap();
        assert_eq!(alone.commit(one), refs.commit(one));
        if let Ok(commit) = refs.commit(one) {
            assert!(sent.contains(commit.as_str()) && sent.contains(&one.to_string()));
        }
    }
}

/// Takes the file, in which `$` stands for the server's key and `%` for another.
pub fn known_hosts(data: &[u8]) {
    let key = |byte| KeyData::Ed25519(Ed25519PublicKey([byte; 32]));
    let written = |byte| PublicKey::from(key(byte)).to_openssh().unwrap();
    let (own, other) = (written(1), written(2));
    let text = String::from_utf8_lossy(data)
        .replace('$', &own)
        .replace('%', &other);
    let reversed = text.rsplit('\n').collect::<Vec<_>>().join("\n");

    for (port, name) in [(22, "git.example"), (2222, "[git.example]:2222")] {
        let endpoint = Endpoint::new("git.example", port);
        let check = |text: &str| KnownHost::find(text, &endpoint)?.check_key(&key(1));
        let is_revoked = |verdict: &_| matches!(verdict, Err(Error::RevokedHostKey { .. }));

        let verdict = check(&text);
        assert_eq!(check(&reversed), verdict, "with the lines in another order");
        assert!(verdict.is_err() || own.split(' ').all(|field| text.contains(field)));
        assert!(is_revoked(&check(&format!("{text}\n@revoked * {own}"))));
        let listed = check(&format!("{text}\n{name} {own}"));
        assert_eq!(listed.is_ok(), !is_revoked(&verdict));
    }
}

/// Takes a file of signers and, after a `|`, a commit.
pub fn signature(data: &[u8]) {
    let mut parts = data.splitn(2, |&byte| byte == b'|');
    let (file, commit) = (parts.next().unwrap(), parts.next().unwrap_or_default());
    let commit = Signed::of_commit(&gix_hash::Kind::Sha1.null(), commit);
    for name in ["allowed_signers", "keys.asc"] {
        let signers = Signers::parse([(name, file)]).unwrap_or_default();
        if let Some(commit) = &commit {
            signers.verify(commit, jiff::Timestamp::UNIX_EPOCH).ok();
            assert!(
                Signers::default()
                    .verify(commit, jiff::Timestamp::UNIX_EPOCH)
                    .is_err()
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_checks_hold_for_urls(text in r"(https://|ssh://|git://)?[a1é@:/\[\]%~.-]{0,16}") {
            super::address(text.as_bytes());
        }

        #[test]
        fn the_checks_hold_for_listings(
            text in r">(version 2\nls-refs\n\n\|)?([aB]{40} refs/(heads/main|tags/v1)(\^\{\}| peeled:c{39,40})?\n){0,3}\n",
        ) {
            super::ref_listing(text.as_bytes());
        }

        #[test]
        fn the_checks_hold_for_known_hosts(
            text in r"((#|@revoked |@cert-authority )?(\*|!?git\.\*,\*|other) [$%]\r?\n){0,3}",
        ) {
            super::known_hosts(text.as_bytes());
        }
    }
}
