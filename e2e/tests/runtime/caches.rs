//! Caches that are too large, out of date, or fed an object that does not fit.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use e2e::kinds::{DEPLOYMENT, GIT_REPO, IRONIC, SECRET, SERVICE};
use e2e::proxy::{Exchange, Fault};
use e2e::{ControlPlane, Crds, Kind, Object, Operator, Replica, Scenario, eventually, manifests};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::quiet::wait_for_rest;
use crate::subject::{JOB_BUILDER, Subject};
use crate::{for_each_operator, gitrepos};

for_each_operator!(unrelated_secrets_and_config_maps_are_never_downloaded);
async fn unrelated_secrets_and_config_maps_are_never_downloaded(subject: &Subject) -> Result<()> {
    subject
        .put_secret("unrelated", &[("key", "not the operator's business")])
        .await?;
    subject.start_working(subject.launch()).await?;
    for request in subject.proxy.exchanges() {
        let is_bulk = request.is_list() || request.is_watch();
        let accept = request
            .headers
            .get("accept")
            .map_or(Ok(""), |accept| accept.to_str())?;
        let is_narrow =
            request.query.contains("Selector=") || accept.contains("PartialObjectMetadata");
        let holds_data = request.is_for("secrets") || request.is_for("configmaps");
        ensure!(!(is_bulk && holds_data) || is_narrow, "{request:?}");
        ensure!(!request.is_for("unrelated"), "{request:?}");
    }
    Ok(())
}

/// The KiB that a process holds, less its code, which the kernel drops and rereads as it likes.
fn memory_of(replica: &Replica) -> Result<usize> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", replica.pid()))?;
    let mut words = status.split_whitespace();
    words.find(|word| *word == "RssAnon:");
    Ok(words.next().context("no RssAnon")?.parse()?)
}

/// kubectl's annotation puts a copy of a Secret's data even into a watch of metadata.
#[tokio::test]
async fn unrelated_secrets_cost_no_memory_and_a_referenced_one_is_still_followed() -> Result<()> {
    const SECRETS: usize = 300;
    const KIB_EACH: usize = 30;
    // On the shared control plane, every other test's fleet-gitops would have to list them.
    let crds = Crds::plain(&[Operator::FleetGitops])?;
    let subject = Subject::within(Scenario::dedicated(Operator::FleetGitops, &crds).await?).await?;
    gitrepos::add(&subject, "app", json!({"helmSecretName": "wanted"})).await?;
    let hash = |repo: &Value| {
        repo.text("/metadata/annotations/fleet.cattle.io~1helm-secret-hash")
            .to_owned()
    };
    let rotate = async |password| {
        let before = hash(&subject.get(GIT_REPO, "app").await?);
        subject
            .put_secret("wanted", &[("password", password)])
            .await?;
        subject
            .wait_for(GIT_REPO, "app", |repo| hash(repo) != before)
            .await
    };
    // The allocator keeps what a page of a list took, once for each thread.
    let launch = subject.launch().env("TOKIO_WORKER_THREADS", "1");
    let replica = launch.arg("--leader-elect=false").start().await?;
    rotate("the first password").await?;
    let alone = memory_of(&replica)?;

    let create = async |number| {
        let annotations =
            json!({"kubectl.kubernetes.io/last-applied-configuration": "x".repeat(KIB_EACH << 10)});
        let metadata = json!({"name": format!("unrelated{number}"), "annotations": annotations});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata});
        subject.create(secret).await.map(drop)
    };
    stream::iter(0..SECRETS)
        .map(Ok)
        .try_for_each_concurrent(8, create)
        .await?;
    rotate("the second password").await?;
    let watched = memory_of(&replica)?;
    replica.restart().await?;
    rotate("the third password").await?;
    let listed = memory_of(&replica)?;
    ensure!(
        watched.max(listed) < alone + SECRETS * KIB_EACH / 2,
        "{alone} KiB alone, {watched} after watching them and {listed} after listing them"
    );

    let mut requests = subject.proxy.exchanges();
    requests.retain(|request| request.is_for("secrets"));
    ensure!(
        requests
            .iter()
            .any(|request| request.query.contains("continue=")),
        "{requests:#?}"
    );
    ensure!(
        !requests
            .iter()
            .any(|request| request.path.contains("unrelated")),
        "{requests:#?}"
    );
    subject.finish().await
}

fn delay_watch_events(subject: &Subject) {
    subject.proxy.inject(|request| {
        request
            .is_watch()
            .then_some(Fault::Delay(Duration::from_millis(700)))
    });
}

for_each_operator!(a_lagging_cache_repeats_no_side_effect);
async fn a_lagging_cache_repeats_no_side_effect(subject: &Subject) -> Result<()> {
    delay_watch_events(subject);
    subject.launch().start().await?;
    let work = if subject.operator().own_kind().is_some() {
        Some(subject.give_work().await?)
    } else {
        None
    };
    if let (Some(work), Some(kind)) = (&work, subject.operator().own_kind()) {
        touch_repeatedly(subject, kind, &work.0).await?;
        subject.wait_done(work).await?;
    }
    eventually("a write", async || {
        subject
            .proxy
            .exchanges()
            .into_iter()
            .find(Exchange::is_work)
            .context("none")
    })
    .await?;
    wait_for_rest(subject).await?;

    // Bundles, generated passwords and tokens are what must not be made twice.
    let expected = subject.operator().descriptor().creates;
    for resource in ["secrets", "jobs", "token"].iter().chain(expected) {
        let made = created(subject, resource);
        let wanted = usize::from(expected.contains(resource));
        ensure!(made == wanted, "{made} of {resource} made, not {wanted}");
    }
    Ok(())
}

