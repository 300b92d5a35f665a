//! One operator process, in a namespace and behind a fault proxy of its own.

use std::path::PathBuf;

use anyhow::Result;
use e2e::proxy::Proxy;
use e2e::web::Server;
use e2e::{ControlPlane, Launch, Object, Operator, Replica, Scenario};

use crate::stage::with_variables;

pub struct Subject {
    pub name: String,
    pub scenario: Scenario,
    pub proxy: Proxy,
    pub replica: Replica,
}

impl Subject {
    pub async fn start(
        plane: &ControlPlane,
        operator: Operator,
        binary: PathBuf,
        argument: Option<&str>,
        collector: &Server,
        variables: &[(String, String)],
    ) -> Result<Self> {
        let scenario = Scenario::builder(operator).on(plane).build().await?;
        let proxy = Proxy::start(scenario.identity()).await?;
        let launch = scenario
            .launch()
            .for_work()
            .program(binary)
            .kubeconfig(proxy.kubeconfig())
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url())
            .args(argument)
            // Renewals meet faults too, but a run of bad luck must not end the process.
            .args([
                "--leader-elect",
                "--leader-elect-lease-duration=1h",
                "--leader-elect-renew-deadline=50m",
                "--api-timeout=3s",
            ]);
        let launch = match operator {
            Operator::FleetGitops => launch.arg("--job-retry-delay=2s"),
            _ => launch,
        };
        let launch = with_allocator_settings(launch, &scenario);
        let replica = with_variables(launch, variables).start().await?;
        let name = match argument {
            Some(argument) => format!("{operator} {argument}"),
            None => operator.to_string(),
        };
        Ok(Self {
            name,
            scenario,
            proxy,
            replica,
        })
    }
}

/// The shipped container's, since they decide how much freed memory is kept.
fn with_allocator_settings<'a>(launch: Launch<'a>, scenario: &Scenario) -> Launch<'a> {
    let variables = (scenario.manifests().iter())
        .flat_map(|object| object.items("/spec/template/spec/containers/0/env"));
    variables
        .filter(|variable| variable.text("/name").starts_with("MALLOC_"))
        .fold(launch, |launch, variable| {
            launch.env(variable.text("/name"), variable.text("/value"))
        })
}
