//! `cargo xtask gen-crds`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Args;
use e2e::{Object, cargo, manifests, process};

use crate::Selection;

const HEADER: &str = "# Generated from the Rust types by `cargo xtask gen-crds`. Do not edit.\n";

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    selection: Selection,
    /// Change nothing, and fail if a file is missing, stale or different
    #[arg(long)]
    check: bool,
}

impl Options {
    pub fn check_all() -> Self {
        Self {
            selection: Selection::default(),
            check: true,
        }
    }
}

pub async fn run(options: Options) -> Result<()> {
    cargo::build_operators(options.selection.operators()).await?;
    let mut drifted = Vec::new();
    for operator in options.selection.operators() {
        let mut command = Command::new(operator.binary()?);
        command.arg("crds").env_clear();
        let printed = process::run(command).await?;
        let dir = operator.deploy_dir().join("crds");
        for (file, content) in
            drift(&dir, &printed).with_context(|| format!("the CRDs of {operator}"))?
        {
            if options.check {
                drifted.push(file.display().to_string());
            } else if let Some(content) = content {
                fs::create_dir_all(&dir)?;
                fs::write(&file, content)?;
                eprintln!("wrote {}", file.display());
            } else {
                fs::remove_file(&file)?;
                eprintln!("removed {}", file.display());
            }
        }
    }
    ensure!(
        drifted.is_empty(),
        "these files do not match the Rust types; run `cargo xtask gen-crds`:\n{}",
        drifted.join("\n")
    );
    eprintln!("==> The CRDs match the Rust types");
    Ok(())
}

/// The files of `dir` that must change to match `printed`: their new content, or `None` to go.
fn drift(dir: &Path, printed: &str) -> Result<BTreeMap<PathBuf, Option<String>>> {
    let mut wanted = BTreeMap::new();
    if dir.exists() {
        wanted.extend(
            manifests::yaml_files(dir)?
                .into_iter()
                .map(|file| (file, None)),
        );
    }
    // Splitting the text, not the parsed documents, keeps the operator's order of fields.
    for document in format!("\n{printed}").split("\n---\n") {
        let Some(crd) = manifests::parse(document)?.pop() else {
            continue;
        };
        ensure!(!crd.name().is_empty(), "a printed document has no name");
        let content = format!("{HEADER}{}\n", document.trim_matches('\n'));
        let earlier = wanted.insert(dir.join(format!("{}.yaml", crd.name())), Some(content));
        ensure!(
            earlier.flatten().is_none(),
            "{} is printed twice",
            crd.name()
        );
    }
    wanted.retain(|file, content| content.is_none() || fs::read_to_string(file).ok() != *content);
    Ok(wanted)
}

#[cfg(test)]
mod tests {
    use e2e::Scratch;

    use super::*;

    fn crd(name: &str) -> String {
        format!("metadata:\n  name: {name}\n")
    }

    #[test]
    fn missing_changed_and_stale_files_are_drift() {
        let dir = Scratch::new().unwrap();
        dir.write("same.yaml", format!("{HEADER}{}", crd("same")))
            .unwrap();
        let changed = dir.write("changed.yaml", "edited: true").unwrap();
        let stale = dir.write("stale.yaml", crd("stale")).unwrap();
        let printed = format!(
            "---\n{}---\n{}---\n{}",
            crd("same"),
            crd("changed"),
            crd("new")
        );
        let expected = BTreeMap::from([
            (changed, Some(format!("{HEADER}{}", crd("changed")))),
            (
                dir.path().join("new.yaml"),
                Some(format!("{HEADER}{}", crd("new"))),
            ),
            (stale, None),
        ]);
        assert_eq!(drift(dir.path(), &printed).unwrap(), expected);
    }

    #[test]
    fn an_operator_without_crds_needs_no_folder() {
        let dir = Scratch::new().unwrap();
        assert!(drift(&dir.path().join("crds"), "").unwrap().is_empty());
    }
}
