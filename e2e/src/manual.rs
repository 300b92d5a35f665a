//! Runs the manual's examples as they are written.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use anyhow::{Context, Result, ensure};

use crate::{Api, Operator, patience, process, programs, workspace_root};

/// Each `sh` block of a page under `docs`, with the heading that it stands below.
pub fn examples(page: &str) -> Result<Vec<(String, String)>> {
    let text = fs::read_to_string(workspace_root().join("docs").join(page))?;
    let (mut lines, mut heading, mut found) = (text.lines(), "", Vec::new());
    while let Some(line) = lines.next() {
        if let Some(language) = line.strip_prefix("```") {
            let block: Vec<_> = lines.by_ref().take_while(|line| *line != "```").collect();
            found.extend((language == "sh").then(|| (heading.to_owned(), block.join("\n"))));
        } else if line.starts_with('#') {
            heading = line.trim_start_matches(['#', ' ']);
        }
    }
    Ok(found)
}

/// Runs the first `sh` block below a heading, given as `page.md#Heading`, with [`shell`].
pub async fn output(
    example: &str,
    api: &Api,
    folder: &Path,
    variables: &[(&str, &str)],
) -> Result<Output> {
    let (page, heading) = example.split_once('#').context("no heading")?;
    let found = examples(page)?.into_iter().find(|(own, _)| own == heading);
    let (_, script) = found.with_context(|| format!("{example} has no example"))?;
    shell(&script, api, folder, variables).await
}

/// Runs a script in `folder`, with the operators' binaries, and with `kubectl` and `helm` for the
/// namespace of `api`.
pub async fn shell(
    script: &str,
    api: &Api,
    folder: &Path,
    variables: &[(&str, &str)],
) -> Result<Output> {
    let programs = [
        programs::KUBECTL.path().await?,
        programs::HELM.path().await?,
        Operator::FleetGitops.binary()?,
    ];
    let folders = programs.iter().filter_map(|program| program.parent());
    let kubeconfig = folder.join(".kubeconfig");
    fs::write(&kubeconfig, api.kubeconfig().to_file_content())?;
    let mut shell = Command::new("bash");
    shell
        .args(["-euo", "pipefail", "-c", script])
        .current_dir(folder)
        .env_clear()
        .env(
            "PATH",
            std::env::join_paths(folders.chain(["/usr/bin", "/bin"].map(Path::new)))?,
        )
        .env("HOME", folder)
        .env("KUBECONFIG", kubeconfig)
        .envs(variables.iter().copied());
    process::output(shell, &[], patience()).await
}

/// [`output`], which must succeed. Returns what it printed.
pub async fn run(
    example: &str,
    api: &Api,
    folder: &Path,
    variables: &[(&str, &str)],
) -> Result<String> {
    let output = output(example, api, folder, variables).await?;
    ensure!(
        output.status.success(),
        "{example}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}
