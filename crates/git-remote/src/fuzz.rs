//! What must hold for any URL, answer of a server, `known_hosts` and signature. The targets in `e2e/fuzz` call these.

#![allow(
    clippy::missing_panics_doc,
    clippy::unwrap_used,
    reason = "a panic is how a check fails"
)]

use build_pool::Disk;
use gix_object::bstr::ByteSlice;
use jiff::Timestamp;
use russh::keys::PublicKey;
use russh::keys::ssh_key::public::{Ed25519PublicKey, KeyData};

pub use crate::checkout::fuzz::{gitmodules, pack};
use crate::known_hosts::KnownHost;
use crate::location::Location;
use crate::net::Endpoint;
#[cfg(feature = "fuzz")]
pub use crate::net::fuzz::{certificate, retry_after};
use crate::pkt_line::{FLUSH, frame};
use crate::protocol::recording::Recording;
use crate::protocol::{Fetch, Filter, Request, Wants};
use crate::signature::{Signed, Signers};
use crate::status::{Forge, StatusApi};
use crate::{Address, AddressPattern, Anchoring, Credential, Error, Ref};

const SECRET: &str = "marked-secret";

/// Takes a regular expression on one line, and then a URL.
pub fn address_pattern(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let (pattern, url) = text.split_once('\n').unwrap_or((&text, ""));
    let Ok(address) = Address::parse(url) else {
        return;
    };
    let verdicts = |pattern| {
        [Anchoring::Whole, Anchoring::Start, Anchoring::Anywhere].map(|anchoring| {
            AddressPattern::new(pattern, anchoring).is_ok_and(|rule| rule.matches(&address))
        })
    };
    assert!(
        verdicts(pattern).is_sorted(),
        "a stricter anchoring allows more"
    );
    if verdicts("https://a[.]example/.*").contains(&true) {
        assert_eq!(address.host(), "a.example");
    }
}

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
    check_status_host(&Address::parse(&text).unwrap());
}

/// The token for commit statuses goes only to the repository's host, or to that host's API.
fn check_status_host(repository: &Address) {
    let own = match repository.host() {
        "ssh.github.com" => "github.com",
        "altssh.gitlab.com" => "gitlab.com",
        host => host,
    };
    for forge in [Forge::GitHub, Forge::GitLab, Forge::Gitea] {
        let api = StatusApi::new(forge, repository, None, Credential::Anonymous);
        if let Ok(url) = api.and_then(|api| api.url("abc")) {
            let host = url.host_str().unwrap().trim_matches(['[', ']']);
            let is_own = |host| host == own || host == repository.host();
            assert!(is_own(host) || host.strip_prefix("api.").is_some_and(is_own));
            assert!(url.username().is_empty() && url.password().is_none());
        }
    }
}

fn is_path(path: &str) -> bool {
    !path.is_empty() && !path.starts_with('-')
}

/// Splits the input at each `|`, into at most `count` of a server's messages. If it starts with `>`,
/// each line is framed first, and an empty one ends a section.
fn messages(data: &[u8], count: usize) -> Vec<Vec<u8>> {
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
    data.splitn(count, |&byte| byte == b'|')
        .map(|part| {
            if is_plain {
                framed(part)
            } else {
                part.to_vec()
            }
        })
        .collect()
}

