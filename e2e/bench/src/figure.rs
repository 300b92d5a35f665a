//! A result, its baselines, and whether it meets its targets.

use serde::{Deserialize, Serialize};

/// The name of a baseline that is one of upstream's programs.
pub const PEER: &str = "upstream";
pub const FLOOR: &str = "the floor";
/// Where even the floor misses a target, this distance from the floor meets it.
const FLOOR_MARGIN: f64 = 1.25;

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Met,
    /// The API server rules the target out, and the figure is close to what it allows.
    AtTheFloor,
    Missed,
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
    pub fn verdict(&self, comparison: &Comparison) -> Option<Verdict> {
        let (target, baseline) = (comparison.target?, comparison.baseline.median);
        let meets = |value: f64| match target {
            Target::AtMost(bound) => value / baseline <= bound,
            Target::AtLeast(bound) => value / baseline >= bound,
            Target::ExceedsByAtMost(bound) => value - baseline <= bound,
        };
        let is_at_floor = |floor: &Comparison| {
            floor.name == FLOOR
                && !meets(floor.baseline.median)
                && floor.ratio.is_some_and(|ratio| ratio <= FLOOR_MARGIN)
        };
        Some(if meets(self.measured.median) {
            Verdict::Met
        } else if self.comparisons.iter().any(is_at_floor) {
            Verdict::AtTheFloor
        } else {
            Verdict::Missed
        })
    }

    pub fn misses(&self) -> usize {
        let verdicts = self.comparisons.iter().map(|each| self.verdict(each));
        verdicts
            .filter(|each| *each == Some(Verdict::Missed))
            .count()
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

    #[test]
    fn the_floor_excuses_only_what_it_rules_out_and_only_nearby() {
        let verdict = |measured, floor| {
            let figure = Figure::new("", "", vec![measured])
                .against_peer(vec![100.0], 0.5)
                .against_floor(vec![floor]);
            figure.verdict(&figure.comparisons[0])
        };
        assert_eq!(verdict(75.0, 60.0), Some(Verdict::AtTheFloor));
        assert_eq!(verdict(76.0, 60.0), Some(Verdict::Missed));
        assert_eq!(verdict(55.0, 50.0), Some(Verdict::Missed));
    }
}
