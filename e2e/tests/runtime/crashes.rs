//! A crash at every write: each workflow is run once to count its writes, and then again for each of
//! them, with the operator killed after that write, and with that write's reply lost. The end is
//! always the same.
//!
//! A run tries a sample chosen by `QUINTET_SEED`; `cargo xtask test --exhaustive` tries every write.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::env;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use e2e::kinds::{
    BUNDLE, CONFIG_MAP, DEPLOYMENT, JOB, ROLE, ROLE_BINDING, SECRET, SERVICE, SERVICE_ACCOUNT,
};
use e2e::proxy::{Exchange, Fault};
use e2e::{Object, Operator, Replica, eventually};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::quiet::wait_for_rest;
use crate::subject::Subject;
use crate::workflows::Workflow;

const SAMPLE: usize = 3;
const RUNS_AT_ONCE: usize = 3;

/// The number of a write, counted from 0, and the fault that it gets.
type Injection = (usize, Fault);
type EndState = BTreeMap<String, Value>;

macro_rules! workflows {
    ($($test:ident $workflow:ident,)+) => {$(
        #[tokio::test]
        async fn $test() -> Result<()> {
            ends_the_same_after_any_crash(Workflow::$workflow).await
        }
    )+};
}

workflows! {
    registration Registration,
    token_renewal TokenRenewal,
    receiver_rotation ReceiverRotation,
    ironic_upgrade IronicUpgrade,
    ironic_deletion IronicDeletion,
    commit_by_job CommitByJob,
    commit_built_natively CommitBuiltNatively,
    gitrepo_deletion GitRepoDeletion,
    gitrepo_deletion_during_its_job GitRepoDeletionDuringItsJob,
}

async fn ends_the_same_after_any_crash(workflow: Workflow) -> Result<()> {
    let (writes, expected) = run(workflow, None, None).await.context("undisturbed")?;
    // A write from a lagging cache loses its race, and comes only in some runs.
    let is_sure = |write: &&Exchange| !matches!(write.answer, Some(404 | 409));
    let writes = writes.iter().filter(is_sure).count();
    let mut injections: Vec<Injection> = (0..writes)
        .flat_map(|n| [(n, Fault::WithholdReply), (n, Fault::LoseReply)])
        .collect();
    if env::var_os("QUINTET_EXHAUSTIVE").is_none() {
        let seed = env::var("QUINTET_SEED")
            .map_or(Ok(1), |seed| seed.parse())
            .context("QUINTET_SEED")?;
        fastrand::Rng::with_seed(seed).shuffle(&mut injections);
        injections.truncate(SAMPLE);
    }

    let runs = stream::iter(injections).map(async |injection| {
        let (writes, _) = run(workflow, Some(injection), Some(&expected))
            .await
            .with_context(|| format!("{injection:?}"))?;
        // This run may merge two status writes into one, and so never reach the faulty write.
        anyhow::Ok(writes.len() > injection.0)
    });
    let struck: Vec<bool> = runs.buffer_unordered(RUNS_AT_ONCE).try_collect().await?;
    let count = struck.iter().filter(|struck| **struck).count();
    println!(
        "{workflow:?}: {writes} writes; the fault was injected in {count} of {} runs",
        struck.len()
    );
    ensure!(2 * count > struck.len(), "most faults missed their write");
    Ok(())
}

