//! What must hold for any `.fleetignore`, fleet.yaml, manifest and chart. The targets in `e2e/fuzz` call these.

#![allow(
    clippy::missing_panics_doc,
    clippy::unwrap_used,
    reason = "a panic is how a check fails"
)]

mod helm;

use std::collections::BTreeSet;

use serde_json::Value;

pub use self::helm::{chart, chart_archive, helm_index};
use crate::budget::Budget;
use crate::limits;
use crate::{
    Bounds, Bundle, Charts, Error, Footprint, MemoryTree, Options, Outcome, json, names, yaml,
};

/// Takes the name of a file on one line, and then the `.fleetignore`.
pub fn fleetignore(data: &[u8]) {
    let (name, rules) = data.split_at(data.iter().position(|&byte| byte == b'\n').unwrap_or(0));
    let (name, rules) = (
        String::from_utf8_lossy(name),
        rules.get(1..).unwrap_or_default(),
    );
    let is_ordinary = !name.contains(['/', '.', '\r']) && (1..200).contains(&name.len());
    let name = if is_ordinary && name != "dir" {
        &name
    } else {
        "name"
    };
    let nested = format!("dir/{name}");
    let files = [name, &nested, "dir/a.yaml", "b.md", "c.d/e/f.txt"];
    let kept = |rules: &[u8]| kept_files(&files, rules);

    let escaped: String = name.chars().flat_map(|c| ['\\', c]).collect();
    assert!(!kept(escaped.as_bytes()).unwrap().contains(name));

    let all = match kept(rules) {
        Ok(all) => all,
        Err(error) => return check_place(&error, ".fleetignore", rules),
    };
    assert!(
        all.contains(name) || !all.contains(&nested),
        "a rule stopped above dir"
    );

    // There is no negation, so the parts of a file act independently.
    if let Ok(text) = str::from_utf8(rules)
        && let Some(at) = text.rfind('\n')
    {
        let (first, last) = text.split_at(at);
        let (first, last) = (format!("{first}\n"), last);
        let both = &kept(first.as_bytes()).unwrap() & &kept(last.as_bytes()).unwrap();
        assert_eq!(both, all);
    }
}

fn kept_files(files: &[&str], rules: &[u8]) -> Result<BTreeSet<String>, Error> {
    let mut tree: Vec<_> = files.iter().map(|name| (*name, &b""[..])).collect();
    tree.push((".fleetignore", rules));
    let bundle = build(&tree)?;
    let resources = bundle
        .iter()
        .flat_map(|bundle| json::items(&bundle.spec, "resources"));
    Ok(resources
        .map(|file| json::text(file, "name").to_owned())
        .collect())
}

/// Takes the fleet.yaml.
pub fn fleet_yaml(data: &[u8]) {
    let configured = |fleet_yaml: &[u8]| {
        build(&[
            ("fleet.yaml", fleet_yaml),
            ("values.yaml", b"a: {b: 1}"),
            ("web/Chart.yaml", b"{name: web, version: 1.0.0}"),
        ])
    };
    let built = configured(data);
    match &built {
        Ok(Some(bundle)) => check_bundle(bundle),
        Ok(None) => {}
        Err(error) => check_place(error, "fleet.yaml", data),
    }
    if let Ok(text) = str::from_utf8(data)
        && !text.contains('\r')
    {
        let windows = configured(text.replace('\n', "\r\n").as_bytes());
        assert!(windows.ok() == built.ok(), "with Windows' line ends");
    }

    // JSON is YAML, but for the control characters that it leaves unescaped.
    if let Ok(value) = read_yaml(data)
        && let text = value.to_string()
        && !text.contains(char::is_control)
    {
        assert_eq!(read_yaml(text.as_bytes()).unwrap(), value);
    }
}

/// Takes a manifest, a template, or the annotation in which a footprint is stored.
pub fn footprint(data: &[u8]) {
    let of = |content: &str| {
        let spec = serde_json::json!({"resources": [{"name": "a.yaml", "content": content}]});
        Footprint::of(&serde_json::from_value(spec).unwrap(), Bounds::generous()).unwrap()
    };
    let text = String::from_utf8_lossy(data);
    for footprint in Footprint::parse(&text).into_iter().chain([of(&text)]) {
        let stored = footprint.to_string();
        assert_eq!(Footprint::parse(&stored).unwrap().to_string(), stored);
    }

    // Whatever comes before an object that holds data, it is seen.
    let namespace = "kind: Namespace\nmetadata: {name: a}\n";
    let both = of(&format!("{text}\n---\n{namespace}"));
    assert_eq!(both.data_shared_with(&of(namespace)), Some("Namespace"));
}

