//! The built-in repositories, which both sides must build alike or both refuse.

use anyhow::Result;
use e2e::charts::ChartServer;
use serde_json::{Value, json};

use super::Case;
use super::checkout::Checkout;

pub const MANIFEST: (&str, &str) = ("map.yaml", "kind: ConfigMap\n");
pub const WITH_VALUES: (&str, &str) = ("fleet.yaml", "helm: {chart: ., valuesFiles: [v.yaml]}");

pub fn case(name: &str, files: &[(&str, &str)]) -> Case {
    let empty = Case {
        name: name.to_owned(),
        checkout: Checkout::default(),
        spec: json!({}),
        shows: None,
    };
    files
        .iter()
        .fold(empty, |case, (path, content)| case.file(path, *content))
}

impl Case {
    pub fn with(self, spec: Value) -> Self {
        Self { spec, ..self }
    }

    pub fn file(mut self, path: &str, content: impl Into<Vec<u8>>) -> Self {
        self.checkout.files.insert(path.into(), content.into());
        self
    }

    pub fn link(mut self, path: &str, target: &str) -> Self {
        self.checkout.links.insert(path.into(), target.into());
        self
    }
}

/// Publishes the charts that the cases name.
pub async fn fill(charts: &ChartServer) -> Result<()> {
    let mut archives = vec![charts.package("db", "0.2.0").await?];
    for version in ["1.0.0", "1.2.0", "1.10.0", "2.0.0-rc.1"] {
        let archive = charts.package("web", version).await?;
        charts.push(&archive).await?;
        archives.push(archive);
    }
    charts.publish(&archives).await
}

