//! gitreceiver, with as many receivers as targets.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use e2e::kinds::{GIT_RECEIVER, GIT_REPO};
use e2e::{Crds, Object, Operator, Port, Replica, Scenario, eventually, progress, web};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use tokio::task::block_in_place;

use crate::Options;
use crate::figure::{Figure, Target};
use crate::measure::{Memory, in_parallel, interleaved};
use crate::stage::with_variables;
use crate::wire::{self, Connection};

const TOKEN: &str = "benchmark-token";
/// About the size of GitHub's delivery for one commit.
const ORDINARY_BODY_BYTES: usize = 8 << 10;
/// The operator's default limit.
const LARGEST_BODY_MIB: u8 = 25;
const LARGE_BODIES: usize = 200;

const RATE_ROUNDS: usize = 21;
const RATE_ROUND: Duration = Duration::from_millis(250);
const RATE_CONNECTIONS: usize = 8;

/// A receiver, and the GitRepo of the same name that it wakes.
struct Receiver {
    name: String,
    path: String,
}

pub async fn run(options: &Options) -> Result<Vec<Figure>> {
    let (operator, size) = (Operator::GitReceiver, usize::from(options.size));
    let binary = options.binary(operator).await?;
    let crds = Crds::plain(&[operator])?;
    let scenario = Scenario::dedicated(operator, &crds);
    let scenario = progress::step("Starting the control plane", scenario).await?;
    progress::step("Creating receivers and targets", populate(&scenario, size)).await?;

    let launch = with_variables(scenario.launch().program(&binary), &options.variables);
    let operator = launch.with_webhook().start().await?;
    let receivers = progress::step(
        "Waiting for their paths",
        served(&scenario, &operator, size),
    )
    .await?;

    let (empty, bare) = (Port::reserve()?, Port::reserve()?);
    let yardstick = scenario.peer(binary.with_file_name("yardstick"));
    let yardstick = yardstick.kubeconfig(scenario.identity().clone());
    yardstick
        .args([empty.to_string(), bare.to_string()])
        .spawn()
        .await?;
    eventually("the yardstick", async || web::get(&empty.url()).await).await?;

    eprintln!("==> Measuring");
    let address = operator.webhook_address();
    let mut figures = vec![block_in_place(|| {
        delivery_time(address, bare.address(), &receivers)
    })?];
    ensure_stored(&scenario).await?;
    figures.push(block_in_place(|| refusal_rate(address, empty.address()))?);
    figures.push(block_in_place(|| memory(&operator, &receivers))?);
    scenario.finish().await?;
    Ok(figures)
}

fn repository(name: &str) -> String {
    format!("https://git.example/acme/{name}.git")
}

async fn populate(scenario: &Scenario, size: usize) -> Result<()> {
    let create = async |number| {
        let name = format!("app-{number}");
        scenario.put_secret(&name, &[("token", TOKEN)]).await?;
        for (kind, spec) in [
            (
                GIT_RECEIVER,
                json!({"type": "github", "secretRef": {"name": name}}),
            ),
            (
                GIT_REPO,
                json!({"repo": repository(&name), "branch": "main"}),
            ),
        ] {
            let object = json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": {"name": name}, "spec": spec});
            scenario.create(object).await?;
        }
        Ok(())
    };
    stream::iter(0..size)
        .map(Ok)
        .try_for_each_concurrent(8, create)
        .await
}

/// Waits until the operator has published every path and has nothing left to do.
async fn served(scenario: &Scenario, operator: &Replica, size: usize) -> Result<Vec<Receiver>> {
    e2e::eventually_within("every path", 5 * e2e::patience(), async || {
        let reconciles = operator.metrics().await?.value(
            "controller_runtime_reconcile_total",
            &[("result", "requeue_after")],
        );
        ensure!(
            reconciles >= Some(u32::try_from(size)?.into()),
            "{reconciles:?} reconciles"
        );
        Ok(())
    })
    .await?;
    let receivers = scenario.list(GIT_RECEIVER).await?;
    let receivers = receivers.iter().map(|receiver| Receiver {
        name: receiver.name().to_owned(),
        path: receiver.text("/status/webhookPath").to_owned(),
    });
    Ok(receivers.collect())
}

/// A commit that differs by sender, so that no patch is a no-op.
fn commit(sender: char, round: usize) -> String {
    format!("{sender}{round:039}")
}

/// GitHub's push, filled up to `size` bytes.
fn push_body(name: &str, commit: &str, size: usize) -> String {
    let body = |message: &str| {
        let url = repository(name);
        format!(
            r#"{{"ref":"refs/heads/main","after":"{commit}","repository":{{"clone_url":"{url}"}},"commits":[{{"message":"{message}"}}]}}"#
        )
    };
    body(&"x".repeat(size - body("").len()))
}

