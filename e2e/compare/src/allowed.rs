//! Judges differences by a list of those that are intended.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use e2e::{Operator, workspace_root};
use serde_json::Value;

use crate::diff::Difference;

/// An intended difference.
pub struct Allowed {
    /// The title under which the operator's page in `docs/` lists this difference.
    pub title: &'static str,
    /// Whether a difference, found for this input, is of this kind.
    pub covers: fn(input: &Value, &Difference) -> bool,
}

/// Collects the differences of one comparison.
pub struct Verdict {
    allowed: &'static [Allowed],
    counts: BTreeMap<&'static str, usize>,
    unexplained: Vec<String>,
}

impl Verdict {
    pub fn new(allowed: &'static [Allowed]) -> Self {
        Self {
            allowed,
            counts: allowed.iter().map(|entry| (entry.title, 0)).collect(),
            unexplained: Vec::new(),
        }
    }

    pub fn add(&mut self, case: &str, input: &Value, differences: Vec<Difference>) {
        for difference in differences {
            match self
                .allowed
                .iter()
                .find(|entry| (entry.covers)(input, &difference))
            {
                Some(entry) => *self.counts.entry(entry.title).or_default() += 1,
                None => self.unexplained.push(format!("{case}: {difference}")),
            }
        }
    }

    /// Prints the counts. Fails on a difference that is not allowed, and on an allowance never
    /// needed.
    pub fn conclude(self) -> Result<()> {
        for (title, count) in &self.counts {
            println!("{count:>6}  {title}");
        }
        let (count, list) = (self.unexplained.len(), self.unexplained.join("\n  "));
        ensure!(count == 0, "{count} differences are not allowed:\n  {list}");
        let unused = self.counts.iter().find(|(_, count)| **count == 0);
        ensure!(
            unused.is_none(),
            "an allowed difference was never found: {unused:?}"
        );
        Ok(())
    }
}

/// Fails unless the operator's page lists every entry.
pub fn check_documented(operator: Operator, allowed: &[Allowed]) -> Result<()> {
    let page = format!("docs/{operator}.md");
    let text = std::fs::read_to_string(workspace_root().join(&page))?;
    for Allowed { title, .. } in allowed {
        ensure!(text.contains(title), "{page} does not list {title:?}");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::diff::between;

    const COLOUR: &[Allowed] = &[Allowed {
        title: "Colour",
        covers: |_, difference| difference.path == "colour",
    }];

    fn judge(ours: &Value) -> Result<()> {
        let mut verdict = Verdict::new(COLOUR);
        verdict.add("case", &Value::Null, between(ours, &json!({})));
        verdict.conclude()
    }

    #[test]
    fn exactly_the_allowed_differences_must_be_found() {
        judge(&json!({"colour": "red"})).unwrap();
        let surplus = judge(&json!({"colour": "red", "size": 1})).unwrap_err();
        assert!(surplus.to_string().contains("case: size"), "{surplus}");
        let unused = judge(&json!({})).unwrap_err();
        assert!(unused.to_string().contains("Colour"), "{unused}");
    }
}
