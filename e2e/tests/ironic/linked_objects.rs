//! The Secrets and ConfigMaps that a spec names.

use anyhow::Result;
use e2e::Object;
use e2e::ironic::{self, CONSENT_LABEL, workloads};
use e2e::kinds::{CONFIG_MAP, DEPLOYMENT, IRONIC, SECRET, SERVICE};
use serde_json::{Value, json};

use crate::fixture::{NAME, NETWORKING, Site, WORKLOAD, digest, spec};

fn consent(value: &Value) -> Value {
    json!({"metadata": {"labels": {CONSENT_LABEL: value}}})
}

#[tokio::test]
async fn an_unlabelled_secret_is_refused_untouched_until_it_is_labelled() -> Result<()> {
    let site = Site::new().await?;
    let secret = site
        .put_secret("other", &[("username", "a"), ("password", "someone-elses")])
        .await?;
    site.start().await?;
    site.put(&json!({"apiCredentialsName": "other"})).await?;
    let command = format!(
        "kubectl label --overwrite -n {} secret other {CONSENT_LABEL}=true",
        site.namespace()
    );
    site.wait_failed(&command).await?;
    site.wait_event("InvalidLinkedResource").await?;
    assert_eq!(site.get(SECRET, "other").await?, secret);

    site.patch(SECRET, "other", consent(&json!("true"))).await?;
    workloads::settle(&site).await?;
    site.finish().await
}

#[tokio::test]
async fn what_is_missing_is_named_and_noticed_when_it_comes() -> Result<()> {
    let site = Site::new().await?;
    site.patch(CONFIG_MAP, "ca", consent(&Value::Null)).await?;
    site.start().await?;
    site.put(&json!({
        "database": {"host": "db", "name": "ironic", "credentialsName": "late"},
        "tls": {"trustedCA": {"kind": "ConfigMap", "name": "ca", "key": "late.pem"}},
        "networkingService": {"enabled": true, "switchConfigSecretName": "late-switches"},
    }))
    .await?;
    site.wait_failed("ConfigMap ca lacks the label").await?;
    site.patch(CONFIG_MAP, "ca", consent(&json!("true")))
        .await?;
    site.wait_failed("spec.tls.trustedCA.key").await?;
    site.patch(
        CONFIG_MAP,
        "ca",
        json!({"data": {"late.pem": ironic::new_identity()?.certificate}}),
    )
    .await?;
    site.wait_failed("Secret late does not exist").await?;
    site.put_secret("late", &[("password", "the-database-password")])
        .await?;
    site.wait_failed("Secret late-switches does not exist")
        .await?;
    assert!(ironic::children(&site).await?[NAME].is_empty());

    site.put_secret("late-switches", &[]).await?;
    site.patch(SECRET, "late-switches", consent(&json!("true")))
        .await?;
    workloads::settle(&site).await?;
    site.finish().await
}

#[tokio::test]
async fn each_renewal_restarts_the_pod_that_uses_it_once() -> Result<()> {
    let (site, _) = Site::installed(&spec("everything")?).await?;
    for (kind, name, deployment, role) in [
        (SECRET, "tls-with-ca", WORKLOAD, "tls-secret"),
        (SECRET, "ca-secret", WORKLOAD, "bmc-ca"),
        (CONFIG_MAP, "ca", WORKLOAD, "trusted-ca"),
        (SECRET, "database", WORKLOAD, "database-secret"),
        (SECRET, "database-tls", WORKLOAD, "database-tls"),
        (SECRET, "switches", NETWORKING, "switch-config"),
        (SECRET, "switch-keys", NETWORKING, "switch-credentials"),
    ] {
        let old = site.get(DEPLOYMENT, deployment).await?;
        site.patch(kind, name, json!({"data": {"zz-new": "bmV3"}}))
            .await?;
        let was = digest(&old["spec"]["template"], role);
        site.wait_for(DEPLOYMENT, deployment, |new| {
            digest(&new["spec"]["template"], role) != was
        })
        .await?;
        workloads::settle(&site).await?;
        let generation = |deployment: &Value| deployment["metadata"]["generation"].as_u64();
        let new = site.get(DEPLOYMENT, deployment).await?;
        assert_eq!(generation(&new), generation(&old).map(|n| n + 1), "{role}");
    }
    site.finish().await
}

#[tokio::test]
async fn a_users_secrets_lose_upstreams_owner_reference_and_outlive_the_ironic() -> Result<()> {
    let (site, _) = Site::installed(&spec("ca-secrets")?).await?;
    assert_eq!(
        site.get(SECRET, "tls").await?["metadata"]["ownerReferences"],
        Value::Null
    );

    let uid = site.ironic().await?["metadata"]["uid"].take();
    let owner =
        json!({"apiVersion": IRONIC.api_version, "kind": IRONIC.kind, "name": NAME, "uid": uid});
    // The spec names the first, and once named the second.
    for name in ["tls", "tls-with-ca"] {
        site.patch(
            SECRET,
            name,
            json!({"metadata": {"ownerReferences": [owner]}}),
        )
        .await?;
        site.wait_for(SECRET, name, |secret| {
            secret.items("/metadata/ownerReferences").is_empty()
        })
        .await?;
    }

    let generated = site.credentials_name().await?;
    site.delete(IRONIC, NAME).await?;
    for (kind, name) in [
        (IRONIC, NAME),
        (SECRET, &generated),
        (DEPLOYMENT, WORKLOAD),
        (SERVICE, NAME),
    ] {
        site.wait_gone(kind, name).await?;
    }
    for name in ["tls", "tls-with-ca", "ca-secret"] {
        site.get(SECRET, name).await?;
    }
    site.finish().await
}

#[tokio::test]
async fn adopt_secrets_labels_a_secret_and_deletes_it_with_the_ironic() -> Result<()> {
    let site = Site::new().await?;
    site.put_secret("other", &[("username", "a"), ("password", "someone-elses")])
        .await?;
    site.launch().arg("--adopt-secrets").start().await?;
    site.install(&json!({"apiCredentialsName": "other", "tls": {"certificateName": "tls"}}))
        .await?;
    let secret = site.get(SECRET, "other").await?;
    assert_eq!(secret["metadata"]["labels"][CONSENT_LABEL], "true");
    assert_eq!(
        site.get(SECRET, "tls").await?["metadata"]["ownerReferences"][0]["name"],
        NAME
    );

    site.install(&json!({"apiCredentialsName": "other"}))
        .await?;
    site.delete(IRONIC, NAME).await?;
    site.wait_gone(SECRET, "other").await?;
    site.get(SECRET, "tls").await?;
    site.finish().await
}

#[tokio::test]
async fn switch_secrets_are_created_once_and_go_with_the_service() -> Result<()> {
    let (site, _) = Site::installed(&spec("networking-service")?).await?;
    let before = site.template(NETWORKING).await?;
    site.set_secret(
        "ironic-switch-config",
        "switch-configs.conf",
        "[switch:filled]",
    )
    .await?;
    site.wait_for(DEPLOYMENT, NETWORKING, |now| {
        now["spec"]["template"] != before
    })
    .await?;
    assert_eq!(
        site.secret_data("ironic-switch-config").await?["switch-configs.conf"],
        "[switch:filled]"
    );

    site.install(&json!({})).await?;
    for (kind, name) in [
        (SECRET, "ironic-switch-config"),
        (SECRET, "ironic-switch-credentials"),
        (DEPLOYMENT, NETWORKING),
        (SERVICE, "ironic-networking-service"),
    ] {
        assert_eq!(site.find(kind, name).await?, None);
    }
    site.finish().await
}