fn push_head(receiver: &Receiver, signature: &str, body: &str) -> String {
    wire::post(
        &receiver.path,
        &["x-github-event: push", signature],
        body.len(),
    )
}

fn push_request(receiver: &Receiver, commit: &str) -> String {
    let body = push_body(&receiver.name, commit, ORDINARY_BODY_BYTES);
    push_head(receiver, &wire::signature_header(TOKEN, &body), &body) + &body
}

/// 202 comes only once the wake is stored, so the time to the answer is the time to the wake.
fn delivery_time(operator: SocketAddr, bare: SocketAddr, receivers: &[Receiver]) -> Result<Figure> {
    let (mut operator, mut bare) = (Connection::open(operator)?, Connection::open(bare)?);
    let deliver = |round| {
        let request = push_request(&receivers[round], &commit('a', round));
        let start = Instant::now();
        operator.exchange(&request, 202)?;
        Ok(start.elapsed().as_secs_f64() * 1e3)
    };
    let request_directly = |round| {
        let Receiver { name, .. } = &receivers[round];
        let request = wire::post(&format!("/{name}/{}", commit('b', round)), &[], 0);
        Ok(bare.exchange(&request, 200)?.parse::<f64>()? / 1e6)
    };
    let (measured, baseline) = interleaved(receivers.len(), deliver, request_directly)?;
    let name = format!("Delivery to stored wake, {} receivers", receivers.len());
    Ok(Figure::new(name, "ms", measured).against(
        "a bare GET and PATCH",
        baseline,
        Target::AtMost(1.5),
    ))
}

/// A delivery that matched nothing would get 202 too, and sooner. The operator had the last word
/// in every second round.
async fn ensure_stored(scenario: &Scenario) -> Result<()> {
    for (round, repo) in scenario
        .list(GIT_REPO)
        .await?
        .iter()
        .enumerate()
        .skip(1)
        .step_by(2)
    {
        ensure!(
            repo["status"]["webhookCommit"] == commit('a', round),
            "{} was not woken",
            repo.name()
        );
    }
    Ok(())
}

fn refusal_rate(operator: SocketAddr, empty: SocketAddr) -> Result<Figure> {
    let request = wire::post(&format!("/git-push/{}", "0".repeat(64)), &[], 2) + "{}";
    let rate = |address| {
        let start = Instant::now();
        let counts = in_parallel(RATE_CONNECTIONS, |_| {
            let (mut connection, mut count) = (Connection::open(address)?, 0_u32);
            while start.elapsed() < RATE_ROUND {
                connection.exchange(&request, 404)?;
                count += 1;
            }
            Ok(f64::from(count))
        })?;
        Ok(counts.iter().sum::<f64>() / start.elapsed().as_secs_f64())
    };
    let (measured, baseline) = interleaved(RATE_ROUNDS, |_| rate(operator), |_| rate(empty))?;
    let figure = Figure::new("Unknown paths refused", "a second", measured);
    Ok(figure.against("an empty hyper server", baseline, Target::AtLeast(0.5)))
}

/// The bodies go to different receivers, so that only the bound on all of them together holds them back.
fn memory(operator: &Replica, receivers: &[Receiver]) -> Result<Figure> {
    let body = push_body(
        "unfollowed",
        &commit('c', 0),
        usize::from(LARGEST_BODY_MIB) << 20,
    );
    let signature = wire::signature_header(TOKEN, &body);
    let (address, before) = (operator.webhook_address(), Memory::of(operator.pid())?);

    let statuses = in_parallel(LARGE_BODIES, |number| {
        let mut connection = Connection::open(address)?;
        connection.send(&push_head(
            &receivers[number % receivers.len()],
            &signature,
            &body,
        ))?;
        // A refusal may end the upload early.
        connection.send(&body).ok();
        Ok(connection.receive()?.0)
    })?;
    let peak = Memory::of(operator.pid())?.peak;

    ensure!(
        statuses.iter().all(|status| matches!(status, 202 | 429)),
        "{statuses:?}"
    );
    let accepted = statuses.iter().filter(|&&status| status == 202).count();
    ensure!(accepted > 0, "no large body was accepted");
    Connection::open(address)?.exchange(&push_request(&receivers[0], &commit('d', 0)), 202)?;
    let name = format!(
        "Peak memory above {:.0} MiB at rest, under {LARGE_BODIES} of the largest bodies ({accepted} accepted)",
        before.now
    );
    let one_body = vec![LARGEST_BODY_MIB.into()];
    Ok(Figure::new(name, "MiB", vec![peak - before.now]).against(
        "one such body",
        one_body,
        Target::AtMost(4.0),
    ))
}
