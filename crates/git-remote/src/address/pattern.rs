//! Regular expressions that allow addresses.

use regex_automata::nfa::thompson::{self, pikevm::PikeVM};
use regex_automata::{Anchored, Input, MatchKind};

use super::{Address, Parts};

/// The most memory that one compiled pattern may take.
const SIZE_LIMIT: usize = 4 << 20;

/// Which part of an address a pattern must match.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Anchoring {
    /// All of it.
    Whole,
    /// Its start, at least to the end of the host and port.
    Start,
    /// Any part that reaches the end of the host and port, or that ends before the host, as
    /// `^https://` does. A match that lies only in the path does not count, since any server can
    /// have that path.
    Anywhere,
}

/// The text is not a regular expression, or is too large.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("not a valid regular expression")]
pub struct InvalidPattern;

/// A rule for addresses. It has no `Debug`, since it may be a whole URL with its password.
///
/// The address's login takes part in the match only if the pattern has an `@`, so
/// `https://a.example@b.example` is never mistaken for `a.example`.
#[derive(Clone)]
pub struct AddressPattern {
    text: String,
    anchoring: Anchoring,
    /// This engine can find the longest match, whereas the `regex` crate stops at the first
    /// alternative that matches.
    regex: PikeVM,
}

impl AddressPattern {
    /// Compiles `text`, in the syntax of the `regex` crate.
    pub fn new(text: &str, anchoring: Anchoring) -> Result<Self, InvalidPattern> {
        let nfa = thompson::Config::new()
            .which_captures(thompson::WhichCaptures::Implicit)
            .nfa_size_limit(Some(SIZE_LIMIT));
        let regex = PikeVM::builder()
            .configure(PikeVM::config().match_kind(MatchKind::All))
            .thompson(nfa)
            .build(text);
        Ok(Self {
            text: text.to_owned(),
            anchoring,
            regex: regex.map_err(|_| InvalidPattern)?,
        })
    }

    /// What it was made from, for telling patterns apart.
    pub fn identity(&self) -> (&str, Anchoring) {
        (&self.text, self.anchoring)
    }

    /// Whether the pattern allows `address`. A pattern that equals the address's text always does.
    pub fn matches(&self, address: &Address) -> bool {
        let parts = &address.parts;
        self.text == address.written
            || self.matches_with(parts, "")
            || (self.text.contains('@') && self.matches_with(parts, &parts.login))
    }

    /// Whether the pattern matches any part of `address`. Use it only to explain a refusal, never
    /// to allow an address.
    pub fn matches_a_part(&self, address: &Address) -> bool {
        let parts = &address.parts;
        let text = parts.with_login(if self.text.contains('@') {
            &parts.login
        } else {
            ""
        });
        self.regex.is_match(&mut self.regex.create_cache(), &*text)
    }

    fn matches_with(&self, parts: &Parts, login: &str) -> bool {
        let (text, scheme) = (parts.with_login(login), &parts.scheme);
        let host_start = scheme.len() + login.len();
        let port_end = host_start + parts.server.len();
        let mut cache = self.regex.create_cache();
        let mut end_from = |start| {
            let input = Input::new(&text).range(start..).anchored(Anchored::Yes);
            self.regex.find(&mut cache, input).map(|found| found.end())
        };
        match self.anchoring {
            Anchoring::Whole => end_from(0) == Some(text.len()),
            Anchoring::Start => end_from(0).is_some_and(|end| end >= port_end),
            // A match may not start inside the login, since a user name can be made to look like a
            // host.
            Anchoring::Anywhere => (0..=scheme.len())
                .chain(host_start.saturating_sub(1)..=port_end)
                .filter_map(end_from)
                .any(|end| end >= port_end || end <= scheme.len() || end == host_start),
        }
    }
}
