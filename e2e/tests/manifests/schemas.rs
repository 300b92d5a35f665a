//! `deploy/schemas`, as a real validator reads them.

use anyhow::{Result, ensure};
use e2e::{Object, Operator, Scratch, manifests, process, programs, workspace_root};
use serde_json::{Value, json};

async fn validate(schema: &str, document: &Value) -> Result<String> {
    let scratch = Scratch::new()?;
    let mut validator = programs::CHECK_JSONSCHEMA.command().await?;
    validator
        .arg("--schemafile")
        .arg(workspace_root().join("deploy/schemas").join(schema));
    validator.arg(scratch.write("document.json", document.to_string())?);
    process::run(validator).await
}

async fn ensure_only_the_typo_is_refused(
    schema: &str,
    mut document: Value,
    parent: &str,
) -> Result<()> {
    validate(schema, &document).await?;
    document[parent]["mispelt"] = json!(true);
    let refusal = format!("{:?}", validate(schema, &document).await);
    ensure!(refusal.contains("'mispelt' was unexpected"), "{refusal}");
    Ok(())
}

#[tokio::test]
async fn each_example_is_valid_until_a_field_is_misspelt() -> Result<()> {
    for operator in [
        Operator::GitReceiver,
        Operator::Ironic,
        Operator::FleetGitops,
    ] {
        let mut examples = manifests::read_dir(&operator.deploy_dir().join("examples"))?;
        examples.retain(|example| example["apiVersion"] != "v1");
        ensure!(!examples.is_empty());
        for example in examples {
            let (group, version) = example.text("/apiVersion").split_once('/').unwrap();
            let schema = format!(
                "{group}/{}_{version}.json",
                example.text("/kind").to_lowercase()
            );
            ensure_only_the_typo_is_refused(&schema, example, "spec").await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_fleet_yaml_is_valid_until_a_field_is_misspelt() -> Result<()> {
    let document = json!({
        "helm": {"chart": "web", "values": {"any": {"thing": 1}}},
        "rolloutStrategy": {"maxUnavailable": "10%"},
        "targetCustomizations": [{"name": 1, "clusterSelector": {"matchLabels": {"gpu": true}}}],
    });
    ensure_only_the_typo_is_refused("fleet.json", document, "helm").await
}
