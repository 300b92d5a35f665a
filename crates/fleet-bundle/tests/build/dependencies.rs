use fleet_bundle::{Bundle, ChartSource};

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

fn lock(versions: &[&str]) -> String {
    let entry = |version| format!("- {{name: db, repository: 'https://h', version: {version}}}\n");
    let entries: Vec<_> = versions.iter().map(entry).collect();
    format!("dependencies:\n{}", entries.concat())
}

fn wanted_versions(repo: &Repo) -> Vec<String> {
    let version = |source| match source {
        ChartSource::Repository { version, .. } => version,
        other => panic!("{other:?}"),
    };
    repo.wanted().into_iter().map(version).collect()
}

fn locked(dependencies: &str, version: &str) -> Bundle {
    let repo = parent(dependencies).file("Chart.lock", lock(&[version]));
    repo.supply("db", version, chart("db", version, ""))
        .bundle()
}

#[test]
fn a_lock_file_pins_each_use_of_a_dependency() {
    let repo = parent(NEEDS_DB).file("Chart.lock", lock(&["1.0.0"]));
    assert_eq!(wanted_versions(&repo), ["1.0.0"]);
    let twice =
        format!("{NEEDS_DB}- {{name: db, alias: b, version: ^1.0.0, repository: 'https://h/'}}");
    let repo = parent(&twice).file("Chart.lock", lock(&["1.0.0", "1.5.0"]));
    assert_eq!(wanted_versions(&repo), ["1.0.0", "1.5.0"]);
}

#[test]
fn a_lock_file_that_is_out_of_date_pins_nothing_and_is_named() {
    for stale in [
        lock(&["0.9.0"]),
        lock(&["1.0.0"]).replace("//h", "//old"),
        lock(&[]),
    ] {
        let repo = parent(NEEDS_DB).file("Chart.lock", stale);
        assert_eq!(wanted_versions(&repo), ["^1.0.0"]);
        let repo = with_db(repo);
        assert!(repo.warnings()[0].starts_with("Chart.lock: the version of \"db\" is out of date"));
    }
}

#[test]
fn a_lock_file_does_not_take_a_deployed_dependency_back() {
    let pinned = locked(NEEDS_DB, "1.0.0");
    let unpinned = || with_db(parent(NEEDS_DB));
    let only_lock_tells = parent(NEEDS_DB)
        .file("large", "a".repeat(1_000_000))
        .supply("download", "1.2.0", chart("db", "1.2.0", ""));
    for live in [
        unpinned(),
        unpinned().file(".fleetignore", "*.lock"),
        only_lock_tells,
    ] {
        let error = check_downgrade(&pinned, &live.bundle().spec).unwrap_err();
        assert_eq!(error.reason(), "DependencyDowngrade");
        assert_eq!(
            error.to_string(),
            "Chart.lock:2: the dependency \"db\" is pinned to 1.0.0, but 1.2.0 is deployed; run `helm \
             dependency update` and commit the lock file, or to go back, write `version: 1.0.0` for it \
             in the chart's dependencies"
        );
    }
}

#[test]
fn either_remedy_for_a_downgrade_works() {
    let live = with_db(parent(NEEDS_DB)).bundle().spec;
    for bundle in [
        locked(NEEDS_DB, "1.2.0"),
        locked(NEEDS_DB, "1.9.0"),
        locked(&NEEDS_DB.replace('^', ""), "1.0.0"),
    ] {
        check_downgrade(&bundle, &live).unwrap();
        check_downgrade(&bundle, &bundle.spec).unwrap();
        check_downgrade(&bundle, &serde_json::json!({})).unwrap();
    }
}

#[test]
fn a_dependency_is_present_by_its_own_name_in_any_version() {
    let packaged = parent(NEEDS_DB).file("charts/x.tgz", chart("db", "9.0.0", ""));
    assert_eq!(
        file_names(&packaged.bundle()),
        ["Chart.yaml", "charts/x.tgz"]
    );
    assert!(packaged.warnings()[0].starts_with("Chart.yaml:5: the version of \"db\" is ignored"));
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

fn check_downgrade(
    bundle: &fleet_bundle::Bundle,
    live: &serde_json::Value,
) -> Result<(), fleet_bundle::Error> {
    bundle.check_downgrade(
        &serde_json::from_value(live.clone()).unwrap(),
        crate::bounds(),
    )
}

#[test]
fn a_local_dependency_is_packaged_without_what_helm_ignores() {
    let depends = |path: &str, version: &str| {
        let list = format!(
            "dependencies: [{{name: lib, version: '{version}', repository: 'file://{path}'}}]"
        );
        repo(&[
            ("lib/.helmignore", "*.bak"),
            ("lib/templates/a.yaml", "a: 1"),
            ("lib/templates/a.bak", ""),
        ])
        .file("lib/Chart.yaml", chart_yaml("lib", "1.2.0", ""))
        .file("web/Chart.yaml", chart_yaml("web", "1.0.0", &list))
        .paths(&["web"])
    };
    let bundle = depends("../lib", "^1").bundle();
    let archive = content(&bundle, "charts/lib-1.2.0.tgz");
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(&archive[..]));
    let names = archive
        .entries()
        .unwrap()
        .map(|entry| entry.unwrap().path().unwrap().display().to_string());
    assert_eq!(
        names.collect::<Vec<_>>(),
        ["lib/.helmignore", "lib/Chart.yaml", "lib/templates/a.yaml"]
    );
    assert!(bundle == depends("../lib", "^1").bundle());

    assert!(
        depends("../lib", "^2")
            .message()
            .contains("has the version \"1.2.0\"")
    );
    assert!(
        depends("../gone", "^1")
            .message()
            .contains("which is no directory")
    );
    for outside in ["../../lib", "/lib"] {
        assert_eq!(depends(outside, "^1").error().reason(), "PathOutsideTree");
    }
}
