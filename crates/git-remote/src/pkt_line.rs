//! Writes Git's packets, each of which starts with its length in four hex digits.

/// Ends a section.
pub(crate) const FLUSH: &str = "0000";

/// Frames `text`. The limits on URLs and ref names keep it far below a packet's 65,516 bytes.
pub(crate) fn frame(text: &str) -> String {
    format!("{:04x}{text}", text.len() + 4)
}
