//! The places at which two JSON values differ.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::Value;

/// A value that differs. `null` stands for an absent one.
#[derive(Debug, PartialEq)]
pub struct Difference {
    /// Such as `Service a.spec.ports[http].port`. An item is shown by its name if it has one.
    pub path: String,
    pub ours: Value,
    pub theirs: Value,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}: ours {}, upstream's {}",
            self.path, self.ours, self.theirs
        )
    }
}

/// Lists are compared item by item, so a change of order counts. A named item that the other list
/// lacks is one difference, and does not shift the rest.
pub fn between(ours: &Value, theirs: &Value) -> Vec<Difference> {
    let mut found = Vec::new();
    walk("", ours, theirs, &mut found);
    found
}

fn walk(path: &str, ours: &Value, theirs: &Value, found: &mut Vec<Difference>) {
    match (ours, theirs) {
        (Value::Object(left), Value::Object(right)) => {
            let separator = if path.is_empty() { "" } else { "." };
            for key in left.keys().chain(right.keys()).collect::<BTreeSet<_>>() {
                walk(
                    &format!("{path}{separator}{key}"),
                    &ours[key],
                    &theirs[key],
                    found,
                );
            }
        }
        (Value::Array(left), Value::Array(right)) => {
            let (mut ours, mut theirs) = (left.iter().peekable(), right.iter().peekable());
            for index in 0.. {
                let pair = if let Some(extra) = ours.next_if(|item| is_missing(item, right)) {
                    (Some(extra), None)
                } else if let Some(extra) = theirs.next_if(|item| is_missing(item, left)) {
                    (None, Some(extra))
                } else {
                    (ours.next(), theirs.next())
                };
                if pair == (None, None) {
                    break;
                }
                let [ours, theirs] = [pair.0, pair.1].map(|item| item.unwrap_or(&Value::Null));
                let name = ours["name"].as_str().or(theirs["name"].as_str());
                let item = name.map_or_else(|| index.to_string(), str::to_owned);
                walk(&format!("{path}[{item}]"), ours, theirs, found);
            }
        }
        _ if ours == theirs => {}
        _ => found.push(Difference {
            path: path.to_owned(),
            ours: ours.clone(),
            theirs: theirs.clone(),
        }),
    }
}

fn is_missing(item: &Value, list: &[Value]) -> bool {
    item["name"].is_string() && list.iter().all(|other| other["name"] != item["name"])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn changes_additions_and_removals_are_found_with_their_paths() {
        let ours = json!({"same": 1, "added": true, "ports": [{"name": "a", "port": 1}], "args": ["x", "y"]});
        let theirs = json!({"same": 1, "ports": [{"name": "a", "port": 2}, {"name": "b"}], "args": ["y", "y"]});
        let lines: Vec<_> = between(&ours, &theirs)
            .iter()
            .map(ToString::to_string)
            .collect();
        let expected = [
            "added: ours true, upstream's null",
            "args[0]: ours \"x\", upstream's \"y\"",
            "ports[a].port: ours 1, upstream's 2",
            "ports[b]: ours null, upstream's {\"name\":\"b\"}",
        ];
        assert_eq!(lines, expected);
    }
}
