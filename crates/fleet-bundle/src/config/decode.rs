//! Checks fleet.yaml against its schema, and gives the JSON that Fleet would store.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::{Map, Value, json};

use super::schema::{FLEET_YAML, Fields, Shape};
use super::unknown::UnknownKey;
use crate::tree::Reader;
use crate::warning::quoted;
use crate::yaml::{Data, Node, Spelling};
use crate::{Error, Place, json};

/// The line of each field, by a path such as `targets[0].helm.chart`.
pub(super) type Lines = HashMap<String, usize>;

pub(super) fn decode(reader: Reader<'_>, root: &Node, file: &str) -> Result<(Value, Lines), Error> {
    let mut decoder = Decoder {
        reader,
        file,
        lines: Lines::new(),
    };
    let value = decoder.value(root, FLEET_YAML, String::new(), false)?;
    Ok((value, decoder.lines))
}

struct Decoder<'a> {
    reader: Reader<'a>,
    file: &'a str,
    lines: Lines,
}

impl Decoder<'_> {
    fn value(
        &mut self,
        node: &Node,
        shape: Shape,
        path: String,
        lenient: bool,
    ) -> Result<Value, Error> {
        let value = match (shape, &*node.data) {
            (Shape::Kept(inner), _) => return self.value(node, *inner, path, lenient),
            (Shape::Lenient(inner), _) => return self.value(node, *inner, path, true),
            (Shape::Text | Shape::RequiredText, Data::Null) => Some(json!("")),
            (Shape::Text | Shape::RequiredText, data) if lenient => {
                let text = data.as_text();
                if let Some(text) = text.as_ref().filter(|_| node.spelling == Spelling::Changed) {
                    let problem =
                        format!("{} is read as {text:?}; put it in quotes", quoted(&path));
                    self.reader.warn(Place::line(self.file, node.line), problem);
                }
                text.map(Value::String)
            }
            (Shape::Text | Shape::RequiredText | Shape::IntegerOrText, Data::Text(text)) => {
                Some(json!(text))
            }
            (Shape::Flag, Data::Bool(flag)) => Some(json!(flag)),
            (Shape::Integer, data) => whole_number(data).map(Value::from),
            (Shape::IntegerOrText, data) => whole_number(data)
                .filter(|n| i32::try_from(*n).is_ok())
                .map(Value::from),
            (Shape::Values, Data::Map(_)) => Some(node.to_json(self.file)?),
            (Shape::List(item), Data::List(items)) => {
                let decode =
                    |(index, node)| self.value(node, *item, format!("{path}[{index}]"), lenient);
                Some(
                    items
                        .iter()
                        .enumerate()
                        .map(decode)
                        .collect::<Result<_, _>>()?,
                )
            }
            (Shape::Map(_), Data::Null) => Some(Value::Null),
            (Shape::Map(item), Data::Map(entries)) => {
                let decode = |(key, node): (&String, _)| {
                    Ok((
                        key.clone(),
                        self.value(node, *item, format!("{path}.{key}"), lenient)?,
                    ))
                };
                Some(entries.iter().map(decode).collect::<Result<_, Error>>()?)
            }
            (Shape::Record(groups), Data::Null) => {
                Some(self.record(&BTreeMap::new(), groups, &path, lenient)?)
            }
            (Shape::Record(groups), Data::Map(entries)) => {
                Some(self.record(entries, groups, &path, lenient)?)
            }
            _ => None,
        };
        let value = value.ok_or_else(|| self.mismatch(node, shape, &path))?;
        self.lines.insert(path, node.line);
        Ok(value)
    }

    fn record(
        &mut self,
        entries: &BTreeMap<String, Node>,
        groups: &[Fields],
        path: &str,
        lenient: bool,
    ) -> Result<Value, Error> {
        let fields = || groups.iter().copied().flatten();
        let required = fields().filter(|(_, shape)| matches!(shape, Shape::RequiredText));
        let mut record: Map<_, _> = required
            .map(|(name, _)| ((*name).to_owned(), json!("")))
            .collect();
        let mut seen = HashSet::new();
        for (key, node) in entries {
            self.reader.budget.check_time()?;
            // Go's decoder ignores the case of field names, so existing repositories have spellings
            // such as `valuesfiles`.
            let Some(&(name, shape)) = fields().find(|(name, _)| name.eq_ignore_ascii_case(key))
            else {
                // The schema lists no fields for `helmOpOptions`, which is refused later as a
                // whole, so its keys are not reported.
                if !groups.is_empty() {
                    UnknownKey {
                        key,
                        node,
                        path,
                        groups,
                    }
                    .report(self.file, self.reader.warnings)?;
                }
                continue;
            };
            if matches!(*node.data, Data::Null) {
                continue;
            }
            let path = if path.is_empty() {
                name.to_owned()
            } else {
                format!("{path}.{name}")
            };
            if !seen.insert(name) {
                let problem = format!("{path} is also written in another case; keep one");
                self.reader.warn(Place::line(self.file, node.line), problem);
            }
            let value = self.value(node, shape, path, lenient)?;
            if is_unset(&value, shape) {
                record.remove(name);
            } else {
                json::merge(record.entry(name).or_insert(Value::Null), value);
            }
        }
        Ok(record.into())
    }

    fn mismatch(&self, node: &Node, shape: Shape, path: &str) -> Error {
        let (expected, advice) = match (shape, &*node.data) {
            (Shape::Text | Shape::RequiredText, Data::List(_) | Data::Map(_)) => ("a string", ""),
            (Shape::Text | Shape::RequiredText, _) => ("a string", "; put it in quotes"),
            (Shape::Flag, _) => ("true or false", ""),
            (Shape::Integer, _) => ("a whole number", ""),
            (Shape::IntegerOrText, _) => ("a whole number or a percentage", ""),
            (Shape::List(_), _) => ("a list", ""),
            _ => ("a map", ""),
        };
        let subject = if path.is_empty() { "the file" } else { path };
        let found = node.data.description();
        Place::line(self.file, node.line).invalid(format!(
            "{subject} must be {expected}, but is {found}{advice}"
        ))
    }
}

fn whole_number(data: &Data) -> Option<i64> {
    match data {
        Data::Integer(number) => i64::try_from(*number).ok(),
        Data::Float(number) => number.to_string().parse().ok(),
        _ => None,
    }
}

fn is_unset(value: &Value, shape: Shape) -> bool {
    match shape {
        Shape::Text => value == "",
        Shape::Flag => value == false,
        Shape::Integer => value == 0,
        Shape::List(_) => *value == json!([]),
        Shape::Map(_) => *value == json!({}),
        Shape::Lenient(inner) => is_unset(value, *inner),
        Shape::IntegerOrText
        | Shape::Values
        | Shape::Record(_)
        | Shape::Kept(_)
        | Shape::RequiredText => false,
    }
}
