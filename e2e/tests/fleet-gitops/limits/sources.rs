//! Files and charts from elsewhere than the GitRepo's own repository, and ImageScans.

use anyhow::{Result, ensure};
use e2e::charts::ChartServer;
use e2e::kinds::{BUNDLE, IMAGE_SCAN};
use e2e::sources::Sources;
use e2e::sshd::Sshd;
use e2e::{Object, eventually};
use serde_json::json;

use super::files;
use crate::fixture::{API_VERSION, Fleet};

#[tokio::test]
async fn a_submodule_is_built_and_bound_by_the_namespaces_restrictions() -> Result<()> {
    let fleet = Fleet::new().await?;
    let library = fleet.git.create("library").await?;
    library
        .commit(&[("web/fleet.yaml", ""), ("web/a.yaml", "a: 1")])
        .await?;
    let commit = fleet
        .repository
        .add_submodule("vendor", library.url(), &library)
        .await?;
    fleet.git.require_basic_auth("user", "password");
    fleet
        .put_basic_auth("gitcredential", "user", "password")
        .await?;
    fleet.native().start().await?;
    fleet.add("app", json!({"paths": ["vendor"]})).await?;
    fleet.wait_built("app", &commit).await?;
    assert_eq!(files(&fleet, "app-vendor-web").await?, ["a.yaml"]);

    fleet
        .apply(json!({
            "apiVersion": API_VERSION, "kind": "GitRepoRestriction", "metadata": {"name": "own"},
            "allowedRepoPatterns": [fleet.repository.url()],
        }))
        .await?;
    eventually("a build under the restriction", async || {
        fleet.push().await?;
        let repo = fleet.get(e2e::kinds::GIT_REPO, "app").await?;
        ensure!(
            repo.condition("Stalled")
                .text("/message")
                .contains("matches none of allowedRepoPatterns")
        );
        Ok(())
    })
    .await?;
    fleet.stays_at_jobs(0).await?;
    fleet.finish().await
}

#[tokio::test]
async fn a_git_chart_is_taken_at_its_branch_tag_or_commit_over_http_and_ssh() -> Result<()> {
    let (fleet, sshd) = (Fleet::new().await?, Sshd::start().await?);
    let charts = fleet.git.create("charts").await?;
    let old = charts
        .commit(&[("web/old.yaml", ""), ("README", "")])
        .await?;
    charts.tag("v1").await?;
    charts.commit(&[("web/new.yaml", "")]).await?;
    let (http, ssh) = (charts.url(), sshd.url(charts.bare_dir()));
    let cases = [
        (format!("git::{http}//web"), 2),
        (format!("git::{http}//web?ref=main"), 2),
        (format!("git::{http}//web?ref=v1"), 1),
        (format!("git::{http}//web?ref={old}"), 1),
        (format!("git::{http}//web?ref={}", &old[..7]), 1),
        (format!("git::{ssh}//web?ref=v1"), 1),
    ];
    let mut commit = String::new();
    for (index, (chart, _)) in cases.iter().enumerate() {
        let file = [(
            &*format!("{index}/fleet.yaml"),
            &*format!("helm: {{chart: '{chart}'}}"),
        )];
        commit = fleet.repository.commit(&file).await?;
    }
    let key = [
        ("ssh-privatekey", sshd.private_key()),
        ("known_hosts", &sshd.known_hosts()),
    ];
    fleet.put_secret("helm", &key).await?;
    fleet.native().start().await?;
    let spec =
        json!({"paths": ["[0-9]"], "helmSecretName": "helm", "helmRepoURLRegex": "git::ssh://.*"});
    fleet.add("app", spec).await?;
    fleet.wait_built("app", &commit).await?;
    for (index, (chart, count)) in cases.iter().enumerate() {
        let names = files(&fleet, &format!("app-{index}")).await?;
        assert_eq!(names, ["new.yaml", "old.yaml"][2 - count..], "{chart}");
    }
    fleet.finish().await
}

