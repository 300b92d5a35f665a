//! What must hold for any chart, chart archive and Helm repository's index.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::budget::Budget;
use crate::content::Resource;
use crate::yaml::{self, Data, Node};
use crate::{
    Bounds, Bundle, Chart, ChartSource, Charts, Index, Kind, MemoryTree, Options, Outcome, Tree,
    VersionRange, helm, json, limits, tree,
};

const TAR_BLOCK: usize = 512;

type Files = BTreeMap<String, (Kind, Bytes)>;

fn first_line(data: &[u8]) -> (String, &[u8]) {
    let mut parts = data.splitn(2, |&byte| byte == b'\n');
    let line = String::from_utf8_lossy(parts.next().unwrap_or_default());
    (line.into_owned(), parts.next().unwrap_or_default())
}

/// Takes the archive's name on one line, and then the archive. A plain tar file's checksums are corrected.
pub fn chart_archive(data: &[u8]) {
    let (name, content) = first_line(data);
    if name != "chart.tar" {
        unpacked(&name, content);
        return;
    }
    let mut content = content.to_vec();
    for block in content.chunks_exact_mut(TAR_BLOCK) {
        let mut header = tar::Header::from_byte_slice(block).clone();
        if header.as_ustar().is_some() || header.as_gnu().is_some() {
            header.set_cksum();
            block.copy_from_slice(header.as_bytes());
        }
    }
    let compressed = gzip(&content);
    assert_eq!(
        unpacked("chart.tgz", &compressed),
        unpacked(&name, &content)
    );
    let cut = &compressed[..compressed.len() - 1];
    assert_eq!(unpacked("chart.tgz", cut), None, "without its last byte");
}

fn unpacked(name: &str, content: &[u8]) -> Option<Files> {
    // Enough for the window of xz, and so little more that the largest content is quick to unpack.
    let bounds = Bounds {
        bytes: 68 << 20,
        ..Bounds::generous()
    };
    let unpack = |budget: &Budget| helm::unpack(content, name, "", "chart", budget);
    let tree = Budget::within(bounds, unpack).ok()??;

    let (mut files, mut pending) = (Files::new(), vec![String::new()]);
    while let Some(directory) = pending.pop() {
        for (name, kind) in tree.list(&directory).unwrap() {
            assert!(!name.contains('/') && !["", ".", ".."].contains(&&*name));
            let path = tree::join(&directory, &name);
            // Nothing lies below a link, through which it could leave the archive.
            assert!(kind == Kind::Directory || tree.list(&path).unwrap().is_empty());
            files.insert(path.clone(), (kind, tree.read(&path, usize::MAX).unwrap()));
            pending.push(path);
        }
    }
    let size: usize = files.values().map(|(_, content)| content.len()).sum();
    assert!(size <= bounds.bytes / 2 && files.len() <= limits::ARCHIVE_ENTRIES.max);
    Some(files)
}

fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::none());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

/// Takes a version range on one line, and then index.yaml.
pub fn helm_index(data: &[u8]) {
    let (range, text) = first_line(data);
    let index = Index::parse(text, Bounds::generous());
    // The index's parser skips most fields, which must not change the others.
    let whole = yaml::parse(text, "index.yaml", &Budget::generous()).ok();
    let expected = whole.as_ref().and_then(releases);
    let kept = index.as_ref().ok().map(|index| json!(index));
    assert!(
        expected.is_none() || kept == expected,
        "{kept:?} is not {expected:?}"
    );

    let (Ok(index), Some(Value::Object(charts)), Some(range)) =
        (index, kept, VersionRange::parse(&range))
    else {
        return;
    };
    for (name, releases) in &charts {
        let chosen = index.find(name, &range).map(|release| &*release.version);
        for other in releases.as_array().unwrap() {
            let rivals = chosen.into_iter().chain([json::text(other, "version")]);
            assert_eq!(range.best(rivals), chosen);
        }
    }
}

fn releases(index: &Node) -> Option<Value> {
    let release = |node: &Node| {
        let url = node.get("urls")?.items().first()?.data.as_text()?;
        Some(json!({"url": url, "version": node.text("version"), "digest": node.text("digest")}))
    };
    let Data::Map(charts) = &*index.get("entries")?.data else {
        return None;
    };
    let all = |list: &Node| list.items().iter().filter_map(release).collect::<Value>();
    Some(
        charts
            .iter()
            .map(|(name, list)| (name, all(list)))
            .collect(),
    )
}

