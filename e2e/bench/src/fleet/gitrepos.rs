//! 1,000 GitRepos on 50 URLs: a restart, a rest, and a push to them all.
//!
//! All contenders work on one cluster, one after another. Upstream takes over the Bundles that ours made.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use e2e::kinds::{GIT_REPO, LEASE};
use e2e::{Mark, Object, Port, RECORDED_NAMESPACE, Replica, progress};
use parking_lot::Mutex;
use tokio::time::sleep;

use super::push::{Cost, Staged, until_right, work_since};
use super::{Site, gitrepo, jobs, namespace};
use crate::Options;
use crate::bundles::Project;
use crate::figure::{FLOOR, Figure, Target};
use crate::floor::{Recording, SPECIMEN};
use crate::measure::{Memory, amount, cpu_seconds};
use crate::peers::Peers;
use crate::stage::{LULL, settle};

const REST: Duration = Duration::from_mins(2);
/// As in the shipped Deployment.
const WORKERS: usize = 16;
/// For upstream to fill its caches and reconcile each GitRepo once.
const PEER_START: Duration = Duration::from_secs(40);

#[derive(Debug, Default)]
struct Rest {
    cpu: Vec<f64>,
    git_requests: Vec<f64>,
    writes: Vec<f64>,
    memory: Vec<f64>,
}

pub async fn run(options: &Options, peers: &Peers) -> Result<Vec<Figure>> {
    let (count, time) = (usize::from(options.size), options.duration.unwrap_or(REST));
    let (site, port) = (Site::new(options, count).await?, Port::reserve()?);
    let start = || site.stage.launch().arg(format!("--listen={port}")).start();
    let rounds = 1..=usize::from(options.runs);

    let operator = start().await?;
    let recordings = progress::step(
        "Recording the floor",
        record(&site, &operator, &port, options),
    )
    .await?;
    let created = site.populate().await?;
    progress::step("The first builds", site.until_built(&operator)).await?;
    operator.stop().await?;

    let (audit, before) = (site.stage.audit(), site.git.fetches());
    let operator = start().await?;
    progress::step("A restart", settle(LULL, &operator)).await?;
    let restart = work_since(&audit)?;
    let writes = restart.iter().filter(|request| request.is_write()).count();
    let fetches = site.git.fetches() - before;

    let rest = progress::step("At rest", Rest::take(&site, &operator, time)).await?;
    let mut pushes = Vec::new();
    for version in rounds {
        let push = site.cost_of_push(&operator, port.address(), version);
        pushes.push(progress::step("A push", push).await?);
    }
    let peak = Memory::of(operator.pid())?.peak;
    operator.stop().await?;

    let (their_rest, their_push) = match peers
        .fleet_controller
        .as_ref()
        .zip(peers.fleet_command.as_ref())
    {
        Some((controller, command)) => {
            let measure = upstream(&site, &controller.program, &command.program, time);
            progress::step("Upstream", Box::pin(measure)).await?
        }
        None => Default::default(),
    };
    let replay = |recording: &Recording| recording.replay(&site.stage, &created, WORKERS);
    let floor = recordings.iter().map(replay).collect::<Result<_>>()?;

    let name = |what: &str| format!("fleet-gitops, {count} GitRepos: {what}");
    let at_rest = |what| name(&format!("{what} in {} s at rest", time.as_secs()));
    let of_pushes = |part: &dyn Fn(&Cost) -> f64| pushes.iter().map(part).collect();
    let each = |total: f64| total / amount(count);
    let none = |what, found: usize| {
        Figure::new(name(what), "", vec![amount(found)]).against(
            "the limit",
            vec![0.0],
            Target::ExceedsByAtMost(0.0),
        )
    };
    Ok(vec![
        Figure::new(name("a push"), "s", of_pushes(&|push| push.seconds))
            .against_peer(their_push, 0.1)
            .against(FLOOR, floor, Target::AtMost(1.5)),
        Figure::new(
            name("a push, API requests for each"),
            "",
            of_pushes(&|push| each(push.requests)),
        )
        .within(7.0),
        Figure::new(name("a push, CPU"), "s", of_pushes(&|push| push.cpu)),
        Figure::new(name("a push, peak memory"), "MiB", vec![peak]),
        Figure::new(
            name("a restart, reads for each"),
            "",
            vec![each(amount(restart.len() - writes))],
        )
        .within(1.0),
        none("a restart, writes and fetches", writes + fetches),
        Figure::new(at_rest("CPU"), "s", rest.cpu).against_peer(their_rest.cpu, 1.0 / 90.0),
        Figure::new(at_rest("Git requests"), "", rest.git_requests)
            .against_peer(their_rest.git_requests, 0.1),
        Figure::new(at_rest("API writes"), "", rest.writes).against_peer(their_rest.writes, 0.05),
        Figure::new(name("peak memory at rest"), "MiB", rest.memory)
            .against_peer(their_rest.memory, 1.0 / 6.0),
    ])
}

