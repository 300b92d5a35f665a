//! Warnings about settings that have no effect, or not the effect that they seem to have.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::fmt;

use crate::Place;

/// The most warnings per build, including the last one, which says that there were more.
const MAX_WARNINGS: usize = 100;
/// The most characters of a name that a message quotes.
const MAX_QUOTED_CHARS: usize = 80;

/// Something that was built as Fleet builds it, but probably not as it was meant. It quotes no Helm
/// value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Warning {
    /// Where it is written.
    pub at: Place,
    /// What happens, and what to write.
    pub problem: String,
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.at, self.problem)
    }
}

/// One build's warnings. A file that several Bundles read is reported once.
#[derive(Default)]
pub(crate) struct Warnings {
    kept: RefCell<BTreeSet<Warning>>,
    is_cut_short: Cell<bool>,
}

impl Warnings {
    pub(crate) fn add(&self, at: Place, problem: impl fmt::Display) {
        let mut kept = self.kept.borrow_mut();
        let problem = problem.to_string();
        let warning = Warning { at, problem };
        if kept.len() < MAX_WARNINGS - 1 {
            kept.insert(warning);
        } else if !kept.contains(&warning) {
            self.is_cut_short.set(true);
        }
    }

    /// Whether a further warning would be dropped, and so is not worth composing.
    pub(crate) fn is_cut_short(&self) -> bool {
        self.is_cut_short.get()
    }

    /// Sorted by file and line.
    pub(crate) fn into_list(self) -> Vec<Warning> {
        let rest = self.is_cut_short.get().then(|| Warning {
            at: Place::file(""),
            problem: "there are more warnings than these".into(),
        });
        self.kept.into_inner().into_iter().chain(rest).collect()
    }
}

/// A name from the repository, in quotes, on one line and of bounded length.
pub(crate) fn quoted(name: &str) -> String {
    match name.char_indices().nth(MAX_QUOTED_CHARS) {
        Some((end, _)) => format!("{:?}...", &name[..end]),
        None => format!("{name:?}"),
    }
}
