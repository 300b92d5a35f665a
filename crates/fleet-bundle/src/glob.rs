//! Shell patterns in Go's dialect: `*`, `?`, `[a-z]`, `[^a-z]` and `\` to escape. There is no `**`.
//!
//! The `glob` and `globset` crates would pick other files than Fleet does: to them, `[!a]` negates.

use std::iter::Peekable;
use std::ops::RangeInclusive;
use std::str::Chars;

use crate::limits;

/// A pattern for one name.
pub(crate) struct Glob(Vec<Token>);

enum Token {
    Literal(char),
    One,
    Any,
    Class {
        negated: bool,
        ranges: Vec<RangeInclusive<char>>,
    },
}

const BAD_CLASS: &str = "has a malformed [...] class; write \\[ for a bracket";

impl Glob {
    /// The error completes a sentence that starts with the pattern.
    pub(crate) fn parse(pattern: &str) -> Result<Self, &'static str> {
        if pattern.len() > limits::PATH.max {
            return Err("is longer than any path");
        }
        let mut chars = pattern.chars().peekable();
        let mut tokens = Vec::new();
        while let Some(next) = chars.next() {
            tokens.push(match next {
                '*' => Token::Any,
                '?' => Token::One,
                '[' => class(&mut chars).ok_or(BAD_CLASS)?,
                '\\' => Token::Literal(chars.next().ok_or("ends in a backslash")?),
                other => Token::Literal(other),
            });
        }
        Ok(Self(tokens))
    }

    /// The only name that matches, if there is no wildcard.
    pub(crate) fn literal(&self) -> Option<String> {
        let literal = |token: &Token| match token {
            Token::Literal(c) => Some(*c),
            _ => None,
        };
        self.0.iter().map(literal).collect()
    }

    pub(crate) fn matches(&self, name: &str) -> bool {
        let (mut tokens, mut rest) = (self.0.as_slice(), name.chars());
        // Only the most recent `*` is ever backtracked, so the work is at most the product of the
        // two lengths.
        let mut after_star = None;
        loop {
            match tokens.split_first() {
                Some((Token::Any, later)) => {
                    tokens = later;
                    after_star = Some((later, rest.clone()));
                }
                Some((token, later)) if rest.next().is_some_and(|c| token.accepts(c)) => {
                    tokens = later;
                }
                None if rest.as_str().is_empty() => return true,
                _ => {
                    let Some((later, untaken)) = &mut after_star else {
                        return false;
                    };
                    if untaken.next().is_none() {
                        return false;
                    }
                    (tokens, rest) = (*later, untaken.clone());
                }
            }
        }
    }
}

impl Token {
    fn accepts(&self, c: char) -> bool {
        match self {
            Self::Literal(literal) => *literal == c,
            Self::One | Self::Any => true,
            Self::Class { negated, ranges } => {
                ranges.iter().any(|range| range.contains(&c)) != *negated
            }
        }
    }
}

/// Reads what follows `[`.
fn class(chars: &mut Peekable<Chars<'_>>) -> Option<Token> {
    let member = |chars: &mut Peekable<Chars<'_>>| match chars.next()? {
        '-' | ']' => None,
        '\\' => chars.next(),
        other => Some(other),
    };
    let negated = chars.next_if_eq(&'^').is_some();
    let mut ranges = Vec::new();
    while ranges.is_empty() || chars.next_if_eq(&']').is_none() {
        let low = member(chars)?;
        let high = if chars.next_if_eq(&'-').is_some() {
            member(chars)?
        } else {
            low
        };
        ranges.push(low..=high);
    }
    Some(Token::Class { negated, ranges })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_match_whole_names() {
        for (pattern, name, expected) in [
            ("*", ".hidden", true),
            ("*.md", "README.md", true),
            ("*.md", "README.md.bak", false),
            ("a*b*c", "abxbxc", true),
            ("a*b*c", "abxbxcx", false),
            ("**", "a", true),
            ("?", "é", true),
            ("?", "", false),
            ("[a-c]x", "bx", true),
            ("[^a-c]x", "bx", false),
            ("[!a]", "!", true),
            ("[\\]]", "]", true),
            ("\\*", "*", true),
            ("\\*", "a", false),
            ("A", "a", false),
        ] {
            assert_eq!(
                Glob::parse(pattern).unwrap().matches(name),
                expected,
                "{pattern} on {name}"
            );
        }
    }

    #[test]
    fn malformed_patterns_are_refused() {
        for pattern in ["[", "[]", "[a", "[a-]", "[-a]", "[^]", "a\\"] {
            assert!(Glob::parse(pattern).is_err(), "{pattern}");
        }
    }

    #[test]
    fn many_stars_do_not_multiply_the_work() {
        let glob = Glob::parse(&format!("{}b", "a*".repeat(100))).unwrap();
        assert!(!glob.matches(&"a".repeat(255)));
    }
}
