use std::time::Instant;

use bytes::Bytes;
use fleet_bundle::limits::{self, Limit};
use fleet_bundle::{BundlePath, Directory, Error, Index, MemoryTree, VersionRange};
use tar::EntryType::{Link, Regular, Symlink};

use crate::{Repo, archive, bounds, chart, chart_yaml, configured, content, repo};

fn with_chart(archive: Vec<u8>) -> Repo {
    configured("helm: {repo: 'oci://h/web'}").supply("web", "1.0.0", archive)
}

#[track_caller]
fn assert_over(repo: &Repo, expected: Limit) {
    match repo.error() {
        Error::TooLarge { limit, .. } => assert_eq!(limit, expected),
        other => panic!("{other}"),
    }
}

#[test]
fn a_link_within_the_bundle_is_followed() {
    let repo = repo(&[("a/real.yaml", "x")])
        .link("a/b/one", "../two")
        .link("a/two", "../a/real.yaml");
    assert_eq!(content(&repo.paths(&["a"]).bundle(), "b/one"), b"x");
}

#[test]
fn a_link_may_lead_anywhere_in_the_repository() {
    let repo = repo(&[("common/map.yaml", "x")]).link("a/map.yaml", "../common/map.yaml");
    assert_eq!(content(&repo.paths(&["a"]).bundle(), "map.yaml"), b"x");
}

#[test]
fn a_link_to_anywhere_else_is_refused() {
    for (target, expected) in [
        (
            "../../other",
            "\"../../other\" leads outside the repository",
        ),
        ("/other", "\"/other\" leads outside the repository"),
        (
            ".up/../other",
            "\".up/../other\" leads outside the repository",
        ),
        (
            "../.git/config",
            "\"../.git/config\" leads outside the repository",
        ),
        ("gone", "links to \"gone\", which does not exist"),
        (".", "links to a directory"),
        ("link", "over the limit of 40 symbolic links in a row"),
    ] {
        let repo = repo(&[("a/a.yaml", ""), (".git/config", "")])
            .link("a/.up", "..")
            .link("a/link", target);
        let message = repo.paths(&["a"]).message();
        assert!(
            message.starts_with(&format!("a/link: {expected}")),
            "{message}"
        );
    }
}

#[test]
fn no_setting_reaches_outside_the_repository() {
    let listed = |base: &str, options: &str| {
        let mut repo = configured("");
        repo.options.bundles = vec![BundlePath {
            base: base.into(),
            options: options.into(),
        }];
        repo
    };
    for repo in [
        configured("helm: {chart: ., valuesFiles: [../v]}"),
        configured("helm: {chart: ., valuesFiles: [.v]}").link(".v", "../v"),
        configured("helm: {chart: ../web}"),
        configured("").link("fleet.yaml", "/v"),
        configured("").link(".fleetignore", "../v"),
        configured("").paths(&["a/../.."]),
        configured("").link(".up", "..").paths(&[".up/web"]),
        listed("..", ""),
        listed(".", "../v"),
    ] {
        assert_eq!(
            repo.error().reason(),
            "PathOutsideTree",
            "{}",
            repo.message()
        );
    }
}

#[test]
fn a_link_on_disk_does_not_reach_the_file_beside_the_repository() {
    let scratch = tempfile::tempdir().unwrap();
    let (root, beside) = (scratch.path().join("repo"), scratch.path().join("beside"));
    std::fs::create_dir(&root).unwrap();
    std::fs::write(&beside, "a: 1").unwrap();
    std::os::unix::fs::symlink(&beside, root.join("a.yaml")).unwrap();
    assert!(matches!(
        repo(&[]).build_from(&Directory::new(root)),
        Err(Error::Outside { .. })
    ));
}

#[test]
fn a_tree_takes_no_entry_outside_itself_or_under_a_link() {
    let mut tree = MemoryTree::default();
    tree.add_symlink("link", "..").unwrap();
    tree.add_file("dir/a", "").unwrap();
    for path in ["../a", "a/../../b", "/a", "link/a", "dir", ""] {
        assert!(tree.add_file(path, "").is_err(), "{path}");
    }
}

