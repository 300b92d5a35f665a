//! A result, its baselines, and whether it meets its targets.

use serde::{Deserialize, Serialize};

/// The name of a baseline that is one of upstream's programs.
pub const PEER: &str = "upstream";
pub const FLOOR: &str = "the floor";

#[derive(Deserialize, Serialize)]
pub struct Figure {
    pub name: String,
    pub unit: String,
    pub measured: Samples,
    pub comparisons: Vec<Comparison>,
}

/// A baseline, in its figure's unit.
#[derive(Deserialize, Serialize)]
pub struct Comparison {
    pub name: String,
    pub baseline: Samples,
    /// Of the medians. `None` if the baseline is zero.
    pub ratio: Option<f64>,
    pub target: Option<Target>,
}

#[derive(Deserialize, Serialize)]
pub struct Samples {
    pub median: f64,
    pub least: f64,
    pub most: f64,
    pub values: Vec<f64>,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Target {
    /// A bound on the ratio.
    AtMost(f64),
    AtLeast(f64),
    /// A bound on the difference.
    ExceedsByAtMost(f64),
}

impl Samples {
    /// Without values, each statistic is NaN, which meets no target.
    pub fn new(values: Vec<f64>) -> Self {
        let mut sorted = values.clone();
        sorted.sort_by(f64::total_cmp);
        let at = |index: usize| sorted.get(index).copied().unwrap_or(f64::NAN);
        let last = sorted.len().saturating_sub(1);
        Self {
            median: f64::midpoint(at(last / 2), at(last.div_ceil(2))),
            least: at(0),
            most: at(last),
            values,
        }
    }
}

impl Figure {
    pub fn new(name: impl Into<String>, unit: &str, measured: Vec<f64>) -> Self {
        Self {
            name: name.into(),
            unit: unit.to_owned(),
            measured: Samples::new(measured),
            comparisons: Vec::new(),
        }
    }

    /// Adds a baseline, unless it has no samples because its peer was not given.
    pub fn against(
        mut self,
        name: &str,
        baseline: Vec<f64>,
        target: impl Into<Option<Target>>,
    ) -> Self {
        if !baseline.is_empty() {
            let baseline = Samples::new(baseline);
            self.comparisons.push(Comparison {
                name: name.to_owned(),
                ratio: Some(self.measured.median / baseline.median)
                    .filter(|ratio| ratio.is_finite()),
                baseline,
                target: target.into(),
            });
        }
        self
    }

    /// At most this share of upstream's figure.
    pub fn against_peer(self, baseline: Vec<f64>, share: f64) -> Self {
        self.against(PEER, baseline, Target::AtMost(share))
    }

    /// Beside the same writes from a bare client.
    pub fn against_floor(self, baseline: Vec<f64>) -> Self {
        self.against(FLOOR, baseline, None)
    }

    pub fn within(self, limit: f64) -> Self {
        self.against("the limit", vec![limit], Target::AtMost(1.0))
    }

    /// `None` for a comparison without a target.
    pub fn meets(&self, comparison: &Comparison) -> Option<bool> {
        let (value, baseline) = (self.measured.median, comparison.baseline.median);
        Some(match comparison.target? {
            Target::AtMost(bound) => value / baseline <= bound,
            Target::AtLeast(bound) => value / baseline >= bound,
            Target::ExceedsByAtMost(bound) => value - baseline <= bound,
        })
    }

    pub fn misses(&self) -> usize {
        let is_missed = |each: &&Comparison| self.meets(each) == Some(false);
        self.comparisons.iter().filter(is_missed).count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_is_judged_by_medians_and_no_result_misses_it() {
        let misses = |measured: &[f64], target| {
            Figure::new("", "", measured.into())
                .against("", vec![2.0, 99.0, 0.0], target)
                .misses()
        };
        for (target, met, missed) in [
            (Target::AtMost(1.5), 3.0, 3.1),
            (Target::AtLeast(0.5), 1.0, 0.9),
            (Target::ExceedsByAtMost(3.0), 5.0, 5.1),
        ] {
            assert_eq!(misses(&[900.0, met, -900.0], target), 0);
            assert_eq!(misses(&[missed], target), 1);
            assert_eq!(misses(&[], target), 1);
        }
    }
}
