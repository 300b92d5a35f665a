//! What the person who pushed sees on the commit. The test plays Fleet's controller and agents.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use anyhow::{Result, ensure};
use e2e::gitea::Gitea;
use e2e::kinds::{BUNDLE, BUNDLE_DEPLOYMENT, GIT_REPO};
use e2e::web::{Server, response};
use e2e::{Object, consistently, eventually, manual, pki};
use serde_json::{Value, json};

use crate::fixture::{A_WHILE, API_VERSION, Fleet};

const ANNOTATION: &str = "fleet-gitops.quintet.dev/commit-status";

impl Fleet {
    async fn target(&self, clusters: usize) -> Result<()> {
        let generation = self.get(BUNDLE, "app").await?["metadata"]["generation"].take();
        let status =
            json!({"observedGeneration": generation, "summary": {"desiredReady": clusters}});
        self.patch_status(BUNDLE, "app", status).await.map(drop)
    }

    /// The cluster is to have `commit`, and says `status` of it.
    async fn report(&self, cluster: &str, commit: &str, status: Value) -> Result<()> {
        let api = self.extra_namespace(cluster).await?;
        let labels = json!({
            "fleet.cattle.io/repo-name": "app", "fleet.cattle.io/bundle-namespace": self.namespace(),
            "fleet.cattle.io/cluster": cluster, "fleet.cattle.io/commit": commit,
        });
        api.apply(json!({
            "apiVersion": API_VERSION, "kind": "BundleDeployment",
            "metadata": {"name": "app", "labels": labels},
            "spec": {"deploymentID": commit, "stagedDeploymentID": commit},
        }))
        .await?;
        api.patch_status(BUNDLE_DEPLOYMENT, "app", status)
            .await
            .map(drop)
    }

    async fn add_reporting(&self, secret: &[(&str, &str)], spec: Value) -> Result<()> {
        self.put_secret("status", secret).await?;
        let mut repo = self.gitrepo("app", &spec);
        repo["metadata"]["annotations"] = json!({ANNOTATION: "status"});
        self.create(repo).await.map(drop)
    }
}

fn ready(commit: &str) -> Value {
    json!({"appliedDeploymentID": commit, "ready": true, "nonModified": true, "conditions": []})
}

#[tokio::test]
async fn gitea_shows_each_commits_way_to_the_last_cluster() -> Result<()> {
    let (fleet, gitea) = tokio::try_join!(Fleet::new(), Gitea::start())?;
    let repository = gitea.create("app").await?;
    let first = repository.push_file("app.yaml", "a: 1").await?;
    let operator = fleet
        .native()
        .arg("--trace-url=https://jaeger.example/")
        .start()
        .await?;
    fleet.add("app", json!({"repo": repository.url()})).await?;
    let token = gitea.token("write:repository").await?;
    manual::run(
        "fleet-gitops-git.md#Commit status",
        &fleet,
        fleet.scratch().path(),
        &[("TOKEN", &token)],
    )
    .await?;
    fleet.wait_built("app", &first).await?;
    fleet.target(0).await?;
    repository
        .wait_status(&first, "pending: built, but no cluster is targeted")
        .await?;

    fleet.target(2).await?;
    fleet.report("east", &first, ready(&first)).await?;
    repository
        .wait_status(&first, "pending: 1/2 clusters ready")
        .await?;
    fleet.report("west", &first, ready(&first)).await?;
    let status = repository
        .wait_status(&first, "success: 2/2 clusters ready")
        .await?;
    assert_eq!(
        status["context"],
        format!("fleet/{}/app", fleet.namespace())
    );
    assert_eq!(
        status["target_url"],
        format!("https://jaeger.example/trace/{}", &first[..32])
    );

    // Clusters that are ready with the commit before do not count, nor does one that has not applied it.
    let second = repository.push_file("app.yaml", "a: 2").await?;
    fleet.wait_built("app", &second).await?;
    fleet.target(2).await?;
    fleet.report("east", &second, ready(&first)).await?;
    repository
        .wait_status(&second, "pending: 0/2 clusters ready")
        .await?;
    fleet
        .wait_message("app", "CommitStatus", "True", "0/2")
        .await?;
    let posted = repository.statuses(&second).await?;
    operator.restart().await?;
    consistently("no status is repeated", A_WHILE, async || {
        ensure!(repository.statuses(&second).await? == posted);
        Ok(())
    })
    .await?;
    assert!(posted.iter().all(|status| status["status"] == "pending"));

    let third = repository.push_file("app.yaml", "a: 3").await?;
    repository
        .wait_status(&second, &format!("warning: overtaken by {third:.7}"))
        .await?;
    fleet.wait_built("app", &third).await?;
    let refused = json!({"conditions": [{"type": "Deployed", "status": "False", "message": "private words"}]});
    fleet.report("west", &third, refused).await?;
    repository
        .wait_status(&third, "failure: 1 of 2 clusters failed")
        .await?;

    let broken = repository
        .push_file("fleet.yaml", "namespace: a\npaused: [private words]")
        .await?;
    repository
        .wait_status(&broken, "failure: the build failed at fleet.yaml:2")
        .await?;
    fleet
        .patch(
            GIT_REPO,
            "app",
            json!({"metadata": {"annotations": {ANNOTATION: null}}}),
        )
        .await?;
    fleet
        .wait_for(GIT_REPO, "app", |repo| {
            repo.condition("CommitStatus").is_null()
        })
        .await?;
    fleet.finish().await
}

