//! A repository with a directory for each place that a Bundle's files can come from.
//!
//! Each directory deploys one ConfigMap, which is named like its release. The archives hold the
//! chart of the other directories, as the programs `tar`, `bzip2`, `xz`, `zstd` and `zip` pack it.

use anyhow::Result;
use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use serde_json::json;

use crate::GitServer;
use crate::charts::ChartServer;
use crate::git::Repository;
use crate::web::{Server, response};

const ARCHIVES: [(&str, &[u8]); 4] = [
    ("tar.bz2", include_bytes!("web.tar.bz2")),
    ("tar.xz", include_bytes!("web.tar.xz")),
    ("tar.zst", include_bytes!("web.tar.zst")),
    ("zip", include_bytes!("web.zip")),
];
const TEMPLATE: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Release.Name }}\ndata:\n  version: \"1\"\n";
const LOGIN: (&str, &str) = ("team", "password-by-path");

/// The servers that the repository refers to, until it is dropped.
pub struct Sources {
    /// The commit that has every directory.
    pub commit: String,
    _archives: Server,
    _charts: ChartServer,
}

/// A chart's files below `directory`.
fn chart(directory: &str, name: &str) -> [(String, String); 2] {
    let about = format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n");
    [
        (format!("{directory}/Chart.yaml"), about),
        (format!("{directory}/templates/map.yaml"), TEMPLATE.into()),
    ]
}

/// Commits and pushes files that were put together at run time.
pub async fn commit(repository: &Repository, files: &[(String, String)]) -> Result<String> {
    let files: Vec<_> = files
        .iter()
        .map(|(path, text)| (&**path, &**text))
        .collect();
    repository.commit(&files).await
}

impl Sources {
    /// Each becomes a Bundle.
    pub const DIRECTORIES: [&str; 9] = [
        "bz2", "bypath", "checked", "git", "local", "module", "xz", "zip", "zst",
    ];

    /// What `helmSecretNameForPaths` must hold as `secrets-path.yaml`.
    pub fn logins_by_path() -> String {
        json!({"by*": {"username": LOGIN.0, "password": LOGIN.1}}).to_string()
    }

    /// The fields of a GitRepo that builds them, given a Secret named `paths`.
    pub fn spec() -> serde_json::Value {
        json!({"paths": Self::DIRECTORIES, "helmSecretNameForPaths": "paths", "helmRepoURLRegex": r"http://127\.0\.0\.1:\d+"})
    }

    /// Fills `repository`, which is on `git`. With `image_scan`, the Bundle `git` asks for one.
    pub async fn push(git: &GitServer, repository: &Repository, image_scan: bool) -> Result<Self> {
        let archives = Server::start(|request| async move {
            let wanted = request.uri().path().strip_prefix("/web.").unwrap_or("zip");
            let found = ARCHIVES.iter().find(|(extension, _)| *extension == wanted);
            found.map_or(response(404, ""), |(_, archive)| {
                response(200, Bytes::from_static(archive))
            })
        })
        .await?;
        let charts = ChartServer::start().await?;
        let scratch = crate::Scratch::new()?;
        for (path, text) in chart("web", "web") {
            scratch.write(&path, text)?;
        }
        charts.helm(scratch.path(), &["package", "web"]).await?;
        charts
            .publish(&[scratch.path().join("web-1.0.0.tgz")])
            .await?;
        charts.allow_login(LOGIN.0, LOGIN.1);

        let (outer, inner) = (
            git.create("modules/outer").await?,
            git.create("modules/inner").await?,
        );
        commit(&inner, &chart("web", "web")).await?;
        inner.tag("v1").await?;
        outer
            .commit(&[("fleet.yaml", "helm: {chart: nested/web}")])
            .await?;
        outer
            .add_submodule("nested", "../inner.git", &inner)
            .await?;
        // Force protocol version 0, in which stock Git refuses to send a commit that no ref points
        // at. The submodule's commit is one, so the client must search the history.
        git.intercept(|mut request, backend| async move {
            if request.uri().path().starts_with("/modules/outer") {
                request.headers_mut().remove("git-protocol");
            }
            backend.answer(request).await
        });
        repository
            .add_submodule("module", outer.url(), &outer)
            .await?;
        outer.commit(&[("later.yaml", "not: deployed")]).await?;

        let (url, checksum) = (archives.url(), hex::encode(digest(&SHA256, ARCHIVES[3].1)));
        let scans = json!([{"image": "127.0.0.1:1/web", "tagName": "tag", "policy": {"semver": {"range": "^1"}}}]);
        let named = |chart: String| json!({"helm": {"chart": chart}});
        let mut settings = vec![
            (
                "bypath",
                json!({"helm": {"repo": charts.url(), "chart": "web"}}),
            ),
            (
                "checked",
                named(format!(
                    "{url}/download//web?archive=zip&checksum=sha256:{checksum}"
                )),
            ),
            ("git", named(format!("git::{}//web?ref=v1", inner.url()))),
        ];
        if image_scan {
            settings[2].1["imageScans"] = scans;
        }
        settings.extend(ARCHIVES.map(|(extension, _)| {
            (
                extension.trim_start_matches("tar."),
                named(format!("{url}/web.{extension}")),
            )
        }));
        let files = settings
            .iter()
            .map(|(directory, settings)| (format!("{directory}/fleet.yaml"), settings.to_string()));
        let dependency = json!({"name": "lib", "version": "1.0.0", "repository": "file://../lib"});
        let local = json!({"apiVersion": "v2", "name": "local", "version": "1.0.0", "dependencies": [dependency]});
        let local = ("local/Chart.yaml".to_owned(), local.to_string());
        let files: Vec<_> = files.chain(chart("lib", "lib")).chain([local]).collect();
        Ok(Self {
            commit: commit(repository, &files).await?,
            _archives: archives,
            _charts: charts,
        })
    }
}
