//! What the binary does without a cluster.

use std::process::{Command, Output};

use anyhow::Result;
use e2e::{Object, Operator, manifests, patience, process};

async fn run(args: &[&str], input: &str) -> Result<Output> {
    let mut command = Command::new(Operator::Ironic.binary()?);
    command.env_clear().args(args);
    process::output(command, input.as_bytes(), patience()).await
}

#[tokio::test]
async fn render_prints_the_objects_of_the_example() -> Result<()> {
    let example = Operator::Ironic.deploy_dir().join("examples/minimal.yaml");
    let output = run(
        &[
            "render",
            &example.to_string_lossy(),
            "--ironic-version=38.0",
        ],
        "",
    )
    .await?;
    assert!(output.status.success(), "{output:?}");
    let objects = manifests::parse(str::from_utf8(&output.stdout)?)?;
    let kinds: Vec<_> = objects.iter().map(|object| object.text("/kind")).collect();
    assert_eq!(kinds, ["Secret", "Deployment", "Service"]);
    assert_eq!(
        objects[1]["metadata"]["labels"]["ironic.metal3.io/version"],
        "38.0"
    );
    Ok(())
}

#[tokio::test]
async fn a_bad_manifest_or_setting_ends_the_process_with_the_cause() -> Result<()> {
    let unquoted = "{apiVersion: ironic.metal3.io/v1alpha1, kind: Ironic, metadata: {name: a}, spec: {version: 38.0}}";
    for (args, input, cause) in [
        (&["render", "-"][..], unquoted, "put it in quotes"),
        (&["render", "/dev/zero"], "", "larger than 8 MiB"),
        (&["render", "absent.yaml"], "", "No such file"),
        (&["--ironic-version=99.0"], "", "give --ironic-image too"),
        (&["--mariadb-image=mariadb"], "", "no longer supported"),
        (&["--feature-gates=Other=true"], "", "--feature-gates"),
    ] {
        let output = run(args, input).await?;
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        assert!(
            output.stdout.is_empty() && str::from_utf8(&output.stderr)?.contains(cause),
            "{output:?}"
        );
    }
    Ok(())
}