/// Takes the value of `helm.chart`.
pub fn chart_address(data: &[u8]) {
    const SECRET: &str = "marked-secret";
    let text = String::from_utf8_lossy(data);
    let address = text.replacen("://", &format!("://me:{SECRET}@"), 1);
    let settings = serde_json::json!({"helm": {"chart": address}}).to_string();
    if let Err(error) = build(&[("fleet.yaml", settings.as_bytes())]) {
        // Without a scheme it is a path in the repository, which errors do name.
        let is_url = ["git::https://", "git::ssh://", "https://", "oci://"]
            .iter()
            .any(|scheme| text.starts_with(scheme));
        let is_shown = error.to_string().contains(SECRET);
        assert!(!is_url || !is_shown || text.contains(SECRET), "{error}");
    }
}

fn read_yaml(data: &[u8]) -> Result<Value, Error> {
    yaml::parse(data, "f", &Budget::generous())?.to_json("f")
}

/// What the API server and Fleet's controller need of a Bundle.
fn check_bundle(bundle: &Bundle) {
    assert!(names::is_object_name(&bundle.name));
    assert_eq!(bundle.labels["fleet.cattle.io/repo-name"], "app");
    for (key, value) in &bundle.labels {
        assert!(names::is_label_key(key) && names::is_label_value(value));
    }
    assert!(json::size(&bundle.manifest()) <= limits::BUNDLE.max);
    assert!(!json::items(&bundle.spec, "targets").is_empty());

    assert_eq!(
        bundle.spec["valuesHash"].is_null(),
        bundle.values.is_empty()
    );
    for (key, text) in &bundle.values {
        assert!(!key.is_empty() && names::is_secret_key(key));
        assert!(serde_json::from_str::<Value>(text).unwrap().is_object());
    }
    // Values may be secret, so they belong in the Secret alone.
    for holder in json::items(&bundle.spec, "targets")
        .iter()
        .chain([&bundle.spec])
    {
        assert!(
            holder["helm"]["values"]
                .as_object()
                .is_none_or(serde_json::Map::is_empty)
        );
    }
}

/// An error in `file` names one of its lines or the end, unless the whole file is an LFS pointer.
fn check_place(error: &Error, file: &str, content: &[u8]) {
    assert!(!matches!(error, Error::Timeout | Error::Unreadable { .. }));
    if let Error::Invalid { at, .. } = error
        && at.path == file
        && !crate::lfs::is_pointer(content)
    {
        let breaks = content.iter().filter(|byte| b"\r\n".contains(byte)).count();
        assert!(
            at.line.is_some_and(|line| (1..=breaks + 2).contains(&line)),
            "{error}"
        );
    }
}

/// The Bundle at the root, unless it needs a download.
fn build(files: &[(&str, &[u8])]) -> Result<Option<Bundle>, Error> {
    let mut tree = MemoryTree::default();
    for (path, content) in files {
        tree.add_file(path, content.to_vec()).unwrap();
    }
    let options = Options {
        name: "app".into(),
        ..Options::default()
    };
    let mut last = None;
    let take = |bundle| {
        last = Some(bundle);
        Ok(())
    };
    let outcome = crate::build(&tree, &options, &Charts::new(), Bounds::generous(), take)?;
    Ok(last.filter(|_| matches!(outcome, Outcome::Built(_))))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_checks_hold_for_ignore_files(text in r"[a*\[ é]{1,3}\n([-a*?\[\]^\\/# é]{0,4}\n){0,3}") {
            super::fleetignore(text.as_bytes());
        }

        #[test]
        fn the_checks_hold_for_fleet_yaml(
            text in r"((name|paused|labels|helm|targets): (\[\{helm: )?(a|A|1|yes|~|\{a: b\}|\{values: \{a: 010\}\})(\}\])?\n){0,3}",
        ) {
            super::fleet_yaml(text.as_bytes());
        }

        #[test]
        fn the_checks_hold_for_manifests(text in r"((kind: (Namespace|A)|metadata: \{name: a\}|\{\{ if a \}\}|---|\|)\n){0,5}") {
            super::footprint(text.as_bytes());
        }

        #[test]
        fn the_checks_hold_for_chart_addresses(text in r"(git::)?(https|oci)://[h:/\[@]{0,4}(\?(ref|archive|checksum)=[a:]{0,2})?") {
            super::chart_address(text.as_bytes());
        }
    }
}
