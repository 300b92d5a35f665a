//! Where our Bundles differ from Fleet's on purpose, and a repository that shows each.

use serde_json::{Value, json};

use super::Case;
use super::cases::case;
use crate::allowed::Allowed;
use crate::diff::Difference;

const LOCK_TIME: &str = "A lock file has no time";
const OWN_DEPENDENCIES: &str = "Dependencies stay in the Bundle that fetched them";
const UNMATCHED_PATH: &str = "A path that matches nothing is an error";
const NAME_CLASH: &str = "Two Bundles with one name are an error";
const EARLY_CHECKS: &str = "Names and labels are checked first";
const OUTSIDE: &str = "Nothing is read outside the repository";
const IGNORE_SCOPE: &str = "`.fleetignore` stays in its directory";
const IGNORE_MARK: &str = "`.fleetignore` may have a byte-order mark";
const OCI_DEPENDENCY: &str = "Dependencies use the GitRepo's Helm settings";
const WIDER_TARGET: &str = "A key that could widen a target is an error";
const TARGET_CLASH: &str = "Targets with one name and other values are an error";
const UNUSED_VALUES: &str = "Values files without a chart are an error";
const ROUNDING: &str = "A number that would be rounded is an error";
const NAMED_VALUES: &str = "Only the named values file is left out";
const PRIVATE_SETTINGS: &str = "Settings that hold values stay out of the Bundle";
const LINK: &str = "A link may lead out of its Bundle's directory";
const LFS: &str = "An LFS pointer in place of a manifest is an error";
const LOCKED: &str = "A lock file pins dependencies";

/// An allowance for the one case that shows it.
macro_rules! shown {
    ($title:ident) => {
        Allowed {
            title: $title,
            covers: |input, _| input["shows"] == $title,
        }
    };
}

pub const ALLOWED: &[Allowed] = &[
    Allowed {
        title: LOCK_TIME,
        covers: |_, difference| difference.path.ends_with(".lock.content[0].generated"),
    },
    Allowed {
        title: OWN_DEPENDENCIES,
        covers: is_leaked_dependency,
    },
    shown!(UNMATCHED_PATH),
    shown!(NAME_CLASH),
    shown!(EARLY_CHECKS),
    shown!(OUTSIDE),
    shown!(IGNORE_SCOPE),
    shown!(IGNORE_MARK),
    shown!(OCI_DEPENDENCY),
    shown!(WIDER_TARGET),
    shown!(TARGET_CLASH),
    shown!(UNUSED_VALUES),
    shown!(ROUNDING),
    shown!(NAMED_VALUES),
    Allowed {
        title: PRIVATE_SETTINGS,
        covers: |_, found| {
            (found.path.ends_with("fleet.yml") && found.ours.is_null())
                || (found.path.ends_with("/fleet.yaml.content") && found.ours == "")
        },
    },
    shown!(LOCKED),
    shown!(LINK),
    shown!(LFS),
];

/// A lock file or an archive that only Fleet has, in a Bundle that turned updates off.
fn is_leaked_dependency(input: &Value, difference: &Difference) -> bool {
    difference
        .path
        .split_once(".spec.resources.")
        .is_some_and(|(bundle, file)| {
            input["ours"][bundle]["spec"]["helm"]["disableDependencyUpdate"] == true
                && difference.ours.is_null()
                && matches!(file.rsplit_once('.'), Some((_, "lock" | "tgz")))
        })
}

fn shows(title: &'static str, files: &[(&str, &str)]) -> Case {
    Case {
        shows: Some(title),
        ..case(title, files)
    }
}

pub fn cases() -> Vec<Case> {
    let mut cases = builds();
    cases.extend(silent_mistakes());
    cases
}

