use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use fleet_bundle::{BundlePath, Kind, MemoryTree, Tree};

use crate::{Repo, built, file_names, repo};

fn monorepo() -> Repo {
    repo(&[
        ("README.md", ""),
        ("apps/api/a.yaml", ""),
        ("apps/web/fleet.yml", ""),
        ("apps/web/a.yaml", ""),
        ("apps/web/db/fleet.yaml", ""),
        ("apps/web/db/b.yaml", ""),
        ("apps/notes/a.txt", ""),
    ])
}

#[test]
fn each_fleet_yaml_is_a_bundle_and_loose_yaml_makes_the_start_one() {
    assert_eq!(
        monorepo().names(),
        ["app", "app-apps-web", "app-apps-web-db"]
    );
}

#[test]
fn the_start_is_no_bundle_if_all_yaml_is_under_a_fleet_yaml() {
    let files = [
        ("README.md", ""),
        (".git/x.yaml", ""),
        ("a/fleet.yaml", ""),
        ("a/b/c.yaml", ""),
    ];
    assert_eq!(repo(&files).names(), ["app-a"]);
}

#[test]
fn a_bundle_holds_the_files_of_those_nested_in_it() {
    let bundles = monorepo().paths(&["apps/web"]).bundles();
    assert_eq!(
        file_names(&bundles[0]),
        ["a.yaml", "db/b.yaml", "db/fleet.yaml"]
    );
    assert_eq!(file_names(&bundles[1]), ["b.yaml"]);
}

#[test]
fn globs_match_directories_and_overlaps_count_once() {
    let repo = monorepo().paths(&["/*/[a-n]*", "./apps/../apps/api/", "apps/w?b/db"]);
    assert_eq!(repo.names(), ["app-apps-api", "app-apps-web-db"]);
}

#[test]
fn a_malformed_glob_is_named() {
    assert!(
        monorepo()
            .paths(&["apps/[a"])
            .message()
            .starts_with("spec.paths: \"apps/[a\" has a malformed")
    );
}

#[test]
fn a_glob_that_finds_nothing_in_fleet_is_refused_with_advice() {
    for path in ["apps/*/", "apps/*/.", "*//api", "*/../apps"] {
        let message = monorepo().paths(&[path]).message();
        assert!(message.contains("after a wildcard, leave out"), "{message}");
    }
}

#[test]
fn listed_bundles_are_built_without_a_search() {
    let mut repo = monorepo().file("apps/api/prod.yaml", "defaultNamespace: prod");
    let listed = [("apps/web", ""), ("apps/api", "prod.yaml")];
    repo.options.bundles = listed
        .map(|(base, options)| BundlePath {
            base: base.into(),
            options: options.into(),
        })
        .into();
    assert_eq!(repo.names(), ["app-apps-api-prod", "app-apps-web"]);
    let prod = &repo.bundles()[0];
    assert_eq!(prod.spec["defaultNamespace"], "prod");
    assert_eq!(file_names(prod), ["a.yaml"]);

    repo.options.bundles[1].options = "test.yaml".into();
    assert_eq!(repo.message(), "apps/api: there is no file \"test.yaml\"");
}

#[test]
fn two_bundles_cannot_share_a_name() {
    let message = repo(&[("a/b/x.yaml", ""), ("a-b/x.yaml", "")])
        .paths(&["a/b", "a-b"])
        .message();
    assert!(
        message.starts_with("a-b and a/b both make a Bundle named app-a-b"),
        "{message}"
    );
}

#[test]
fn a_hidden_or_linked_directory_gives_no_files() {
    let repo = repo(&[("a/x.yaml", ""), (".b/x.yaml", "")])
        .link("c", "a")
        .link("d", "/nix/store");
    assert_eq!(repo.paths(&["*"]).names(), ["app-a"]);
}

/// Counts the calls to a tree and the entries that it lists.
struct Counted<'a>(&'a MemoryTree, AtomicUsize);

impl Tree for Counted<'_> {
    fn kind(&self, path: &str) -> io::Result<Option<Kind>> {
        self.1.fetch_add(1, Ordering::Relaxed);
        self.0.kind(path)
    }

    fn list(&self, directory: &str) -> io::Result<Vec<(String, Kind)>> {
        let entries = self.0.list(directory)?;
        self.1.fetch_add(1 + entries.len(), Ordering::Relaxed);
        Ok(entries)
    }

    fn read(&self, path: &str, limit: usize) -> io::Result<Bytes> {
        self.1.fetch_add(1, Ordering::Relaxed);
        self.0.read(path, limit)
    }
}

#[test]
fn the_work_follows_the_files_used_and_not_the_size_of_the_tree() {
    let work = |apps: usize, path| {
        let add = |repo: Repo, app| {
            repo.file(&format!("{app}/fleet.yaml"), "")
                .file(&format!("{app}/a.yaml"), "")
        };
        let repo = (0..apps).fold(repo(&[]), add).paths(&[path]);
        let counted = Counted(&repo.tree, AtomicUsize::new(0));
        built(repo.build_from(&counted));
        counted.1.into_inner()
    };
    assert_eq!(work(10, "7"), work(1000, "7"));
    assert!(work(1000, ".") <= 10 * work(100, "."));
}
