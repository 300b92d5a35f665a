//! Each operator's memory under a typical load, against the request in its Deployment.

use anyhow::{Context, Result, ensure};
use e2e::kinds::{BUNDLE, DEPLOYMENT, GIT_RECEIVER, GIT_REPO, IRONIC, SECRET};
use e2e::{ControlPlane, Crds, GitServer, Kind, Object, Operator, Scenario, progress};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::Options;
use super::figure::{Figure, Target};
use super::measure::Memory;
use super::stage::with_variables;

pub async fn run(options: &Options) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    for &operator in Operator::ALL {
        let (mut peaks, mut requests, mut name) = (Vec::new(), Vec::new(), String::new());
        for _ in 0..options.runs {
            let (scenario, load, peak) = measure(options, operator).await?;
            let Load { count, result, .. } = load;
            name = format!("{operator}, peak with {count} of kind {}", result.kind);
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

/// Work for an operator. It is done when `count` objects of the kind `result` have the field `proof`.
struct Load {
    count: usize,
    result: Kind,
    proof: &'static str,
}

impl Load {
    async fn create(scenario: &Scenario, git: &GitServer, size: usize) -> Result<Self> {
        let repository = git.create("team/app").await?;
        let manifest = format!("kind: ConfigMap\ndata: {{text: {}}}", "a".repeat(10 << 10));
        repository.commit(&[("app.yaml", &manifest)]).await?;
        let git_repo = json!({"repo": repository.url(), "branch": "main"});
        let receiver = json!({"type": "github", "secretRef": {"name": "hook"}});

        let (count, result, proof, objects) = match scenario.operator() {
            Operator::Entitlement => (1, SECRET, "/data/token", vec![]),
            Operator::CapiKubeconfig => (1, SECRET, "/data/value", vec![]),
            Operator::GitReceiver => {
                scenario
                    .put_secret("hook", &[("token", "benchmark-token")])
                    .await?;
                let objects = vec![(GIT_RECEIVER, receiver), (GIT_REPO, git_repo)];
                (size, GIT_RECEIVER, "/status/webhookPath", objects)
            }
            Operator::Ironic => (
                size.div_ceil(50),
                DEPLOYMENT,
                "/spec",
                vec![(IRONIC, json!({}))],
            ),
            Operator::FleetGitops => (
                size.div_ceil(5),
                BUNDLE,
                "/spec",
                vec![(GIT_REPO, git_repo)],
            ),
        };
        let create = async |number| {
            let metadata = json!({"name": format!("app-{number}")});
            for (kind, spec) in &objects {
                let object = json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, "spec": spec});
                scenario.create(object).await?;
            }
            anyhow::Ok(())
        };
        stream::iter(0..count)
            .map(Ok)
            .try_for_each_concurrent(8, create)
            .await?;
        Ok(Self {
            count,
            result,
            proof,
        })
    }

    async fn served(&self, scenario: &Scenario) -> Result<()> {
        e2e::eventually_within("every result", 5 * e2e::patience(), async || {
            let mut results = scenario.list(self.result).await?;
            results.retain(|result| result.pointer(self.proof).is_some());
            ensure!(results.len() == self.count, "{} so far", results.len());
            Ok(())
        })
        .await
    }
}
