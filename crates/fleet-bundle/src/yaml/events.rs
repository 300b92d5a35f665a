//! Turns a file into libyaml's events. Go's YAML parser derives from libyaml, so the two agree on
//! most input.
//!
//! The Rust port of libyaml panics at the end of a file without a line break, and at a tag before a
//! comma. It also refuses `[d:]` and `"\'"`, which Go reads as strings. So a line break is appended
//! to the input, and each such `!`, `:` and `\` is replaced by a stand-in character. Both changes
//! are undone in the scalars that come out.

use std::borrow::Cow;
use std::io::{self, BufReader, Read};

use encoding_rs::UTF_8;
use libyaml_safer::{Encoding, EventData, Parser, ScalarStyle};

use crate::{Error, Place};

// The stand-ins are noncharacters, which Unicode reserves for a program's internal use.
const BANG: char = '\u{fdd0}';
const COLON: char = '\u{fdd1}';
const BACKSLASH: char = '\u{fdd2}';
const BREAKS: [char; 5] = ['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'];
/// The line break to append. libyaml does not normalise it, so it can be told from the file's own
/// and removed.
const CLOSING_BREAK: char = '\u{2029}';

/// Limits on costly input: a stand-in takes more memory than the character that it replaces, and
/// the parser compares each `%TAG` with all earlier ones.
const MAX_STAND_INS: usize = 100_000;
const MAX_TAG_DIRECTIVES: usize = 1000;

/// Decodes a file. Fails if it has characters that [`Events`] cannot parse safely.
pub(super) fn decode<'a>(bytes: &'a [u8], file: &str) -> Result<Cow<'a, str>, Error> {
    let (text, _, is_malformed) = UTF_8.decode(bytes);
    let is_refused = |c: char| match c {
        '\t' | '\n' | '\r' | '\u{85}' => false,
        char::REPLACEMENT_CHARACTER => is_malformed,
        _ => c.is_control() || matches!(c, BANG..=BACKSLASH | '\u{fffe}' | '\u{ffff}'),
    };
    // The Rust port skips a byte-order mark at the start of any line, while Go reads it as text, so
    // such a mark is refused.
    let mut marks = text.match_indices('\u{feff}');
    let mark = marks.find(|(at, _)| *at == 0 || text[..*at].ends_with(BREAKS));
    if let Some((at, found)) = text.match_indices(is_refused).next().or(mark) {
        let problem = match found {
            "\u{fffd}" | "\0" => "this is not UTF-8; save the file as UTF-8".into(),
            "\u{feff}" => "this line starts with a byte-order mark; remove it".into(),
            _ => format!(
                "YAML does not allow the character {}; remove it",
                found.escape_unicode()
            ),
        };
        return Err(Place::line(file, text[..at].matches('\n').count() + 1).invalid(problem));
    }
    if text.matches("%TAG").count() > MAX_TAG_DIRECTIVES {
        return Err(Place::file(file).invalid(format!("over {MAX_TAG_DIRECTIVES} %TAG directives")));
    }
    Ok(text)
}

fn characters(text: &str) -> impl Iterator<Item = (char, Option<char>)> {
    (text.split_inclusive(|c: char| c.is_ascii_whitespace())).flat_map(masked)
}

/// Each character of a word, with its stand-in if it needs one.
fn masked(word: &str) -> impl Iterator<Item = (char, Option<char>)> {
    let last_comma = word.rfind(',').unwrap_or(0);
    // A verbatim tag such as `!<tag:yaml.org,2002:str>` contains its comma, so its `!` needs no
    // stand-in.
    let start = word.len() - word.trim_start_matches(['[', '{']).len();
    let verbatim_tag = (word[start..].starts_with("!<") && !word.contains(">,")).then_some(start);
    word.char_indices().map(move |(at, own)| {
        let stand_in = match own {
            '!' => (at < last_comma && verbatim_tag != Some(at)).then_some(BANG),
            ':' => (word[..at].ends_with(|c| !"\"'[]{},?".contains(c))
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

/// Feeds characters to the parser as UTF-8, one buffer at a time. The parser expands all that it is
/// given to four bytes per character, so a whole file would take too much memory.
struct Encoded<'a>(Box<dyn Iterator<Item = char> + 'a>);

impl Read for Encoded<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut used = 0;
        while buffer.len() - used >= char::MAX_LEN_UTF8
            && let Some(next) = self.0.next()
        {
            used += next.encode_utf8(&mut buffer[used..]).len();
        }
        Ok(used)
    }
}

pub(super) struct Events<'a> {
    parser: Parser<BufReader<Encoded<'a>>>,
    text: &'a str,
    file: &'a str,
    stand_ins: usize,
}

impl<'a> Events<'a> {
    pub(super) fn new(text: &'a str, file: &'a str) -> Result<Self, Error> {
        let stand_ins = characters(text)
            .filter(|(_, stand_in)| stand_in.is_some())
            .count();
        let is_escaped = |(at, _)| {
            let digits = text[at + 2..].trim_start_matches('0').get(..3);
            digits.is_some_and(|digits| digits.eq_ignore_ascii_case("fdd"))
        };
        let mut escapes = text.match_indices("\\u").chain(text.match_indices("\\U"));
        if stand_ins > MAX_STAND_INS || (stand_ins > 0 && escapes.any(is_escaped)) {
            let problem = "cannot be read safely: it has `!` or `:` before a comma too often, or beside an escape from \\uFDD0 on";
            return Err(Place::file(file).invalid(problem));
        }
        let end = (!text.ends_with(BREAKS)).then_some(CLOSING_BREAK);
        let masked = characters(text).map(|(own, stand_in)| stand_in.unwrap_or(own));
        let mut parser = Parser::new();
        parser.set_encoding(Encoding::Utf8);
        parser.set_input(BufReader::new(Encoded(match stand_ins {
            0 => Box::new(text.chars().chain(end)),
            _ => Box::new(masked.chain(end)),
        })));
        Ok(Self {
            parser,
            text,
            file,
            stand_ins,
        })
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
            let own_length = self.text.len() + self.stand_ins * (BANG.len_utf8() - 1);
            if event.end_mark.index > own_length as u64 && value.ends_with(CLOSING_BREAK) {
                value.pop();
            }
            if self.stand_ins > 0 {
                let unmasked = value.chars().filter_map(|c| match c {
                    BANG => Some('!'),
                    COLON => Some(':'),
                    BACKSLASH => (*style != ScalarStyle::DoubleQuoted).then_some('\\'),
                    own => Some(own),
                });
                *value = unmasked.collect();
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
