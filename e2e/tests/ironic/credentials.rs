//! The API credentials.

use anyhow::Result;
use e2e::ironic::workloads;
use e2e::kinds::{DEPLOYMENT, IRONIC, SECRET};
use e2e::proxy::{Fault, Proxy};
use e2e::{Mark, Object};
use serde_json::json;

use crate::fixture::{NAME, NETWORKING, Site, WORKLOAD, digest, spec};

async fn accepts(site: &Site, secret: &str, username: &str, password: &str) -> Result<bool> {
    let line = &site.secret_data(secret).await?["htpasswd"];
    let hash = line.strip_prefix(&format!("{username}:$2a$10$"));
    Ok(hash.is_some() && bcrypt::verify(password, &line[username.len() + 1..])?)
}

async fn generated(site: &Site) -> Result<Vec<String>> {
    let secrets = site.list(SECRET).await?;
    let names = secrets.iter().map(|secret| secret.name().to_owned());
    Ok(names
        .filter(|name| name.starts_with("ironic-service-"))
        .collect())
}

#[tokio::test]
async fn generated_credentials_are_not_read_back() -> Result<()> {
    let (site, _) = Site::installed(&json!({})).await?;
    let name = site.credentials_name().await?;
    let mut requests = site.0.requests_since(Mark::START)?;
    requests.retain(|request| request.name == name);
    let verbs: Vec<_> = requests.iter().map(|request| &request.verb).collect();
    assert_eq!(verbs, ["create"]);
    site.finish().await
}

#[tokio::test]
async fn generated_credentials_are_named_in_the_spec_and_survive_its_reset() -> Result<()> {
    let (site, _) = Site::installed(&json!({})).await?;
    let name = site.credentials_name().await?;
    assert_eq!(
        site.get(SECRET, &name).await?["type"],
        "kubernetes.io/basic-auth"
    );
    let data = site.secret_data(&name).await?;
    assert_eq!(
        (data["username"].as_str(), data["password"].len()),
        (NAME, 32)
    );
    assert!(accepts(&site, &name, NAME, &data["password"]).await?);

    let template = site.template(WORKLOAD).await?;
    site.patch(IRONIC, NAME, json!({"spec": {"apiCredentialsName": null}}))
        .await?;
    workloads::settle(&site).await?;
    assert_eq!(site.credentials_name().await?, name);
    assert_eq!(generated(&site).await?, [name]);
    assert_eq!(site.template(WORKLOAD).await?, template);
    site.finish().await
}

#[tokio::test]
async fn a_failed_update_of_the_spec_leaves_no_spare_secret() -> Result<()> {
    let site = Site::new().await?;
    let mut ironic = e2e::ironic::manifest(NAME, &json!({}));
    ironic["metadata"]["finalizers"] = json!(["ironic.metal3.io"]);
    site.create(ironic).await?;
    let proxy = Proxy::start(site.identity()).await?;
    proxy.inject_first(2, Fault::Refuse(409), |request| {
        request.is_work() && request.path.ends_with("/ironics/ironic")
    });
    site.launch().kubeconfig(proxy.kubeconfig()).start().await?;
    proxy.wait_faults(2).await?;
    workloads::settle(&site).await?;
    assert_eq!(generated(&site).await?, [site.credentials_name().await?]);
    site.finish().await
}

#[tokio::test]
async fn a_new_password_is_hashed_and_restarts_both_deployments_once() -> Result<()> {
    let (site, _) = Site::installed(&spec("networking-service")?).await?;
    let name = site.credentials_name().await?;
    let before = [
        site.get(DEPLOYMENT, WORKLOAD).await?,
        site.get(DEPLOYMENT, NETWORKING).await?,
    ];

    site.set_secret(&name, "password", "a-brand-new-password\n")
        .await?;
    site.wait_pending("to roll out").await?;
    workloads::settle(&site).await?;
    assert!(accepts(&site, &name, NAME, "a-brand-new-password").await?);
    for old in before {
        let new = site.get(DEPLOYMENT, old.name()).await?;
        let [was, is] =
            [&old, &new].map(|deployment| digest(&deployment["spec"]["template"], "api-secret"));
        assert_ne!(was, is);
        assert_eq!(new["metadata"]["generation"], 2);
    }
    site.finish().await
}

#[tokio::test]
async fn an_empty_username_fails_once_and_without_writes() -> Result<()> {
    let site = Site::new().await?;
    let secret = site.set_secret("credentials", "username", "").await?;
    site.start().await?;
    site.put(&spec("own-credentials")?).await?;
    site.wait_failed("\"username\"").await?;
    site.wait_event("InvalidLinkedResource").await?;
    site.stays_quiet(Mark::now()).await?;
    assert_eq!(site.get(SECRET, "credentials").await?, secret);

    site.set_secret("credentials", "username", "operator")
        .await?;
    workloads::settle(&site).await?;
    assert!(accepts(&site, "credentials", "operator", "not-a-real-password").await?);
    site.finish().await
}

#[tokio::test]
async fn deleted_credentials_are_replaced_only_on_request() -> Result<()> {
    let (site, _) = Site::installed(&json!({})).await?;
    let name = site.credentials_name().await?;
    let old = site.secret_data(&name).await?;
    site.delete(SECRET, &name).await?;
    site.wait_failed("does not exist").await?;

    site.patch(IRONIC, NAME, json!({"spec": {"apiCredentialsName": null}}))
        .await?;
    workloads::settle(&site).await?;
    let new = site.secret_data(&site.credentials_name().await?).await?;
    assert_ne!(new["password"], old["password"]);
    site.finish().await
}
