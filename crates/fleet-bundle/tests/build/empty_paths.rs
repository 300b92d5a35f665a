use fleet_bundle::BundlePath;

use crate::{Repo, repo};

const NOTHING: [&str; 0] = [];

/// The messages of the empty paths that are errors when these Bundles could be pruned.
fn errors(repo: &Repo, prunable: &[&str]) -> Vec<String> {
    let paths = repo.build().empty_paths;
    let errors = paths.iter().filter(|path| path.is_error(prunable));
    errors.map(ToString::to_string).collect()
}

fn web() -> Repo {
    repo(&[("web/a.yaml", ""), ("README.md", "")])
}

#[test]
fn a_path_that_matches_nothing_is_named_and_the_others_are_built() {
    let repo = web().paths(&["db", "web", "README.md"]);
    assert_eq!(repo.names(), ["app-web"]);
    let expected = ["db", "README.md"].map(|path| {
        format!("the path {path:?} matches no directory; correct it, or take it out of spec.paths")
    });
    assert_eq!(errors(&repo, &NOTHING), expected);
}

#[test]
fn a_path_that_gives_no_files_is_named_with_the_cause() {
    let linked = || web().file("real/a.yaml", "").link("db", "real");
    for (repo, path, cause) in [
        (linked(), "db", "a symbolic link"),
        (
            linked().file("real/fleet.yaml", ""),
            "db",
            "a symbolic link",
        ),
        (web().file(".db/a.yaml", ""), ".db", "a hidden directory"),
        (web().file("db/fleet.yaml", ""), "db", "no files to deploy"),
        (web().file("db/notes.txt", ""), "db", "no files to deploy"),
        (web().link("db", "gone"), "db", "matches no directory"),
    ] {
        let repo = repo.paths(&["web", path]);
        assert_eq!(repo.names(), ["app-web"]);
        let [error] = errors(&repo, &["app-db"]).try_into().unwrap();
        assert!(
            error.contains(&format!("{path:?}")) && error.contains(cause),
            "{error}"
        );
        assert_eq!(errors(&repo, &NOTHING), [error]);
    }
}

#[test]
fn a_listed_bundle_that_is_missing_is_named() {
    let mut repo = web();
    let listed = |base: &str| BundlePath {
        base: base.into(),
        options: String::new(),
    };
    repo.options.bundles = vec![listed("db/x"), listed("web")];
    assert_eq!(repo.names(), ["app-web"]);
    assert_eq!(
        errors(&repo, &NOTHING),
        ["the path \"db/x\" matches no directory; correct it, or take it out of spec.bundles"]
    );
}

#[test]
fn a_tree_without_any_resource_names_its_root() {
    let repo = repo(&[("fleet.yaml", "")]);
    assert!(repo.bundles().is_empty());
    assert!(errors(&repo, &NOTHING)[0].starts_with("the path \".\" gives no files"));
}

#[test]
fn a_glob_that_gives_nothing_is_an_error_only_if_there_is_something_to_prune() {
    for repo in [web(), web().file("apps/docs/notes.txt", "")] {
        let repo = repo.paths(&["web", "apps/*"]);
        assert!(errors(&repo, &NOTHING).is_empty());
        assert!(errors(&repo, &["app-apps-db"])[0].starts_with("the path \"apps/*\""));
    }
}

#[test]
fn paths_that_overlap_are_not_empty() {
    assert!(
        web()
            .paths(&["web", "w*", "./web"])
            .build()
            .empty_paths
            .is_empty()
    );
}

#[test]
fn a_link_that_a_search_meets_protects_only_the_bundles_of_its_path() {
    for path in ["apps/*", "apps"] {
        let repo = repo(&[
            ("apps/web/fleet.yaml", ""),
            ("apps/web/a.yaml", ""),
            ("lib/db/fleet.yaml", "name: database"),
            ("lib/db/backup/fleet.yaml", ""),
        ]);
        let repo = repo
            .link("apps/db", "../lib/db")
            .link("apps/out", "/srv")
            .paths(&[path]);
        for (prunable, link) in [
            ("database", "apps/db"),
            ("app-apps-db-backup", "apps/db"),
            ("app-apps-out", "apps/out"),
        ] {
            let [error] = errors(&repo, &[prunable]).try_into().unwrap();
            assert!(
                error.starts_with(&format!("the path {link:?} is a symbolic link")),
                "{error}"
            );
        }
        assert!(errors(&repo, &["app-apps-db-2"]).is_empty());
        let [warning] = repo.warnings().try_into().unwrap();
        assert!(
            warning.starts_with("apps/db: this is a symbolic link"),
            "{warning}"
        );
    }
}

#[test]
fn a_link_left_behind_by_a_rename_holds_nothing_back() {
    let repo = repo(&[("new/fleet.yaml", ""), ("new/a.yaml", "")]).link("old", "new");
    assert!(errors(&repo, &["app-old"]).is_empty());
    assert!(repo.warnings().is_empty());
}

#[test]
fn a_mistake_behind_a_link_fails_nothing() {
    let repo = repo(&[
        ("apps/web/fleet.yaml", ""),
        ("apps/web/a.yaml", ""),
        ("lib/fleet.yaml", "paused: 2"),
    ]);
    let repo = repo.link("apps/db", "../lib").paths(&["apps"]);
    assert_eq!(repo.names(), ["app-apps-web"]);
    assert_eq!(errors(&repo, &["app-apps-db"]).len(), 1);
}
