//! `.fleetignore`: patterns for the names of files and directories.

use crate::glob::Glob;
use crate::tree::Reader;
use crate::{Error, Place, limits};

pub(super) enum Rule {
    Name(Glob),
    /// Written `name/*`.
    Directory(String),
}

impl Rule {
    pub(super) fn matches(&self, name: &str, is_directory: bool) -> bool {
        match self {
            Self::Name(glob) => glob.matches(name),
            Self::Directory(directory) => is_directory && directory == name,
        }
    }
}

pub(super) fn parse(reader: Reader<'_>, content: &[u8], file: &str) -> Result<Vec<Rule>, Error> {
    // Decode lossily, so that a comment that is not UTF-8 does not fail the build.
    let (text, ..) = encoding_rs::UTF_8.decode(content);
    let mut rules = Vec::new();
    for (index, line) in text.lines().enumerate() {
        let at = || Place::line(file, index + 1);
        let pattern = trim_unescaped(line);
        if pattern.is_empty() || pattern.starts_with('#') {
            continue;
        }
        if pattern.starts_with('!') {
            reader.warn(
                at(),
                "`!` does not negate a pattern here; list only what to leave out",
            );
        }
        let directory = pattern.strip_suffix("/*");
        if directory.unwrap_or(pattern).contains('/') {
            reader.warn(
                at(),
                "a path matches nothing here; write a name, or `name/*` for a directory",
            );
        } else if let Some(directory) = directory {
            if directory.contains(['*', '?']) {
                reader.warn(
                    at(),
                    "there are no wildcards before `/*`; write the pattern without `/*`",
                );
            }
            rules.push(Rule::Directory(directory.to_owned()));
        } else {
            let glob = Glob::parse(pattern)
                .map_err(|problem| at().invalid(format!("the pattern {problem}")))?;
            rules.push(Rule::Name(glob));
        }
        limits::IGNORE_RULES.check(rules.len(), at)?;
    }
    Ok(rules)
}

fn trim_unescaped(line: &str) -> &str {
    let trimmed = line.trim_ascii_end();
    if trimmed.ends_with('\\') {
        line.get(..=trimmed.len()).unwrap_or(line)
    } else {
        trimmed
    }
}
