//! 1,000 GitRepos on 50 URLs: at rest, then under webhooks.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use e2e::ironic::workloads::job_complete;
use e2e::kinds::{GIT_REPO, JOB};
use e2e::{Mark, Object, Port, Replica, progress};
use serde_json::json;
use tokio::task::block_in_place;
use tokio::time::sleep;

use super::{Site, URLS, WEBHOOK_TOKEN, namespace};
use crate::Options;
use crate::bare::Bare;
use crate::figure::Figure;
use crate::measure::{Memory, amount, cpu_seconds, p99};
use crate::peers::Peers;
use crate::stage::{Contender, LOADERS, LULL};
use crate::wire::{self, Connection, HungUp};

const REST: Duration = Duration::from_mins(2);
/// Between one answer and the next delivery.
const DELIVERY_GAP: Duration = Duration::from_millis(50);
const MOST_DELIVERIES: usize = 300;

#[derive(Debug, Default)]
struct Samples {
    cpu: Vec<f64>,
    git_requests: Vec<f64>,
    writes: Vec<f64>,
    memory: Vec<f64>,
    p99: Vec<f64>,
}

pub async fn run(options: &Options, peers: &Peers) -> Result<Vec<Figure>> {
    let (count, rest) = (usize::from(options.size), options.duration.unwrap_or(REST));
    let [mut ours, mut theirs, mut floor] = [(); 3].map(|()| Samples::default());
    for contender in options.run_order(&Contender::all(peers.fleet_controller.as_ref())) {
        let measure = async {
            let site = Site::new(options).await?;
            let ports = [Port::reserve()?, Port::reserve()?];
            let (launch, samples) = match contender {
                Contender::Ours => (
                    site.launch().arg(format!("--listen={}", ports[0])),
                    &mut ours,
                ),
                Contender::Peer(program) => (
                    super::peer(&site.stage, program, &ports).await?,
                    &mut theirs,
                ),
                Contender::Floor => {
                    site.populate(count, &[]).await?;
                    floor
                        .p99
                        .push(p99(bare_announcements(&site, count).await?)?);
                    return Ok(());
                }
            };
            site.populate(count, &[]).await?;
            let processes = site.until_jobs(vec![launch], count).await?;
            site.until_each_has("/status/commit", count, &processes)
                .await?;
            finish_jobs(&site, &processes[0]).await?;
            samples.rest(&site, &processes[0], rest).await?;
            let is_peer = matches!(contender, Contender::Peer(_));
            let times = deliveries(&site, ports[0].address(), count, is_peer).await?;
            samples.p99.push(p99(times)?);
            eprintln!("    so far: {samples:.2?}");
            processes[0].ensure_running()
        };
        progress::step(&format!("{count} GitRepos: {contender}"), Box::pin(measure)).await?;
    }

    let name = |what: &str| format!("fleet-gitops, {count} GitRepos: {what}");
    let at_rest = |what| name(&format!("{what} in {} s at rest", rest.as_secs()));
    Ok(vec![
        Figure::new(at_rest("CPU"), "s", ours.cpu).against_peer(theirs.cpu, 0.1),
        Figure::new(at_rest("Git requests"), "", ours.git_requests)
            .against_peer(theirs.git_requests, 0.1),
        Figure::new(at_rest("API writes"), "", ours.writes).against_peer(theirs.writes, 0.05),
        Figure::new(name("peak memory"), "MiB", ours.memory).against_peer(theirs.memory, 0.2),
        Figure::new(name("webhook, p99"), "ms", ours.p99)
            .against_peer(theirs.p99, 0.5)
            .against_floor(floor.p99),
    ])
}

/// Lets every Job succeed, and waits until the operator has removed it.
async fn finish_jobs(site: &Site, operator: &Replica) -> Result<()> {
    let jobs = site.stage.in_namespace("").list(JOB).await?;
    Bare::for_each(
        site.stage.kubeconfig(),
        LOADERS,
        jobs.len(),
        |client, number| {
            let job = &jobs[number];
            let uri = format!(
                "/apis/batch/v1/namespaces/{}/jobs/{}/status",
                job.text("/metadata/namespace"),
                job.name()
            );
            let mut status = job_complete(job);
            status["succeeded"] = 1.into();
            client
                .send("PATCH", &uri, &json!({"status": status}).to_string())
                .map(drop)
        },
    )?;
    site.stage.wait_count(JOB, 0, &[operator]).await?;
    sleep(LULL).await;
    Ok(())
}

