//! Figures as a table and as JSON.

use std::fs;
use std::path::Path;

use anyhow::Result;
use serde_json::json;

use crate::figure::{Comparison, Figure, Samples, Target};
use crate::peers::Peers;

/// Markdown, as `docs/performance.md` has it: medians, with the least and the most in brackets.
pub fn table(figures: &[Figure]) -> String {
    let mut rows = vec![
        "| Figure | Ours | Baseline | Ratio | Target |".to_owned(),
        "|---|---|---|---|---|".to_owned(),
    ];
    for figure in figures {
        let head = format!(
            "{} | {}",
            figure.name,
            spread(&figure.measured, &figure.unit)
        );
        let mut comparisons = figure.comparisons.iter().map(|each| cells(figure, each));
        let first = comparisons.next().unwrap_or_else(|| "| |".into());
        rows.push(format!("| {head} | {first} |"));
        rows.extend(comparisons.map(|cells| format!("| | | {cells} |")));
    }
    rows.join("\n")
}

fn cells(figure: &Figure, comparison: &Comparison) -> String {
    let target = match comparison.target {
        Some(Target::AtMost(bound)) => format!("≤ {}", (bound * 1000.0).round() / 1000.0),
        Some(Target::AtLeast(bound)) => format!("≥ {bound}"),
        Some(Target::ExceedsByAtMost(0.0)) => "no more".to_owned(),
        Some(Target::ExceedsByAtMost(bound)) => format!("≤ {bound} {} more", figure.unit),
        None => String::new(),
    };
    let verdict = match figure.meets(comparison) {
        Some(true) => ": met",
        Some(false) => ": **missed**",
        None => "",
    };
    let baseline = spread(&comparison.baseline, &figure.unit);
    let Comparison { name, ratio, .. } = comparison;
    format!(
        "{baseline}, {name} | {} | {target}{verdict}",
        ratio.map(number).unwrap_or_default()
    )
}

fn spread(samples: &Samples, unit: &str) -> String {
    let [median, least, most] = [samples.median, samples.least, samples.most].map(number);
    let text = format!("{median} {unit}");
    if least == most {
        return text.trim_end().to_owned();
    }
    format!("{} ({least}–{most})", text.trim_end())
}

/// About three significant digits.
pub fn number(value: f64) -> String {
    let decimals = match value.abs() {
        size if size >= 100.0 || size.fract() == 0.0 => 0,
        10.0.. => 1,
        0.1.. => 2,
        _ => 3,
    };
    format!("{value:.decimals$}")
}

/// Writes `<scenario>.json`, with every sample and what it was measured on.
pub fn save(folder: &Path, scenario: &str, figures: &[Figure], peers: &Peers) -> Result<()> {
    let processors = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = processors
        .lines()
        .find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let document = json!({
        "scenario": scenario,
        "processor": model.map(|(_, name)| name),
        "cores": std::thread::available_parallelism()?,
        "peers": peers,
        "figures": figures,
    });
    fs::create_dir_all(folder)?;
    Ok(fs::write(
        folder.join(format!("{scenario}.json")),
        format!("{document:#}\n"),
    )?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_baseline_has_a_row_and_a_figure_without_one_is_still_shown() {
        let figures = [
            Figure::new("Time", "s", vec![12.34, 10.0, 20.0])
                .against_peer(vec![20.0], 0.5)
                .against_floor(vec![6.17]),
            Figure::new("Writes", "", vec![0.0]).against_peer(Vec::new(), 0.5),
        ];
        assert_eq!(
            table(&figures).lines().skip(2).collect::<Vec<_>>(),
            [
                "| Time | 12.3 s (10–20) | 20 s, upstream | 0.62 | ≤ 0.5: **missed** |",
                "| | | 6.17 s, the floor | 2 |  |",
                "| Writes | 0 | | | |",
            ]
        );
    }
}
