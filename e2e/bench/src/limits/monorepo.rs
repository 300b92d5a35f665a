//! A 500 MiB repository, of which the GitRepo uses ten small files.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::Result;
use e2e::kinds::GIT_REPO;
use e2e::{process, progress};
use jiff::Timestamp;
use serde_json::json;

use super::{MIB, add_pictures};
use crate::Options;
use crate::bundles::{Bench, Project, until_stored};
use crate::figure::Figure;
use crate::measure::{Memory, amount};
use crate::peers::Peers;
use crate::stage::settle;

const NAME: &str = "deploy";

/// One value of each for every run.
#[derive(Default)]
struct Samples {
    first_ms: Vec<f64>,
    first_kib: Vec<f64>,
    next_ms: Vec<f64>,
    next_kib: Vec<f64>,
    over_idle: Vec<f64>,
}

pub async fn run(options: &Options, peers: &Peers) -> Result<Vec<Figure>> {
    let bench = Bench::start(options).await?;
    let project = Project {
        repository: bench.git.create("monorepo").await?,
        gitrepos: vec![NAME.into()],
    };
    add_pictures(&project.repository, 500, MIB).await?;
    progress::step("Pushing 500 MiB", project.commit(10, 0)).await?;
    let sent = Arc::new(AtomicUsize::new(0));
    let count = Arc::clone(&sent);
    bench.git.intercept(move |request, backend| {
        let count = Arc::clone(&count);
        async move {
            let answer = backend.answer(request).await;
            count.fetch_add(answer.body().len(), Relaxed);
            answer
        }
    });
    let kib = || amount(sent.swap(0, Relaxed)) / 1024.0;

    let whole = progress::step("Without filters", measure(options, &bench, &project, &kib)).await?;
    project.repository.allow_filters().await?;
    let ours = progress::step("With filters", measure(options, &bench, &project, &kib)).await?;
    let mut theirs = Samples::default();
    for _ in 0..options.runs {
        let Some(peer) = &peers.fleet_command else {
            break;
        };
        let commit = project.push(1000 + theirs.first_ms.len()).await?;
        theirs
            .first_ms
            .push(bench.time_peer(&peer.program, &project, &commit).await?);
        theirs.first_kib.push(kib());
    }
    let in_child = time_child(options, &project).await?;

    Ok(vec![
        Figure::new("First Bundle, bytes", "KiB", ours.first_kib)
            .against_peer(theirs.first_kib, 0.01),
        Figure::new("First Bundle, time", "ms", ours.first_ms).against_peer(theirs.first_ms, 0.05),
        Figure::new("A one-line commit", "KiB", ours.next_kib).within(100.0),
        Figure::new("Peak over idle memory", "MiB", ours.over_idle).within(10.0),
        Figure::new("Without filters: first Bundle", "ms", whole.first_ms),
        Figure::new("Without filters: a one-line commit", "KiB", whole.next_kib).within(100.0),
        Figure::new(
            "Without filters: peak over idle memory",
            "MiB",
            whole.over_idle,
        )
        .within(64.0),
        Figure::new("One pass in a child process", "ms", in_child).against(
            "a whole push in process",
            ours.next_ms,
            None,
        ),
    ])
}

/// Each run has a new process, and so an empty cache.
async fn measure(
    options: &Options,
    bench: &Bench,
    project: &Project,
    kib: &impl Fn() -> f64,
) -> Result<Samples> {
    let mut samples = Samples::default();
    for run in 0..usize::from(options.runs) {
        let commit = project.push(2 * run).await?;
        bench.replica.stop().await?;
        bench.replica.restart().await?;
        bench.replica.wait_log("became the leader").await?;
        settle(Duration::from_secs(2), &bench.replica).await?;
        let idle = Memory::of(bench.replica.pid())?.now;

        kib();
        let (audit, start) = (bench.stage.audit(), Timestamp::now());
        Bench::follow(
            &bench.stage,
            NAME,
            project.repository.url(),
            &json!({"paths": [NAME]}),
        )
        .await?;
        settle(Duration::from_secs(1), &bench.replica).await?;
        bench.wait_at_rest(project, &commit).await?;
        samples
            .first_ms
            .push(until_stored(&audit, start, project).await?);
        samples.first_kib.push(kib());

        let commit = project.push(2 * run + 1).await?;
        samples
            .next_ms
            .push(bench.time_delivery(project, &commit).await?);
        samples.next_kib.push(kib());
        samples
            .over_idle
            .push(Memory::of(bench.replica.pid())?.peak - idle);
        bench.stage.delete(GIT_REPO, NAME).await?;
        bench.stage.wait_gone(GIT_REPO, NAME).await?;
    }
    Ok(samples)
}

/// What a hard limit on memory would cost in place of counting: a process for each pass over the tree.
async fn time_child(options: &Options, project: &Project) -> Result<Vec<f64>> {
    let root = project
        .repository
        .git(&["rev-parse", "--show-toplevel"])
        .await?;
    let (binary, mut times) = (
        options.binary(e2e::Operator::FleetGitops).await?,
        Vec::new(),
    );
    for _ in 0..options.runs {
        let mut child = Command::new("prlimit");
        child.arg(format!("--data={}", 192 * MIB)).arg(&binary);
        child.args(["bundle", &root, "--path", NAME]);
        let start = Instant::now();
        process::run(child).await?;
        times.push(start.elapsed().as_secs_f64() * 1000.0);
    }
    Ok(times)
}
