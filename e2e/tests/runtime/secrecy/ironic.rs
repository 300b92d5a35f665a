//! API passwords and their hashes, database credentials, TLS keys and switch credentials.

use anyhow::{Result, ensure};
use e2e::kinds::{DEPLOYMENT, IRONIC, JOB};
use e2e::proxy::Fault;
use e2e::{Object, Operator, eventually, ironic};
use serde_json::{Value, json};

use super::damage_first_answers;
use crate::recorder::Recorder;

async fn put(recorder: &Recorder, name: &str, data: Value) -> Result<()> {
    let metadata = json!({"name": name, "labels": {ironic::CONSENT_LABEL: "true"}});
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data});
    recorder.apply(secret).await.map(drop)
}

#[tokio::test]
async fn every_linked_secret_and_a_generated_password() -> Result<()> {
    let recorder = Recorder::new(Operator::Ironic).await?;
    let marks = &recorder.marks;
    damage_first_answers(&recorder);
    recorder.start(recorder.launch()).await?;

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
        put(&recorder, name, data.clone()).await?;
        recorder
            .apply(ironic::manifest(name, &json!({"apiCredentialsName": name})))
            .await?;
    }
    let login = json!({"username": "ironic", "password": marks.password("database password")?});
    put(&recorder, "database", login).await?;
    let identity = ironic::new_identity()?;
    put(
        &recorder,
        "tls",
        json!({"tls.crt": identity.certificate, "tls.key": format!("{}\n{}", marks.token("TLS key")?, identity.key)}),
    )
    .await?;
    put(
        &recorder,
        "switches",
        json!({"one.key": marks.token("switch key")?}),
    )
    .await?;
    let database = json!({"credentialsName": "database", "tlsCertificateName": "tls", "host": "database.invalid", "name": "ironic"});
    recorder
        .apply(ironic::manifest("migrated", &json!({"database": database})))
        .await?;
    let networking = json!({"enabled": true, "switchCredentialsSecretName": "switches"});
    let spec = json!({"tls": {"certificateName": "tls"}, "networkingService": networking});
    recorder.apply(ironic::manifest("secured", &spec)).await?;

    for (name, _) in unusable {
        recorder
            .wait_event(IRONIC, name, "InvalidLinkedResource")
            .await?;
    }
    eventually(
        "the Job of one and the workloads of the other",
        async || {
            ensure!(!recorder.list(JOB).await?.is_empty());
            ensure!(!recorder.list(DEPLOYMENT).await?.is_empty());
            Ok(())
        },
    )
    .await?;
    for name in ["migrated", "secured"] {
        let ironic = recorder.get(IRONIC, name).await?;
        let generated = recorder
            .secret_data(ironic.text("/spec/apiCredentialsName"))
            .await?;
        marks.add("generated password", &generated["password"])?;
        marks.add("generated hash", &generated["htpasswd"])?;
    }

    // The hash of a good password cannot be stored.
    recorder.proxy.inject(|request| {
        (request.is_work() && request.is_for("secrets")).then_some(Fault::Refuse(422))
    });
    put(
        &recorder,
        "long",
        json!({"username": "admin", "password": password}),
    )
    .await?;
    recorder.wait_event(IRONIC, "long", "Rejected").await?;
    recorder.finish().await.map(drop)
}
