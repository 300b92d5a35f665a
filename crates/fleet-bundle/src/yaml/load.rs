//! Builds nodes from the parser's events, keeping count of what aliases would expand to.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use serde_saphyr::granit_parser::{
    self, ErrorKind, Event, Parser, ScalarStyle, ScanError, StrInput, Tag,
};

use super::{Data, Node, Spelling, scalar};
use crate::budget::Budget;
use crate::limits::{self, Limit};
use crate::warning::{Warnings, quoted};
use crate::{Error, Place, text};

/// What a node adds to the expanded size, beside its text.
const NODE_SIZE: usize = 16;
/// The memory of a node beside its text, and of a map's first block of entries.
const NODE_BYTES: usize = 128;
const MAP_BYTES: usize = 700;
/// Settings become JSON values, which take up to this many times their expanded size.
const JSON_FACTOR: usize = 40;
/// Each repair costs another pass over the file.
const MAX_REPAIRS: usize = 50;

/// The first document of a settings file.
pub(crate) fn parse(bytes: &[u8], file: &str, budget: &Budget) -> Result<Node, Error> {
    parse_part(bytes, file, budget, limits::YAML_EXPANDED, |_, _| true)
}

/// The same, with a warning for whatever the file says in vain.
pub(crate) fn parse_settings(
    bytes: &[u8],
    file: &str,
    budget: &Budget,
    warnings: &Warnings,
) -> Result<Node, Error> {
    load(
        bytes,
        file,
        budget,
        limits::YAML_EXPANDED,
        |_, _| true,
        Some(warnings),
    )
}

/// The first document, with only the map entries whose depth and key are `wanted`.
pub(crate) fn parse_part(
    bytes: &[u8],
    file: &str,
    budget: &Budget,
    limit: Limit,
    wanted: fn(usize, &str) -> bool,
) -> Result<Node, Error> {
    load(bytes, file, budget, limit, wanted, None)
}

fn load(
    bytes: &[u8],
    file: &str,
    budget: &Budget,
    limit: Limit,
    wanted: fn(usize, &str) -> bool,
    warnings: Option<&Warnings>,
) -> Result<Node, Error> {
    budget.hold(bytes.len(), || Place::file(file))?;
    let mut text = text::decode(bytes, file)?;
    if let Some(at) =
        text.find(|c: char| c.is_control() && !matches!(c, '\t' | '\n' | '\r' | '\u{85}'))
    {
        let problem = "YAML allows no control character; save the file as UTF-8 text";
        return Err(text::end_of(&text[..at], file).invalid(problem));
    }
    let mut repairs = 0;
    loop {
        // Both follow libyaml, from which Go's parser descends.
        let options = granit_parser::options! {
            bom_inside_document_as_content: true,
            block_scalar_eof_without_line_feed: true,
        };
        let mut loader = Loader {
            parser: Parser::new_from_str_with_options(&text, options),
            text: &text,
            file,
            budget,
            limit,
            wanted,
            warnings,
            anchors: HashMap::new(),
            anchored_size: 0,
            tight_comment: None,
        };
        let attempt = budget.scope();
        let root = loader.next(0);
        let Some(at) = loader.tight_comment.filter(|_| repairs < MAX_REPAIRS) else {
            attempt.keep();
            let root = root?;
            let settings = root.as_ref().filter(|_| warnings.is_some());
            let size = settings.map_or(0, |root| root.extent.size);
            budget.hold(size * JSON_FACTOR, || Place::file(file))?;
            let root = root.map_or_else(|| Node::null(1), |loaded| loaded.node);
            loader.warn_of_next_document();
            return Ok(root);
        };
        drop(loader);
        text.to_mut().insert(at, ' ');
        repairs += 1;
    }
}

struct Loader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    text: &'a str,
    file: &'a str,
    budget: &'a Budget,
    limit: Limit,
    wanted: fn(usize, &str) -> bool,
    warnings: Option<&'a Warnings>,
    anchors: HashMap<usize, Loaded>,
    /// Anchored nodes stay in memory even where they are not wanted.
    anchored_size: usize,
    /// Where parsing stopped at a comment with no space before it, as in `"a"#b`. Go accepts that.
    tight_comment: Option<usize>,
}

