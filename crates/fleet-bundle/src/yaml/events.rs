//! A file's bytes as the events of libyaml, from which Go's parser descends.
//!
//! The Rust port panics at the end of a file without a line break and at a tag before a comma, and
//! refuses `[d:]` and `"\'"`, which Go reads as strings. So it is given a closing break, and sees a
//! stand-in for each such `!`, `:` and `\`. Scalars come out as they were written.

use std::borrow::Cow;
use std::io::{BufReader, Chain, Read};

use encoding_rs::UTF_8;
use libyaml_safer::{Encoding, EventData, Parser, ScalarStyle};

use crate::{Error, Place};

// Unicode keeps these for a program's own use.
const BANG: char = '\u{fdd0}';
const COLON: char = '\u{fdd1}';
const BACKSLASH: char = '\u{fdd2}';
/// A line break that libyaml keeps as it is, so that it can be told from the file's own.
const CLOSING_BREAK: &str = "\u{2029}";

/// A file's text, made fit for [`Events`].
pub(super) fn prepare<'a>(bytes: &'a [u8], file: &str) -> Result<Cow<'a, str>, Error> {
    let (text, _, is_malformed) = UTF_8.decode(bytes);
    let is_refused = |c: char| match c {
        '\t' | '\n' | '\r' | '\u{85}' => false,
        char::REPLACEMENT_CHARACTER => is_malformed,
        _ => c.is_control() || matches!(c, BANG..=BACKSLASH | '\u{fffe}' | '\u{ffff}'),
    };
    if let Some((at, found)) = text.match_indices(is_refused).next() {
        let problem = match found {
            "\u{fffd}" | "\0" => "this is not UTF-8; save the file as UTF-8".into(),
            _ => format!(
                "YAML does not allow the character {}; remove it",
                found.escape_unicode()
            ),
        };
        return Err(Place::line(file, text[..at].matches('\n').count() + 1).invalid(problem));
    }
    let words = || text.split_inclusive(|c: char| c.is_ascii_whitespace());
    if words().all(|word| masked(word).all(|(_, stand_in)| stand_in.is_none())) {
        return Ok(text);
    }
    let chars = words()
        .flat_map(masked)
        .map(|(own, stand_in)| stand_in.unwrap_or(own));
    Ok(Cow::Owned(chars.collect()))
}

/// Each character of a word, with its stand-in if it needs one.
fn masked(word: &str) -> impl Iterator<Item = (char, Option<char>)> {
    let last_comma = word.rfind(',').unwrap_or(0);
    // `!<tag:yaml.org,2002:str>` has its comma inside.
    let is_verbatim_tag = word.starts_with("!<") && !word.contains(">,");
    word.char_indices().map(move |(at, own)| {
        let stand_in = match own {
            '!' => (at < last_comma && !(at == 0 && is_verbatim_tag)).then_some(BANG),
            ':' => (word[..at].ends_with(char::is_alphanumeric)
                && word[at + 1..].starts_with([',', ']', '}']))
            .then_some(COLON),
            '\\' => {
                let is_escaped = || (at - word[..at].trim_end_matches('\\').len()) % 2 == 1;
                (word[at + 1..].starts_with('\'') && !is_escaped()).then_some(BACKSLASH)
            }
            _ => None,
        };
        (own, stand_in)
    })
}

pub(super) struct Events<'a> {
    /// It decodes all that it is given at once, to four bytes a character.
    parser: Parser<BufReader<Chain<&'a [u8], &'a [u8]>>>,
    text: &'a str,
    file: &'a str,
    is_closed_by_us: bool,
}

impl<'a> Events<'a> {
    pub(super) fn new(text: &'a str, file: &'a str) -> Self {
        let is_closed_by_us = !text.ends_with(['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}']);
        let end = if is_closed_by_us { CLOSING_BREAK } else { "" };
        let mut parser = Parser::new();
        parser.set_encoding(Encoding::Utf8);
        parser.set_input(BufReader::new(text.as_bytes().chain(end.as_bytes())));
        Self {
            parser,
            text,
            file,
            is_closed_by_us,
        }
    }

    /// The next event, and its line.
    pub(super) fn next(&mut self) -> Result<(EventData, usize), Error> {
        let mut event = self.parser.parse().map_err(|error| self.explain(&error))?;
        let line = line_of(event.start_mark.line);
        if let EventData::Scalar { value, style, .. } = &mut event.data {
            if *style == ScalarStyle::Plain && value.starts_with(BANG) {
                let problem = "this starts like a tag and has a comma; put it in quotes, or a space after the tag";
                return Err(Place::line(self.file, line).invalid(problem));
            }
            if self.is_closed_by_us
                && event.end_mark.index > self.text.len() as u64
                && let Some(own) = value.strip_suffix(CLOSING_BREAK)
            {
                value.truncate(own.len());
            }
            if value.contains([BANG, COLON, BACKSLASH]) {
                let backslash = if *style == ScalarStyle::DoubleQuoted {
                    ""
                } else {
                    "\\"
                };
                *value = value
                    .replace(BANG, "!")
                    .replace(COLON, ":")
                    .replace(BACKSLASH, backslash);
            }
        }
        Ok((event.data, line))
    }

    fn explain(&self, error: &libyaml_safer::Error) -> Error {
        let mark = error.problem_mark().unwrap_or_default();
        let line = line_of(mark.line).min(self.text.lines().count().max(1));
        let text = self.text.lines().nth(line - 1).unwrap_or_default();
        let problem = match (error.context(), error.context_mark()) {
            _ if text.trim_start_matches(' ').starts_with('\t') => {
                "YAML is indented with spaces, not tabs".into()
            }
            _ if text.contains('\u{a0}') => {
                format!("{}; this line has a no-break space", error.problem())
            }
            (Some(context), Some(start)) if !context.is_empty() => {
                format!(
                    "{} {context} from line {}",
                    error.problem(),
                    line_of(start.line)
                )
            }
            _ => error.problem().to_owned(),
        };
        Place::line(self.file, line).invalid(problem)
    }
}

fn line_of(index: u64) -> usize {
    usize::try_from(index + 1).unwrap_or(usize::MAX)
}