#[test]
fn no_archive_entry_reaches_outside_the_archive() {
    for entry in [
        (Regular, "../a", &b""[..]),
        (Regular, "/a", b""),
        (Regular, "web/../../a", b""),
        (Symlink, "web/a", b"../../a.yaml"),
        (Symlink, "web/a", b"/a"),
    ] {
        let message = with_chart(archive(&[entry])).message();
        assert!(message.ends_with("leads outside the archive"), "{message}");
    }
    let through_link = archive(&[(Symlink, "web", b".."), (Regular, "web/a", b"")]);
    assert!(
        with_chart(through_link)
            .message()
            .ends_with("a parent of this entry is not a directory")
    );
    assert!(
        with_chart(archive(&[(Link, "web/a", b"/a")]))
            .message()
            .contains("only files, directories and symbolic links")
    );
}

#[test]
fn a_download_that_is_no_whole_archive_is_refused() {
    let whole = archive(&[(Regular, "web/a", &noise(4096))]);
    for broken in [b"<html>".to_vec(), whole[..whole.len() / 2].to_vec()] {
        assert_eq!(
            with_chart(broken).message(),
            "fleet.yaml:1: web-1.0.0.tgz: the download is not a whole archive"
        );
    }
}

#[test]
fn a_small_archive_cannot_unpack_to_a_huge_one() {
    use std::io::Write;
    let gzip = |bytes: &[u8]| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    };
    for kind in [Regular, tar::EntryType::GNULongName] {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(kind);
        header.set_size(1 << 30);
        header.set_cksum();
        let bomb = [
            gzip(header.as_bytes()),
            gzip(&vec![0; 1 << 20]).repeat(1024),
        ]
        .concat();
        assert_over(&with_chart(bomb), limits::ARCHIVE);
    }
}

#[test]
fn counts_of_files_and_bundles_are_limited() {
    let many = |count: usize, name: &str| {
        (0..=count).fold(repo(&[]), |repo, n| repo.file(&format!("{n}{name}"), ""))
    };
    assert_over(
        &many(limits::BUNDLE_FILES.max, ".yaml"),
        limits::BUNDLE_FILES,
    );
    assert_over(&many(limits::BUNDLES.max, "/fleet.yaml"), limits::BUNDLES);
    assert_over(&many(20_000, ".yaml").paths(&["."; 51]), limits::ENTRIES);
    let entries = vec![(Regular, "web/a", &b""[..]); limits::ARCHIVE_ENTRIES.max + 1];
    assert_over(&with_chart(archive(&entries)), limits::ARCHIVE_ENTRIES);
    let targets: Vec<_> = (0..=limits::CHARTS.max)
        .map(|n| format!("{{helm: {{repo: 'oci://h/{n}'}}}}"))
        .collect();
    assert_over(
        &configured(&format!("targets: [{}]", targets.join(","))),
        limits::CHARTS,
    );
}

#[test]
fn sizes_are_limited() {
    let mebibyte = Bytes::from(vec![b'a'; 1 << 20]);
    let mut copies = configured("");
    for n in 0..=64 {
        copies
            .tree
            .add_file(&n.to_string(), mebibyte.clone())
            .unwrap();
    }
    assert_over(&copies, limits::BUNDLE_CONTENT);
    assert_over(
        &configured("").file("noise", noise(limits::BUNDLE.max)),
        limits::BUNDLE,
    );
    assert_over(
        &configured(&"#".repeat(limits::SETTINGS_FILE.max + 1)),
        limits::SETTINGS_FILE,
    );

    let text = format!("targets: [{}]", "{helm: {valuesFiles: [v]}},".repeat(20));
    assert_over(
        &configured(&text).file("v", format!("a: {}", "b".repeat(60_000))),
        limits::VALUES,
    );
}

#[test]
fn what_one_build_reads_is_limited() {
    // Each Bundle waits for a chart, so that its files are read but never compressed.
    let file = Bytes::from(vec![0; 32 << 20]);
    let reading = |count: usize| {
        let mut repo = repo(&[]);
        for n in 0..count {
            repo = repo.file(&format!("{n}/fleet.yaml"), "helm: {repo: 'oci://h/web'}");
            repo.tree.add_file(&format!("{n}/a"), file.clone()).unwrap();
        }
        repo
    };
    let too_many = limits::READ.max / file.len();
    assert_eq!(reading(too_many - 1).wanted().len(), 1);
    assert_over(&reading(too_many), limits::READ);
}

