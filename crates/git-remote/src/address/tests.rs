use proptest::prelude::*;

use super::Anchoring::{Anywhere, Start, Whole};
use super::*;
use crate::location::Location;

fn passes(pattern: &str, anchoring: Anchoring, text: &str) -> bool {
    let pattern = AddressPattern::new(pattern, anchoring).unwrap();
    Address::parse(text).is_ok_and(|address| pattern.matches(&address))
}

#[test]
fn backslashes_and_dot_segments_are_refused_however_they_are_written() {
    for (text, cause) in [
        (r"http://other.example\.corp.invalid/x", "backslash"),
        (r"https://corp.invalid/team-a/..\app.git", "backslash"),
        ("https://corp.invalid/team-a/..%5Capp.git", "backslash"),
        (r"git@corp.invalid:team-a\app.git", "backslash"),
        ("https://corp.invalid/team-a/../app.git", "segment"),
        ("https://corp.invalid/team-a/./app.git", "segment"),
        ("https://corp.invalid/team-a/%2e%2E/app.git", "segment"),
        ("https://corp.invalid/team-a/.%2e%2fapp.git", "segment"),
        ("https://corp.invalid/team-a/%252e%252e/app.git", "segment"),
        ("https://corp.invalid/team-a/..;/app.git", "segment"),
        ("https://corp.invalid/team-a/..?x", "segment"),
        ("ssh://git@corp.invalid/team-a/../app.git", "segment"),
        ("git@corp.invalid:team-a/../app.git", "segment"),
        ("oci://corp.invalid/team-a/../chart", "segment"),
        ("https:///other.example/x", "use https://"),
        ("https:other.example/https://corp.invalid/x", "use https://"),
    ] {
        let error = Address::parse(text).unwrap_err().to_string();
        assert!(error.contains(cause), "{text}: {error}");
    }
    for text in [
        "https://CORP%5Cme@a.example/.github/a..b/...",
        "https://a.example/c?p=/../",
    ] {
        assert!(Address::parse(text).is_ok(), "{text}");
    }
}

#[test]
fn ordinary_patterns_keep_their_meaning() {
    for (pattern, anchoring, text) in [
        (
            r"https://a\.example/team/.*",
            Whole,
            "https://a.example/team/app.git",
        ),
        (
            r"https://a\.example/team/.*",
            Whole,
            "https://me:pw@a.example/team/app",
        ),
        (
            r"https://a\.example:443/.*",
            Whole,
            "https://a.example:443/app",
        ),
        (
            r"https://org@a\.example/.*",
            Whole,
            "https://org@a.example/org/_git/app",
        ),
        (r"https://Git\.example/.*", Whole, "https://Git.example/app"),
        (r"git@a\.example:team/.*", Whole, "git@a.example:team/app"),
        (
            r"ssh://git@a\.example:2222/.*",
            Whole,
            "ssh://git@a.example:2222/app",
        ),
        ("https://a.example/c++", Whole, "https://a.example/c++"),
        (r"^https://a\.example$", Start, "https://a.example"),
        ("https://example.com", Start, "https://example.com/charts"),
        (
            r"https://a\.co|https://a\.com",
            Start,
            "https://a.com/charts",
        ),
        (
            r"oci://a\.example",
            Start,
            "oci://a.example/chart@sha256:ab",
        ),
        (r"\.example/team/", Anywhere, "https://git.example/team/app"),
        (r"a\.example[:/]team", Anywhere, "git@a.example:team/app"),
        (r"@a\.example:", Anywhere, "git@a.example:team/app"),
        ("/team/", Anywhere, "https://a.example/team/app"),
        ("^https://", Anywhere, "https://a.example/app"),
        ("^git@", Anywhere, "git@a.example:app"),
    ] {
        assert!(passes(pattern, anchoring, text), "{pattern} on {text}");
    }
}

#[test]
fn a_match_must_cover_the_whole_host_and_port() {
    for anchoring in [Start, Anywhere] {
        for text in [
            "https://example.com.other.net/charts",
            "https://example.com:8443/charts",
            "https://example.com@other.net/charts",
            "https://example.com:x@other.net/charts",
            "https://other.net/https://example.com",
            "https://other.net/?https://example.com",
        ] {
            assert!(!passes("https://example.com", anchoring, text), "{text}");
        }
    }
    for text in [
        "https://other.net?.corp.example/",
        "https://other.net#.corp.example/",
    ] {
        assert!(
            !passes(r"https://[^/]+\.corp\.example/", Start, text),
            "{text}"
        );
    }
    assert!(!passes("https://", Start, "https://example.com"));
    assert!(!passes(
        r"git@a\.example",
        Anywhere,
        "git@a.example@other.net:app"
    ));
    assert!(!passes(
        r"git@a\.example:",
        Anywhere,
        "git@a.example:2222:app"
    ));
}

#[test]
fn a_host_is_judged_as_it_is_decoded() {
    for text in [
        "http://2852039166/r",
        "ssh://0xa9.254.0251.0xfe/r",
        "git@[fe80::1]:r",
        "http://Metadata.google.internal./r",
    ] {
        let error = Address::parse(text).unwrap().check_host().unwrap_err();
        assert_eq!(error.reason(), "ForbiddenAddress", "{text}");
    }
    assert_eq!(
        Address::parse("http://10.0.0.1/r").unwrap().check_host(),
        Ok(())
    );
    // A leading zero makes the number octal, so this is 10.8.0.1.
    assert!(!passes(
        r"http://10\.0*10\.0\.1/.*",
        Whole,
        "http://10.010.0.1/r"
    ));
}

