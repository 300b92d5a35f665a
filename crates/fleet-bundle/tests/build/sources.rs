//! Charts by address: Git, and downloads of each kind.

use fleet_bundle::ChartSource;

use crate::{Repo, chart, configured, file_names, repo};

fn naming(chart: &str) -> Repo {
    configured(&format!("helm: {{chart: '{chart}'}}"))
}

/// The names below `.chart/<hash>/`.
fn chart_files(repo: &Repo) -> Vec<String> {
    let bundle = repo.bundle();
    let names = file_names(&bundle).into_iter();
    let names = names.filter_map(|name| name.strip_prefix(".chart/")?.split_once('/'));
    names.map(|(_, name)| name.to_owned()).collect()
}

#[test]
fn a_git_chart_is_a_directory_of_a_commit() {
    for (chart, url, reference) in [
        (
            "git::https://h/a.git//charts/web?ref=v%31&depth=1",
            "https://h/a.git",
            "v1",
        ),
        ("git@h:team/a//charts/web", "git@h:team/a", ""),
        (
            "ssh://git@h/a//charts/web?ref=main",
            "ssh://git@h/a",
            "main",
        ),
        (
            "github.com/team/a/charts/web",
            "https://github.com/team/a.git",
            "",
        ),
        (
            "gitlab.com/team/a.git/charts//web",
            "https://gitlab.com/team/a.git",
            "",
        ),
    ] {
        let (url, reference, ssh_key) = (url.into(), reference.into(), String::new());
        assert_eq!(
            naming(chart).wanted(),
            [ChartSource::Git {
                url,
                reference,
                ssh_key
            }]
        );
        let commit = repo(&[("charts/web/values.yaml", ""), ("README.md", "")]);
        assert_eq!(
            chart_files(&naming(chart).supply_as("", "", commit)),
            ["values.yaml"]
        );
    }
    let missing = naming("git@h:a//web").supply_as("", "", repo(&[("a", "")]));
    assert!(missing.message().ends_with("has no directory \"web\""));
}

#[test]
fn a_download_may_have_a_subdirectory_a_format_and_a_checksum() {
    let download = |address: &str, content: &[u8]| {
        naming(address).supply_as("get", "", repo(&[]).file("get", content))
    };
    let address = "https://h/get//web?archive=tar.gz&token=a+b%2F";
    let url = "https://h/get?token=a+b%2F".into();
    assert_eq!(naming(address).wanted(), [ChartSource::Archive { url }]);
    assert_eq!(
        chart_files(&download(address, &chart("web", "1.0.0", ""))),
        ["Chart.yaml"]
    );

    let address = "https://h/get?checksum=md5:900150983CD24FB0D6963F7D28E17F72";
    assert_eq!(chart_files(&download(address, b"abc")), ["get"]);
    assert!(
        download(address, b"abd")
            .message()
            .contains("checksum is 4911e516")
    );
    assert!(
        naming("https://h/a?checksum=file:x")
            .message()
            .contains("must be md5")
    );
}

#[test]
fn a_download_that_is_cut_short_or_corrupt_is_told_from_a_mistake() {
    let whole = chart("web", "1.0.0", "");
    let mut corrupt = whole.clone();
    corrupt[whole.len() - 6] ^= 1;
    for format in ["tgz", "zip", "tar.xz", "tar.bz2", "tar.zst"] {
        for damaged in [&b"<html>"[..], &whole[..whole.len() / 2], &corrupt] {
            let repo = naming(&format!("https://h/a?archive={format}"));
            let error = repo.supply("a", "", damaged.to_vec()).error();
            assert_eq!(error.reason(), "ChartUnavailable", "{format}: {error}");
        }
    }
}

#[test]
fn a_bundle_gets_the_credentials_of_its_path_or_else_of_the_first_glob() {
    let settings = "helm: {chart: 'https://h/a.tgz'}";
    let files = ["apps/a", "apps/b", "apps/b/c"].map(|path| format!("{path}/fleet.yaml"));
    let mut repo = repo(&files.each_ref().map(|file| (file.as_str(), settings)));
    repo.options.credential_paths = ["*/*", "apps/*", "apps/b"].map(Into::into).into();
    let requests = repo.requests();
    let paths = requests
        .iter()
        .map(|request| request.credential_path.as_deref());
    assert_eq!(
        paths.collect::<Vec<_>>(),
        [None, Some("*/*"), Some("apps/b")]
    );
}

#[test]
fn a_volume_in_a_packaged_dependency_counts_as_data() {
    let claim = b"kind: PersistentVolumeClaim\nmetadata:\n  name: {{ .Release.Name }}";
    let archive = crate::archive(&[(tar::EntryType::Regular, "db/templates/claim.yaml", claim)]);
    let spec = configured("")
        .file("charts/db-1.0.0.tgz", archive)
        .bundle()
        .spec;
    let footprint =
        fleet_bundle::Footprint::of(&serde_json::from_value(spec).unwrap(), crate::bounds());
    assert_eq!(footprint.unwrap().data(), Some("PersistentVolumeClaim"));
}

#[test]
fn a_decoders_memory_is_free_again_for_the_next_chart() {
    let targets = (0..20).map(|n| format!("{{helm: {{chart: 'https://h/{n}?archive=zst'}}}},"));
    let mut repo = configured(&format!("targets: [{}]", targets.collect::<String>()));
    for _ in 0..20 {
        // One frame with one stored byte.
        repo = repo.supply("a", "", b"\x28\xb5\x2f\xfd\x20\x01\x09\x00\x00a".to_vec());
    }
    assert_eq!(chart_files(&repo).len(), 20);
}
