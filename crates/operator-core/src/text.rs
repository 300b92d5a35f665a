//! Makes untrusted text safe to show: limited in length, and unable to forge a log line or control
//! a terminal.

/// The longest message or field in a log line or a span. Both can quote untrusted text.
pub(crate) const MAX_FIELD_BYTES: usize = 8192;

/// `text` in at most `max_bytes`, with line breaks and other control characters written as escapes.
pub fn one_line(text: &str, max_bytes: usize) -> String {
    escaped(text, max_bytes, &[])
}

/// Like [`one_line`], but it keeps newlines and tabs: for places that encode them, such as a
/// status.
pub fn lines(text: &str, max_bytes: usize) -> String {
    escaped(text, max_bytes, &['\n', '\t'])
}

/// `text`, cut to at most `max_bytes` with a trailing ellipsis if it is longer.
pub fn truncate(text: &str, max_bytes: usize) -> String {
    const ELLIPSIS: char = '…';
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    let Some(room) = max_bytes.checked_sub(ELLIPSIS.len_utf8()) else {
        return String::new();
    };
    format!("{}{ELLIPSIS}", &text[..text.floor_char_boundary(room)])
}

/// Whether the functions above would surely leave `text` as it is. This allocates nothing.
pub(crate) fn is_plain(text: &str, max_bytes: usize) -> bool {
    text.len() <= max_bytes && text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
}

fn escaped(text: &str, max_bytes: usize, kept: &[char]) -> String {
    if is_plain(text, max_bytes) {
        return text.to_owned();
    }
    let mut shown = String::new();
    for c in text.chars() {
        if shown.len() > max_bytes {
            break;
        } else if moves_the_cursor(c) && !kept.contains(&c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    truncate(&shown, max_bytes)
}

/// Besides the control characters, Unicode has two line breaks and overrides of the writing
/// direction.
fn moves_the_cursor(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_moves_the_cursor_is_escaped() {
        let text = "é\\\"\n\t\r\x1b\u{9b}\u{202e}";
        assert_eq!(one_line(text, 99), r#"é\"\n\t\r\u{1b}\u{9b}\u{202e}"#);
        assert_eq!(lines(text, 99), "é\\\"\n\t\\r\\u{1b}\\u{9b}\\u{202e}");
    }

    /// A stored message is set again at each reconcile, which must not count as a change.
    #[test]
    fn the_limit_counts_the_escapes_and_a_second_time_changes_nothing() {
        let shown = lines(&"\x1b".repeat(10), 12);
        assert_eq!(shown, r"\u{1b}\u{…");
        assert_eq!(lines(&shown, 12), shown);
    }

    #[test]
    fn truncation_respects_characters_and_the_limit() {
        assert_eq!(truncate("ééé", 6), "ééé");
        assert_eq!(truncate("éééé", 6), "é…");
        assert_eq!(truncate("éééé", 2), "");
    }
}
