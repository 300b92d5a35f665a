//! Whether a missing directory is fetched alone, or with all the directories below it.

use crate::protocol::Filter;

/// The directories that will be searched, as lists of path components. `None` matches any name.
#[derive(Default)]
pub(super) struct Scope(Vec<Vec<Option<String>>>);

impl Scope {
    pub(super) fn new<'a>(directories: impl IntoIterator<Item = &'a str>) -> Self {
        let literal = |name: &str| (!name.contains(['*', '?', '['])).then(|| name.to_owned());
        let pattern = |directory| names(directory).map(literal).collect();
        Self(directories.into_iter().map(pattern).collect())
    }

    /// The filter for a directory that is on the way to another path.
    pub(super) fn to_pass(&self, directory: &str) -> Filter {
        let depth = names(directory).count();
        if self.depths_along(directory).any(|own| own <= depth) {
            Filter::Blobs
        } else {
            Filter::Trees
        }
    }

    /// The filter for a directory that is being listed. The caller will usually descend into it, so
    /// its subtrees are fetched too, unless it lies above a searched directory and is listed only
    /// to match a wildcard.
    pub(super) fn to_list(&self, directory: &str) -> Filter {
        match self.depths_along(directory).next() {
            Some(_) => self.to_pass(directory),
            None => Filter::Blobs,
        }
    }

    /// The depth of each searched directory that is above, at or below this one.
    fn depths_along(&self, directory: &str) -> impl Iterator<Item = usize> {
        let fits =
            |(own, name): (&Option<String>, &str)| own.as_ref().is_none_or(|own| own == name);
        let along = move |pattern: &&Vec<_>| pattern.iter().zip(names(directory)).all(fits);
        self.0.iter().filter(along).map(Vec::len)
    }
}

fn names(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|name| !matches!(*name, "" | "."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_searched_or_listed_directory_brings_those_below_it() {
        let scope = Scope::new(["./apps/*/prod/", "/base"]);
        for (directory, when_passed, when_listed) in [
            ("", false, false),
            ("apps", false, false),
            ("apps/web", false, false),
            ("apps/web/prod", true, true),
            ("base/deep/down", true, true),
            ("charts", false, true),
        ] {
            let filters = [scope.to_pass(directory), scope.to_list(directory)];
            let is_whole = filters.map(|filter| filter == Filter::Blobs);
            assert_eq!(is_whole, [when_passed, when_listed], "{directory}");
        }
    }
}
