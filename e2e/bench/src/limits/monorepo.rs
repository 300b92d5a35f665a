//! A 500 MiB repository, of which the GitRepo uses ten small files.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;
use e2e::kinds::GIT_REPO;
use e2e::progress;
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

    Ok(vec![
        Figure::new("First Bundle from 500 MiB, bytes", "KiB", ours.first_kib)
            .against_peer(theirs.first_kib, 0.01),
        Figure::new("First Bundle from 500 MiB, time", "ms", ours.first_ms)
            .against_peer(theirs.first_ms, 0.05),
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
        bench.time_delivery(project, &commit).await?;
        samples.next_kib.push(kib());
        samples
            .over_idle
            .push(Memory::of(bench.replica.pid())?.peak - idle);
        bench.stage.delete(GIT_REPO, NAME).await?;
        bench.stage.wait_gone(GIT_REPO, NAME).await?;
    }
    Ok(samples)
}
