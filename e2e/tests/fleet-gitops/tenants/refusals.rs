//! What holds for every refusal: it names its cause, touches no Bundle, and traps no GitRepo.

use anyhow::{Result, ensure};
use e2e::kinds::{BUNDLE, GIT_REPO};
use e2e::web::{Bytes, Request};
use e2e::{Object, consistently};
use http::header::AUTHORIZATION;
use serde_json::{Value, json};

use crate::fixture::{A_WHILE, Fleet};
use crate::restrictions::{RESTRICTION, rule};

/// The GitRepo `app` with Bundles that no refusal may touch.
pub struct Deployed<'a> {
    fleet: &'a Fleet,
    bundles: Vec<Value>,
}

impl<'a> Deployed<'a> {
    /// Waits until `commit` is built.
    pub async fn at(fleet: &'a Fleet, commit: &str) -> Result<Self> {
        fleet.wait_built("app", commit).await?;
        let bundles = fleet.list(BUNDLE).await?;
        ensure!(!bundles.is_empty(), "the commit gave no Bundle");
        Ok(Self { fleet, bundles })
    }

    /// Waits for a refusal whose message has all these words, and checks the Bundles.
    pub async fn wait_refused(&self, words: &[&str]) -> Result<()> {
        wait_stalled(self.fleet, "app", words).await?;
        consistently("the Bundles are untouched", A_WHILE, async || {
            let now = self.fleet.list(BUNDLE).await?;
            ensure!(now == self.bundles, "{:?} became {now:?}", self.bundles);
            Ok(())
        })
        .await
    }

    /// Deletes the GitRepo, whose Bundles must go with it.
    pub async fn delete(self) -> Result<()> {
        self.fleet.delete(GIT_REPO, "app").await?;
        self.fleet.wait_gone(GIT_REPO, "app").await?;
        let left = self.fleet.list(BUNDLE).await?;
        ensure!(left.is_empty(), "{left:?}");
        Ok(())
    }
}

/// Waits until a GitRepo is stalled, and not ready for a cause that has all these words.
pub async fn wait_stalled(fleet: &Fleet, name: &str, words: &[&str]) -> Result<()> {
    let is_refused = |repo: &Value| {
        let ready = repo.condition("Ready");
        let message = ready.text("/message");
        repo.condition("Stalled")["status"] == "True"
            && ready["status"] == "False"
            && words.iter().all(|word| message.contains(word))
    };
    fleet.wait_for(GIT_REPO, name, is_refused).await.map(drop)
}

/// Creates or replaces the namespace's one GitRepoRestriction.
pub async fn restrict(fleet: &Fleet, fields: Value) -> Result<()> {
    fleet.apply(rule(RESTRICTION, fields)).await.map(drop)
}

pub fn has_login(requests: &[Request<Bytes>]) -> bool {
    requests
        .iter()
        .any(|request| request.headers().contains_key(AUTHORIZATION))
}

/// As after an upgrade to a version that refuses more: the operator first meets the GitRepo refused.
#[tokio::test]
async fn a_gitrepo_that_is_refused_from_the_start_keeps_its_bundles_and_can_be_mended() -> Result<()>
{
    let fleet = Fleet::new().await?;
    let operator = fleet.native().start().await?;
    fleet.add("app", json!({"serviceAccount": "other"})).await?;
    let deployed = Deployed::at(&fleet, &fleet.first).await?;

    operator.stop().await?;
    restrict(&fleet, json!({"allowedServiceAccounts": ["limited"]})).await?;
    let commit = fleet.push().await?;
    operator.restart().await?;
    deployed.wait_refused(&["other", "limited"]).await?;

    fleet
        .edit("app", json!({"serviceAccount": "third"}))
        .await?;
    deployed.wait_refused(&["third", "limited"]).await?;

    fleet
        .edit("app", json!({"serviceAccount": "limited"}))
        .await?;
    let repo = fleet.wait_built("app", &commit).await?;
    assert_eq!(repo.condition("Stalled")["status"], "False");
    let bundle = fleet.get(BUNDLE, "app").await?;
    assert_eq!(bundle["spec"]["serviceAccount"], "limited");
    assert_eq!(
        bundle["metadata"]["uid"],
        deployed.bundles[0]["metadata"]["uid"]
    );
    fleet.finish().await
}