/// Returns the workflow's writes, and how it ended.
async fn run(
    workflow: Workflow,
    injection: Option<Injection>,
    expected: Option<&EndState>,
) -> Result<(Vec<Exchange>, EndState)> {
    let subject = Subject::new(workflow.operator()).await?;
    let replica = workflow.launch(&subject).start().await?;
    workflow.prepare(&subject).await?;
    wait_for_rest(&subject).await?;

    let start = Instant::now();
    if let Some((victim, fault)) = injection {
        let mut numbers = 0..;
        subject.proxy.inject(move |request| {
            (request.is_work() && numbers.next() == Some(victim)).then_some(fault)
        });
    }
    let over = Cell::new(false);
    let steps = async {
        workflow.run(&subject).await?;
        wait_for_rest(&subject).await?;
        over.set(true);
        Ok(())
    };
    tokio::try_join!(
        steps,
        kill_when_reply_is_withheld(&subject, &replica, &over)
    )?;
    wait_for_rest(&subject).await?;

    let mut writes = subject.proxy.exchanges();
    writes.retain(|request| request.is_work() && request.at >= start);
    for deletion in writes.iter().filter(|write| write.method == "DELETE") {
        let options: Value = serde_json::from_slice(&deletion.body)?;
        let uid = options.text("/preconditions/uid");
        ensure!(!uid.is_empty(), "{deletion:?} could hit a successor");
    }
    // The garbage collector may still be at work.
    let state = eventually("the end state", async || {
        let state = end_state(&subject, &writes).await?;
        if let Some(expected) = expected {
            let names = expected.keys().chain(state.keys());
            for name in names {
                let (wanted, found) = (json!(expected.get(name)), json!(state.get(name)));
                ensure!(
                    wanted == found,
                    "{name}: expected {wanted}, found {found}, after {writes:#?}"
                );
            }
        }
        Ok(state)
    })
    .await?;
    subject.finish().await?;
    Ok((writes, state))
}

async fn kill_when_reply_is_withheld(
    subject: &Subject,
    replica: &Replica,
    over: &Cell<bool>,
) -> Result<()> {
    let is_withheld = |request: &Exchange| {
        request.fault == Some(Fault::WithholdReply) && request.answer.is_some()
    };
    while !subject.proxy.exchanges().iter().any(is_withheld) {
        if over.get() {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    replica.kill().await?;
    replica.restart().await
}

/// All that is in the namespace, without what differs between any two runs. It fails on an orphan.
async fn end_state(subject: &Subject, writes: &[Exchange]) -> Result<EndState> {
    let mut kinds = vec![
        SECRET,
        CONFIG_MAP,
        SERVICE,
        DEPLOYMENT,
        JOB,
        SERVICE_ACCOUNT,
        ROLE,
        ROLE_BINDING,
    ];
    kinds.extend(subject.operator().own_kind());
    kinds.extend((subject.operator() == Operator::FleetGitops).then_some(BUNDLE));
    let mut objects = Vec::new();
    for kind in kinds {
        objects.extend(
            subject
                .list(kind)
                .await?
                .into_iter()
                .map(|object| (kind.kind, object)),
        );
    }
    let generated = objects
        .iter()
        .find_map(|(_, object)| object["spec"]["apiCredentialsName"].as_str());

    let mut state = EndState::new();
    for (kind, object) in &objects {
        for owner in object.items("/metadata/ownerReferences") {
            let exists = objects
                .iter()
                .any(|(_, other)| other["metadata"]["uid"] == owner["uid"]);
            ensure!(exists, "{kind} {} is an orphan", object.name());
        }
        let name = if Some(object.name()) == generated {
            "<generated>"
        } else {
            object.name()
        };
        state.insert(
            format!("{kind} {name}").replace(subject.namespace(), "<namespace>"),
            summary(object),
        );
    }
    // Both may be gone by now, and neither may have been made twice.
    for resource in ["jobs", "secrets"] {
        let made = writes
            .iter()
            .filter(|write| write.is_for(resource) && write.answer == Some(201));
        state.insert(format!("{resource} made"), made.count().into());
    }
    Ok(state)
}

fn summary(object: &Value) -> Value {
    let conditions: BTreeMap<_, _> = object
        .items("/status/conditions")
        .iter()
        .map(|condition| {
            (
                condition.text("/type"),
                [&condition["status"], &condition["reason"]],
            )
        })
        .collect();
    json!({
        "finalizers": object["metadata"]["finalizers"],
        "owners": object.items("/metadata/ownerReferences").len(),
        // A Deployment's generation counts its rollouts, and a second password would cause one.
        "generation": object["metadata"]["generation"],
        "keys": object["data"].as_object().map(|data| data.keys().collect::<Vec<_>>()),
        "image": object["spec"]["template"]["spec"]["containers"][0]["image"],
        "resources": object["spec"]["resources"],
        "installedVersion": object["status"]["installedVersion"],
        "conditions": conditions,
    })
}
