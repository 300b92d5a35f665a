//! `cargo xtask dev`: everything running on loopback, from one command.

mod examples;
mod push;
mod results;

use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Args;
use e2e::command::interrupted;
use e2e::git::Repository;
use e2e::progress::step;
use e2e::{
    Api, ControlPlane, Crds, GitServer, Jaeger, Operator, Protocol, Replica, Scenario, cargo,
    programs,
};

use self::examples::Examples;
use crate::Selection;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    selection: Selection,
    /// Exit once everything has converged, or with the cause if it does not
    #[arg(long)]
    once: bool,
}

/// What runs. The fields are dropped, and so stopped, from top to bottom.
struct Session {
    operators: Vec<(Replica, Scenario)>,
    repository: Repository,
    _git: GitServer,
    jaeger: Jaeger,
    admin: Api,
    plane: ControlPlane,
}

pub async fn run(options: Options) -> Result<()> {
    let mut interrupt = pin!(interrupted());
    let session = tokio::select! {
        biased;
        outcome = &mut interrupt => {
            outcome?;
            bail!("interrupted")
        }
        session = Box::pin(Session::start(&options.selection)) => session?,
    };
    let work = async {
        tokio::select! {
            outcome = Box::pin(session.demonstrate()) => outcome?,
            failure = session.first_failure() => return Err(failure),
        }
        if options.once {
            return Ok(());
        }
        session.print_addresses().await?;
        Err(session.first_failure().await)
    };
    tokio::select! {
        outcome = work => outcome?,
        outcome = &mut interrupt => {
            for (_, scenario) in session.operators {
                drop(scenario.without_report());
            }
            outcome?;
            if options.once {
                bail!("interrupted");
            }
            return Ok(());
        }
    }
    for (_, scenario) in session.operators {
        let operator = scenario.operator();
        scenario
            .finish()
            .await
            .with_context(|| format!("{operator} misbehaved"))?;
    }
    println!("Everything converged. Without --once it keeps running, for kubectl and Jaeger's UI.");
    Ok(())
}

impl Session {
    async fn start(selection: &Selection) -> Result<Self> {
        cargo::build_operators(selection.operators()).await?;
        let jaeger = start_jaeger().await?;
        let crds = Crds::plain(selection.operators())?;
        let label = "Starting etcd, the API server and the controller manager";
        let plane = step(label, ControlPlane::start(&crds)).await?;
        let git = step("Starting a Git server", GitServer::start()).await?;
        let repository = git.create("example/app").await?;

        let mut operators = Vec::new();
        for &operator in selection.operators() {
            let start = async {
                let scenario = Scenario::builder(operator)
                    .on(&plane)
                    .in_place()
                    .build()
                    .await?;
                let replica = scenario
                    .launch()
                    .without_test_flags()
                    .traced(&jaeger, Protocol::Grpc)
                    .start()
                    .await?;
                anyhow::Ok((replica, scenario))
            };
            let label = format!("Starting {} under its own RBAC", operator.binary_name());
            operators.push(step(&label, start).await?);
        }
        Ok(Self {
            operators,
            repository,
            _git: git,
            jaeger,
            admin: plane.admin()?,
            plane,
        })
    }

    fn running(&self, operator: Operator) -> Option<&(Replica, Scenario)> {
        let mut operators = self.operators.iter();
        operators.find(|(_, scenario)| scenario.operator() == operator)
    }

    /// Applies the examples, pushes a commit, and prints what each operator made of it all.
    async fn demonstrate(&self) -> Result<()> {
        let first_commit = push::commit(&self.repository, "hello").await?;
        let examples = step("Applying the examples", Examples::apply(self)).await?;
        let pushed = push::push_and_deliver(self, &examples, &first_commit).await?;

        let mut report = Vec::new();
        for (_, scenario) in &self.operators {
            let operator = scenario.operator();
            let converge = async {
                let mut lines = results::wait_for(scenario, &examples, &pushed).await?;
                lines.push(results::traced(&self.jaeger, operator, &pushed).await?);
                anyhow::Ok(lines)
            };
            let lines = step(&format!("Waiting for {operator}"), converge).await;
            let lines = lines.with_context(|| format!("{operator} did not converge"))?;
            report.push(format!("{operator}\n  {}", lines.join("\n  ")));
        }
        println!("\n{}\n", report.join("\n"));
        println!(
            "This cluster has no node, so pods stay Pending: no Job runs, and no Deployment becomes available.\n"
        );
        Ok(())
    }

    async fn print_addresses(&self) -> Result<()> {
        println!(
            "export KUBECONFIG={}\n",
            self.plane.kubeconfig_file().display()
        );
        println!("Jaeger   {}", self.jaeger.url());
        println!("Git      {}", self.repository.url());
        println!("kubectl  {}", programs::KUBECTL.path().await?.display());
        for (replica, scenario) in &self.operators {
            let (metrics, log) = (replica.metrics_url(), replica.log_file().display());
            println!("{:<16} {metrics}/metrics  {log}", scenario.operator());
        }
        println!("\nRunning. Ctrl-C stops everything and deletes the cluster.");
        Ok(())
    }

    /// Waits until any process ends.
    async fn first_failure(&self) -> anyhow::Error {
        loop {
            let operators = || {
                self.operators
                    .iter()
                    .try_for_each(|(replica, _)| replica.ensure_running())
            };
            let all = self
                .plane
                .ensure_running()
                .and(self.jaeger.ensure_running())
                .and(operators());
            if let Err(failure) = all {
                return failure;
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }
}

/// Traces matter more than their UI, so a UI that cannot be had is only a warning.
async fn start_jaeger() -> Result<Jaeger> {
    programs::JAEGER.path().await?;
    match step("Starting Jaeger", Jaeger::start_with_ui()).await {
        Ok(jaeger) => Ok(jaeger),
        Err(error) => {
            eprintln!("warning: Jaeger will serve its query API, but no UI: {error:#}");
            Jaeger::start().await
        }
    }
}
