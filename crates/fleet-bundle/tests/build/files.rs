use std::fs;

use fleet_bundle::Directory;
use serde_json::json;

use crate::{built, content, file_names, repo, resources};

#[test]
fn files_are_sorted_and_hidden_ones_left_out() {
    let files = [
        "b.yaml",
        "a/z.txt",
        "a.yaml",
        ".env",
        ".github/x.yml",
        "a/.keep",
        "配置/服务.yaml",
    ];
    let bundle = repo(&files.map(|path| (path, ""))).bundle();
    assert_eq!(
        file_names(&bundle),
        ["a.yaml", "a/z.txt", "b.yaml", "配置/服务.yaml"]
    );
}

#[test]
fn contents_are_kept_byte_for_byte() {
    let (text, binary) = ("\u{feff}a: é\r\n", b"caf\xe9\0");
    let bundle = repo(&[("a.yaml", text)]).file("b.bin", binary).bundle();
    assert_eq!(
        resources(&bundle)[0],
        json!({ "name": "a.yaml", "content": text })
    );
    assert_eq!(resources(&bundle)[1]["encoding"], "base64+gz");
    assert_eq!(content(&bundle, "b.bin"), binary);
}

#[test]
fn every_file_is_compressed_once_the_json_reaches_a_million_bytes() {
    // Go writes `<` as six bytes.
    for (filler, count, is_compressed) in [
        ("a", 990_000, false),
        ("a", 1_000_000, true),
        ("<", 999_000, true),
    ] {
        let bundle = repo(&[("a.yaml", "a: 1"), ("b", &filler.repeat(count))]).bundle();
        assert_eq!(
            resources(&bundle)[0]["encoding"].is_string(),
            is_compressed,
            "{count}"
        );
        assert_eq!(content(&bundle, "b").len(), count);
    }
}

#[test]
fn fleetignore_matches_names_in_its_directory_and_below() {
    let rules = "\u{feff}*.md  \r\n# a.yaml\r\n\r\ndocs/*\r\nsub/b.yaml\r\nend\\ \r\n!keep.md\r\n";
    let files = [
        "a.yaml",
        "keep.md",
        "docs/x",
        "sub/docs/x",
        "sub/b.yaml",
        "sub/c.txt",
        "sub2/c.txt",
        "sub2/docs",
        "end ",
    ];
    let repo = repo(&files.map(|path| (path, "")))
        .file(".fleetignore", rules)
        .file("sub/.fleetignore", "*.txt");
    assert_eq!(
        file_names(&repo.bundle()),
        ["a.yaml", "sub/b.yaml", "sub2/c.txt", "sub2/docs"]
    );
}

#[test]
fn fleetignore_does_not_hide_a_bundle() {
    let repo = repo(&[
        (".fleetignore", "a"),
        ("a/fleet.yaml", ""),
        ("a/x.yaml", ""),
    ]);
    assert_eq!(repo.names(), ["app-a"]);
}

#[test]
fn a_bad_ignore_pattern_is_located() {
    let message = repo(&[("a.yaml", ""), ("sub/.fleetignore", "*.md\n[a")]).message();
    assert!(
        message.starts_with("sub/.fleetignore:2: the pattern has a malformed"),
        "{message}"
    );
}

#[test]
fn a_directory_on_disk_gives_what_a_tree_in_memory_does() {
    let files = [
        (
            "web/fleet.yaml",
            "helm: {chart: ., valuesFiles: [../v.txt]}",
        ),
        ("web/é/a.yaml", "a"),
        ("v.txt", "b: 1"),
    ];
    let repo = repo(&files).link("web/b.yaml", "é/../é/a.yaml");
    let root = tempfile::tempdir().unwrap();
    fs::create_dir_all(root.path().join("web/é")).unwrap();
    for (path, text) in files {
        fs::write(root.path().join(path), text).unwrap();
    }
    std::os::unix::fs::symlink("é/../é/a.yaml", root.path().join("web/b.yaml")).unwrap();

    let on_disk = built(repo.build_from(&Directory::new(root.path())));
    assert_eq!(content(&on_disk[0], "b.yaml"), b"a");
    assert!(on_disk == repo.bundles());
}

#[test]
fn an_lfs_pointer_is_named_and_fails_the_build_where_it_would_be_parsed() {
    let pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n";
    let chart = || repo(&[("Chart.yaml", "name: a\nversion: 1.0.0")]);
    let with_values = crate::configured("helm: {chart: ., valuesFiles: [v.yaml]}");
    for (repo, file) in [
        (repo(&[]), "sub/a.yaml"),
        (chart(), "templates/a.yaml"),
        (chart(), "charts/b-1.0.0.tgz"),
        (with_values, "v.yaml"),
    ] {
        let message = repo.file(file, pointer).message();
        assert!(
            message.starts_with(&format!("{file}: this is a Git LFS")),
            "{message}"
        );
    }
    let warnings = chart().file("docs/a.yaml", pointer).warnings();
    assert!(
        warnings[0].starts_with("docs/a.yaml: this is a Git LFS"),
        "{warnings:?}"
    );
}