/// Repositories with a mistake, from which Fleet builds something unintended without a warning.
fn silent_mistakes() -> Vec<Case> {
    let settings = |title, text| {
        shows(
            title,
            &[("fleet.yaml", text), ("x.yaml", ""), ("v.yaml", "a: 1")],
        )
    };
    let chart = "apiVersion: v2\nname: a\nversion: 1.0.0\n";
    let needs = |version| {
        format!("dependencies: [{{name: web, version: {version}, repository: 'http://localhost'}}]")
    };
    vec![
        settings(
            WIDER_TARGET,
            "targetCustomizations: [{clusterSelector: {matchLabel: {env: dev}}}]",
        ),
        settings(
            TARGET_CLASH,
            "targetCustomizations:
- {name: a, clusterName: one, helm: {values: {size: 1}}}
- {name: a, clusterName: two, helm: {values: {size: 2}}}",
        ),
        settings(UNUSED_VALUES, "helm: {valuesFiles: [v.yaml]}"),
        settings(ROUNDING, "helm: {values: {id: 9007199254740993}}"),
        shows(
            NAMED_VALUES,
            &[
                (
                    "fleet.yaml",
                    "helm: {chart: ., valuesFiles: [prod/values.yaml]}",
                ),
                ("Chart.yaml", chart),
                ("values.yaml", "a: 1"),
                ("prod/values.yaml", "a: 2"),
            ],
        ),
        shows(
            PRIVATE_SETTINGS,
            &[
                ("fleet.yml", "helm: {values: {password: x}}"),
                ("x.yaml", ""),
            ],
        ),
        shows(
            LOCKED,
            &[
                ("Chart.yaml", &format!("{chart}{}", needs("^1.0.0"))),
                ("Chart.lock", &needs("1.0.0")),
            ],
        ),
    ]
}

fn builds() -> Vec<Case> {
    let dependency = "apiVersion: v2\nname: a\nversion: 1.0.0\ndependencies: [{name: web, version: 1.0.0, repository: 'oci://localhost/charts'}]";
    let over_http = dependency.replace("oci://localhost/charts", "http://localhost");
    let nested = [
        ("x.yaml", ""),
        ("a/Chart.yaml", &over_http),
        ("a/fleet.yaml", "helm: {disableDependencyUpdate: true}"),
    ];
    let dependency = [("Chart.yaml", dependency)];
    vec![
        case(OWN_DEPENDENCIES, &nested),
        shows(UNMATCHED_PATH, &[("a/x.yaml", "")]).with(json!({ "paths": ["a", "b"] })),
        shows(NAME_CLASH, &[("a-b/x.yaml", ""), ("a/b/x.yaml", "")])
            .with(json!({ "paths": ["a-b", "a/b"] })),
        shows(
            EARLY_CHECKS,
            &[("fleet.yaml", "name: My App"), ("x.yaml", "")],
        ),
        // The comparison puts this file beside the checkout.
        shows(
            OUTSIDE,
            &[
                (
                    "fleet.yaml",
                    "helm: {chart: ., valuesFiles: [../targets.yaml]}",
                ),
                ("x.yaml", ""),
            ],
        ),
        shows(
            IGNORE_SCOPE,
            &[("x.yaml", ""), ("a/.fleetignore", "*.md"), ("ab/x.md", "")],
        ),
        shows(
            IGNORE_MARK,
            &[
                ("x.yaml", ""),
                (".fleetignore", "\u{feff}*.md"),
                ("x.md", ""),
            ],
        ),
        shows(OCI_DEPENDENCY, &dependency),
        shows(LINK, &[("a/x.yaml", ""), ("y", "")])
            .link("a/y", "../y")
            .with(json!({ "paths": ["a"] })),
        shows(
            LFS,
            &[("x.yaml", "version https://git-lfs.github.com/spec/v1\n")],
        ),
    ]
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_intended_difference_is_documented() {
        let page = std::fs::read_to_string(
            e2e::workspace_root().join("docs/fleet-gitops-compatibility.md"),
        )
        .unwrap();
        for allowed in super::ALLOWED {
            assert!(page.contains(allowed.title), "{}", allowed.title);
        }
    }
}
