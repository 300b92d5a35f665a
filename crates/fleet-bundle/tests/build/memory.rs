//! What a build takes: memory, and round trips to a tree that fetches on demand.

use std::collections::BTreeSet;
use std::io;
use std::sync::Mutex;

use bytes::Bytes;
use fleet_bundle::{Bounds, Error, Kind, Tree};

use crate::{Repo, bounds, chart_yaml, configured, finished, repo};

const MIB: usize = 1024 * 1024;

fn within(repo: &Repo, mib: usize) -> Result<usize, Error> {
    let bounds = Bounds {
        bytes: mib * MIB,
        ..bounds()
    };
    Ok(finished(Ok(repo.build_within(&repo.tree, bounds)?))
        .bundles
        .len())
}

#[test]
fn memory_follows_the_largest_bundle_and_not_their_number() {
    let many = (0..300).fold(repo(&[]), |repo, index| {
        repo.file(&format!("{index}/fleet.yaml"), "")
            .file(&format!("{index}/a.yaml"), "#".repeat(100_000))
    });
    assert_eq!(within(&many, 2).unwrap(), 300);
}

#[test]
fn each_kind_of_input_stops_at_the_bound_and_builds_with_more() {
    let copies = "- *a\n".repeat(2000);
    let aliased =
        format!("overrideTargets:\n- &a {{clusterSelector: {{matchLabels: {{a: b}}}}}}\n{copies}");
    let padding = vec![0; 4 * MIB];
    let archive = crate::archive(&[(tar::EntryType::Regular, "web/a", &padding)]);
    let nested = format!("helm: {{values: {{a: [{}]}}}}", "{},".repeat(5000));
    for repo in [
        configured(&aliased),
        configured("").file("large", padding.clone()),
        configured("helm: {chart: 'https://h/a.tgz'}").supply("a", "", archive),
        configured("")
            .file(".hidden/a", "")
            .file("in/fleet.yaml", nested)
            .paths(&["."]),
    ] {
        assert!(matches!(within(&repo, 2), Err(Error::OutOfMemory { .. })));
        within(&repo, 64).unwrap();
    }
}

/// Has every directory, and those files that were asked for in an earlier round.
struct OnDemand<'a> {
    whole: &'a dyn Tree,
    fetched: BTreeSet<String>,
    asked: Mutex<BTreeSet<String>>,
}

impl Tree for OnDemand<'_> {
    fn kind(&self, path: &str) -> io::Result<Option<Kind>> {
        self.whole.kind(path)
    }

    fn list(&self, directory: &str) -> io::Result<Vec<(String, Kind)>> {
        self.whole.list(directory)
    }

    fn read(&self, path: &str, limit: usize) -> io::Result<Bytes> {
        if self.fetched.contains(path) {
            return self.whole.read(path, limit);
        }
        self.asked.lock().unwrap().insert(path.into());
        Err(io::ErrorKind::WouldBlock.into())
    }
}

#[test]
fn files_are_asked_for_in_a_few_rounds_and_only_if_they_are_used() {
    let repo = (0..20).fold(
        repo(&[("pictures/unused", ""), ("common.yaml", "a: 1")]),
        |repo, index| {
            let file = |name: &str| format!("apps/{index}/{name}");
            repo.file(
                &file("fleet.yaml"),
                "helm: {chart: ., valuesFiles: [../../common.yaml]}",
            )
            .file(&file("Chart.yaml"), chart_yaml("web", "1.0.0", ""))
            .file(&file("values.yaml"), "a: 2")
            .file(&file(".fleetignore"), "unused")
            .file(&file("unused"), "")
            .file(&file("templates/a.yaml"), "")
        },
    );
    let repo = repo.paths(&["apps"]);
    let mut tree = OnDemand {
        whole: &repo.tree,
        fetched: BTreeSet::new(),
        asked: Mutex::default(),
    };
    for _ in 0..3 {
        assert!(matches!(repo.build_from(&tree), Err(Error::NotFetched)));
        tree.fetched.append(tree.asked.get_mut().unwrap());
    }
    assert!(finished(repo.build_from(&tree)) == repo.build());
    assert!(tree.fetched.iter().all(|path| !path.ends_with("unused")));
}
