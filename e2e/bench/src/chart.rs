//! A bar for each figure that has a peer, as a share of the peer's.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::figure::{Figure, PEER};
use crate::report::number;

const ROW: usize = 24;
const LABEL_WIDTH: f64 = 440.0;
const BAR_WIDTH: f64 = 300.0;

#[derive(Deserialize)]
struct Saved {
    figures: Vec<Figure>,
}

/// Writes `chart.svg` from the latest JSON of every scenario in `folder`.
pub fn draw(folder: &Path) -> Result<()> {
    let mut files: Vec<_> = fs::read_dir(folder)?
        .flatten()
        .map(|entry| entry.path())
        .collect();
    files.retain(|file| {
        file.extension()
            .is_some_and(|extension| extension == "json")
    });
    files.sort();
    let mut figures = Vec::new();
    for file in files {
        let saved: Saved = serde_json::from_slice(&fs::read(&file)?)
            .with_context(|| format!("cannot read {}; delete it", file.display()))?;
        figures.extend(saved.figures);
    }
    Ok(fs::write(folder.join("chart.svg"), svg(&figures)?)?)
}

fn svg(figures: &[Figure]) -> Result<String> {
    let (mut rows, mut y) = (String::new(), ROW);
    for figure in figures {
        let peer = figure.comparisons.iter().find(|each| each.name == PEER);
        let Some((peer, ratio)) = peer.and_then(|peer| Some((peer, peer.ratio?))) else {
            continue;
        };
        y += ROW;
        let (top, unit) = (y - 13, &figure.unit);
        let name = figure.name.replace('&', "&amp;").replace('<', "&lt;");
        let width = BAR_WIDTH * ratio.min(1.0);
        let [ours, theirs] = [figure.measured.median, peer.baseline.median].map(number);
        writeln!(
            rows,
            r##"<text x="{}" y="{y}" text-anchor="end">{name}</text><rect x="{LABEL_WIDTH}" y="{top}" width="{BAR_WIDTH}" height="16" fill="#d8dee4"/><rect x="{LABEL_WIDTH}" y="{top}" width="{width:.1}" height="16" fill="#b7410e"/><text x="{}" y="{y}">{ours} against {theirs} {unit}</text>"##,
            LABEL_WIDTH - 10.0,
            LABEL_WIDTH + BAR_WIDTH + 10.0,
        )?;
    }
    Ok(format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="940" height="{}" font-family="sans-serif" font-size="13" fill="#1f2328">
<rect width="100%" height="100%" fill="#fff"/>
<text x="{LABEL_WIDTH}" y="{ROW}" font-weight="bold">Quintet as a share of upstream; shorter is better</text>
{rows}</svg>
"##,
        y + ROW,
    ))
}
