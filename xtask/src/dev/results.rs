//! Waits for what each operator should produce, and describes what is really there.

use anyhow::{Context, Result};
use e2e::jaeger::Trace;
use e2e::kinds::{BUNDLE, DEPLOYMENT, GIT_REPO, IRONIC, SECRET, SERVICE};
use e2e::{Api, Jaeger, Kind, Kubeconfig, Object, Operator, Scenario, Work, eventually};
use serde_json::{Value, json};

use super::examples::{Examples, namespace, title};

pub async fn wait_for(
    scenario: &Scenario,
    examples: &Examples,
    commit: &str,
) -> Result<Vec<String>> {
    let operator = scenario.operator();
    let work = operator.work();
    let mut lines = Vec::new();
    match work {
        Work::Secret { name, key } => {
            let secret = work.wait_done(scenario, name, commit).await?;
            lines.push(format!("{}: has its `{key}`", title(&secret)));
        }
        Work::Objects(objects) => {
            for example in examples.of(objects.kind)? {
                let api = scenario.in_namespace(namespace(example));
                let is_done = |object: &Value| (objects.is_done)(object, commit);
                let object = api.wait_for(objects.kind, example.name(), is_done).await?;
                lines.push(format!("{}: {}", title(&object), readiness(&object)));
            }
        }
    }
    // Some operators have further results to show.
    lines.extend(match operator {
        Operator::CapiKubeconfig => capi_kubeconfig(scenario).await?,
        Operator::GitReceiver => gitreceiver(scenario, examples, commit).await?,
        Operator::Ironic => ironic(scenario, examples).await?,
        Operator::FleetGitops => fleet_gitops(scenario, examples, commit).await?,
        _ => Vec::new(),
    });
    Ok(lines)
}

/// A link to the push's trace, or else to the operator's busiest one.
pub async fn traced(jaeger: &Jaeger, operator: Operator, commit: &str) -> Result<String> {
    let service = operator.binary_name();
    if operator == Operator::FleetGitops {
        let id = format!("{commit:.32}");
        jaeger.wait_whole(&id, |_| true).await?;
        return Ok(format!("the push in Jaeger: {}/trace/{id}", jaeger.url()));
    }
    let has_reconcile =
        |trace: &Trace| (trace.spans.iter()).any(|span| span.name.starts_with("reconcile"));
    let first = jaeger.wait_trace(&service, has_reconcile).await?;
    let traces = jaeger
        .traces(&service)
        .await?
        .into_iter()
        .filter(has_reconcile);
    let busiest = traces
        .max_by_key(|trace| trace.spans.len())
        .unwrap_or(first);
    Ok(format!(
        "its work in Jaeger: {}/trace/{}",
        jaeger.url(),
        busiest.id
    ))
}

async fn capi_kubeconfig(api: &Api) -> Result<Vec<String>> {
    const NAME: &str = "management-kubeconfig";
    let kubeconfig = api
        .secret_data(NAME)
        .await?
        .remove("value")
        .context("the Secret has no value")?;
    let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview", "metadata": {}});
    let answer = Api::new(Kubeconfig::parse(&kubeconfig)?)?
        .create(review)
        .await?;
    let user = answer.text("/status/userInfo/username");
    Ok(vec![format!("that kubeconfig signs in as {user}")])
}

async fn gitreceiver(admin: &Api, examples: &Examples, commit: &str) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for example in examples.of(GIT_REPO)? {
        let api = admin.in_namespace(namespace(example));
        let is_woken = |repo: &Value| repo.text("/status/webhookCommit") == commit;
        let repo = api.wait_for(GIT_REPO, example.name(), is_woken).await?;
        lines.push(format!("{}: woken for {commit:.7}", title(&repo)));
    }
    Ok(lines)
}

async fn ironic(admin: &Api, examples: &Examples) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for example in examples.of(IRONIC)? {
        let api = admin.in_namespace(namespace(example));
        for kind in [SECRET, DEPLOYMENT, SERVICE] {
            lines.push(title(&child(&api, example, kind).await?));
        }
    }
    Ok(lines)
}

async fn fleet_gitops(admin: &Api, examples: &Examples, commit: &str) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for example in examples.of(GIT_REPO)? {
        let api = admin.in_namespace(namespace(example));
        let selector = format!(
            "fleet.cattle.io/repo-name={},fleet.cattle.io/commit={commit}",
            example.name()
        );
        let bundles = api.list_labelled(BUNDLE, &selector).await?;
        anyhow::ensure!(!bundles.is_empty(), "{} has no Bundle", title(example));
        for bundle in bundles {
            lines.push(format!("{}: built from {commit:.7}", title(&bundle)));
        }
    }
    Ok(lines)
}

/// Waits for an object that `owner` owns. A timeout shows the owner's status, which holds the
/// cause.
async fn child(api: &Api, owner: &Value, kind: Kind) -> Result<Value> {
    let is_owned = |object: &Value| {
        let references = object.items("/metadata/ownerReferences");
        references
            .iter()
            .any(|reference| reference["uid"] == owner["metadata"]["uid"])
    };
    let owner_path = format!("{}/{}", api.collection_of(owner).await?, owner.name());
    eventually(
        &format!("a {} for {}", kind.kind, title(owner)),
        async || {
            let found = api.list(kind).await?.into_iter().find(is_owned);
            let status = api.read(&owner_path).await?["status"].take();
            found.with_context(|| format!("none; its status is {status:#}"))
        },
    )
    .await
}

fn readiness(object: &Value) -> String {
    let ready = object.condition("Ready");
    match (ready.text("/status"), ready.text("/reason")) {
        (status, "") => format!("Ready={status}"),
        (status, reason) => format!("Ready={status} ({reason})"),
    }
}
