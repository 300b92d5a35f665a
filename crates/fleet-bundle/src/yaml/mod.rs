//! YAML with the meaning that Go's `sigs.k8s.io/yaml` gives it, and with line numbers.
//!
//! That is YAML 1.1: `yes` is true and `010` is eight. Of two equal keys the later wins, `<<`
//! overrides the keys before it, and only the first document counts.

mod events;
mod load;
mod scalar;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::{Number, Value};

pub(crate) use self::load::{parse, parse_part, parse_settings};
pub(crate) use self::scalar::is_plain_text;
use crate::{Error, Place};

/// A value and the line it starts on. An alias shares its anchor's data.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub(crate) line: usize,
    pub(crate) data: Rc<Data>,
    pub(crate) spelling: Spelling,
}

/// What becomes of a scalar's text once it is read as a number or a boolean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Spelling {
    Kept,
    /// Converted back to a string, it reads differently: `1.10` becomes `1.1`, and `yes` becomes
    /// `true`.
    Changed,
    /// A whole number with more digits than a 64-bit float keeps.
    Rounded,
}

#[derive(Debug)]
pub(crate) enum Data {
    Null,
    Bool(bool),
    Integer(i128),
    Float(f64),
    Text(String),
    List(Vec<Node>),
    Map(BTreeMap<String, Node>),
}

impl Node {
    pub(crate) fn null(line: usize) -> Self {
        Self {
            line,
            data: Rc::new(Data::Null),
            spelling: Spelling::Kept,
        }
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        match &*self.data {
            Data::Map(entries) => entries.get(key),
            _ => None,
        }
    }

    pub(crate) fn items(&self) -> &[Self] {
        match &*self.data {
            Data::List(items) => items,
            _ => &[],
        }
    }

    /// The scalar under `key` as text, or an empty string.
    pub(crate) fn text(&self, key: &str) -> String {
        self.get(key)
            .and_then(|node| node.data.as_text())
            .unwrap_or_default()
    }

    /// Free-form JSON. Fleet holds every number there as a 64-bit float.
    #[expect(
        clippy::cast_precision_loss,
        reason = "an integer that would lose digits is refused first"
    )]
    pub(crate) fn to_json(&self, file: &str) -> Result<Value, Error> {
        let float = |number: f64| {
            let problem = "JSON has no infinity or NaN; put the value in quotes";
            let number = Number::from_f64(number)
                .ok_or_else(|| Place::line(file, self.line).invalid(problem));
            number.map(Value::Number)
        };
        if self.spelling == Spelling::Rounded {
            let problem = "this number has more digits than Fleet keeps; put it in quotes";
            return Err(Place::line(file, self.line).invalid(problem));
        }
        match &*self.data {
            Data::Null => Ok(Value::Null),
            Data::Bool(flag) => Ok(Value::Bool(*flag)),
            Data::Integer(number) => float(*number as f64),
            Data::Float(number) => float(*number),
            Data::Text(text) => Ok(text.as_str().into()),
            Data::List(items) => items.iter().map(|item| item.to_json(file)).collect(),
            Data::Map(entries) => entries
                .iter()
                .map(|(key, node)| Ok((key.clone(), node.to_json(file)?)))
                .collect(),
        }
    }
}

impl Data {
    /// A scalar other than null, as Go prints it where it needs a string.
    pub(crate) fn as_text(&self) -> Option<String> {
        match self {
            Self::Text(text) => Some(text.clone()),
            Self::Bool(flag) => Some(flag.to_string()),
            Self::Integer(number) => Some(number.to_string()),
            Self::Float(number) => Some(scalar::short_float(*number)),
            Self::Null | Self::List(_) | Self::Map(_) => None,
        }
    }

    pub(crate) fn description(&self) -> &'static str {
        match self {
            Self::Null => "empty",
            Self::Bool(_) => "a boolean",
            Self::Integer(_) | Self::Float(_) => "a number",
            Self::Text(_) => "a string",
            Self::List(_) => "a list",
            Self::Map(_) => "a map",
        }
    }
}