fn created(subject: &Subject, resource: &str) -> usize {
    let requests = subject.proxy.exchanges().into_iter();
    requests
        .filter(|request| request.is_for(resource) && request.answer == Some(201))
        .count()
}

#[tokio::test]
async fn a_lagging_cache_repeats_no_job() -> Result<()> {
    let subject = Subject::new(Operator::FleetGitops).await?;
    delay_watch_events(&subject);
    subject.launch().arg(JOB_BUILDER).start().await?;
    let work = subject.give_work().await?;
    touch_repeatedly(&subject, GIT_REPO, &work.0).await?;
    gitrepos::wait_job(&subject, &work.0).await?;
    wait_for_rest(&subject).await?;
    assert_eq!(created(&subject, "jobs"), 1);
    subject.finish().await
}

/// Each of these changes reaches the operator late, after the writes of its earlier reconciles.
async fn touch_repeatedly(subject: &Subject, kind: Kind, name: &str) -> Result<()> {
    for round in 0..3 {
        let metadata = json!({"finalizers": null, "annotations": {"round": round.to_string()}});
        let patch = json!({"metadata": metadata});
        subject.patch(kind, name, patch).await?;
    }
    Ok(())
}

fn is_child_of(child: &Value, parent: &Value) -> bool {
    child.text("/metadata/ownerReferences/0/uid") == parent.text("/metadata/uid")
}

#[tokio::test]
async fn a_recreated_object_gets_and_keeps_children_of_its_own() -> Result<()> {
    let subject = Subject::new(Operator::Ironic).await?;
    delay_watch_events(&subject);
    subject.launch().start().await?;
    let name = subject.see_work_done().await?.0;

    // A deleted child returns.
    let service = subject.get(SERVICE, &name).await?;
    subject.delete(SERVICE, &name).await?;
    subject
        .wait_for(SERVICE, &name, |new| {
            new["metadata"]["uid"] != service["metadata"]["uid"]
        })
        .await?;

    // The parent is replaced before the operator hears that the old one is being deleted.
    subject.delete(IRONIC, &name).await?;
    subject
        .patch(IRONIC, &name, json!({"metadata": {"finalizers": null}}))
        .await?;
    let successor = subject
        .create(subject.object(&name).context("no kind")?)
        .await?;
    let workload = format!("{name}-service");
    let deployment = subject
        .wait_for(DEPLOYMENT, &workload, |child| {
            is_child_of(child, &successor)
        })
        .await?;
    subject
        .wait_for(SERVICE, &name, |child| is_child_of(child, &successor))
        .await?;
    wait_for_rest(&subject).await?;

    ensure!(
        subject.get(DEPLOYMENT, &workload).await?["metadata"]["uid"]
            == deployment["metadata"]["uid"]
    );
    let stored = subject.get(IRONIC, &name).await?;
    ensure!(
        stored["metadata"]["finalizers"] == json!(["ironic.metal3.io"]),
        "{stored}"
    );
    subject
        .get(SECRET, stored.text("/spec/apiCredentialsName"))
        .await?;
    subject.finish().await
}

/// Our CRDs, but accepting anything, as an older or newer one might.
fn loose_crds(operators: &[Operator]) -> Result<Crds> {
    let mut crds = Crds::none();
    for operator in operators {
        for mut crd in manifests::read_dir(&operator.deploy_dir().join("crds"))? {
            let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
            crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = anything;
            crds = crds.with(crd);
        }
    }
    Ok(crds)
}

#[tokio::test]
async fn an_undecodable_object_fails_alone_under_a_loosened_own_schema() -> Result<()> {
    let mut operators = Operator::ALL.to_vec();
    operators.retain(|operator| operator.own_kind().is_some());
    let plane = ControlPlane::start(&loose_crds(&operators)?).await?;
    for operator in operators {
        let subject =
            Subject::within(Scenario::builder(operator).on(&plane).build().await?).await?;
        let kind = operator.own_kind().context("no kind")?;
        let mut before_start = subject.object("early").context("no kind")?;
        before_start["spec"] = json!(["not", "an", "object"]);
        subject.apply(before_start).await?;
        subject.start_working(subject.launch()).await?;

        // This one breaks mid-watch, with whatever finalizer the operator has given it.
        let late = subject.see_work_done().await?.0;
        subject.patch(kind, &late, json!({"spec": 7})).await?;
        subject.see_work_done().await?;
        for name in ["early", &late] {
            subject.wait_event(kind, name, "Undecodable").await?;
        }

        subject.delete(kind, &late).await?;
        subject.wait_gone(kind, &late).await?;
        subject
            .put_secret("early", &[("token", "a token to be found")])
            .await?;
        let repaired = subject.object("early").context("no kind")?;
        subject
            .patch(kind, "early", json!({"spec": repaired["spec"]}))
            .await?;
        subject
            .wait_done(&crate::subject::Work("early".into()))
            .await?;
        subject.finish().await?;
    }
    Ok(())
}