impl Samples {
    async fn rest(&mut self, site: &Site, operator: &Replica, time: Duration) -> Result<()> {
        let git_requests = site.git.requests().len();
        let (audit, cpu) = (site.stage.audit(), cpu_seconds(operator.pid())?);
        sleep(time).await;
        self.cpu.push(cpu_seconds(operator.pid())? - cpu);
        self.memory.push(Memory::of(operator.pid())?.peak);
        // A poller that had stopped would be cheapest of all.
        let asked = site.git.requests().split_off(git_requests);
        let rounds = usize::try_from(time.as_secs() / 20)?;
        ensure!(
            asked.len() >= rounds * URLS,
            "only {} Git requests at rest",
            asked.len()
        );
        self.git_requests.push(amount(asked.len()));
        let requests = audit.since(Mark::START)?;
        self.writes.push(amount(
            requests.iter().filter(|request| request.is_write()).count(),
        ));
        Ok(())
    }
}

/// Pushes to one GitRepo's branch after another. Returns the milliseconds of each signed delivery.
async fn deliveries(
    site: &Site,
    listener: SocketAddr,
    count: usize,
    may_hang_up: bool,
) -> Result<Vec<f64>> {
    let source = &site.repositories[0];
    let commit = source.commit(&[]).await?;
    for repository in &site.repositories {
        let bare = repository.bare_dir().to_string_lossy();
        source.git(&["push", &bare, "HEAD:refs/heads/next"]).await?;
    }
    let mut times = Vec::new();
    let mut connection = Connection::open(listener)?;
    for number in 0..count.min(MOST_DELIVERIES) {
        let (repository, branch) = site.source(number);
        let (url, reference) = (repository.url(), format!("refs/heads/{branch}"));
        let body = json!({"ref": reference, "after": commit, "repository": {"html_url": url.trim_end_matches(".git"), "clone_url": url}}).to_string();
        let headers = [
            "x-github-event: push",
            &wire::signature_header(WEBHOOK_TOKEN, &body),
        ];
        let request = wire::post("/", &headers, body.len()) + &body;
        sleep(DELIVERY_GAP).await;
        // The commit is there already, so this is all that a push would still do.
        let pending = repository.bare_dir().join("pending");
        std::fs::write(&pending, format!("{commit}\n"))?;
        std::fs::rename(pending, repository.bare_dir().join(&reference))?;
        times.push(timed(|| match connection.exchange(&request, 200) {
            // Upstream drops an answer that took it over 10 seconds. That time counts.
            Err(error) if may_hang_up && error.is::<HungUp>() => {
                eprintln!("    delivery {number}: {error}");
                connection = Connection::open(listener)?;
                Ok(String::new())
            }
            answer => answer,
        })?);
    }
    // A delivery that matched nothing would get 200 too, and sooner.
    let repos = site.stage.in_namespace("").list(GIT_REPO).await?;
    let told = repos
        .iter()
        .filter(|repo| repo["status"]["webhookCommit"] == commit)
        .count();
    ensure!(
        told >= times.len(),
        "{} deliveries told {told} GitRepos",
        times.len()
    );
    Ok(times)
}

/// The milliseconds of the one write that each delivery needs.
async fn bare_announcements(site: &Site, count: usize) -> Result<Vec<f64>> {
    let mut client = Bare::connect(site.stage.identity())?;
    let patch = json!({"status": {"webhookCommit": "c".repeat(40), "lastWebhookTime": "2026-01-01T00:00:00Z"}}).to_string();
    let mut times = Vec::new();
    for number in 0..count.min(MOST_DELIVERIES) {
        let collection = site
            .stage
            .in_namespace(&namespace(number))
            .path(GIT_REPO)
            .await?;
        sleep(DELIVERY_GAP).await;
        times.push(timed(|| {
            client.send(
                "PATCH",
                &format!("{collection}/app-{number}/status"),
                &patch,
            )
        })?);
    }
    Ok(times)
}

fn timed(exchange: impl FnOnce() -> Result<String>) -> Result<f64> {
    block_in_place(|| {
        let start = Instant::now();
        exchange()?;
        Ok(start.elapsed().as_secs_f64() * 1e3)
    })
}
