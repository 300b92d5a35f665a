//! Compares `fleet-gitops-operator bundle` with Fleet's `fleet apply -o -`.
//!
//! Each side builds a copy of its own, since Fleet writes dependencies into the checkout. Chart
//! URLs on loopback are pointed at a local server. A repository that names another host is skipped.

mod cases;
mod checkout;
mod intended;
mod normalize;
mod stored;
mod values;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use anyhow::{Context, Result, ensure};
use clap::Args;
use e2e::charts::ChartServer;
use e2e::web::{Server, response};
use e2e::{Object, Operator, Scratch, cargo, patience, process};
use serde_json::{Value, json};

use self::checkout::Checkout;
use super::allowed::Verdict;
use super::diff;

#[derive(Args)]
pub struct Options {
    /// Fleet's command line, built outside this checkout
    #[arg(long, value_name = "PATH")]
    peer: PathBuf,
    /// Folders whose subfolders are repositories, to compare after the built-in cases
    #[arg(value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// Also serve the .tgz charts in this folder
    #[arg(long, value_name = "DIR")]
    charts: Option<PathBuf>,
    /// In place of all that, compare how each file in this folder is read as Helm values
    #[arg(long, value_name = "DIR", conflicts_with_all = ["folders", "charts"])]
    values: Vec<PathBuf>,
}

/// One repository, and the spec of the GitRepo that follows it.
struct Case {
    name: String,
    checkout: Checkout,
    spec: Value,
    /// The title of the intended difference that it shows.
    shows: Option<&'static str>,
}

#[derive(Debug, Default)]
struct Counts {
    built: usize,
    bundles: usize,
    refused: usize,
    skipped: usize,
}

/// The Bundles of a run, or the last line of its standard error if it failed.
type Outcome = Result<Value, String>;

struct Rig {
    peer: PathBuf,
    charts: ChartServer,
    /// A server that refuses everything. It is both sides' proxy, so that nothing leaves the
    /// machine, and also Fleet's API server.
    dead_end: Server,
}

pub async fn run(options: Options) -> Result<()> {
    let peer = options
        .peer
        .canonicalize()
        .with_context(|| format!("--peer {}", options.peer.display()))?;
    cargo::build_operators(&[Operator::FleetGitops]).await?;
    let charts = ChartServer::start().await?;
    cases::fill(&charts).await?;
    if let Some(folder) = &options.charts {
        publish(folder, &charts).await?;
    }
    let dead_end = Server::start(|_| async { response(403, "") }).await?;
    let rig = Rig {
        peer,
        charts,
        dead_end,
    };

    if !options.values.is_empty() {
        return values::compare(&rig, &options.values).await;
    }
    let mut verdict = Verdict::new(intended::ALLOWED);
    let built_in = cases::all().into_iter().chain(intended::cases()).collect();
    rig.compare_all("built-in cases", built_in, &mut verdict)
        .await?;
    for folder in &options.folders {
        let mut cases = Vec::new();
        for repository in entries(folder)?.into_iter().filter(|path| path.is_dir()) {
            let (name, checkout) = (
                repository.display().to_string(),
                Checkout::read(&repository)?,
            );
            cases.push(Case {
                name,
                checkout,
                spec: json!({}),
                shows: None,
            });
        }
        rig.compare_all(&folder.display().to_string(), cases, &mut verdict)
            .await?;
    }
    Box::pin(stored::compare(&rig.peer, &mut verdict)).await?;
    verdict.conclude()
}

/// Serves the archives in `folder`, with their dependencies pointed at the same server.
async fn publish(folder: &Path, charts: &ChartServer) -> Result<()> {
    let scratch = Scratch::new()?;
    let mut copies = Vec::new();
    for archive in entries(folder)? {
        let Some(name) = archive
            .file_name()
            .filter(|_| archive.extension() == Some("tgz".as_ref()))
        else {
            continue;
        };
        let chart = Checkout::unpack(&archive)?.pointed_at(charts.server().address());
        let chart = chart.with_context(|| format!("{} names another host", archive.display()))?;
        copies.push(scratch.write(&name.to_string_lossy(), chart.pack()?)?);
    }
    charts.publish(&copies).await
}

impl Rig {
    async fn compare_all(
        &self,
        title: &str,
        cases: Vec<Case>,
        verdict: &mut Verdict,
    ) -> Result<()> {
        let mut counts = Counts::default();
        for case in cases {
            self.compare(&case, &mut counts, verdict)
                .await
                .with_context(|| case.name.clone())?;
        }
        let Counts {
            built,
            bundles,
            refused,
            skipped,
        } = counts;
        println!(
            "{title}: {built} built ({bundles} Bundles), {refused} refused, \
             {skipped} skipped for naming another host"
        );
        Ok(())
    }

    async fn compare(&self, case: &Case, counts: &mut Counts, verdict: &mut Verdict) -> Result<()> {
        let Some(checkout) = case.checkout.pointed_at(self.charts.server().address()) else {
            counts.skipped += 1;
            return Ok(());
        };
        let (ours, theirs) = self.both(&checkout, &case.spec).await?;

        match &ours {
            Ok(bundles) => {
                counts.built += 1;
                counts.bundles += bundles.as_object().map_or(0, serde_json::Map::len);
            }
            Err(message) => {
                counts.refused += 1;
                println!(
                    "  refused {}: {}",
                    case.name,
                    message.trim_start_matches("Error: ")
                );
            }
        }
        let outcome = |result: Result<Value, String>| json!({ "outcome": result.err().unwrap_or_else(|| "built".into()) });
        let input = json!({ "shows": case.shows, "ours": ours.as_ref().ok() });
        let differences = match (ours, theirs) {
            (Ok(ours), Ok(theirs)) => diff::between(&ours, &theirs),
            (Err(_), Err(_)) => Vec::new(),
            (ours, theirs) => diff::between(&outcome(ours), &outcome(theirs)),
        };
        verdict.add(&case.name, &input, differences);
        Ok(())
    }

