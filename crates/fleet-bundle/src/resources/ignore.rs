//! `.fleetignore`: patterns for the names of files and directories.

use crate::glob::Glob;
use crate::{Error, Place, limits, text};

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

pub(super) fn parse(content: &[u8], file: &str) -> Result<Vec<Rule>, Error> {
    // A comment in an old encoding does no harm.
    let text = text::decode(content, file).unwrap_or_else(|_| String::from_utf8_lossy(content));
    let mut rules = Vec::new();
    for (index, line) in text.lines().enumerate() {
        let at = || Place::line(file, index + 1);
        let pattern = trim_unescaped(line);
        if let Some(directory) = pattern
            .strip_suffix("/*")
            .filter(|_| !pattern.starts_with('#'))
        {
            rules.push(Rule::Directory(directory.to_owned()));
        } else if !pattern.is_empty() && !pattern.starts_with('#') && !pattern.contains('/') {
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