/// Takes Chart.yaml, Chart.lock and `.helmignore`, with a zero byte between them. The chart `lib` is
/// beside this one, and `sub` is in its `charts`.
pub fn chart(data: &[u8]) {
    let mut parts = data.splitn(3, |&byte| byte == 0);
    let [chart, lock, ignore] = [(); 3].map(|()| parts.next().unwrap_or_default());
    let mut tree = MemoryTree::default();
    for (path, content) in [
        ("fleet.yaml", &b"helm: {chart: web}"[..]),
        ("web/Chart.yaml", chart),
        ("web/Chart.lock", lock),
        ("web/.helmignore", ignore),
        ("web/charts/sub/Chart.yaml", b"{name: sub, version: 1.0.0}"),
        ("lib/Chart.yaml", b"{name: lib, version: 1.0.0}"),
        ("lib/.helmignore", ignore),
        ("lib/templates/a.yaml", b"kind: A"),
    ] {
        tree.add_file(path, content.to_vec()).unwrap();
    }
    let Some(first) = build_with_downloads(&tree, &["1.0.0", "1.2.0", "2.0.0-rc.1"]) else {
        return;
    };
    super::check_bundle(&first);

    // Once its lock file is committed, a chart stays the same although newer versions come out.
    let files = Vec::<Resource>::deserialize(&first.spec["resources"]).unwrap();
    for file in files {
        if ["web/Chart.lock", "web/requirements.lock"].contains(&&*file.name) {
            let content = file.decode(limits::SETTINGS_FILE).unwrap();
            tree.add_file(&file.name, content).unwrap();
        }
    }
    let second = build_with_downloads(&tree, &["1.0.0", "1.2.0", "1.3.0", "2.0.0-rc.1"]).unwrap();
    assert_eq!(second.spec["resources"], first.spec["resources"]);
}

/// The Bundle, if it builds when each repository has these `versions` of every chart.
fn build_with_downloads(tree: &MemoryTree, versions: &[&str]) -> Option<Bundle> {
    let options = Options {
        name: "app".into(),
        ..Options::default()
    };
    let (mut charts, mut last) = (Charts::new(), None);
    loop {
        let take = |bundle| {
            last = Some(bundle);
            Ok(())
        };
        let outcome = crate::build(tree, &options, &charts, Bounds::generous(), take).ok()?;
        let Outcome::NeedsCharts(requests) = outcome else {
            return last;
        };
        assert!(charts.is_empty(), "it asked for charts twice");
        for request in requests.into_keys() {
            let (ChartSource::Repository { version, .. } | ChartSource::Registry { version, .. }) =
                &request.source
            else {
                return None;
            };
            let range = VersionRange::parse(version).unwrap();
            charts.insert(request, download(range.best(versions.iter().copied())?));
        }
    }
}

fn download(version: &str) -> Chart {
    let text = format!("{{name: dep, version: {version}}}");
    let (mut header, mut archive) = (tar::Header::new_gnu(), tar::Builder::new(Vec::new()));
    header.set_size(text.len() as u64);
    archive
        .append_data(&mut header, "dep/Chart.yaml", text.as_bytes())
        .unwrap();
    let (file_name, mut files) = (format!("dep-{version}.tgz"), MemoryTree::default());
    files
        .add_file(&file_name, gzip(&archive.into_inner().unwrap()))
        .unwrap();
    Chart {
        file_name,
        version: version.to_owned(),
        files: Arc::new(files),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_checks_hold_for_archives(entries in prop::collection::vec((r"/?((a|b|\.|\.\.)/){0,2}[ab]?", "[0125]"), 0..4)) {
            let mut archive = tar::Builder::new(b"chart.tar\n".to_vec());
            for (path, kind) in entries {
                let mut header = tar::Header::new_gnu();
                header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
                header.set_entry_type(tar::EntryType::new(kind.as_bytes()[0]));
                header.set_size(1);
                archive.append(&header, &b"x"[..]).unwrap();
            }
            super::chart_archive(&archive.into_inner().unwrap());
        }

        #[test]
        fn the_checks_hold_for_indexes(
            text in r"([~^<>]?[01x](\.[01x])?)?\nentries:\n a:\n( - \{version: v?[01]\.[01]\.0(-rc)?(, urls: \[a?\])?(, about: \{a: \[b\]\})?\}\n){0,4}",
        ) {
            super::helm_index(text.as_bytes());
        }

        #[test]
        fn the_checks_hold_for_charts(
            text in r"apiVersion: v[12]\nname: web\nversion: 1\.0\.0\ndependencies:\n(- \{version: '(1\.x|\^1|1\.0\.0)', (name: sub|name: lib, repository: 'file://\.\./lib'|name: dep, repository: '(oci|https)://h')\}\n){0,3}\x00\x00(charts|\*\.yaml)?",
        ) {
            super::chart(text.as_bytes());
        }
    }
}
