//! `cargo xtask gen-crds`.

mod compatibility;
mod help;
mod reference;
mod schema;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Args;
use e2e::{Object, Operator, cargo, manifests, process, workspace_root};
use serde_json::Value;

use crate::Selection;

const GENERATED: &str = "Generated from the Rust types by `cargo xtask gen-crds`. Do not edit.";
/// Controllers write the other kinds.
const WRITTEN_BY_USERS: [&str; 5] = [
    "GitReceiver",
    "GitRepo",
    "GitRepoRestriction",
    "Ironic",
    "Policy",
];

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    selection: Selection,
    /// Change nothing, and fail if a file is missing, stale or different
    #[arg(long)]
    check: bool,
    /// Change nothing, and fail on what would refuse or drop an object stored under the CRDs of this commit or folder
    #[arg(long, value_name = "REV_OR_DIR")]
    against: Option<String>,
}

impl Options {
    /// Every file, and compatibility with the last release.
    pub fn check_all() -> Self {
        // A copy, because a shallow clone lacks that commit.
        let released = workspace_root().join("e2e/released-crds");
        Self {
            selection: Selection::default(),
            check: true,
            against: Some(released.display().to_string()),
        }
    }
}

/// What each file should hold, or `None` if it should go.
#[derive(Default)]
struct Files(BTreeMap<PathBuf, Option<String>>);

impl Files {
    /// Marks all below `dir` as stale, unless it is set.
    fn own(&mut self, dir: &Path) -> Result<()> {
        if !dir.exists() {
            return Ok(());
        }
        for entry in fs::read_dir(dir)? {
            let path = entry?.path();
            if path.is_dir() {
                self.own(&path)?;
            } else {
                self.0.entry(path).or_default();
            }
        }
        Ok(())
    }

    fn set(&mut self, file: &Path, content: String) -> Result<()> {
        let earlier = self.0.insert(file.to_owned(), Some(content));
        ensure!(
            earlier.flatten().is_none(),
            "{} is generated twice",
            file.display()
        );
        Ok(())
    }

    /// Adds the CRDs that an operator has printed, and what follows from them. Returns them.
    fn add_crds(&mut self, root: &Path, operator: Operator, printed: &str) -> Result<Vec<Value>> {
        let (dir, mut crds) = (root.join(format!("deploy/{operator}/crds")), Vec::new());
        self.own(&dir)?;
        // Splitting the text, not the parsed documents, keeps the operator's order of fields.
        for document in format!("\n{printed}").split("\n---\n") {
            let Some(crd) = manifests::parse(document)?.pop() else {
                continue;
            };
            ensure!(!crd.name().is_empty(), "a printed document has no name");
            let content = format!("# {GENERATED}\n{}\n", document.trim_matches('\n'));
            self.set(&dir.join(format!("{}.yaml", crd.name())), content)?;

            let kind = crd.text("/spec/names/kind");
            if WRITTEN_BY_USERS.contains(&kind) {
                let (kind, group) = (kind.to_lowercase(), crd.text("/spec/group"));
                self.set(
                    &root.join(format!("docs/api/{kind}.md")),
                    reference::page(&crd),
                )?;
                for version in crd.items("/spec/versions") {
                    let file = format!(
                        "deploy/schemas/{group}/{kind}_{}.json",
                        version.text("/name")
                    );
                    self.set(
                        &root.join(file),
                        format!("{:#}\n", schema::strict(&crd, version)),
                    )?;
                }
            }
            crds.push(crd);
        }
        Ok(crds)
    }

    /// Those that must change.
    fn drift(mut self) -> BTreeMap<PathBuf, Option<String>> {
        self.0
            .retain(|file, content| content.is_none() || fs::read_to_string(file).ok() != *content);
        self.0
    }
}

pub async fn run(options: Options) -> Result<()> {
    cargo::build_operators(options.selection.operators()).await?;
    let (root, mut files, mut crds) = (workspace_root(), Files::default(), Vec::new());
    if options.selection.is_everything() {
        files.own(&root.join("deploy/schemas"))?;
        files.own(&root.join("docs/api"))?;
        files.own(&root.join("docs/cli"))?;
    }
    for &operator in options.selection.operators() {
        let printed = print(operator, &["crds"]).await?;
        crds.extend(
            files
                .add_crds(root, operator, &printed)
                .with_context(|| format!("the CRDs of {operator}"))?,
        );
        files.set(
            &root.join(format!("docs/cli/{operator}.md")),
            help::page(operator).await?,
        )?;
        if operator == Operator::FleetGitops {
            files.set(
                &root.join("deploy/schemas/fleet.json"),
                print(operator, &["schema"]).await? + "\n",
            )?;
        }
    }
    if let Some(earlier) = &options.against {
        compatibility::check(earlier, &crds, &options.selection).await?;
    }
    let drift = files.drift();
    if options.check {
        let names: Vec<_> = drift
            .keys()
            .map(|file| file.display().to_string())
            .collect();
        ensure!(
            names.is_empty(),
            "these files do not match the Rust types; run `cargo xtask gen-crds`:\n{}",
            names.join("\n")
        );
    } else if options.against.is_none() {
        write(drift)?;
    } else {
        return Ok(());
    }
    eprintln!("==> The CRDs, schemas and reference match the Rust types");
    Ok(())
}

async fn print(operator: Operator, args: &[&str]) -> Result<String> {
    let mut command = Command::new(operator.binary()?);
    command.args(args).env_clear();
    process::run(command).await
}

fn write(drift: BTreeMap<PathBuf, Option<String>>) -> Result<()> {
    for (file, content) in drift {
        if let Some(content) = content {
            fs::create_dir_all(file.parent().context("a file has no folder")?)?;
            fs::write(&file, content)?;
            eprintln!("wrote {}", file.display());
        } else {
            fs::remove_file(&file)?;
            eprintln!("removed {}", file.display());
        }
    }
    Ok(())
}

/// The entries of the object at `key`, or none.
fn entries<'a>(
    schema: &'a Value,
    key: &str,
) -> impl Iterator<Item = (&'a String, &'a Value)> + use<'a> {
    schema[key].as_object().into_iter().flatten()
}

/// A value as a person would write it.
fn plain(value: &Value) -> String {
    value
        .as_str()
        .filter(|text| !text.is_empty())
        .map_or_else(|| value.to_string(), str::to_owned)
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
        let root = Scratch::new().unwrap();
        let dir = root.path().join("deploy/ironic/crds");
        fs::create_dir_all(&dir).unwrap();
        let generated = |name| format!("# {GENERATED}\n{}", crd(name));
        for (name, content) in [
            ("same", generated("same")),
            ("changed", crd("edited")),
            ("stale", crd("stale")),
        ] {
            fs::write(dir.join(format!("{name}.yaml")), content).unwrap();
        }
        let printed = ["same", "changed", "new"].map(crd).join("---\n");
        let mut files = Files::default();
        files
            .add_crds(root.path(), Operator::Ironic, &printed)
            .unwrap();
        let expected = BTreeMap::from([
            (dir.join("changed.yaml"), Some(generated("changed"))),
            (dir.join("new.yaml"), Some(generated("new"))),
            (dir.join("stale.yaml"), None),
        ]);
        assert_eq!(files.drift(), expected);
    }

    #[test]
    fn an_operator_without_crds_needs_no_folder() {
        let (root, mut files) = (Scratch::new().unwrap(), Files::default());
        files
            .add_crds(root.path(), Operator::Entitlement, "")
            .unwrap();
        assert!(files.drift().is_empty());
    }
}