    async fn both(&self, checkout: &Checkout, spec: &Value) -> Result<(Outcome, Outcome)> {
        let output = self.ours(checkout, spec).await?;
        ensure!(
            matches!(output.status.code(), Some(0 | 1)),
            "ours ended with {}",
            output.status
        );
        let ours = result(&output, |text| {
            normalize::ours(serde_json::from_str::<Value>(text)?.items("/items"))
        })?;
        let output = self.theirs(checkout, spec).await?;
        Ok((ours, result(&output, normalize::theirs)?))
    }

    async fn ours(&self, checkout: &Checkout, spec: &Value) -> Result<Output> {
        let scratch = Scratch::new()?;
        let mut spec = spec.clone();
        spec["repo"] = json!("unused");
        let metadata =
            json!({ "name": "app", "namespace": "fleet-local", "labels": { "team": "a" } });
        let gitrepo = json!({ "apiVersion": "fleet.cattle.io/v1alpha1", "kind": "GitRepo", "metadata": metadata, "spec": spec });
        let mut command = self.command(&Operator::FleetGitops.binary()?, checkout, &scratch)?;
        command.args([
            "bundle",
            ".",
            "--output=json",
            "--helm-basic-http",
            "--gitrepo",
        ]);
        command.arg(scratch.write("gitrepo.json", gitrepo.to_string())?);
        process::output(command, &[], patience()).await
    }

    /// Runs `fleet apply` with the arguments that Fleet's Job gives it.
    async fn theirs(&self, checkout: &Checkout, spec: &Value) -> Result<Output> {
        let scratch = Scratch::new()?;
        let default = json!([{ "name": "default", "clusterGroup": "default" }]);
        let targets = spec.get("targets").unwrap_or(&default);
        let targets = json!({ "targets": targets, "targetRestrictions": targets });

        let mut command = self.command(&self.peer, checkout, &scratch)?;
        command.env("KUBECONFIG", kubeconfig(&self.dead_end, &scratch)?);
        // Nested Bundles that are built at once race to update the same chart's dependencies.
        command.env("FLEET_BUNDLE_CREATION_MAX_CONCURRENCY", "1");
        command.args([
            "apply",
            "--output=-",
            "--imagescan-enabled",
            "--helm-basic-http",
            "--namespace=fleet-local",
            "--label=team=a",
        ]);
        command
            .arg("--targets-file")
            .arg(scratch.write("targets.yaml", targets.to_string())?);
        command.args(peer_arguments(spec));
        process::output(command, &[], patience()).await
    }

    fn command(&self, program: &Path, checkout: &Checkout, scratch: &Scratch) -> Result<Command> {
        let source = scratch.path().join("source");
        checkout.write(&source)?;
        let mut command = Command::new(program);
        command
            .current_dir(source)
            .env_clear()
            .env("HOME", scratch.path());
        command.envs(["HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, self.dead_end.url())));
        Ok(command)
    }
}

/// Fleet wants a cluster even where it only prints.
pub fn kubeconfig(server: &Server, scratch: &Scratch) -> Result<PathBuf> {
    let kubeconfig = json!({
        "clusters": [{ "name": "none", "cluster": { "server": server.url() } }],
        "contexts": [{ "name": "none", "context": { "cluster": "none" } }],
        "current-context": "none",
    });
    scratch.write("kubeconfig", kubeconfig.to_string())
}

fn result(output: &Output, read: impl FnOnce(&str) -> Result<Value>) -> Result<Outcome> {
    if output.status.success() {
        return read(str::from_utf8(&output.stdout)?).map(Ok);
    }
    Ok(Err(String::from_utf8_lossy(&output.stderr)
        .trim()
        .lines()
        .last()
        .unwrap_or_default()
        .to_owned()))
}

fn peer_arguments(spec: &Value) -> Vec<String> {
    let flags = [
        ("/targetNamespace", "target-namespace"),
        ("/serviceAccount", "service-account"),
        ("/forceSyncGeneration", "sync-generation"),
        ("/paused", "paused"),
        ("/keepResources", "keep-resources"),
        ("/deleteNamespace", "delete-namespace"),
        ("/correctDrift/enabled", "correct-drift"),
        ("/correctDrift/force", "correct-drift-force"),
        (
            "/correctDrift/keepFailHistory",
            "correct-drift-keep-fail-history",
        ),
    ];
    let text = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned)
    };
    let flags = flags
        .iter()
        .filter_map(|(field, flag)| Some(format!("--{flag}={}", text(spec.pointer(field)?))));
    let mut arguments: Vec<_> = flags.collect();
    if spec.get("bundles").is_some() {
        arguments.extend(["--driven-scan".into(), "--driven-scan-sep=:".into()]);
    }
    arguments.extend(["--".into(), "app".into()]);
    arguments.extend(spec.items("/paths").iter().map(text));
    let listed = spec.items("/bundles").iter();
    arguments.extend(
        listed.map(|bundle| format!("{}:{}", bundle.text("/base"), bundle.text("/options"))),
    );
    arguments
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listing =
        fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))?;
    let mut paths = listing
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}