/// Takes the server's advertisement and, after a `|`, its answer to a command. A leading `>` frames each line.
pub fn ref_listing(data: &[u8]) {
    let parts = messages(data, 2);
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

/// Takes what [`ref_listing`] takes, with a further `|` before each answer. The commit's hash is all `a`.
pub fn fetch(data: &[u8]) {
    const MAX_BYTES: u64 = 256;
    let (parts, parent) = (messages(data, 3), tempfile::tempdir().unwrap());
    let disk = Disk::open(parent.path(), 1 << 30).unwrap();
    let (pack, revision) = (&disk.scratch().unwrap(), &"a".repeat(40));
    let commit = revision.parse::<gix_hash::ObjectId>().unwrap();
    for wants in [Wants::Commit(&commit), Wants::History(None)] {
        let request = Request {
            revision,
            wants,
            base: None,
            filter: Filter::Blobs,
            max_bytes: MAX_BYTES,
        };
        let receive = |chunk_size| {
            let received = Recording::new(&parts, chunk_size).play(Fetch { request, pack });
            assert!(pack.size() <= MAX_BYTES);
            received.map(|received| (received.is_filtered, pack.read(0..pack.size()).unwrap()))
        };
        let received = receive(usize::MAX);
        assert_eq!(receive(5), received, "in small pieces");
        if let Ok((is_filtered, pack)) = received {
            assert!(!pack.is_empty());
            assert!(!is_filtered || parts[0].contains_str("filter"));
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
        if let Err(Error::UnreadableRevocation { .. }) = verdict {
            assert!(check(&format!("{name} {own}\n{reversed}")).is_err());
            continue;
        }
        assert_eq!(check(&reversed), verdict, "with the lines in another order");
        assert!(verdict.is_err() || own.split(' ').all(|field| text.contains(field)));
        assert!(is_revoked(&check(&format!("{text}\n@revoked * {own}"))));
        let listed = check(&format!("{text}\n{name} {own}"));
        assert_eq!(listed.is_ok(), !is_revoked(&verdict));
    }
}

/// Takes a file of signers and, after a `|`, a commit, or the tag `v1` of the commit whose hash is all zeros.
pub fn signature(data: &[u8]) {
    let (file, object) = data.split_once_str("|").unwrap_or((data, b""));
    let id = gix_hash::Kind::Sha1.null();
    let is_trusted = |signers: &Signers, object: &[u8]| {
        let signed = Signed::of_commit(&id, object).or_else(|| Signed::of_tag("v1", &id, object));
        signed.is_some_and(|signed| signers.verify(&signed, Timestamp::UNIX_EPOCH).is_ok())
    };
    assert!(!is_trusted(&Signers::default(), object));
    assert!(
        Signed::of_tag("v1", &id, object).is_none() || Signed::of_tag("v2", &id, object).is_none()
    );

    let renamed = object
        .replace("\ncommitter ", "\ncommitter X")
        .replace("\ntagger ", "\ntagger X");
    for name in ["allowed_signers", "keys.asc"] {
        let Ok(signers) = Signers::parse([(name, file)]) else {
            continue;
        };
        assert!(!(is_trusted(&signers, object) && is_trusted(&signers, &renamed)));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    const KEY: &str =
        "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOLqlYeYkY6DZYm2EFl3BJcmQV16Hm1VkyMaFmMCytj/";
    const SIGNED_COMMIT: &str = r"tree 4b825dc642cb6eb9a060e54bf8d69288fbee4904
author A <a@example.com> 1798915069 +0000
committer A <a@example.com> 1798915069 +0000
gpgsig -----BEGIN SSH SIGNATURE-----
 U1NIU0lHAAAAAQAAADMAAAALc3NoLWVkMjU1MTkAAAAg4uqVh5iRjoNlibYQWXcElyZBXX
 oebVWTIxoWYwLK2P8AAAADZ2l0AAAAAAAAAAZzaGE1MTIAAABTAAAAC3NzaC1lZDI1NTE5
 AAAAQP0OXqHceuHcrSzl5xlYEVF5k9B0UdWjRpgSohfBsEHCN8RUSuhzUbhdW3fYHIhoRe
 WPkMuaPdTMQb6bqz7bpws=
 -----END SSH SIGNATURE-----

One
";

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

        #[test]
        fn the_checks_hold_for_fetches(
            text in r">(version 2\nfetch=(shallow|filter)\n\n|[ab]{40} refs/heads/main\x00side-band( filter)?\n\n)\|(packfile\n|[\x01-\x03]x{0,150}\n){0,3}\n?",
        ) {
            super::fetch(text.as_bytes());
        }

        #[test]
        fn the_checks_hold_for_signatures(
            options in r#"(cert-authority|namespaces="!?(git|\*)"|valid-(after|before)=20[0-3]\d0101Z?)?"#,
            at: prop::sample::Index,
            inserted in r"[A \n]?",
        ) {
            let (start, end) = SIGNED_COMMIT.split_at(at.index(SIGNED_COMMIT.len()));
            super::signature(format!("me {options} {KEY}|{start}{inserted}{end}").as_bytes());
        }
    }
}
