//! All the operators under changing objects and random faults. What they hold must not grow.
//!
//! The run has two rounds, a warm-up and the rest. After each, the faults stop, the operators must
//! finish their work, every object is deleted, and what the processes still hold is measured.

mod faults;
mod holdings;
mod subject;
mod workload;

use std::time::Duration;

use anyhow::{Result, ensure};
use e2e::web::{self, Server};
use e2e::{ControlPlane, Crds, GitServer, Operator, progress};
use fastrand::Rng;
use futures::future::try_join_all;
use tokio::time::{Instant, sleep};

use self::holdings::Holdings;
use self::subject::Subject;
use self::workload::Workload;
use super::Options;
use super::figure::Figure;

const DURATION: Duration = Duration::from_mins(20);
/// The pause after each change, which bounds the load.
const PAUSE: Duration = Duration::from_millis(300);

pub async fn run(options: &Options) -> Result<Vec<Figure>> {
    // Each process, with the argument that sets it apart.
    let mut processes: Vec<_> = Operator::ALL.iter().map(|&each| (each, None)).collect();
    processes.push((Operator::FleetGitops, Some("--bundle-builder=job")));
    let mut binaries = Vec::new();
    for &(operator, _) in &processes {
        binaries.push(options.binary(operator).await?);
    }
    let plane = ControlPlane::start(&Crds::plain(Operator::ALL)?).await?;
    // Spans cost memory only while they are exported.
    let collector = Server::start(|_| async { web::response(200, "") }).await?;
    let mut subjects = Vec::new();
    for ((operator, argument), binary) in processes.into_iter().zip(binaries) {
        let variables = &options.variables;
        let subject = Subject::start(&plane, operator, binary, argument, &collector, variables);
        subjects.push(subject.await?);
    }

    let mut rng = Rng::with_seed(options.seed);
    let duration = options.duration.unwrap_or(DURATION);
    let warm_up = duration / 4;
    let warm = progress::step("Warming up", round(&subjects, warm_up, &mut rng)).await?;
    let rest = round(&subjects, duration.saturating_sub(warm_up), &mut rng);
    let last = progress::step("Soaking", rest).await?;

    let mut figures = Vec::new();
    for (subject, (warm, last)) in subjects.into_iter().zip(warm.iter().zip(&last)) {
        let requests = subject.proxy.exchanges();
        let faults = requests
            .iter()
            .filter(|request| request.fault.is_some())
            .count();
        let (name, reconciles) = (&subject.name, subject.replica.reconciles().await?);
        eprintln!(
            "{name}: {reconciles} reconciles, {} requests, {faults} faults",
            requests.len()
        );
        ensure!(faults > 0, "{name} met no fault; run for longer");
        figures.extend(last.against(warm, name));
        subject.scenario.finish().await?;
    }
    Ok(figures)
}

async fn round(subjects: &[Subject], duration: Duration, rng: &mut Rng) -> Result<Vec<Holdings>> {
    let git = GitServer::start().await?;
    faults::afflict_git(&git, rng.fork());
    let mut workloads = Vec::new();
    for subject in subjects {
        faults::afflict(&subject.proxy, rng.fork());
        workloads.push(Workload::new(subject, &git, rng.fork()).await?);
    }

    let end = Instant::now() + duration;
    for index in (0..subjects.len()).cycle() {
        if Instant::now() >= end {
            break;
        }
        subjects[index].replica.ensure_running()?;
        faults::upset_watches(&subjects[index].proxy, rng);
        workloads[index].step().await?;
        sleep(PAUSE).await;
    }

    git.stop_intercepting();
    for subject in subjects {
        subject.proxy.heal();
    }
    try_join_all(workloads.into_iter().map(Workload::drain)).await?;
    // Its idle connections would count as held.
    drop(git);
    try_join_all(subjects.iter().map(Holdings::at_rest)).await
}