/// The writes of one push to one GitRepo, for each run.
async fn record(
    site: &Site,
    operator: &Replica,
    port: &Port,
    options: &Options,
) -> Result<Vec<Recording>> {
    let api = site.stage.create_namespace(RECORDED_NAMESPACE).await?;
    let project = Project::new(&site.git, SPECIMEN, vec![SPECIMEN.into()]).await?;
    let first = project.commit(1, 0).await?;
    let specimen = api
        .create(gitrepo(RECORDED_NAMESPACE, SPECIMEN, &project))
        .await?;
    until_right(&api, operator, &[first], 1).await?;
    let mut recordings = Vec::new();
    for version in 1..=usize::from(options.runs) {
        let (audit, push) = (site.stage.audit(), Staged::new(&project, version).await?);
        push.publish(port.address())?;
        until_right(&api, operator, &[push.commit], 1).await?;
        recordings.push(Recording::of(
            specimen.text("/metadata/uid"),
            audit.since(Mark::START)?,
        )?);
    }
    api.delete(GIT_REPO, SPECIMEN).await?;
    api.wait_gone(GIT_REPO, SPECIMEN).await?;
    Ok(recordings)
}

/// Upstream's rest, and the seconds of its one push, which takes minutes.
async fn upstream(
    site: &Site,
    controller: &Path,
    fleet: &Path,
    time: Duration,
) -> Result<(Rest, Vec<f64>)> {
    for lease in site.stage.list(LEASE).await? {
        site.stage.delete(LEASE, lease.name()).await?;
    }
    let ports = [Port::reserve()?, Port::reserve()?];
    let operator = super::peer(&site.stage, controller, &ports)
        .await?
        .spawn()
        .await?;
    sleep(PEER_START).await;
    let rest = Rest::take(site, &operator, time).await?;

    // It goes on writing statuses for ever, so its time is cut short where the last Job ended.
    let last_end = Mutex::default();
    let apis: Vec<_> = (0..site.count)
        .step_by(super::GITREPOS_A_NAMESPACE)
        .map(|first| site.stage.in_namespace(&namespace(first)))
        .collect();
    let nodes = apis.iter().map(|api| jobs::run_all(api, fleet, &last_end));
    let start = tokio::select! {
        start = site.push(&operator, ports[0].address(), usize::from(u8::MAX) + 1) => start?,
        Err(error) = futures::future::try_join_all(nodes) => return Err(error),
    };
    operator.kill().await?;
    let end = last_end.into_inner().context("upstream started no Job")?;
    Ok((rest, vec![end.duration_since(start).as_secs_f64()]))
}

impl Rest {
    async fn take(site: &Site, operator: &Replica, time: Duration) -> Result<Self> {
        let git_requests = site.git.requests().len();
        let (audit, before) = (site.stage.audit(), cpu_seconds(operator.pid())?);
        sleep(time).await;
        let cpu = cpu_seconds(operator.pid())? - before;
        // A poller that had stopped would be cheapest of all.
        let asked = site.git.requests().len() - git_requests;
        let rounds = usize::try_from(time.as_secs() / 20)?;
        ensure!(
            asked >= rounds * site.projects.len(),
            "only {asked} Git requests at rest"
        );
        let requests = audit.since(Mark::START)?;
        let writes = requests.iter().filter(|request| request.is_write());
        Ok(Self {
            cpu: vec![cpu],
            git_requests: vec![amount(asked)],
            writes: vec![amount(writes.count())],
            memory: vec![Memory::of(operator.pid())?.peak],
        })
    }
}
