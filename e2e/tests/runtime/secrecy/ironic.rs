//! API passwords and their hashes, database credentials, TLS keys and switch credentials.

use anyhow::{Result, ensure};
use e2e::kinds::{DEPLOYMENT, IRONIC, JOB};
use e2e::proxy::Fault;
use e2e::{Object, Operator, eventually, ironic};
use serde_json::{Value, json};

use super::damage_first_answers;
use crate::witness::Witness;

async fn put(witness: &Witness, name: &str, data: Value) -> Result<()> {
    let metadata = json!({"name": name, "labels": {ironic::CONSENT_LABEL: "true"}});
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data});
    witness.apply(secret).await.map(drop)
}

#[tokio::test]
async fn every_linked_secret_and_a_generated_password() -> Result<()> {
    let witness = Witness::new(Operator::Ironic).await?;
    let marks = &witness.marks;
    damage_first_answers(&witness);
    witness.start(witness.launch()).await?;

    // Each has an Ironic of its own, so that their retries do not add up.
    let password = marks.password("API password")?;
    let costly = format!(
        "admin:$2a$31${}{}.......",
        ".".repeat(22),
        marks.token("hash")?
    );
    let unusable = [
        ("odd-user", json!({"username": "a:b", "password": password})),
        (
            "long",
            json!({"username": "admin", "password": password.repeat(3)}),
        ),
        (
            "costly",
            json!({"username": "admin", "password": password, "htpasswd": costly}),
        ),
    ];
    for (name, data) in &unusable {
        put(&witness, name, data.clone()).await?;
        witness
            .apply(ironic::manifest(name, &json!({"apiCredentialsName": name})))
            .await?;
    }
    let login = json!({"username": "ironic", "password": marks.password("database password")?});
    put(&witness, "database", login).await?;
    put(
        &witness,
        "tls",
        json!({"tls.crt": "public", "tls.key": marks.token("TLS key")?}),
    )
    .await?;
    put(
        &witness,
        "switches",
        json!({"one.key": marks.token("switch key")?}),
    )
    .await?;
    let database = json!({"credentialsName": "database", "tlsCertificateName": "tls", "host": "database.invalid", "name": "ironic"});
    witness
        .apply(ironic::manifest("migrated", &json!({"database": database})))
        .await?;
    let networking = json!({"enabled": true, "switchCredentialsSecretName": "switches"});
    let spec = json!({"tls": {"certificateName": "tls"}, "networkingService": networking});
    witness.apply(ironic::manifest("secured", &spec)).await?;

    for (name, _) in unusable {
        witness
            .wait_event(IRONIC, name, "InvalidLinkedResource")
            .await?;
    }
    eventually(
        "the Job of one and the workloads of the other",
        async || {
            ensure!(!witness.list(JOB).await?.is_empty());
            ensure!(!witness.list(DEPLOYMENT).await?.is_empty());
            Ok(())
        },
    )
    .await?;
    for name in ["migrated", "secured"] {
        let ironic = witness.get(IRONIC, name).await?;
        let generated = witness
            .secret_data(ironic.text("/spec/apiCredentialsName"))
            .await?;
        marks.add("generated password", &generated["password"])?;
        marks.add("generated hash", &generated["htpasswd"])?;
    }

    // The hash of a good password cannot be stored.
    witness.proxy.inject(|request| {
        (request.is_work() && request.is_for("secrets")).then_some(Fault::Refuse(422))
    });
    put(
        &witness,
        "long",
        json!({"username": "admin", "password": password}),
    )
    .await?;
    witness.wait_event(IRONIC, "long", "Rejected").await?;
    witness.finish().await.map(drop)
}
