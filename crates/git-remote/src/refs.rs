//! Branches, tags and the commits they point at.

use std::collections::BTreeMap;
use std::fmt;

use crate::Error;
use crate::error::quote;

const MAX_BRANCH_BYTES: usize = 255;
const MAX_TAG_BYTES: usize = 1024;
const FORBIDDEN_IN_NAMES: [&str; 11] = ["..", "//", "?", "*", "[", "@{", "\\", " ", "~", "^", ":"];

/// A branch or a tag. It displays as its full name, such as `refs/heads/main`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ref {
    kind: Kind,
    name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Kind {
    Branch,
    Tag,
    Head,
}

impl Ref {
    /// The remote's default branch.
    pub fn head() -> Self {
        Self {
            kind: Kind::Head,
            name: "HEAD".into(),
        }
    }

    /// The branch `refs/heads/<name>`, if Git allows that name.
    pub fn branch(name: &str) -> Result<Self, Error> {
        check_name(name, MAX_BRANCH_BYTES).map_err(Error::InvalidBranch)?;
        Ok(Self {
            kind: Kind::Branch,
            name: name.to_owned(),
        })
    }

    /// The tag `refs/tags/<name>`. A name that no tag can have is reported as not found.
    pub fn tag(name: &str) -> Result<Self, Error> {
        check_name(name, MAX_TAG_BYTES).map_err(|_| Error::RevisionNotFound(quote(name)))?;
        Ok(Self {
            kind: Kind::Tag,
            name: name.to_owned(),
        })
    }
}

impl fmt::Display for Ref {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Kind::Branch => write!(f, "refs/heads/{}", self.name),
            Kind::Head => f.write_str(&self.name),
            Kind::Tag => write!(f, "refs/tags/{}", self.name),
        }
    }
}

#[expect(
    clippy::case_sensitive_file_extension_comparisons,
    reason = "Git's rule is case-sensitive"
)]
fn check_name(name: &str, max_bytes: usize) -> Result<(), String> {
    if name.is_empty() {
        Err("cannot be empty".into())
    } else if name.len() > max_bytes {
        Err("too long".into())
    } else if name.ends_with(".lock") {
        Err(r#"cannot end with ".lock""#.into())
    } else if name.starts_with('.') {
        Err(r#"cannot start with ".""#.into())
    } else if name == "@" {
        Err(r#""@""#.into())
    } else if let Some(part) = FORBIDDEN_IN_NAMES.iter().find(|part| name.contains(**part)) {
        Err(format!("cannot contain {part:?}"))
    } else if name.contains(char::is_control) {
        Err("cannot contain control characters".into())
    } else {
        Ok(())
    }
}

/// A commit's full SHA-1 or SHA-256 hash, in lowercase hex.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CommitId(String);

impl CommitId {
    /// Accepts exactly 40 or 64 hex digits, in either case.
    pub fn parse(text: &str) -> Option<Self> {
        let is_hash = matches!(text.len(), 40 | 64) && text.bytes().all(|b| b.is_ascii_hexdigit());
        is_hash.then(|| Self(text.to_ascii_lowercase()))
    }

    /// The hash as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for CommitId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Those of the wanted refs that the remote has.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Refs {
    pub(crate) commits: BTreeMap<Ref, CommitId>,
    /// The hashes of annotated tags themselves.
    pub(crate) tags: BTreeMap<Ref, CommitId>,
}

impl Refs {
    /// The commit that `wanted` points at, through any annotated tags.
    pub fn commit(&self, wanted: &Ref) -> Result<&CommitId, Error> {
        self.commits.get(wanted).ok_or_else(|| match wanted.kind {
            Kind::Branch | Kind::Head => Error::BranchNotFound(wanted.name.clone()),
            Kind::Tag => Error::RevisionNotFound(wanted.name.clone()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_branch_names_are_accepted() {
        for name in ["main", "release/v1.2", "a@b", "größe", &"x".repeat(255)] {
            assert_eq!(
                Ref::branch(name).unwrap().to_string(),
                format!("refs/heads/{name}")
            );
        }
    }

    #[test]
    fn a_bad_branch_name_is_refused_with_the_rule_it_breaks() {
        let too_long = "x".repeat(256);
        for (name, rule) in [
            ("", "cannot be empty"),
            (too_long.as_str(), "too long"),
            ("@", r#""@""#),
            (".hidden", r#"cannot start with ".""#),
            ("main.lock", r#"cannot end with ".lock""#),
            ("a..b", r#"cannot contain "..""#),
            ("a\\b", r#"cannot contain "\\""#),
            ("a\nb", "cannot contain control characters"),
            ("a\x7f", "cannot contain control characters"),
        ] {
            let error = Ref::branch(name).unwrap_err();
            assert_eq!(error.to_string(), format!("invalid branch name: {rule}"));
        }
        for name in ["a//b", "a?", "a*", "a[", "a@{1}", "a b", "a~1", "a^", "a:b"] {
            assert_eq!(
                Ref::branch(name).unwrap_err().reason(),
                "InvalidBranch",
                "{name}"
            );
        }
    }

    #[test]
    fn an_impossible_tag_is_not_found() {
        let error = Ref::tag("HEAD~1").unwrap_err();
        assert_eq!(error.to_string(), "commit not found for revision: HEAD~1");
    }

    #[test]
    fn only_full_hashes_are_commit_ids() {
        assert_eq!(
            CommitId::parse(&"Ab".repeat(20)).unwrap().as_str(),
            "ab".repeat(20)
        );
        assert!(CommitId::parse(&"0".repeat(64)).is_some());
        for text in ["abc1234".to_owned(), "a".repeat(41), "g".repeat(40)] {
            assert_eq!(CommitId::parse(&text), None);
        }
    }
}
