use fleet_bundle::ChartSource;

use crate::{Repo, chart, chart_yaml, content, file_names, repo};

const NEEDS_DB: &str = "dependencies:\n- {name: db, version: ^1.0.0, repository: 'https://h'}\n";

fn parent(dependencies: &str) -> Repo {
    repo(&[("Chart.yaml", &chart_yaml("web", "1.0.0", dependencies))])
}

fn with_db(repo: Repo) -> Repo {
    repo.supply("db", "1.2.0", chart("db", "1.2.0", ""))
}

#[test]
fn a_missing_dependency_is_added_with_a_lock_file() {
    let repo = parent(NEEDS_DB);
    assert_eq!(
        repo.wanted(),
        [ChartSource::Repository {
            url: "https://h".into(),
            name: "db".into(),
            version: "^1.0.0".into()
        }]
    );
    let bundle = with_db(repo).bundle();
    assert_eq!(
        file_names(&bundle),
        ["Chart.lock", "Chart.yaml", "charts/db-1.2.0.tgz"]
    );
    assert_eq!(
        content(&bundle, "charts/db-1.2.0.tgz"),
        chart("db", "1.2.0", "")
    );
    assert!(
        content(&bundle, "Chart.lock")
            .starts_with(b"dependencies:\n- name: db\n  repository: https://h\n  version: 1.2.0\n")
    );
}

#[test]
fn a_lock_file_that_is_right_is_kept() {
    let lock = content(&with_db(parent(NEEDS_DB)).bundle(), "Chart.lock");
    let lock = [b"# mine\n", &lock[..]].concat();
    assert_eq!(
        content(
            &with_db(parent(NEEDS_DB).file("Chart.lock", lock.clone())).bundle(),
            "Chart.lock"
        ),
        lock
    );
}

#[test]
fn a_dependency_is_present_by_its_own_name_in_any_version() {
    let packaged = parent(NEEDS_DB).file("charts/x.tgz", chart("db", "9.0.0", ""));
    assert_eq!(
        file_names(&packaged.bundle()),
        ["Chart.yaml", "charts/x.tgz"]
    );
    let unpacked = parent(NEEDS_DB).file("charts/x/Chart.yaml", chart_yaml("db", "9.0.0", ""));
    assert_eq!(
        file_names(&unpacked.bundle()),
        ["Chart.yaml", "charts/x/Chart.yaml"]
    );
}

#[test]
fn an_archive_that_helm_would_ignore_is_replaced() {
    let repo = parent(NEEDS_DB)
        .file("charts/db-1.0.0.tgz", chart("db", "1.0.0", ""))
        .file(".helmignore", "*.tgz\r\n");
    assert_eq!(
        file_names(&with_db(repo).bundle()),
        ["Chart.lock", "Chart.yaml", "charts/db-1.2.0.tgz"]
    );
}

#[test]
fn a_legacy_chart_lists_its_dependencies_in_requirements() {
    let repo = repo(&[
        ("Chart.yaml", "name: web\nversion: 1.0.0"),
        ("requirements.yaml", NEEDS_DB),
    ]);
    let expected = [
        "Chart.yaml",
        "charts/db-1.2.0.tgz",
        "requirements.lock",
        "requirements.yaml",
    ];
    assert_eq!(file_names(&with_db(repo).bundle()), expected);
}

#[test]
fn a_downloaded_chart_gets_its_dependencies_too() {
    let repo = repo(&[("fleet.yaml", "helm: {repo: 'oci://h/web'}")]).supply(
        "web",
        "1.0.0",
        chart("web", "1.0.0", NEEDS_DB),
    );
    assert!(file_names(&with_db(repo).bundle())[2].ends_with("/web/charts/db-1.2.0.tgz"));
}

#[test]
fn updates_can_be_turned_off() {
    let repo = parent(NEEDS_DB).file("fleet.yaml", "helm: {disableDependencyUpdate: true}");
    assert_eq!(file_names(&repo.bundle()), ["Chart.yaml"]);
}

#[test]
fn a_dependency_to_package_is_left_to_the_job() {
    let repo = parent(&NEEDS_DB.replace("https://h", "file://../db"));
    assert_eq!(
        repo.unsupported().to_string(),
        "Chart.yaml:5 has a file:// dependency to package"
    );
}

#[test]
fn a_dependency_that_cannot_be_fetched_is_located() {
    for (from, to, expected) in [
        ("https://h", "@stable", "needs its repository's URL"),
        ("https://h", "", "has no repository"),
        ("^1.0.0", "latest", "needs a version"),
    ] {
        let message = parent(&NEEDS_DB.replace(from, to)).message();
        assert!(
            message.starts_with(&format!("Chart.yaml:5: the dependency \"db\" {expected}")),
            "{message}"
        );
    }
}
