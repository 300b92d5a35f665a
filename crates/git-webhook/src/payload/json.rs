//! JSON decoding with limits, for bodies that anyone may have sent.

use std::fmt;
use std::marker::PhantomData;

use serde::Deserialize;
use serde::de::{self, DeserializeOwned, Deserializer, SeqAccess, Visitor};

use super::ParseError;

const MAX_DEPTH: usize = 64;

/// The most refs that one delivery may change.
pub(super) const MAX_REFS: usize = 10_000;

pub(super) fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T, ParseError> {
    check_depth(body)?;
    // serde's own message may quote the body, so only the position is kept.
    serde_json::from_slice(body).map_err(|error| {
        let (line, column) = (error.line(), error.column());
        if error.is_data() {
            ParseError::WrongShape { line, column }
        } else {
            ParseError::NotJson { line, column }
        }
    })
}

/// `serde_json` limits the depth of the values that it keeps, but not of those that it skips.
fn check_depth(body: &[u8]) -> Result<(), ParseError> {
    let mut depth = 0_usize;
    let mut in_string = false;
    let mut bytes = body.iter();
    while let Some(byte) = bytes.next() {
        match (byte, in_string) {
            (b'"', _) => in_string = !in_string,
            (b'\\', true) => _ = bytes.next(),
            (b'[' | b'{', false) if depth == MAX_DEPTH => {
                return Err(ParseError::TooDeep { limit: MAX_DEPTH });
            }
            (b'[' | b'{', false) => depth += 1,
            (b']' | b'}', false) => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    Ok(())
}

/// A list of at most `LIMIT` items. Without a limit, a body of `[{},{},…]` would decode to many
/// times its own size.
pub(super) struct List<T, const LIMIT: usize>(Vec<T>);

impl<T, const LIMIT: usize> IntoIterator for List<T, LIMIT> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'de, T: Deserialize<'de>, const LIMIT: usize> Deserialize<'de> for List<T, LIMIT> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(ListVisitor(PhantomData))
    }
}

struct ListVisitor<T, const LIMIT: usize>(PhantomData<T>);

impl<'de, T: Deserialize<'de>, const LIMIT: usize> Visitor<'de> for ListVisitor<T, LIMIT> {
    type Value = List<T, LIMIT>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a list of at most {LIMIT} items")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Self::Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = sequence.next_element()? {
            if items.len() == LIMIT {
                return Err(de::Error::invalid_length(LIMIT + 1, &self));
            }
            items.push(item);
        }
        Ok(List(items))
    }
}
