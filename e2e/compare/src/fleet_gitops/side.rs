//! One operator's cluster, on which the comparison plays the Job controller and the kubelet.

use std::time::Duration;

use anyhow::{Result, ensure};
use e2e::ironic::workloads::{job_complete, job_failed, job_running};
use e2e::kinds::{GIT_REPO, JOB, POD, SECRET};
use e2e::{Api, Crds, Object, Operator, Replica, Scenario, eventually_within, patience};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::cases::{Case, Cases, Change, Outcome};
use super::snapshot::{self, Snapshot, of_kind};

/// Longer than upstream's longest pause between two steps, which is 5 s.
pub const QUIET: Duration = Duration::from_secs(7);
/// Upstream's first reconcile can erase what its first poll wrote. The second, up to 16.5 s later,
/// mends that.
const QUIET_AT_FIRST: Duration = Duration::from_secs(18);

/// The points at which the two sides are compared.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    FirstJobRuns,
    FirstJobEnded,
    SecondJobRuns,
    SecondJobEnded,
}

impl Stage {
    pub const ALL: [Self; 4] = [
        Self::FirstJobRuns,
        Self::FirstJobEnded,
        Self::SecondJobRuns,
        Self::SecondJobEnded,
    ];

    fn jobs_end(self) -> bool {
        matches!(self, Self::FirstJobEnded | Self::SecondJobEnded)
    }

    /// How many GitRepos and Jobs `case` has. Without this, two idle operators would be equal.
    fn expected(self, case: &Case) -> (usize, usize) {
        let is_changed = matches!(self, Self::SecondJobRuns | Self::SecondJobEnded);
        if is_changed && case.then == Some(Change::Delete) {
            return (0, 0);
        }
        let has_job = match case.job {
            Outcome::None => false,
            Outcome::Runs | Outcome::Fails(_) => true,
            Outcome::Succeeds => !self.jobs_end() && (!is_changed || case.then.is_some()),
        };
        (1, has_job.into())
    }
}

/// A control plane of its own, since neither operator can be confined to a namespace.
pub async fn start(crds: &Crds) -> Result<Scenario> {
    let plane = e2e::ironic::start_plane(crds).await?;
    Scenario::builder(Operator::FleetGitops)
        .on(&plane)
        .build()
        .await
}

/// Brings every case to `stage`, and waits until the operator has nothing more to write.
pub async fn advance(
    api: &Api,
    operator: &Replica,
    cases: &Cases,
    stage: Stage,
) -> Result<Snapshot> {
    if stage == Stage::SecondJobRuns {
        for (namespace, case) in cases {
            change(&api.in_namespace(namespace), case).await?;
        }
    }
    let quiet = match stage {
        Stage::FirstJobRuns => QUIET_AT_FIRST,
        _ => QUIET,
    };
    let (mut last, mut since) = (Snapshot::new(), Instant::now());
    eventually_within(&format!("{stage:?}"), 2 * patience(), async || {
        sleep(Duration::from_secs(1)).await;
        operator.ensure_running()?;
        move_jobs_on(api, cases, stage).await?;
        let now = snapshot::take(api, cases).await?;
        let moving: Vec<_> = cases
            .keys()
            .filter(|name| now.get(*name) != last.get(*name))
            .collect();
        if !moving.is_empty() {
            since = Instant::now();
        }
        last = now;
        for (name, case) in cases {
            let count = |kind| of_kind(&last[name], kind).count();
            let (found, expected) = ((count(GIT_REPO), count(JOB)), stage.expected(case));
            ensure!(
                found == expected,
                "{name} has {found:?} GitRepos and Jobs, not {expected:?}"
            );
        }
        ensure!(
            since.elapsed() >= quiet,
            "cases are still changing: {moving:?}"
        );
        Ok(())
    })
    .await?;
    Ok(last)
}

async fn change(api: &Api, case: &Case) -> Result<()> {
    match &case.then {
        None | Some(Change::Push) => Ok(()),
        Some(Change::Edit(spec)) => api
            .patch(GIT_REPO, &case.name, json!({"spec": spec}))
            .await
            .map(drop),
        Some(Change::Rotate(secret)) => {
            let password = json!({"stringData": {"password": "another password"}});
            api.patch(SECRET, secret, password).await.map(drop)
        }
        Some(Change::Delete) => api.delete(GIT_REPO, &case.name).await,
    }
}

async fn move_jobs_on(api: &Api, cases: &Cases, stage: Stage) -> Result<()> {
    for job in api.in_namespace("").list(JOB).await? {
        let namespace = job.text("/metadata/namespace");
        let (Some(case), api) = (cases.get(namespace), api.in_namespace(namespace)) else {
            continue;
        };
        let may_end = stage.jobs_end() && job.items("/status/conditions").is_empty();
        let status = match &case.job {
            _ if job["status"]["startTime"].is_null() => job_running(&job),
            Outcome::Succeeds if may_end => {
                let mut status = job_complete(&job);
                status["succeeded"] = 1.into();
                status
            }
            Outcome::Fails(output) if may_end => {
                leave_failed_pod(&api, &job, output).await?;
                job_failed(&job, "Job has reached the specified backoff limit")
            }
            _ => continue,
        };
        api.patch_status(JOB, job.name(), status).await?;
    }
    Ok(())
}

async fn leave_failed_pod(api: &Api, job: &Value, output: &str) -> Result<()> {
    let mut pod = job["spec"]["template"].clone();
    pod["apiVersion"] = POD.api_version.into();
    pod["kind"] = POD.kind.into();
    pod["metadata"]["name"] = job.name().into();
    pod["metadata"]["ownerReferences"] = json!([{
        "apiVersion": JOB.api_version, "kind": JOB.kind, "controller": true,
        "name": job.name(), "uid": job["metadata"]["uid"],
    }]);
    api.apply(pod).await?;
    let container = json!({
        "name": "fleet", "image": "", "imageID": "", "ready": false, "restartCount": 0,
        "state": {"terminated": {"exitCode": 1, "message": output}},
    });
    let status = json!({"phase": "Failed", "containerStatuses": [container]});
    api.patch_status(POD, job.name(), status).await.map(drop)
}
