//! Each operator's memory under a typical load, against the request in its Deployment.

use anyhow::{Context, Result};
use e2e::kinds::{DEPLOYMENT, SECRET};
use e2e::{ControlPlane, Crds, GitServer, Object, Operator, Scenario, Work, progress};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use crate::figure::{Figure, Target};
use crate::measure::Memory;
use crate::stage::{DEADLINE, LOADERS, with_variables};
use crate::{Options, SIZE};

pub async fn run(options: &Options) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    for &operator in Operator::ALL {
        let (mut peaks, mut requests, mut name) = (Vec::new(), Vec::new(), String::new());
        for _ in 0..options.runs {
            let (scenario, load, peak) = measure(options, operator).await?;
            let (count, kind) = (load.names.len(), operator.own_kind().unwrap_or(SECRET));
            let plural = if count == 1 { "" } else { "s" };
            name = format!("{operator}, peak with {count} {}{plural}", kind.kind);
            peaks.push(peak);
            requests.push(request(&scenario)?);
            scenario.finish().await?;
        }
        let figure = Figure::new(name, "MiB", peaks);
        figures.push(figure.against("its request", requests, Target::AtMost(1.0)));
    }
    Ok(figures)
}

async fn measure(options: &Options, operator: Operator) -> Result<(Scenario, Load, f64)> {
    let binary = options.binary(operator).await?;
    let plane = ControlPlane::start(&Crds::plain(Operator::ALL)?).await?;
    let scenario = Scenario::builder(operator).on(&plane);
    let scenario = scenario.in_place().build().await?;
    let git = GitServer::start().await?;
    let load = Load::create(&scenario, &git, usize::from(options.size)).await?;
    // Starting with the objects in place is the worst case: all are listed and worked on at once.
    let launch = scenario.launch().program(binary);
    let replica = with_variables(launch, &options.variables).start().await?;
    progress::step(&format!("Waiting for {operator}"), load.served(&scenario)).await?;
    let peak = Memory::of(replica.pid())?.peak;
    Ok((scenario, load, peak))
}

/// The MiB that the operator's Deployment asks for.
fn request(scenario: &Scenario) -> Result<f64> {
    let mut manifests = scenario.manifests().iter();
    let deployment = manifests.find(|object| object["kind"] == DEPLOYMENT.kind);
    let request = deployment
        .context("no Deployment")?
        .text("/spec/template/spec/containers/0/resources/requests/memory")
        .strip_suffix("Mi");
    Ok(request.context("the request is not in Mi")?.parse()?)
}

/// Work for an operator: the names of its objects, or of the Secret that it keeps.
struct Load {
    names: Vec<String>,
    commit: String,
}

impl Load {
    async fn create(scenario: &Scenario, git: &GitServer, size: usize) -> Result<Self> {
        let repository = git.create("team/app").await?;
        let manifest = format!("kind: ConfigMap\ndata: {{text: {}}}", "a".repeat(10 << 10));
        let commit = repository.commit(&[("app.yaml", &manifest)]).await?;
        let names = match scenario.operator().work() {
            Work::Secret { name, .. } => vec![(*name).to_owned()],
            Work::Objects(objects) => {
                let count = (objects.typical_count * size).div_ceil(SIZE.into());
                (0..count).map(|number| format!("app-{number}")).collect()
            }
        };
        let create = async |name: &String| {
            for operator in Operator::with_acted_on(&[scenario.operator()]) {
                let (work, url) = (operator.work(), repository.url());
                work.give(scenario, name, json!({}), url).await?;
            }
            anyhow::Ok(())
        };
        let all = stream::iter(&names).map(Ok);
        all.try_for_each_concurrent(LOADERS, create).await?;
        Ok(Self { names, commit })
    }

    async fn served(&self, scenario: &Scenario) -> Result<()> {
        let work = scenario.operator().work();
        for name in &self.names {
            let check = async || work.check_done(scenario, name, &self.commit).await;
            e2e::eventually_within(name, DEADLINE, check).await?;
        }
        Ok(())
    }
}