#[test]
fn all_bundles_together_are_limited() {
    // In JSON each of these bytes takes six.
    let file = Bytes::from(vec![1; 160_000]);
    let mut repo = repo(&[]);
    for n in 0..=limits::OUTPUT.max / (6 * file.len()) {
        repo = repo.file(&format!("{n}/fleet.yaml"), "");
        repo.tree.add_file(&format!("{n}/a"), file.clone()).unwrap();
    }
    assert_over(&repo, limits::OUTPUT);
}

#[test]
fn directories_that_an_archive_implies_count_as_entries() {
    // Each path makes 40 entries.
    let deep = |count: usize| {
        let paths: Vec<_> = (0..count)
            .map(|n| format!(".{n}/{}a", "d/".repeat(38)))
            .collect();
        let entries: Vec<_> = paths
            .iter()
            .map(|path| (Regular, path.as_str(), &b""[..]))
            .collect();
        with_chart(archive(&entries))
    };
    let most = limits::ARCHIVE_ENTRIES.max / 40;
    assert_eq!(deep(most).bundles().len(), 1);
    assert_over(&deep(most + 1), limits::ARCHIVE_ENTRIES);
}

#[test]
fn what_is_kept_of_each_subchart_is_limited() {
    let version = "1".repeat(limits::CHART_IDENTITY.max);
    let parent = chart_yaml("web", "1.0.0", "dependencies: [{name: db, version: 1.0.0}]");
    assert_over(
        &repo(&[("Chart.yaml", &parent)]).file("charts/db.tgz", chart("db", &version, "")),
        limits::CHART_IDENTITY,
    );
}

#[test]
fn annotations_are_limited_with_their_keys() {
    let sized = |size: usize| {
        let value = "x".repeat(size - 3);
        configured(&format!("annotations: {{a: {value}, b: c}}"))
    };
    let most = limits::ANNOTATIONS.max;
    assert_eq!(sized(most).bundle().annotations.len(), 2);
    assert_over(&sized(most + 1), limits::ANNOTATIONS);
}

#[test]
fn paths_and_link_targets_are_limited() {
    let (longest, too_long) = (
        "a".repeat(limits::PATH.max),
        "a".repeat(limits::PATH.max + 1),
    );
    let mut tree = MemoryTree::default();
    tree.add_file(&longest, "").unwrap();
    assert!(matches!(
        tree.add_file(&too_long, ""),
        Err(Error::TooLarge { limit, .. }) if limit == limits::PATH
    ));
    assert_over(&configured("").link("link", &too_long), limits::PATH);
}

#[test]
fn patterns_in_an_ignore_file_are_limited() {
    let ignoring = |count| configured("").file(".fleetignore", "b\n# why\n".repeat(count));
    assert_eq!(ignoring(limits::IGNORE_RULES.max).bundles().len(), 1);
    assert_over(
        &ignoring(limits::IGNORE_RULES.max + 1),
        limits::IGNORE_RULES,
    );
}

#[test]
fn a_version_range_is_limited() {
    let range = |length: usize| VersionRange::parse(&format!("1.0.0-{}", "a".repeat(length - 6)));
    assert!(range(512).is_some() && range(513).is_none());
}

#[test]
fn an_index_is_limited() {
    assert!(matches!(
        Index::parse(&vec![0; limits::INDEX.max + 1], bounds()),
        Err(Error::TooLarge { limit, .. }) if limit == limits::INDEX
    ));
}

#[test]
fn a_build_stops_at_its_deadline() {
    let Repo {
        tree,
        options,
        charts,
    } = configured("");
    assert!(matches!(
        fleet_bundle::build(
            &tree,
            &options,
            &charts,
            fleet_bundle::Bounds {
                deadline: Instant::now(),
                ..bounds()
            },
            |_| Ok(())
        ),
        Err(Error::Timeout)
    ));
}

/// Bytes that do not compress.
fn noise(length: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..length).map(|_| random.u8(..)).collect()
}
