//! A result, and how results are printed.

use std::fmt;

/// A measurement beside its baseline, in the same unit.
pub struct Figure {
    pub name: String,
    pub unit: &'static str,
    pub measured: f64,
    pub baseline_name: &'static str,
    pub baseline: f64,
    pub target: Target,
}

/// A bound on the ratio of a measurement to its baseline.
#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
}

impl Figure {
    pub fn is_met(&self) -> bool {
        match self.target {
            Target::AtMost(bound) => self.ratio() <= bound,
            Target::AtLeast(bound) => self.ratio() >= bound,
        }
    }

    fn ratio(&self) -> f64 {
        self.measured / self.baseline
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtMost(bound) => write!(formatter, "at most {}", (bound * 100.0).round() / 100.0),
            Self::AtLeast(bound) => write!(formatter, "at least {bound}"),
        }
    }
}

/// A Markdown table, as `docs/performance.md` has it.
pub fn table(figures: &[Figure]) -> String {
    let head =
        "| Figure | Measured | Baseline | Ratio | Target |\n|---|---|---|---|---|".to_owned();
    let rows = figures.iter().map(|figure| {
        let Figure { name, unit, measured, baseline_name, baseline, target } = figure;
        let decimals = if *baseline < 100.0 { 2 } else { 0 };
        let verdict = if figure.is_met() { "met" } else { "MISSED" };
        format!(
            "| {name} | {measured:.decimals$} {unit} | {baseline:.decimals$} {unit}, {baseline_name} \
             | {:.2} | {target}: {verdict} |",
            figure.ratio(),
        )
    });
    [head]
        .into_iter()
        .chain(rows)
        .collect::<Vec<_>>()
        .join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_bounds_the_ratio_from_one_side_and_no_result_misses_it() {
        let is_met = |measured, target| {
            let figure = Figure {
                name: String::new(),
                unit: "",
                measured,
                baseline_name: "",
                baseline: 2.0,
                target,
            };
            figure.is_met()
        };
        assert!(is_met(3.0, Target::AtMost(1.5)) && !is_met(3.1, Target::AtMost(1.5)));
        assert!(is_met(1.0, Target::AtLeast(0.5)) && !is_met(0.9, Target::AtLeast(0.5)));
        assert!(!is_met(f64::NAN, Target::AtMost(1.5)) && !is_met(f64::NAN, Target::AtLeast(0.5)));
    }
}
