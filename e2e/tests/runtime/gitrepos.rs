//! GitRepos that fail, and the remotes and Jobs that make them.

use anyhow::{Context, Result};
use e2e::kinds::{GIT_REPO, POD};
use e2e::web::{Bytes, Response};
use e2e::{Object, eventually};
use serde_json::{Value, json};

use crate::subject::Subject;

/// Creates a GitRepo that follows the subject's repository, unless `spec` says otherwise.
pub async fn add(subject: &Subject, name: &str, spec: Value) -> Result<()> {
    let mut gitrepo = subject.object(name).context("no kind")?;
    json_patch::merge(&mut gitrepo["spec"], &spec);
    subject.create(gitrepo).await.map(drop)
}

/// Waits until one of a GitRepo's conditions mentions `text`.
pub async fn wait_message(subject: &Subject, name: &str, text: &str) -> Result<()> {
    let mentions = |repo: &Value| {
        let mut conditions = repo.items("/status/conditions").iter();
        conditions.any(|condition| condition.text("/message").contains(text))
    };
    subject.wait_for(GIT_REPO, name, mentions).await.map(drop)
}

/// A Git server's refusal, in its own words.
pub fn refusal(words: &str) -> Response<Bytes> {
    let mut response = Response::new(format!("{:04x}ERR {words}", words.len() + 8).into());
    let type_ = http::HeaderValue::from_static("application/x-git-upload-pack-advertisement");
    response.headers_mut().insert("content-type", type_);
    response
}

/// Waits until a GitRepo has a Job, and its status has the subject's commit.
pub async fn wait_job(subject: &Subject, name: &str) -> Result<()> {
    let has_commit = |repo: &Value| repo.text("/status/commit") == subject.commit;
    subject.wait_for(GIT_REPO, name, has_commit).await?;
    let find = async || subject.jobs_of(name).await?.pop().context("none");
    eventually("a Job", find).await.map(drop)
}

/// Fails a GitRepo's Job with this output, and returns the Job.
pub async fn fail_job(subject: &Subject, name: &str, output: &str) -> Result<Value> {
    let (job, pod) = eventually("a Job's pod", async || {
        let job = subject.jobs_of(name).await?.pop().context("no Job")?;
        let mut pods = subject
            .list_labelled(POD, &format!("job-name={}", job.name()))
            .await?;
        Ok((job, pods.pop().context("no pod")?))
    })
    .await?;
    let container = json!({
        "name": "fleet", "image": "", "imageID": "", "ready": false, "restartCount": 0,
        "state": {"terminated": {"exitCode": 1, "message": output}},
    });
    let status = json!({"phase": "Failed", "containerStatuses": [container]});
    subject.patch_status(POD, pod.name(), status).await?;
    subject.wait_event(GIT_REPO, name, "JobFailed").await?;
    Ok(job)
}
