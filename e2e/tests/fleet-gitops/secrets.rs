//! Credentials and certificates, and what a change of each sets off.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::kinds::{GIT_REPO, ROLE, SECRET};
use e2e::pki::Authority;
use e2e::sshd::{KeyPair, Sshd};
use e2e::{GitServer, Object, Operator, Scenario};
use serde_json::{Value, json};

use crate::fixture::{Fleet, arguments, error_line};

const CLIENT_HASH: &str = "fleet.cattle.io/client-secret-hash";
const HELM_HASH: &str = "fleet.cattle.io/helm-secret-hash";

fn annotation<'a>(object: &'a Value, key: &str) -> &'a Value {
    &object["metadata"]["annotations"][key]
}

#[tokio::test]
async fn a_lookup_is_never_shared_across_credentials_and_a_corrected_one_is_noticed() -> Result<()>
{
    let fleet = Fleet::new().await?;
    fleet.git.require_basic_auth("ci", "right-password");
    fleet
        .put_basic_auth("right", "ci", "right-password")
        .await?;
    fleet
        .put_basic_auth("wrong", "ci", "wrong-password")
        .await?;
    fleet.start().await?;

    fleet
        .add("right", json!({"clientSecretName": "right"}))
        .await?;
    let job = fleet.wait_job("right", &fleet.first).await?;
    assert!(
        arguments(&job, "initContainers")
            .ends_with("--username $(GIT_USERNAME) --password-file /gitjob/credentials/password")
    );

    fleet
        .add(
            "wrong",
            json!({"clientSecretName": "wrong", "disablePolling": true}),
        )
        .await?;
    fleet
        .add("default", json!({"disablePolling": true}))
        .await?;
    for name in ["wrong", "default"] {
        let refused = fleet
            .wait_condition(GIT_REPO, name, "GitPolling", "False")
            .await?;
        assert!(refused["status"]["pollingCommit"].is_null());
        assert_eq!(
            fleet.wait_event(GIT_REPO, name, "Failed").await?["action"],
            "MonitorLatestCommit"
        );
    }

    for (name, secret) in [("wrong", "wrong"), ("default", "gitcredential")] {
        fleet.put_basic_auth(secret, "ci", "right-password").await?;
        let job = fleet.wait_job(name, &fleet.first).await?;
        let volumes = job.items("/spec/template/spec/volumes");
        assert!(
            volumes
                .iter()
                .any(|volume| volume["secret"]["secretName"] == secret),
            "{volumes:?}"
        );
    }
    fleet.finish().await
}

#[tokio::test]
async fn a_new_git_credential_retries_a_failed_job_but_starts_no_other() -> Result<()> {
    let fleet = Fleet::new().await?;
    fleet.without_retries().start().await?;
    fleet.add("app", json!({"clientSecretName": "git"})).await?;
    let missing = fleet
        .wait_message("app", "Accepted", "False", "/git, which does not exist")
        .await?;
    assert_eq!(missing["status"]["pollingCommit"], fleet.first);

    fleet
        .put_secret("git", &[("password", "of-no-type")])
        .await?;
    fleet
        .wait_message(
            "app",
            "Accepted",
            "False",
            "missing Github App keys in secret",
        )
        .await?;
    fleet.delete(SECRET, "git").await?;

    fleet.put_basic_auth("git", "ci", "first-password").await?;
    fleet
        .fail(
            &fleet.wait_job("app", &fleet.first).await?,
            &error_line("no access to a submodule"),
        )
        .await?;
    fleet.wait_status("app", "gitJobStatus", "Failed").await?;
    fleet.put_basic_auth("git", "ci", "second-password").await?;
    let job = fleet.deploy("app", &fleet.first).await?;

    fleet.put_basic_auth("git", "ci", "third-password").await?;
    fleet
        .wait_for(GIT_REPO, "app", |repo| {
            annotation(repo, CLIENT_HASH) != annotation(&job, CLIENT_HASH)
        })
        .await?;
    fleet.stays_at_jobs(2).await?;
    fleet.finish().await
}