#[tokio::test]
async fn each_path_downloads_with_its_own_login_and_borrows_no_other() -> Result<()> {
    let (fleet, charts) = (Fleet::new().await?, ChartServer::start().await?);
    charts
        .publish(&[charts.package("web", "1.0.0").await?])
        .await?;
    charts.allow_login("team", "team-password");
    fleet.plant_secret("team-password");
    let settings = format!("helm: {{repo: '{}', chart: web}}", charts.url());
    let commit = fleet
        .repository
        .commit(&[("apps/a/fleet.yaml", &settings)])
        .await?;
    let logins = "apps/*: {username: team, password: team-password}";
    fleet
        .put_secret("paths", &[("secrets-path.yaml", logins)])
        .await?;
    fleet.native().start().await?;
    let spec = json!({"paths": ["apps", "other*"], "helmSecretNameForPaths": "paths", "helmRepoURLRegex": charts.url()});
    fleet.add("app", spec).await?;
    fleet.wait_built("app", &commit).await?;
    assert!(
        files(&fleet, "app-apps-a")
            .await?
            .contains(&"web/Chart.yaml".into())
    );

    fleet
        .repository
        .commit(&[("other/fleet.yaml", &settings)])
        .await?;
    let refused = fleet.wait_message("app", "Stalled", "True", "401").await?;
    assert!(
        refused
            .condition("Stalled")
            .text("/message")
            .starts_with("other/fleet.yaml")
    );
    fleet.finish().await
}

#[tokio::test]
async fn image_scans_follow_fleet_yaml_and_leave_those_of_others() -> Result<()> {
    let fleet = Fleet::new().await?;
    let scans = |count| {
        format!(
            "imageScans: [{}]",
            "{image: web, tagName: tag, policy: {semver: {range: ^1}}},".repeat(count)
        )
    };
    let commit = fleet
        .repository
        .commit(&[("fleet.yaml", &scans(2)), ("a.yaml", "")])
        .await?;
    fleet
        .native()
        .env("IMAGESCAN_ENABLED", "true")
        .start()
        .await?;
    fleet.add("app", json!({})).await?;
    fleet.wait_built("app", &commit).await?;
    let scan = fleet.get(IMAGE_SCAN, "imagescan-app-1").await?;
    assert_eq!(
        [
            scan.text("/spec/gitrepoName"),
            scan.text("/spec/policy/semver/range")
        ],
        ["app", "^1"]
    );

    let commit = fleet
        .repository
        .commit(&[("fleet.yaml", &scans(1))])
        .await?;
    fleet.wait_built("app", &commit).await?;
    assert_eq!(fleet.list(IMAGE_SCAN).await?.len(), 1);

    let metadata = json!({"name": "imagescan-app-1"});
    let foreign = json!({"apiVersion": API_VERSION, "kind": "ImageScan", "metadata": metadata, "spec": {"image": "other", "tagName": "t", "interval": "1m", "policy": {}}});
    let (foreign, bundle) = (fleet.apply(foreign).await?, fleet.get(BUNDLE, "app").await?);
    fleet
        .repository
        .commit(&[("fleet.yaml", &scans(2))])
        .await?;
    fleet
        .wait_message("app", "Stalled", "True", "ImageScan")
        .await?;
    assert_eq!(fleet.get(IMAGE_SCAN, "imagescan-app-1").await?, foreign);
    assert_eq!(fleet.get(BUNDLE, "app").await?, bundle);
    fleet.finish().await
}

#[tokio::test]
async fn every_kind_of_source_gives_its_chart() -> Result<()> {
    let fleet = Fleet::new().await?;
    let sources = Sources::push(&fleet.git, &fleet.repository, false).await?;
    fleet
        .put_secret(
            "paths",
            &[("secrets-path.yaml", &Sources::logins_by_path())],
        )
        .await?;
    fleet.native().start().await?;
    fleet.add("app", Sources::spec()).await?;
    fleet.wait_built("app", &sources.commit).await?;
    for directory in Sources::DIRECTORIES {
        let expected: &[_] = match directory {
            "local" => &["Chart.lock", "Chart.yaml", "charts/lib-1.0.0.tgz"],
            "module" => &["nested/web/Chart.yaml", "nested/web/templates/map.yaml"],
            "checked" | "git" => &["Chart.yaml", "templates/map.yaml"],
            _ => &["web/Chart.yaml", "web/templates/map.yaml"],
        };
        assert_eq!(files(&fleet, &format!("app-{directory}")).await?, expected);
    }
    fleet.finish().await
}