/// A node, and its size and height with aliases expanded.
#[derive(Clone)]
struct Loaded {
    node: Node,
    extent: Extent,
    is_merge_key: bool,
}

#[derive(Clone, Copy)]
struct Extent {
    size: usize,
    height: usize,
}

impl Extent {
    const LEAF: Self = Self {
        size: NODE_SIZE,
        height: 0,
    };
}

impl Loader<'_> {
    /// The next node, or nothing at the end of a collection or of the file.
    fn next(&mut self, depth: usize) -> Result<Option<Loaded>, Error> {
        while let Some(event) = self.parser.next_event() {
            let (event, span) = event.map_err(|error| self.syntax_error(&error))?;
            let line = span.start.line();
            self.budget.check_time()?;
            limits::DEPTH.check(depth, || self.at(line))?;
            let bytes = match &event {
                Event::Scalar(text, ..) => NODE_BYTES + text.len(),
                Event::MappingStart(..) => MAP_BYTES,
                _ => NODE_BYTES,
            };
            self.budget.hold(bytes, || self.at(line))?;
            let mut is_merge_key = false;
            let mut spelling = Spelling::Kept;
            let (anchor, (data, extent)) = match event {
                Event::Scalar(text, style, anchor, tag) => {
                    let tag = tag.as_deref();
                    is_merge_key = text == "<<" && (style == ScalarStyle::Plain || tag.is_some());
                    let data = resolve(&text, style, tag)
                        .map_err(|problem| self.at(line).invalid(problem))?;
                    spelling = scalar::spelling(&text, &data);
                    (
                        anchor,
                        (
                            data,
                            Extent {
                                size: NODE_SIZE + text.len(),
                                height: 0,
                            },
                        ),
                    )
                }
                Event::SequenceStart(_, anchor, _) => (anchor, self.list(depth)?),
                Event::MappingStart(_, anchor, _) => (anchor, self.map(depth)?),
                Event::Alias(anchor) => {
                    let known = self.anchors.get(&anchor).cloned();
                    return known.map(Some).ok_or_else(|| {
                        self.at(line).invalid("this alias is inside its own anchor")
                    });
                }
                Event::SequenceEnd | Event::MappingEnd | Event::StreamEnd => break,
                _ => continue,
            };
            let loaded = Loaded {
                node: Node {
                    line,
                    data: Rc::new(data),
                    spelling,
                },
                extent,
                is_merge_key,
            };
            if anchor != 0 {
                self.anchored_size += extent.size;
                self.limit.check(self.anchored_size, || self.at(line))?;
                self.anchors.insert(anchor, loaded.clone());
            }
            return Ok(Some(loaded));
        }
        Ok(None)
    }

    fn list(&mut self, depth: usize) -> Result<(Data, Extent), Error> {
        let (mut items, mut extent) = (Vec::new(), Extent::LEAF);
        while let Some(item) = self.next(depth + 1)? {
            self.grow(&mut extent, &item)?;
            items.push(item.node);
        }
        Ok((Data::List(items), extent))
    }

    fn map(&mut self, depth: usize) -> Result<(Data, Extent), Error> {
        let (mut entries, mut extent) = (BTreeMap::new(), Extent::LEAF);
        // The lines of the keys that are written here, not merged in.
        let mut written = HashMap::new();
        loop {
            let (entry, anchored) = (self.budget.scope(), self.anchored_size);
            let Some(key) = self.next(depth + 1)? else {
                break;
            };
            let Some(mut value) = self.next(depth + 1)? else {
                break;
            };
            let line = key.node.line;
            let name = key.node.data.as_text().ok_or_else(|| {
                let problem = format!(
                    "this key is {}; put a template or a null in quotes",
                    key.node.data.description()
                );
                self.at(line).invalid(problem)
            })?;
            if !key.is_merge_key && !(self.wanted)(depth, &name) {
                if self.anchored_size > anchored {
                    entry.keep();
                }
                continue;
            }
            entry.keep();
            // A message about an entry should point at its key, not at where a block begins.
            value.node.line = line;
            self.grow(&mut extent, &key)?;
            self.grow(&mut extent, &value)?;
            if key.is_merge_key {
                let copied = value.extent.size / NODE_SIZE * NODE_BYTES;
                self.budget.hold(copied, || self.at(line))?;
                self.merge(&mut entries, &value.node, &mut written)?;
            } else {
                if self.warnings.is_some() {
                    self.warn_of_replaced(&name, written.insert(name.clone(), line), line);
                }
                entries.insert(name, value.node);
            }
        }
        Ok((Data::Map(entries), extent))
    }

    /// Of several merged maps, the first wins.
    fn merge(
        &self,
        entries: &mut BTreeMap<String, Node>,
        merged: &Node,
        written: &mut HashMap<String, usize>,
    ) -> Result<(), Error> {
        let sources = match &*merged.data {
            Data::List(sources) => sources.as_slice(),
            _ => std::slice::from_ref(merged),
        };
        for source in sources.iter().rev() {
            let Data::Map(source) = &*source.data else {
                return Err(self
                    .at(merged.line)
                    .invalid("<< takes a map or a list of maps"));
            };
            for name in source.keys() {
                self.warn_of_replaced(name, written.remove(name), merged.line);
            }
            entries.extend(source.clone());
        }
        Ok(())
    }

    fn warn_of_replaced(&self, key: &str, earlier: Option<usize>, later: usize) {
        if let (Some(warnings), Some(earlier)) = (self.warnings, earlier) {
            let problem = format!("is ignored, since line {later} sets it again; keep one");
            warnings.add(self.at(earlier), format!("{} {problem}", quoted(key)));
        }
    }

    /// Fleet does not parse that far, so a mistake there is no error.
    fn warn_of_next_document(&mut self) {
        let Some(warnings) = self.warnings else {
            return;
        };
        while let Some(Ok((event, span))) = self.parser.next_event() {
            match event {
                Event::Scalar(text, ..) if matches!(scalar::plain(&text), Data::Null) => {}
                Event::Scalar(..) | Event::SequenceStart(..) | Event::MappingStart(..) => {
                    let problem = "only the first YAML document is read; remove the `---` above";
                    return warnings.add(self.at(span.start.line()), problem);
                }
                Event::StreamEnd => return,
                _ => {}
            }
        }
    }

    fn grow(&self, parent: &mut Extent, child: &Loaded) -> Result<(), Error> {
        parent.size += child.extent.size;
        parent.height = parent.height.max(child.extent.height + 1);
        limits::DEPTH.check(parent.height, || self.at(child.node.line))?;
        self.limit.check(parent.size, || self.at(child.node.line))
    }

    fn syntax_error(&mut self, error: &ScanError) -> Error {
        if *error.kind() == ErrorKind::CommentNotSeparated {
            let at = error.marker().byte_offset();
            self.tight_comment = at.filter(|at| self.text.as_bytes().get(*at) == Some(&b'#'));
        }
        let (line, problem) = (error.marker().line(), error.info());
        // The parser blames the scalar before a line that is indented with a tab.
        let is_tabbed = |text: &str| text.trim_start_matches(' ').starts_with('\t');
        let tabbed = self
            .text
            .lines()
            .skip(line.saturating_sub(1))
            .position(is_tabbed);
        match tabbed.filter(|_| problem.contains("tab")) {
            Some(offset) => self
                .at(line + offset)
                .invalid("YAML is indented with spaces, not tabs"),
            None => self.at(line).invalid(problem),
        }
    }

    fn at(&self, line: usize) -> Place {
        Place::line(self.file, line)
    }
}

fn resolve(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Data, String> {
    match tag {
        Some(tag) => scalar::tagged(
            &tag.suffix_in_namespace("tag:yaml.org,2002:")
                .unwrap_or_default(),
            text,
        ),
        None if style == ScalarStyle::Plain => Ok(scalar::plain(text)),
        None => Ok(Data::Text(text.to_owned())),
    }
}
