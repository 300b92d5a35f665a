use anyhow::Result;
use e2e::{Object, manifests};
use serde_json::json;

use crate::bundle;

#[tokio::test]
async fn the_yaml_output_holds_the_same_bundles_and_secrets_as_the_json() -> Result<()> {
    let files = [
        (
            "web/fleet.yaml",
            "helm: {values: {a: 1}}\nlabels: {a: 'yes', b: '010', c: '1e3'}",
        ),
        ("web/a.yaml", "\u{feff}  a: é \r\n\n"),
        ("web/b.yaml", " indented\n\tb: |\n\n"),
    ];
    let objects = bundle(&files)?.arg("--name=shop").objects().await?;
    let listed: Vec<_> = objects
        .iter()
        .map(|object| (object.text("/kind"), object.name()))
        .collect();
    assert_eq!(listed, [("Bundle", "shop-web"), ("Secret", "shop-web")]);
    assert_eq!(
        manifests::parse(&bundle(&files)?.arg("--name=shop").text().await?)?,
        objects
    );
    Ok(())
}

#[tokio::test]
async fn a_gitrepo_manifest_gives_the_settings() -> Result<()> {
    let gitrepo = "apiVersion: fleet.cattle.io/v1alpha1
kind: GitRepo
metadata: {name: shop, namespace: team}
spec: {repo: unused, paths: [web], targetNamespace: prod, targets: [{clusterName: a}]}";
    let objects = bundle(&[("gitrepo.yaml", gitrepo), ("web/a.yaml", "")])?
        .arg("--gitrepo=gitrepo.yaml")
        .objects()
        .await?;
    assert_eq!(
        (objects[0].name(), objects[0].text("/metadata/namespace")),
        ("shop-web", "team")
    );
    assert_eq!(
        objects[0]["spec"]["targets"],
        json!([{ "clusterName": "a", "namespace": "prod" }])
    );
    Ok(())
}

#[tokio::test]
async fn one_bad_directory_means_that_nothing_is_printed() -> Result<()> {
    let files = [
        ("a/fleet.yaml", ""),
        ("a/a.yaml", ""),
        ("b/fleet.yaml", "\npaused: maybe"),
    ];
    bundle(&files)?
        .fails_with("b/fleet.yaml:2: paused must be true or false")
        .await
}

#[tokio::test]
async fn a_field_that_is_fleets_own_is_refused() -> Result<()> {
    let run = bundle(&[("fleet.yaml", "contentsId: a")])?;
    run.fails_with("fleet.yaml:1: contentsId is for Fleet itself to set")
        .await
}

#[tokio::test]
async fn every_gitrepo_of_a_manifest_is_built_and_other_kinds_are_passed_over() -> Result<()> {
    let gitrepo = |name| {
        format!(
            "---\nkind: GitRepo\nmetadata: {{name: {name}}}\nspec: {{repo: unused, paths: [web]}}\n"
        )
    };
    let manifest = format!("kind: Namespace\n{}{}", gitrepo("one"), gitrepo("two"));
    let run = |manifest: &str| {
        anyhow::Ok(bundle(&[("all.yaml", manifest), ("web/a.yaml", "")])?.arg("--gitrepo=all.yaml"))
    };
    let objects = run(&manifest)?.objects().await?;
    assert_eq!(
        objects.iter().map(Object::name).collect::<Vec<_>>(),
        ["one-web", "two-web"]
    );

    let misspelt = run(&manifest.replace("paths:", "path:"))?;
    misspelt
        .fails_with("GitRepo one: spec.path: unknown field; did you mean paths?")
        .await?;
    run("kind: Namespace")?
        .fails_with("no object of kind GitRepo")
        .await
}
