//! Builds nodes from the parser's events, keeping count of what aliases would expand to.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use libyaml_safer::{EventData as Event, ScalarStyle};

use super::events::{self, Events};
use super::{Data, Node, Spelling, scalar};
use crate::budget::Budget;
use crate::limits::{self, Limit};
use crate::warning::{Warnings, quoted};
use crate::{Error, Place};

/// What a node adds to the expanded size, beside its text.
const NODE_SIZE: usize = 16;
/// The memory of a node beside its text, and of a map's first block of entries.
const NODE_BYTES: usize = 128;
const MAP_BYTES: usize = 700;
/// Settings become JSON values, which take up to this many times their expanded size.
const JSON_FACTOR: usize = 40;

/// The first document of a settings file.
pub(crate) fn parse(bytes: &[u8], file: &str, budget: &Budget) -> Result<Node, Error> {
    parse_part(bytes, file, budget, limits::YAML_EXPANDED, |_, _| true)
}

/// Like `parse`, but warns of content that has no effect, such as a repeated key or a second
/// document.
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
    let text = events::decode(bytes, file)?;
    let mut loader = Loader {
        events: Events::new(&text, file)?,
        file,
        budget,
        limit,
        wanted,
        warnings,
        anchors: HashMap::new(),
        anchored_size: 0,
    };
    let Some(root) = loader.next(0)? else {
        return Ok(Node::null(1));
    };
    if let Some(warnings) = warnings {
        budget.hold(root.extent.size * JSON_FACTOR, || Place::file(file))?;
        loader.warn_of_next_document(warnings);
    }
    Ok(root.node)
}

struct Loader<'a> {
    events: Events<'a>,
    file: &'a str,
    budget: &'a Budget,
    limit: Limit,
    wanted: fn(usize, &str) -> bool,
    warnings: Option<&'a Warnings>,
    /// Nodes by anchor name. An entry is `None` while its node is still being parsed.
    anchors: HashMap<String, Option<Loaded>>,
    /// Anchored nodes stay in memory even where they are not wanted.
    anchored_size: usize,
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
        let (event, line) = loop {
            match self.events.next()? {
                (Event::StreamStart { .. } | Event::DocumentStart { .. }, _) => {}
                found => break found,
            }
        };
        self.budget.check_time()?;
        limits::DEPTH.check(depth, || self.at(line))?;
        let (anchor, bytes) = match &event {
            Event::Scalar { anchor, value, .. } => (anchor.clone(), NODE_BYTES + value.len()),
            Event::SequenceStart { anchor, .. } => (anchor.clone(), NODE_BYTES),
            Event::MappingStart { anchor, .. } => (anchor.clone(), MAP_BYTES),
            Event::Alias { .. } => (None, NODE_BYTES),
            _ => return Ok(None),
        };
        let name_bytes = anchor.as_ref().map_or(0, |name| NODE_BYTES + name.len());
        self.budget.hold(bytes + name_bytes, || self.at(line))?;
        self.anchors.extend(anchor.clone().map(|name| (name, None)));

        let (mut is_merge_key, mut spelling) = (false, Spelling::Kept);
        let (data, extent) = match event {
            Event::Alias { anchor } => return self.alias(&anchor, line).map(Some),
            Event::Scalar {
                value, style, tag, ..
            } => {
                is_merge_key = value == "<<"
                    && match tag.as_deref() {
                        Some(tag) => matches!(tag, "!" | "tag:yaml.org,2002:merge"),
                        None => style == ScalarStyle::Plain,
                    };
                let data = resolve(&value, style, tag.as_deref())
                    .map_err(|problem| self.at(line).invalid(problem))?;
                spelling = scalar::spelling(&value, &data);
                let size = NODE_SIZE + value.len();
                (data, Extent { size, height: 0 })
            }
            Event::SequenceStart { .. } => self.list(depth)?,
            _ => self.map(depth)?,
        };
        let data = Rc::new(data);
        let loaded = Loaded {
            node: Node {
                line,
                data,
                spelling,
            },
            extent,
            is_merge_key,
        };
        if let Some(name) = anchor {
            self.anchored_size += extent.size;
            self.limit.check(self.anchored_size, || self.at(line))?;
            // If a node nested in this one reused the anchor's name, that later definition wins.
            self.anchors
                .entry(name)
                .or_default()
                .get_or_insert_with(|| loaded.clone());
        }
        Ok(Some(loaded))
    }

    fn alias(&self, name: &str, line: usize) -> Result<Loaded, Error> {
        let problem = match self.anchors.get(name) {
            Some(Some(known)) => return Ok(known.clone()),
            Some(None) => "this alias is inside its own anchor",
            None => "no anchor before this alias has its name; if it is text, put it in quotes",
        };
        Err(self.at(line).invalid(problem))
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

    /// Warns if there is a second document. Fleet never parses it, so a syntax error there is
    /// ignored.
    fn warn_of_next_document(&mut self, warnings: &Warnings) {
        while let Ok((event, line)) = self.events.next() {
            match event {
                Event::Scalar { value, .. } if matches!(scalar::plain(&value), Data::Null) => {}
                Event::Scalar { .. } | Event::SequenceStart { .. } | Event::MappingStart { .. } => {
                    let problem = "only the first YAML document is read; remove the `---` above";
                    return warnings.add(self.at(line), problem);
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

    fn at(&self, line: usize) -> Place {
        Place::line(self.file, line)
    }
}

fn resolve(text: &str, style: ScalarStyle, tag: Option<&str>) -> Result<Data, String> {
    match tag {
        Some(tag) => scalar::tagged(
            tag.strip_prefix("tag:yaml.org,2002:").unwrap_or_default(),
            text,
        ),
        None if style == ScalarStyle::Plain => Ok(scalar::plain(text)),
        None => Ok(Data::Text(text.to_owned())),
    }
}
