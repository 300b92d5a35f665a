//! What a scalar's text stands for.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Data, Spelling};

/// The meaning of a scalar with the tag `!!name`.
pub(super) fn tagged(name: &str, text: &str) -> Result<Data, String> {
    let mismatch = || format!("this value does not fit its tag !!{name}");
    match (name, plain(text)) {
        ("null", data @ Data::Null)
        | ("bool", data @ Data::Bool(_))
        | ("int", data @ Data::Integer(_))
        | ("float", data @ (Data::Float(_) | Data::Integer(_))) => Ok(data),
        ("null" | "bool" | "int" | "float", _) => Err(mismatch()),
        ("timestamp", _) => Err("!!timestamp is not supported; write the time as a string".into()),
        ("binary", _) => {
            let bytes = BASE64_STANDARD
                .decode(text.replace(['\r', '\n'], ""))
                .map_err(|_| mismatch())?;
            let text = String::from_utf8(bytes)
                .map_err(|_| "JSON cannot hold !!binary data that is not UTF-8")?;
            Ok(Data::Text(text))
        }
        _ => Ok(Data::Text(text.to_owned())),
    }
}

/// The meaning of a scalar without quotes or a tag.
pub(super) fn plain(text: &str) -> Data {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Data::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
            Data::Bool(true)
        }
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            Data::Bool(false)
        }
        ".nan" | ".NaN" | ".NAN" => Data::Float(f64::NAN),
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Data::Float(f64::INFINITY),
        "-.inf" | "-.Inf" | "-.INF" => Data::Float(f64::NEG_INFINITY),
        _ => number(text).unwrap_or_else(|| Data::Text(text.to_owned())),
    }
}

/// How `data` compares with the `text` that it was read from.
pub(super) fn spelling(text: &str, data: &Data) -> Spelling {
    let whole = match data {
        Data::Integer(number) => Some(number.to_string()),
        // An integer that is too long for 64 bits is read as a float.
        Data::Float(_) => Some(text.replace(['_', '+'], "")),
        Data::Bool(_) => None,
        _ => return Spelling::Kept,
    };
    let digits = whole
        .as_deref()
        .unwrap_or_default()
        .trim_start_matches(['-', '0']);
    let is_whole = digits.bytes().all(|byte| byte.is_ascii_digit());
    if is_whole
        && digits
            .parse()
            .is_ok_and(|float: f64| float.to_string() != digits)
    {
        Spelling::Rounded
    } else if data.as_text().is_some_and(|own| own == text) {
        Spelling::Kept
    } else {
        Spelling::Changed
    }
}

/// Whether `text` can be written without quotes and stay the same string.
pub(crate) fn is_plain_text(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && !text.ends_with(':')
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.:/+".contains(c))
        && matches!(plain(text), Data::Text(_))
}

fn number(text: &str) -> Option<Data> {
    if !text.starts_with(|c| matches!(c, '0'..='9' | '+' | '-' | '.')) {
        return None;
    }
    // After a leading point, an underscore may stand only between digits.
    let is_digit = |c: char| c.is_ascii_digit();
    let is_misplaced =
        |(at, _)| !(text[..at].ends_with(is_digit) && text[at + 1..].starts_with(is_digit));
    if text.starts_with('.') && text.match_indices('_').any(is_misplaced) {
        return None;
    }
    let digits = text.replace('_', "");
    integer(&digits).map(Data::Integer).or_else(|| {
        let float = digits.parse().ok().filter(|float: &f64| float.is_finite());
        float.map(Data::Float)
    })
}

/// An integer in Go's syntax that fits 64 bits.
fn integer(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ if unsigned.starts_with('0') => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = i128::from(u64::from_str_radix(digits, radix).ok()?);
    let value = if text.starts_with('-') {
        -magnitude
    } else {
        magnitude
    };
    (unsigned == text || i64::try_from(value).is_ok()).then_some(value)
}

/// Go's `%g` of the nearest 32-bit float, which is what a float becomes as a key or a string.
#[expect(
    clippy::cast_possible_truncation,
    reason = "the precision is lost in Fleet too"
)]
pub(super) fn short_float(number: f64) -> String {
    let number = number as f32;
    let scientific = format!("{number:e}");
    let Some((digits, exponent)) = scientific.split_once('e') else {
        return scientific
            .to_lowercase()
            .replace("inf", ".inf")
            .replace("nan", ".nan");
    };
    match exponent.parse::<i32>() {
        Ok(exponent @ (..-4 | 6..)) => format!("{digits}e{exponent:+03}"),
        _ => number.to_string(),
    }
}