pub fn all() -> Vec<Case> {
    [
        discovery(),
        files(),
        settings(),
        charts(),
        dependencies(),
        mistakes(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn discovery() -> Vec<Case> {
    let long = format!("{}/x.yaml", "long-name-".repeat(6));
    let cut_at_dash = format!("{}-{}/x.yaml", "a".repeat(42), "b".repeat(20));
    let paths = [
        "README.md",
        "apps/api/x.yaml",
        "apps/api/prod.yaml",
        "apps/web/fleet.yml",
        "apps/web/x.yaml",
        "apps/web/db/fleet.yaml",
        "apps/web/db/x.txt",
        "apps/empty/fleet.yaml",
        "apps/notes/x.txt",
        ".hidden/fleet.yaml",
        ".hidden/x.yaml",
        ".hidden/in/fleet.yaml",
        ".hidden/in/x.yaml",
        "My_Dir/x.yaml",
        "配置/x.yaml",
        "İ ß/x.yaml",
        &long,
        &cut_at_dash,
    ];
    let tree = |name| case(name, &paths.map(|path| (path, ""))).link(".link", "apps");
    let listed = json!([{ "base": "apps/web" }, { "base": "./apps/api/", "options": "prod.yaml" }, { "base": "apps", "options": "web/fleet.yml" }]);
    vec![
        tree("the root"),
        tree("names")
            .link("link", "apps/api")
            .with(json!({ "paths": ["*"] })),
        tree("globs")
            .with(json!({ "paths": ["/apps/[^w]*", "./apps/w?b/db", "My_Dir/", ".link/api"] })),
        tree("listed Bundles").with(json!({ "bundles": listed })),
        case(
            "YAML only in a hidden folder",
            &[(".github/ci.yml", ""), ("README.md", "")],
        ),
    ]
}

fn files() -> Vec<Case> {
    let ignore = "*.md  \r\n# x\r\n\r\ndocs/*\r\nsub/b.yaml\r\nend\\ \r\n!keep.md\r\n[0-9]?\r\n**/deep\r\nlogs/\r\n";
    let ignorable = [
        "keep.md",
        "docs/x",
        "sub/docs/x",
        "sub/b.yaml",
        "sub/c.txt",
        "t/c.txt",
        "t/docs",
        "end ",
        "1a",
        "t/deep",
        "logs/x",
    ];
    let kustomization = ("base/kustomization.yaml", "resources: [../map.yaml]");
    vec![
        case(
            "encodings",
            &[MANIFEST, ("a.yaml", "\u{feff}a: é\r\n"), ("empty", "")],
        )
        .file("b", b"caf\xe9\0"),
        case(
            "just under the size for compression",
            &[MANIFEST, ("a", &"a\n".repeat(330_000))],
        ),
        case(
            "over it",
            &[MANIFEST, ("empty", ""), ("a", &"<\n".repeat(130_000))],
        ),
        case("ignore files", &ignorable.map(|path| (path, "")))
            .file(".fleetignore", ignore)
            .file("sub/.fleetignore", "*.txt"),
        case("links", &[MANIFEST, (".real", "x")])
            .link("a/one", "../two")
            .link("two", ".real"),
        case(
            "kustomize",
            &[
                MANIFEST,
                kustomization,
                ("fleet.yaml", "kustomize: {dir: base}"),
            ],
        ),
    ]
}

fn settings() -> Vec<Case> {
    let (every_field, odd_values) = (
        include_str!("every-field.yaml"),
        include_str!("odd-values.yaml"),
    );
    let gitrepo = json!({
        "targets": [{ "clusterSelector": {} }, { "name": "b", "clusterGroupSelector": { "matchLabels": { "a": "b" } } }],
        "targetNamespace": "prod",
        "serviceAccount": "robot",
        "forceSyncGeneration": 3,
        "paused": true,
        "keepResources": true,
        "deleteNamespace": true,
        "correctDrift": { "enabled": true, "force": true },
    });
    let windows = format!("\u{feff}{}", odd_values.replace('\n', "\r\n"));
    let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let layered = "helm: {chart: ., values: {a: {b: 0, c: 0}, d: [0]}, valuesFiles: [env/v.yaml, ./w.yaml, ../common.txt]}
targetCustomizations: [{name: prod, helm: {valuesfiles: [env/empty.yaml, env/v.yaml]}}]";
    let layers = [
        ("a/fleet.yaml", layered),
        ("a/env/v.yaml", "a: {b: 1}\nd: [1]"),
        ("a/env/empty.yaml", ""),
        ("a/w.yaml", "a: {c: null}"),
        ("a/x.yaml", ""),
        ("common.txt", "e: |\n  no line feed"),
    ];
    let configured = |name, text| case(name, &[MANIFEST, ("fleet.yaml", text)]);
    vec![
        configured("every field", every_field),
        configured("every field, under a GitRepo's settings", every_field).with(gitrepo.clone()),
        configured("a GitRepo's settings", "").with(gitrepo.clone()),
        configured(
            "overridden targets",
            "overrideTargets: [{clusterName: 1, helm: {}}]",
        )
        .with(gitrepo),
        configured("no overriding targets", "overrideTargets: []"),
        configured("empty values", "helm: {values: {}}"),
        case(
            "odd values",
            &[MANIFEST, WITH_VALUES, ("v.yaml", odd_values)],
        ),
        case(
            "odd values from Windows",
            &[MANIFEST, WITH_VALUES, ("v.yaml", &windows)],
        ),
        case("odd values in UTF-16", &[MANIFEST, WITH_VALUES]).file("v.yaml", utf16),
        case("layered values", &layers),
    ]
}

fn charts() -> Vec<Case> {
    let ranges = [
        "",
        "1.2.0",
        "v1.2.0",
        "1.2",
        "~1.0",
        "^1.1",
        "<=1.2",
        ">1.0 <1.10",
        "1.0 - 1.2",
        "1.x, !=1.10.0",
        "0.x || 1.0.x",
        ">=1.0.0-0",
    ];
    let with_ranges = |repo: &str, ranges: &[&str]| {
        let targets: Vec<_> = ranges
            .iter()
            .map(|range| json!({ "helm": { "version": range } }))
            .collect();
        let text = format!(
            "helm:\n  repo: {repo}\n  chart: web\ntargetCustomizations: {}",
            json!(targets)
        );
        case(repo, &[("fleet.yaml", &text)])
    };
    vec![
        with_ranges("http://localhost", &ranges),
        with_ranges(
            "oci://localhost/charts/web",
            &[&ranges[..2], &ranges[4..]].concat(),
        ),
        case(
            "an archive",
            &[
                MANIFEST,
                (
                    "fleet.yaml",
                    "helm: {chart: 'http://localhost/db-0.2.0.tgz'}",
                ),
            ],
        ),
        case(
            "a tag",
            &[(
                "fleet.yaml",
                "helm: {chart: 'oci://localhost/charts/web:1.2.0'}",
            )],
        ),
        case(
            "a chart in a hidden folder",
            &[
                (
                    ".a/fleet.yaml",
                    "helm: {repo: 'http://localhost/', chart: db}",
                ),
                (".a/x.yaml", ""),
            ],
        ),
    ]
}

fn dependencies() -> Vec<Case> {
    let list = "dependencies:
- {name: web, version: ^1.0.0, repository: 'http://localhost', alias: front, condition: front.on}
- {name: own, version: '>=1', tags: [a]}
";
    let chart = format!("apiVersion: v2\nname: a\nversion: 1.0.0\n{list}");
    let own = (
        "charts/own/Chart.yaml",
        "apiVersion: v2\nname: own\nversion: 1.0.0",
    );
    let lacking = |name| case(name, &[("Chart.yaml", &chart), own]);
    vec![
        lacking("a missing dependency"),
        lacking("an outdated lock file").file("Chart.lock", "digest: sha256:00\ndependencies: []"),
        lacking("an ignored lock file").file(".fleetignore", "*.lock"),
        lacking("no updates").file("fleet.yaml", "helm: {disableDependencyUpdate: true}"),
        lacking("all present").file(
            "charts/x/Chart.yaml",
            "apiVersion: v2\nname: web\nversion: 9.0.0",
        ),
        lacking("one hidden from Helm")
            .file(
                "charts/x/Chart.yaml",
                "apiVersion: v2\nname: web\nversion: 9.0.0",
            )
            .file(".helmignore", "x/"),
        case(
            "requirements",
            &[
                ("Chart.yaml", "name: a\nversion: 1.0.0"),
                ("requirements.yaml", list),
                own,
            ],
        ),
    ]
}

fn mistakes() -> Vec<Case> {
    let fleet_yamls = [
        "helm: {version: 1.10}",
        "labels: {a: 1}",
        "name: 1",
        "targets: [{name: 1}]",
        "targetCustomizations: [{defaultNamespace: 1}]",
        "paused: 'true'",
        "rolloutStrategy: {maxUnavailable: 1.5}",
        "dependsOn: [{}]",
        "dependsOn: [{name: a, acceptedStates: [Done]}]",
        "helm: {values: [a]}",
        "helm: {values: {a: .inf}}",
        "helm: {values: {a: {{ b }}}}",
        "helm: {chart: missing}",
        "helm: {chart: ., valuesFiles: [missing]}",
        "helm: {repo: 'http://localhost', chart: web, version: ^3}",
        "a: *b",
        "- a",
    ];
    let mut cases: Vec<_> = fleet_yamls
        .iter()
        .map(|text| case(text, &[MANIFEST, ("fleet.yaml", text)]))
        .collect();
    cases.extend([
        case("a glob that ends in a slash", &[("a/x.yaml", "")]).with(json!({ "paths": ["*/"] })),
        case("nothing", &[("README.md", "")]),
        case("a bad pattern", &[MANIFEST, (".fleetignore", "[")]),
        case("a chart without a version", &[("Chart.yaml", "name: a")]),
        case("a link to a folder", &[MANIFEST, ("a/x", "")]).link("b", "a"),
    ]);
    cases
}
