//! JSON as Go writes it, byte for byte, since hashes are taken of it.

use std::io::{self, Write};

use aws_lc_rs::digest::{SHA256, digest};
use serde::Serialize;
use serde_json::ser::Formatter;
use serde_json::{Serializer, Value};

/// Compact, with sorted keys.
pub(crate) fn canonical(mut value: Value) -> String {
    value.sort_all_objects();
    compact(&value)
}

pub(crate) fn compact(value: &impl Serialize) -> String {
    let mut text = Vec::new();
    write(value, &mut text);
    String::from_utf8_lossy(&text).into_owned()
}

/// The length of the compact form.
pub(crate) fn size(value: &impl Serialize) -> usize {
    let mut counter = Counter(0);
    write(value, &mut counter);
    counter.0
}

pub(crate) fn sha256(text: &str) -> String {
    hex::encode(digest(&SHA256, text.as_bytes()))
}

/// The string under `key`, or an empty one.
pub(crate) fn text<'a>(object: &'a Value, key: &str) -> &'a str {
    object[key].as_str().unwrap_or_default()
}

/// The list under `key`, or an empty one.
pub(crate) fn items<'a>(object: &'a Value, key: &str) -> &'a [Value] {
    object[key].as_array().map_or(&[], Vec::as_slice)
}

/// Maps merge key by key. Anything else replaces what was there.
pub(crate) fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, over) => *base = over,
    }
}

fn write(value: &impl Serialize, memory: impl Write) {
    let written = value.serialize(&mut Serializer::with_formatter(memory, Go));
    debug_assert!(written.is_ok(), "writing a Value to memory cannot fail");
}

struct Counter(usize);

impl Write for Counter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Go;

impl Formatter for Go {
    fn write_f64<W: ?Sized + Write>(&mut self, writer: &mut W, number: f64) -> io::Result<()> {
        match number.abs() {
            1e21.. => writer.write_all(format!("{number:e}").replace('e', "e+").as_bytes()),
            0.0 | 1e-6.. => write!(writer, "{number}"),
            _ => write!(writer, "{number:e}"),
        }
    }

    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        writer: &mut W,
        text: &str,
    ) -> io::Result<()> {
        let mut written = 0;
        for (at, c) in text.char_indices() {
            if matches!(c, '<' | '>' | '&' | '\u{2028}' | '\u{2029}') {
                writer.write_all(&text.as_bytes()[written..at])?;
                write!(writer, "\\u{:04x}", u32::from(c))?;
                written = at + c.len_utf8();
            }
        }
        writer.write_all(&text.as_bytes()[written..])
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn numbers_take_an_exponent_only_at_the_extremes() {
        let numbers = json!([1.0, -0.0, 0.000_001, 1.5e-7, 1e20, 1e21, -2.5e300]);
        assert_eq!(
            canonical(numbers),
            "[1,-0,0.000001,1.5e-7,100000000000000000000,1e+21,-2.5e+300]"
        );
    }

    #[test]
    fn html_characters_are_escaped_and_keys_sorted() {
        let value = json!({ "b": "<a&b>\u{2028}é\n\u{8}\u{1}\u{7f}", "B": 1 });
        let expected = "{\"B\":1,\"b\":\"\\u003ca\\u0026b\\u003e\\u2028é\\n\\b\\u0001\u{7f}\"}";
        assert_eq!(size(&value), expected.len());
        assert_eq!(canonical(value), expected);
    }
}
