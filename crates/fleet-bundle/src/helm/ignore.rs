//! A chart's `.helmignore`: the files that Helm does not see.

use crate::Error;
use crate::glob::Glob;
use crate::tree::{self, Reader};

pub(super) struct Ignore(String);

impl Ignore {
    pub(super) fn read(reader: Reader<'_>, chart: &str) -> Result<Self, Error> {
        let file = reader.settings(chart, ".helmignore")?;
        let text = file.map(|(_, content)| encoding_rs::UTF_8.decode(&content).0.into_owned());
        Ok(Self(text.unwrap_or_default()))
    }

    /// Whether a line names `path` itself, which is relative to the chart.
    pub(super) fn hides(
        &self,
        reader: Reader<'_>,
        path: &str,
        is_file: bool,
    ) -> Result<bool, Error> {
        let names: Vec<_> = tree::components(path).collect();
        for line in self.0.lines().map(str::trim) {
            reader.budget.check_time()?;
            let globs: Vec<_> = tree::components(line).collect();
            // A pattern without a slash is for a name at any depth.
            let is_anchored = globs.len() > 1 || line.starts_with('/');
            let names = &names[if is_anchored {
                0
            } else {
                names.len().saturating_sub(1)
            }..];
            let matches = |(glob, name): (&&str, &&str)| {
                Glob::parse(glob).is_ok_and(|glob| glob.matches(name))
            };
            let applies = !(line.starts_with('#') || (is_file && line.ends_with('/')));
            if applies && globs.len() == names.len() && globs.iter().zip(names).all(matches) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
