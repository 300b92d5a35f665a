use fleet_bundle::{ChartSource, Index, VersionRange};

use crate::{bounds, chart, configured, file_names, repo};

#[test]
fn a_chart_in_the_tree_is_not_downloaded() {
    let repo =
        configured("helm: {chart: ./web}").file("web/Chart.yaml", "name: web\nversion: 1.0.0");
    assert_eq!(file_names(&repo.bundle()), ["a.yaml", "web/Chart.yaml"]);
}

#[test]
fn each_different_chart_is_asked_for_once() {
    let text = "helm: {repo: 'https://h', chart: web, version: ^1}
targetCustomizations:
- helm: {releaseName: same}
- helm: {version: '2'}
- helm: {repo: 'oci://h/web'}";
    let from_repository = |version: &str| ChartSource::Repository {
        url: "https://h".into(),
        name: "web".into(),
        version: version.into(),
    };
    let from_registry = ChartSource::Registry {
        url: "oci://h/web".into(),
        version: "^1".into(),
    };
    assert_eq!(
        configured(text).wanted(),
        [from_repository("2"), from_repository("^1"), from_registry]
    );
}

#[test]
fn the_chart_field_may_hold_an_address() {
    let wanted = |address| configured(&format!("helm: {{chart: '{address}'}}")).wanted();
    assert_eq!(
        wanted("https://h/a.tgz?t=1"),
        [ChartSource::Archive {
            url: "https://h/a.tgz?t=1".into()
        }]
    );
    assert_eq!(
        wanted("oci://h/a"),
        [ChartSource::Registry {
            url: "oci://h/a".into(),
            version: String::new()
        }]
    );
}

#[test]
fn a_downloaded_chart_goes_where_the_agent_looks_for_it() {
    let repo = repo(&[(
        "fleet.yaml",
        "helm: {repo: 'https://h', chart: web, version: ^1}",
    )]);
    let bundle = repo
        .supply("web", "1.2.0", chart("web", "1.2.0", ""))
        .bundle();
    // The SHA-256 of `web:https://h:^1`.
    let expected =
        ".chart/b39005c499044e589f5caa3c9d66c24f2f2b2630f123b2ef44be116837b38a5e/web/Chart.yaml";
    assert_eq!(file_names(&bundle), [expected]);
}

#[test]
fn a_chart_that_cannot_exist_is_an_error() {
    for (helm, expected) in [
        (
            "{chart: wbe}",
            "there is no chart at \"wbe\", and helm.repo is not set",
        ),
        (
            "{chart: /etc}",
            "there is no chart at \"/etc\", and helm.repo is not set",
        ),
        (
            "{chart: 'me:hunter2@host/web.tgz'}",
            "there is no chart at that path, and helm.repo is not set; an address needs a scheme, such as https://",
        ),
        (
            "{repo: h, chart: a}",
            "helm.repo must start with https://, http:// or oci://",
        ),
        (
            "{repo: 'https://h'}",
            "helm.chart must name a chart in helm.repo",
        ),
    ] {
        assert_eq!(
            configured(&format!("helm: {helm}")).message(),
            format!("fleet.yaml:1: {expected}")
        );
    }
}

#[test]
fn a_broken_chart_fails_the_build() {
    let message = repo(&[("Chart.yaml", "name: a\nversion: latest")]).message();
    assert_eq!(
        message,
        "Chart.yaml:2: the chart needs a version such as 1.0.0"
    );
    let message = repo(&[
        ("Chart.yaml", "name: a\nversion: 1.0.0"),
        ("values.yaml", "a: b: c"),
    ])
    .message();
    assert!(message.starts_with("values.yaml:1: "), "{message}");
}

#[test]
fn an_index_gives_the_newest_release_that_has_a_url() {
    let text = "entries:
  web:
  - {version: 1.1.0, urls: [a.tgz], description: old}
  - {version: 1.3.0, urls: []}
  - {version: 1.2.0, urls: [b.tgz, c.tgz], digest: ab}";
    let index = Index::parse(text.as_bytes(), bounds()).unwrap();
    let release = index
        .find("web", &VersionRange::parse("^1").unwrap())
        .unwrap();
    assert_eq!(
        [&release.version, &release.url, &release.digest],
        ["1.2.0", "b.tgz", "ab"]
    );
    assert!(!index.has("api"));
    assert!(Index::parse(b"<html>", bounds()).is_err());
}

#[test]
fn a_downloaded_charts_own_values_are_left_to_helm() {
    let file = |name, content| (tar::EntryType::Regular, name, str::as_bytes(content));
    let archive = crate::archive(&[
        file("web/Chart.yaml", "name: web\nversion: 1.0.0"),
        file("web/values.yaml", "picture: !!binary /w=="),
    ]);
    let repo = configured("helm: {repo: 'https://h', chart: web}").supply("web", "1.0.0", archive);
    assert!(
        file_names(&repo.bundle())
            .iter()
            .any(|name| name.ends_with("/web/values.yaml"))
    );
}