#[test]
fn the_login_comes_apart_from_the_address() {
    for (text, without, login) in [
        (
            "https://t0ken@a.example/r",
            "https://a.example/r",
            Some(("t0ken", "")),
        ),
        (
            "http://me:p%2Fw@x@a.example:81/r",
            "http://a.example:81/r",
            Some(("me", "p/w@x")),
        ),
        (
            "https://a.example/@team/r",
            "https://a.example/@team/r",
            None,
        ),
        ("ssh://me:pw@a.example/r", "ssh://me@a.example/r", None),
        ("git@a.example:2222:r", "git@a.example:2222:r", None),
    ] {
        let address = Address::parse(text).unwrap();
        assert_eq!(address.without_login(), without);
        assert_eq!(format!("{address:?}"), format!("Address({without})"));
        assert_eq!(
            address.login(),
            login.map(|(user, password)| (user.into(), password.into()))
        );
    }
}

/// An allowed address, with pieces that mislead a parser or a pattern put in at any place.
fn disguised() -> impl Strategy<Value = String> {
    let allowed = prop::sample::select(vec![
        [
            "https://",
            "",
            "git.corp.example",
            "",
            "/team-a/",
            "app",
            "",
        ],
        [
            "https://",
            "me@",
            "git.corp.example",
            "",
            "/team-a/",
            "app",
            "",
        ],
        [
            "ssh://",
            "git@",
            "git.corp.example",
            "",
            "/team-a/",
            "app",
            "",
        ],
        ["", "git@", "git.corp.example", "", ":team-a/", "app", ""],
    ]);
    let piece = prop::sample::select(vec![
        "other.example",
        ".",
        "/",
        "\\",
        "@",
        ":",
        ":8",
        "?",
        "#",
        "../",
        "%2e%2e/",
        "%2f",
        "%40",
        "%5c",
        "\t",
        "\u{3002}",
        "git.corp.example",
        "https://",
        "/team-a/",
    ]);
    let pieces = prop::collection::vec(piece, 0..4);
    (allowed, prop::collection::vec((0..7_usize, pieces), 0..3)).prop_map(
        |(allowed, insertions)| {
            let mut parts = allowed.map(str::to_owned);
            for (place, pieces) in insertions {
                parts[place].insert_str(0, &pieces.concat());
            }
            parts.concat()
        },
    )
}

/// The host, port and path that a Git client would ask for.
fn destination(text: &str) -> Option<(String, u16, String)> {
    let location = Location::parse(text).ok()?;
    let endpoint = location.endpoint();
    let path = match location {
        Location::Http { url, .. } => percent_decode_str(url.path())
            .decode_utf8_lossy()
            .into_owned(),
        Location::Ssh(ssh) => ssh.path,
        Location::Daemon { path, .. } => path,
    };
    Some((endpoint.host, endpoint.port, path))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, ..crate::seeded() })]

    #[test]
    fn whatever_passes_a_rule_connects_to_the_host_that_the_rule_saw(text in disguised()) {
        for (pattern, anchoring) in [
            (r"https://[^/]+\.corp\.example/.*", Whole),
            (r"(ssh://)?git@git\.corp\.example[:/]team-a/.*", Whole),
            (r"https://git\.corp\.example", Start),
            (r"https://me@git\.corp\.example", Start),
            (r"\.corp\.example", Anywhere),
            (r"git@git\.corp\.example", Anywhere),
        ] {
            if let Some((host, port, _)) = destination(&text).filter(|_| passes(pattern, anchoring, &text)) {
                prop_assert!(host.ends_with(".corp.example"), "{pattern} lets {host} pass");
                prop_assert!(matches!(port, 22 | 443), "{pattern} lets port {port} pass");
            }
        }
    }

    /// A chart's URL may have a query, which a repository's may not.
    #[test]
    fn whatever_passes_a_rule_for_charts_is_requested_from_the_host_that_the_rule_saw(text in disguised()) {
        for (pattern, anchoring) in [
            (r"https://[^/]+\.corp\.example/.*", Whole),
            (r"https://[^/]+\.corp\.example", Start),
        ] {
            if passes(pattern, anchoring, &text) {
                let address = Address::parse(&text).unwrap();
                let url = address.url().unwrap();
                prop_assert!(url.host_str().unwrap().ends_with(".corp.example"), "{pattern} lets {url} pass");
                prop_assert_eq!(url.port(), None);
            }
        }
    }

    #[test]
    fn whatever_passes_a_rule_stays_in_the_directory_that_the_rule_saw(text in disguised()) {
        let is_allowed = passes(r"git\.corp\.example[:/]team-a/", Anywhere, &text);
        if let Some((_, _, path)) = destination(&text).filter(|_| is_allowed) {
            let segments: Vec<_> = path.trim_start_matches('/').split(['/', '\\']).collect();
            prop_assert!(segments[0] == "team-a" && !segments.contains(&".."), "{path}");
        }
    }

    #[test]
    fn another_program_is_sent_to_the_same_place(text in disguised()) {
        if let Some(expected) = destination(&text) {
            let address = Address::parse(&text).unwrap();
            prop_assert_eq!(address.host(), &expected.0);
            prop_assert_eq!(destination(&address.without_login()), Some(expected));
        }
    }
}
