//! Cleans up PEM keys and certificates that were pasted or edited by hand.

use encoding_rs::UTF_8;

/// The text without blanks around its lines, which editors and YAML leave and parsers refuse.
pub(crate) fn tidy(bytes: &[u8]) -> String {
    let (text, ..) = UTF_8.decode(bytes);
    let lines = text.trim().lines();
    lines.flat_map(|line| [line.trim(), "\n"]).collect()
}
