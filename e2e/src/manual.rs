//! Runs the manual's examples as they are written.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use anyhow::{Context, Result, ensure};

use crate::{Api, Operator, patience, process, programs, workspace_root};

/// Runs the first `sh` block below a heading, given as `page.md#Heading`, in `folder`. It has
/// `kubectl` for the namespace of `api`, and the operators' binaries.
pub async fn output(
    example: &str,
    api: &Api,
    folder: &Path,
    variables: &[(&str, &str)],
) -> Result<Output> {
    let (page, heading) = example.split_once('#').context("no heading")?;
    let text = fs::read_to_string(workspace_root().join("docs").join(page))?;
    let block = text
        .split_once(&format!("# {heading}\n"))
        .and_then(|(_, rest)| rest.split_once("```sh\n")?.1.split_once("```"));
    let (script, _) = block.with_context(|| format!("{example} has no example"))?;

    let programs = [
        programs::KUBECTL.path().await?,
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