#[tokio::test]
async fn a_github_app_posts_through_the_enterprise_api_and_waits_out_its_rate_limit() -> Result<()>
{
    let (fleet, posts) = (Fleet::new().await?, AtomicUsize::new(0));
    let github = Server::start(move |request| {
        let mut answer = response(
            201,
            r#"{"token": "installation-token", "expires_at": "2099-01-01T00:00:00Z"}"#,
        );
        if request.uri().path().contains("/statuses/") && posts.fetch_add(1, Ordering::Relaxed) == 0
        {
            answer = response(403, "");
            let reset = jiff::Timestamp::now().as_second() + 8;
            answer
                .headers_mut()
                .insert("x-ratelimit-remaining", 0.into());
            answer
                .headers_mut()
                .insert("x-ratelimit-reset", reset.into());
        }
        async { answer }
    })
    .await?;
    let key = pki::openssl(fleet.scratch(), "genrsa 2048").await?;
    fleet.native().start().await?;
    let began = Instant::now();
    let app = [
        ("github_app_id", "1"),
        ("github_app_installation_id", "2"),
        ("github_app_private_key", &key),
    ];
    let url = format!("{}/api/v3", github.url());
    fleet
        .add_reporting(
            &[&[("provider", "github"), ("api-url", &url)], &app[..]].concat(),
            json!({"paused": true}),
        )
        .await?;
    fleet
        .wait_event(GIT_REPO, "app", "CommitStatusFailed")
        .await?;
    fleet.wait_built("app", &fleet.first).await?;
    fleet.target(3).await?;
    fleet
        .wait_message("app", "CommitStatus", "True", "paused, 0/3 clusters ready")
        .await?;
    assert!(began.elapsed().as_secs() >= 7);

    let requests = github.requests();
    let last = requests.last().unwrap();
    assert_eq!(
        requests[0].uri(),
        "/api/v3/app/installations/2/access_tokens"
    );
    assert_eq!(
        last.uri().path(),
        format!(
            "/api/v3/repos/{}/app/statuses/{}",
            fleet.namespace(),
            fleet.first
        )
    );
    assert_eq!(last.headers()["authorization"], "Bearer installation-token");
    assert_eq!(
        serde_json::from_slice::<Value>(last.body())?["state"],
        "pending"
    );
    fleet.finish().await
}

#[tokio::test]
async fn gitlab_gets_its_own_words_and_no_redirect_is_given_the_token() -> Result<()> {
    let fleet = Fleet::new().await?;
    let gitlab = Server::start(|request| async move {
        let is_repeat = String::from_utf8_lossy(request.body()).contains("running");
        response(
            if is_repeat { 400 } else { 201 },
            r#"{"message":"Cannot transition status via :run from :running"}"#,
        )
    })
    .await?;
    let elsewhere = gitlab.url();
    let moved = Server::start(move |_| {
        let mut answer = response(307, "");
        answer
            .headers_mut()
            .insert("location", elsewhere.parse().unwrap());
        async { answer }
    })
    .await?;
    fleet.native().start().await?;
    fleet
        .add_reporting(&[("provider", "svn")], json!({}))
        .await?;
    fleet
        .wait_message("app", "CommitStatus", "False", "github, gitlab or gitea")
        .await?;
    fleet.wait_built("app", &fleet.first).await?;

    let point_at = async |server: &Server| {
        fleet
            .put_secret(
                "status",
                &[
                    ("provider", "gitlab\n"),
                    ("token", "glpat-secret\n"),
                    ("api-url", &server.url()),
                ],
            )
            .await
    };
    point_at(&moved).await?;
    fleet
        .wait_message("app", "CommitStatus", "False", "307")
        .await?;
    assert!(gitlab.requests().is_empty());

    point_at(&gitlab).await?;
    fleet
        .wait_reason(GIT_REPO, "app", "CommitStatus", "Pending")
        .await?;
    fleet.target(1).await?;
    fleet
        .report("east", &fleet.first, ready(&fleet.first))
        .await?;
    let last = eventually("success", async || {
        let last = gitlab.requests().pop().unwrap();
        ensure!(serde_json::from_slice::<Value>(last.body())?["state"] == "success");
        Ok(last)
    })
    .await?;
    assert_eq!(
        last.uri().path(),
        format!(
            "/api/v4/projects/{}%2Fapp/statuses/{}",
            fleet.namespace(),
            fleet.first
        )
    );
    assert_eq!(last.headers()["authorization"], "Bearer glpat-secret");
    fleet.finish().await
}
