//! Version ranges in Helm's dialect, which differs from Cargo's: `1.2.3` is exact, `||` gives
//! alternatives, and `1.2 - 1.4` and `!=` exist.

use std::cmp::Ordering;

use semver::{BuildMetadata, Prerelease, Version};

/// Longer operators come first.
const OPERATORS: [(&str, Operator); 11] = [
    (">=", Operator::AtLeast),
    ("=>", Operator::AtLeast),
    ("<=", Operator::AtMost),
    ("=<", Operator::AtMost),
    ("!=", Operator::Not),
    ("~>", Operator::Tilde),
    (">", Operator::Above),
    ("<", Operator::Below),
    ("~", Operator::Tilde),
    ("^", Operator::Caret),
    ("=", Operator::Equal),
];
const MAX_RANGE_LEN: usize = 512;

/// The versions of a chart that are acceptable, such as `1.2.3`, `^1.2` or `>=1.0 <2.0 || 3.x`.
#[derive(Clone, Debug)]
pub struct VersionRange {
    text: String,
    alternatives: Vec<Vec<Bound>>,
}

#[derive(Clone, Debug)]
struct Bound {
    operator: Operator,
    version: Version,
    /// How many numbers are written before the end or a wildcard.
    precision: usize,
}

#[derive(Clone, Copy, Debug)]
enum Operator {
    Equal,
    Not,
    Above,
    Below,
    AtLeast,
    AtMost,
    Tilde,
    Caret,
}

impl VersionRange {
    /// Reads a range. An empty one takes anything but a pre-release.
    pub fn parse(text: &str) -> Option<Self> {
        if text.len() > MAX_RANGE_LEN {
            return None;
        }
        let range = if text.is_empty() { "*" } else { text };
        let alternatives = range.split("||").map(bounds).collect::<Option<_>>()?;
        Some(Self {
            text: text.to_owned(),
            alternatives,
        })
    }

    /// Whether it is a bare version. Helm takes that as a registry's tag without listing the
    /// others.
    pub fn is_version(&self) -> bool {
        parse(&self.text).is_some()
    }

    /// The candidate that is exactly the text of the range, or else the newest in the range.
    pub fn best<'a>(&self, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
        let mut best: Option<(Version, &str)> = None;
        for text in candidates {
            if !text.is_empty() && text == self.text {
                return Some(text);
            }
            if let Some(version) = parse(text).filter(|version| self.contains(version))
                && best.as_ref().is_none_or(|(newest, _)| version > *newest)
            {
                best = Some((version, text));
            }
        }
        best.map(|(_, text)| text)
    }

    fn contains(&self, version: &Version) -> bool {
        self.alternatives.iter().any(|bounds| {
            let takes_prereleases = bounds.iter().any(|bound| !bound.version.pre.is_empty());
            (version.pre.is_empty() || takes_prereleases)
                && bounds.iter().all(|bound| bound.admits(version))
        })
    }
}

impl Bound {
    fn admits(&self, version: &Version) -> bool {
        let numbers = |version: &Version| [version.major, version.minor, version.patch];
        let leading =
            |count: usize| numbers(version)[..count].cmp(&numbers(&self.version)[..count]);
        let exact = version.cmp(&self.version);
        // `>1.2` is above every 1.2.x.
        let as_written = if self.precision == 3 {
            exact
        } else {
            leading(self.precision)
        };
        let same_up_to = |count| exact.is_ge() && leading(count) == Ordering::Equal;
        match self.operator {
            Operator::Equal => exact.is_ge() && as_written.is_eq(),
            Operator::Not => as_written.is_ne(),
            Operator::Above => as_written.is_gt(),
            Operator::AtMost => as_written.is_le(),
            Operator::Below => exact.is_lt(),
            Operator::AtLeast => exact.is_ge(),
            Operator::Tilde if self.precision == 3 && numbers(&self.version) == [0; 3] => {
                exact.is_ge()
            }
            Operator::Tilde => same_up_to(self.precision.min(2)),
            Operator::Caret => {
                let zeros = numbers(&self.version)
                    .iter()
                    .take_while(|number| **number == 0)
                    .count();
                same_up_to(self.precision.min(zeros + 1))
            }
        }
    }
}

