//! A report as text.

use super::Report;
use super::compare::{Action, Entry};

/// Empty for a GitRepo that would stay as it is.
pub(super) fn text(report: &Report) -> String {
    if report.bundles.is_empty() && report.stall.is_none() {
        return String::new();
    }
    let at = report.commit.as_ref().map(|commit| format!(" at {commit}"));
    let mut lines = vec![format!(
        "GitRepo {}/{}{}",
        report.namespace,
        report.name,
        at.unwrap_or_default()
    )];
    lines.extend(
        report
            .stall
            .iter()
            .map(|cause| format!("  would stall: {cause}")),
    );
    lines.extend(
        report
            .warnings
            .iter()
            .map(|warning| format!("  warning: {warning}")),
    );
    for bundle in &report.bundles {
        let fate = match bundle.action {
            Action::Create => "created",
            Action::Change => "changed",
            Action::Prune => "pruned",
        };
        lines.push(format!(
            "  Bundle {} would be {fate}; it is on {} cluster(s) now",
            bundle.name, bundle.clusters
        ));
        for (what, entries) in [
            ("setting", &bundle.settings),
            ("value", &bundle.values),
            ("file", &bundle.files),
        ] {
            for Entry { name, action, diff } in entries {
                let sign = match action {
                    Action::Create => '+',
                    Action::Change => '~',
                    Action::Prune => '-',
                };
                lines.push(match diff {
                    Some(diff) if diff.starts_with("---") => diff.trim_end_matches('\n').to_owned(),
                    Some(note) => format!("    {sign} {what} {name}: {note}"),
                    None => format!("    {sign} {what} {name}"),
                });
            }
        }
    }
    plain(&lines.join("\n")) + "\n"
}

/// A pull request's files must not be able to move the cursor and hide a change.
pub(super) fn plain(text: &str) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        match character {
            '\n' | '\t' => shown.push(character),
            _ if character.is_control() => shown.extend(character.escape_default()),
            _ => shown.push(character),
        }
    }
    shown
}
