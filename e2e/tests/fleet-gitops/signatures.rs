//! With signers set, only what they have signed is built.

use anyhow::Result;
use e2e::kinds::{BUNDLE, CONFIG_MAP, GIT_REPO, JOB};
use e2e::signing::SshKey;
use e2e::{Object, manual};
use serde_json::json;

use crate::fixture::Fleet;

impl Fleet {
    async fn wait_refused(&self, reason: &str, text: &str) -> Result<()> {
        let repo = self.wait_message("app", "Stalled", "True", text).await?;
        assert_eq!(repo.condition("Stalled")["reason"], reason);
        assert_eq!(repo.condition("Ready")["status"], "False");
        Ok(())
    }

    async fn deployed(&self) -> Result<String> {
        let bundle = self.get(BUNDLE, "app").await?;
        Ok(bundle
            .text("/metadata/labels/fleet.cattle.io~1commit")
            .to_owned())
    }
}

#[tokio::test]
async fn only_a_commit_that_each_config_map_vouches_for_is_built() -> Result<()> {
    let fleet = Fleet::new().await?;
    let (team, stranger) = (SshKey::new("ed25519").await?, SshKey::new("ed25519").await?);
    let operator = fleet.native().start().await?;
    fleet.add("app", json!({})).await?;
    fleet.wait_built("app", &fleet.first).await?;

    let variables = [("PUBLIC_KEY", &*team.file("key.pub"))];
    manual::run(
        "fleet-gitops-git.md#Signed commits",
        &fleet,
        fleet.scratch().path(),
        &variables,
    )
    .await?;
    fleet
        .wait_refused("UntrustedCommit", "is not signed")
        .await?;
    stranger.sign(&fleet.repository, "key").await?;
    fleet.push().await?;
    fleet
        .wait_refused("UntrustedCommit", &stranger.fingerprint().await?)
        .await?;

    // A GitRepo's own list adds a demand, and lifts none.
    fleet
        .put_config_map("own", "allowed_signers", &stranger.line("")?)
        .await?;
    let own = json!({"metadata": {"annotations": {"fleet-gitops.quintet.dev/signers": "own"}}});
    fleet.patch(GIT_REPO, "app", own).await?;
    operator.restart().await?;
    let commit = fleet.push().await?;
    fleet.wait_refused("UntrustedCommit", &commit).await?;
    team.sign(&fleet.repository, "key").await?;
    let commit = fleet.push().await?;
    fleet
        .wait_refused("UntrustedCommit", "of the ConfigMap own")
        .await?;

    fleet.delete(CONFIG_MAP, "own").await?;
    fleet
        .wait_refused("InvalidSigners", "does not exist")
        .await?;
    for (text, cause) in [("", "lists no key"), ("me ssh-ed25519 AAAA", "line 1")] {
        fleet.put_config_map("own", "allowed_signers", text).await?;
        fleet.wait_refused("InvalidSigners", cause).await?;
    }
    assert_eq!(fleet.deployed().await?, fleet.first);

    fleet
        .put_config_map("own", "allowed_signers", &team.line("")?)
        .await?;
    fleet.wait_built("app", &commit).await?;
    fleet
        .wait_condition(GIT_REPO, "app", "Ready", "True")
        .await?;
    assert_eq!(fleet.deployed().await?, commit);
    fleet.finish().await
}

#[tokio::test]
async fn the_job_builder_starts_only_once_the_followed_tag_is_signed() -> Result<()> {
    let (fleet, key) = (Fleet::new().await?, SshKey::new("ed25519").await?);
    fleet
        .put_config_map("git-signers", "allowed_signers", &key.line("")?)
        .await?;
    fleet.repository.tag("v1").await?;
    fleet.start().await?;
    fleet
        .add("app", json!({"branch": null, "revision": "v1"}))
        .await?;
    fleet
        .wait_refused("UntrustedCommit", "the tag v1 is not signed")
        .await?;
    assert_eq!(fleet.jobs_created()?, 0);

    key.sign(&fleet.repository, "key").await?;
    fleet
        .repository
        .git(&["tag", "--force", "--message=Signed", "v1"])
        .await?;
    fleet
        .repository
        .git(&["push", "--force", "origin", "v1"])
        .await?;
    fleet.deploy("app", &fleet.first).await?;
    fleet.finish().await
}

#[tokio::test]
async fn a_running_job_ends_when_new_keys_refuse_its_commit() -> Result<()> {
    let (fleet, key) = (Fleet::new().await?, SshKey::new("ed25519").await?);
    fleet.start().await?;
    fleet.add("app", json!({})).await?;
    fleet
        .wait_condition(GIT_REPO, "app", "Reconciling", "True")
        .await?;
    let running = async || {
        let jobs = fleet.list(JOB).await?;
        anyhow::Ok(
            jobs.iter()
                .filter(|job| job["metadata"]["deletionTimestamp"].is_null())
                .count(),
        )
    };
    e2e::eventually("the Job", async || {
        anyhow::ensure!(running().await? == 1);
        Ok(())
    })
    .await?;
    fleet
        .put_config_map("git-signers", "allowed_signers", &key.line("")?)
        .await?;
    fleet
        .wait_refused("UntrustedCommit", "is not signed")
        .await?;
    assert_eq!(running().await?, 0);
    fleet.finish().await
}

#[tokio::test]
async fn a_refusal_shows_after_a_failed_build() -> Result<()> {
    let (fleet, key) = (Fleet::new().await?, SshKey::new("ed25519").await?);
    fleet
        .repository
        .commit(&[("fleet.yaml", "paused: [")])
        .await?;
    fleet.native().start().await?;
    fleet.add("app", json!({})).await?;
    fleet
        .wait_message("app", "Stalled", "True", "fleet.yaml")
        .await?;
    fleet
        .put_config_map("git-signers", "allowed_signers", &key.line("")?)
        .await?;
    fleet
        .wait_refused("UntrustedCommit", "is not signed")
        .await?;

    key.sign(&fleet.repository, "key").await?;
    let mended = fleet
        .repository
        .commit(&[("fleet.yaml", "paused: false")])
        .await?;
    fleet.wait_built("app", &mended).await?;
    fleet
        .wait_condition(GIT_REPO, "app", "Stalled", "False")
        .await?;
    fleet.finish().await
}