/// Parses bounds that must all hold, separated by spaces or commas.
fn bounds(text: &str) -> Option<Vec<Bound>> {
    let mut words = text.split([' ', '\t', ',']).filter(|word| !word.is_empty());
    let mut bounds: Vec<Bound> = Vec::new();
    while let Some(word) = words.next() {
        let (operator, rest) = if word == "-" {
            bounds.last_mut()?.operator = Operator::AtLeast;
            (Operator::AtMost, "")
        } else {
            let written = OPERATORS
                .iter()
                .find_map(|(sign, operator)| Some((*operator, word.strip_prefix(sign)?)));
            written.unwrap_or((Operator::Equal, word))
        };
        let (version, precision) = partial(if rest.is_empty() { words.next()? } else { rest })?;
        bounds.push(Bound {
            operator,
            version,
            precision,
        });
    }
    (!bounds.is_empty()).then_some(bounds)
}

/// A version as Helm accepts it: `v` may lead, and numbers may be missing. Build metadata is
/// dropped.
pub(super) fn parse(text: &str) -> Option<Version> {
    let has_wildcard = text.split(['-', '+']).next()?.contains(['x', 'X', '*']);
    partial(text)
        .filter(|_| !has_wildcard)
        .map(|(version, _)| version)
}

/// A version that may end in wildcards, and the count of numbers before them.
fn partial(text: &str) -> Option<(Version, usize)> {
    let text = text.strip_prefix('v').unwrap_or(text);
    let (text, build) = text.split_once('+').unwrap_or((text, ""));
    let (core, pre) = text.split_once('-').unwrap_or((text, ""));
    BuildMetadata::new(build).ok()?;
    let mut numbers = [0; 3];
    let mut precision = 0;
    for (index, part) in core.split('.').enumerate() {
        let number = numbers.get_mut(index)?;
        if !matches!(part, "x" | "X" | "*") && precision == index {
            *number = part.parse().ok()?;
            precision += 1;
        }
    }
    let [major, minor, patch] = numbers;
    Some((
        Version {
            pre: Prerelease::new(pre).ok()?,
            ..Version::new(major, minor, patch)
        },
        precision,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    const VERSIONS: [&str; 12] = [
        "0.0.3",
        "0.0.4",
        "0.2.0",
        "0.2.5",
        "1.2.0",
        "1.2.9",
        "1.10.0",
        "v1.4.1",
        "2.0.0-rc.1",
        "2.0.0+b7",
        "3.0.0-beta.2",
        "nightly",
    ];

    #[test]
    fn the_newest_version_in_a_range_is_chosen() {
        for (range, expected) in [
            ("", "2.0.0+b7"),
            ("*", "2.0.0+b7"),
            ("1.2.0", "1.2.0"),
            ("1.4.1", "v1.4.1"),
            ("2.0.0", "2.0.0+b7"),
            ("1.2", "1.2.9"),
            ("1.x", "1.10.0"),
            ("~1.2.3", "1.2.9"),
            ("~1", "1.10.0"),
            ("^1.2", "1.10.0"),
            ("^0.2.1", "0.2.5"),
            ("^0.0.3", "0.0.3"),
            ("^0", "0.2.5"),
            ("<2", "1.10.0"),
            ("<=1.2", "1.2.9"),
            (">= 1.0, < 1.5", "v1.4.1"),
            (">1.2 <1.10", "v1.4.1"),
            ("1.0 - 1.4", "v1.4.1"),
            ("1.x !=1.10.0", "v1.4.1"),
            ("0.x || 1.2.x", "1.2.9"),
            (">=0.0.0-0", "3.0.0-beta.2"),
            ("2.0.0-rc.1", "2.0.0-rc.1"),
        ] {
            assert_eq!(
                VersionRange::parse(range).unwrap().best(VERSIONS),
                Some(expected),
                "{range}"
            );
        }
    }

    #[test]
    fn a_range_can_be_empty() {
        for range in ["1.2.1", ">2", "3.x"] {
            assert_eq!(
                VersionRange::parse(range).unwrap().best(VERSIONS),
                None,
                "{range}"
            );
        }
    }

    #[test]
    fn other_text_is_not_a_range() {
        for range in ["latest", ">=", "1.2.3.4", "1 ||", "- 1", " ", "1..2"] {
            assert!(VersionRange::parse(range).is_none(), "{range}");
        }
    }
}