#[tokio::test]
async fn a_helm_secret_is_required_and_each_change_of_it_gets_one_job() -> Result<()> {
    let fleet = Fleet::new().await?;
    let operator = fleet.start().await?;
    fleet
        .add("app", json!({"helmSecretName": "charts"}))
        .await?;
    let message = "error validating external secrets: failed to look up helmSecretName";
    fleet
        .wait_message("app", "Accepted", "False", message)
        .await?;
    assert_eq!(
        fleet
            .wait_event(GIT_REPO, "app", "FailedValidatingSecret")
            .await?["action"],
        "ValidateSecret"
    );
    assert_eq!(fleet.find(ROLE, "git-app").await?, None);

    fleet
        .put_secret("charts", &[("password", "first-password")])
        .await?;
    fleet.wait_job("app", &fleet.first).await?;
    fleet
        .put_secret(
            "charts",
            &[("password", "second-password"), ("basicHTTP", "true")],
        )
        .await?;
    let job = fleet
        .wait_job_where("app", |job| {
            arguments(job, "containers").contains("--helm-basic-http")
        })
        .await?;
    fleet.deploy("app", &fleet.first).await?;
    assert_eq!(
        annotation(&fleet.get(GIT_REPO, "app").await?, HELM_HASH),
        annotation(&job, HELM_HASH)
    );

    operator.stop().await?;
    fleet
        .put_secret("charts", &[("password", "changed-while-down")])
        .await?;
    fleet.start().await?;
    fleet.deploy("app", &fleet.first).await?;

    fleet.delete(SECRET, "charts").await?;
    let blocked = fleet
        .wait_message("app", "Accepted", "False", message)
        .await?;
    assert_eq!(blocked["status"]["gitJobStatus"], "Current");
    fleet
        .wait_for(GIT_REPO, "app", |repo| {
            annotation(repo, HELM_HASH).is_null()
        })
        .await?;
    assert_eq!(fleet.jobs_created()?, 3);
    fleet.finish().await
}

#[tokio::test]
async fn a_private_authority_is_trusted_only_when_the_spec_says_so() -> Result<()> {
    let authority = Authority::new()?;
    let git = GitServer::start_tls(&authority.issue(&["127.0.0.1"])?).await?;
    let fleet = Fleet::with(Scenario::new(Operator::FleetGitops).await?, git).await?;
    fleet.start().await?;
    fleet.add("app", json!({})).await?;
    fleet
        .wait_message("app", "GitPolling", "False", "certificate")
        .await?;

    fleet
        .edit(
            "app",
            json!({"caBundle": BASE64_STANDARD.encode(authority.certificate())}),
        )
        .await?;
    let job = fleet.wait_job("app", &fleet.first).await?;
    assert!(
        arguments(&job, "initContainers")
            .ends_with("--ca-bundle-file /gitjob/cabundle/additional-ca.crt")
    );
    assert_eq!(
        fleet.secret_data("app-cabundle").await?["additional-ca.crt"],
        authority.certificate()
    );

    fleet
        .edit(
            "app",
            json!({"caBundle": null, "insecureSkipTLSVerify": true}),
        )
        .await?;
    fleet
        .wait_job_where("app", |job| {
            arguments(job, "initContainers").ends_with("--insecure-skip-tls")
        })
        .await?;
    assert_eq!(fleet.find(SECRET, "app-cabundle").await?, None);
    fleet.finish().await
}

#[tokio::test]
async fn ssh_trusts_fleets_host_keys_unless_the_credential_has_its_own() -> Result<()> {
    let fleet = Fleet::new().await?;
    let sshd = Sshd::start().await?;
    let put_key = |known_hosts: &str| {
        fleet.apply(json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": "key"},
            "type": "kubernetes.io/ssh-auth",
            "stringData": {"ssh-privatekey": sshd.private_key(), "known_hosts": known_hosts},
        }))
    };
    put_key("").await?;
    let strict = fleet.start().await?;
    let url = sshd.url(fleet.repository.bare_dir());
    fleet
        .add(
            "app",
            json!({"repo": url, "clientSecretName": "key", "disablePolling": true}),
        )
        .await?;
    fleet
        .wait_message(
            "app",
            "GitPolling",
            "False",
            "no known_hosts data was found",
        )
        .await?;

    fleet
        .put_config_map("known-hosts", "known_hosts", &sshd.known_hosts())
        .await?;
    let job = fleet.wait_job("app", &fleet.first).await?;
    let hosts = json!({"name": "FLEET_KNOWN_HOSTS", "value": sshd.known_hosts()});
    assert!(
        job.items("/spec/template/spec/initContainers/0/env")
            .contains(&hosts)
    );

    put_key(&KeyPair::generate(&[]).await?.known_hosts(sshd.address())).await?;
    fleet
        .wait_message("app", "GitPolling", "False", "host key mismatch")
        .await?;

    strict.stop().await?;
    fleet
        .launch()
        .arg("--insecure-skip-host-key-checks")
        .start()
        .await?;
    fleet
        .wait_condition(GIT_REPO, "app", "GitPolling", "True")
        .await?;
    fleet.finish().await
}
