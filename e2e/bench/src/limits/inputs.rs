//! Inputs that would take more memory than the operator has, if nothing counted it.

use std::fmt::Write;

use anyhow::{Result, ensure};
use bytes::Bytes;
use e2e::git::Repository;
use e2e::kinds::GIT_REPO;
use e2e::sources::commit;
use e2e::web::{Server, response};
use e2e::{Api, GitServer, Object, eventually};
use serde_json::{Value, json};

use super::{MIB, add_pictures};
use crate::bundles::Bench;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Input {
    /// One GitRepo with 300 Bundles and 200 targets.
    Bundles,
    /// 12 directories, each with 10,000 aliased `overrideTargets`.
    Aliases,
    /// 6 repositories on 3 hosts, each with a 40 MiB pack and a 100 MiB tree.
    Trees,
    /// 150 GitRepos, each with its own Helm repository and a 6 MiB index.
    Indexes,
    /// 100 GitRepos whose status has 1.25 MiB.
    Statuses,
}

/// The servers that inputs need.
#[derive(Default)]
pub struct Servers {
    git: Vec<GitServer>,
    web: Vec<Server>,
}

/// Two small files in each of `count` directories.
pub fn small_bundles(count: usize) -> Vec<(String, String)> {
    let files = |index| {
        ["a", "b"].map(|name| {
            let manifest =
                format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}{index}}}\n");
            (format!("apps/{index}/{name}.yaml"), manifest)
        })
    };
    (0..count).flat_map(files).collect()
}

pub fn many_targets() -> Value {
    let target = |index| json!({"name": format!("edge-{index}"), "clusterSelector": {"matchLabels": {"site": format!("{index}")}}});
    json!({"paths": ["apps/*"], "targets": (0..200).map(target).collect::<Vec<_>>()})
}

impl Input {
    pub const ALL: [Self; 5] = [
        Self::Bundles,
        Self::Aliases,
        Self::Trees,
        Self::Indexes,
        Self::Statuses,
    ];

    /// The start of its GitRepos' names.
    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// Waits until one of its builds has done the costly work. An input that failed for another
    /// cause would give a low peak that means nothing.
    pub async fn wait_processed(self, api: &Api) -> Result<()> {
        let expected_failure = match self {
            Self::Statuses => return Ok(()),
            Self::Indexes => "has no chart",
            Self::Bundles | Self::Aliases | Self::Trees => "that a build may take",
        };
        eventually(&format!("a build of {self:?} to end"), async || {
            let mut built = api
                .list_labelled(GIT_REPO, "!fleet.cattle.io/shard-ref")
                .await?;
            built.retain(|gitrepo| gitrepo.name().starts_with(&self.name()));
            let failure =
                |gitrepo: &Value| gitrepo.condition("Stalled").text("/message").to_owned();
            let has_ended = |gitrepo: &Value| {
                gitrepo.text("/status/gitJobStatus") == "Current"
                    || failure(gitrepo).contains(expected_failure)
            };
            ensure!(
                built.iter().any(has_ended),
                "{:?}",
                built.first().map(failure)
            );
            Ok(())
        })
        .await
    }

    /// Creates its GitRepos with `times` the count. Returns how many of them will be built.
    pub async fn create(self, api: &Api, times: usize, servers: &mut Servers) -> Result<usize> {
        let git = GitServer::start().await?;
        let (repository, name) = (git.create("app").await?, self.name());
        servers.git.push(git);
        let url = repository.url();
        match self {
            Self::Bundles => {
                commit(&repository, &small_bundles(300 * times)).await?;
                Bench::follow(api, &name, url, &many_targets())
                    .await
                    .map(|()| 1)
            }
            Self::Aliases => {
                let target = "- &a {clusterSelector: {matchLabels: {a: b}}}\n";
                let settings = format!("overrideTargets:\n{target}{}", "- *a\n".repeat(10_000));
                let files = |index| {
                    [("fleet.yaml", &*settings), ("a.yaml", "")]
                        .map(|(name, text)| (format!("{index}/{name}"), text.to_owned()))
                };
                commit(
                    &repository,
                    &(0..12 * times).flat_map(files).collect::<Vec<_>>(),
                )
                .await?;
                Bench::follow(api, &name, url, &json!({})).await.map(|()| 1)
            }
            Self::Trees => trees(api, 6 * times, servers).await,
            Self::Indexes => indexes(api, &repository, 150 * times, servers).await,
            Self::Statuses => statuses(api, 100 * times).await.map(|()| 0),
        }
    }
}

async fn trees(api: &Api, count: usize, servers: &mut Servers) -> Result<usize> {
    let mut hosts = Vec::new();
    for _ in 0..3 {
        let git = GitServer::start().await?;
        let repository = git.create("app").await?;
        add_pictures(&repository, 100, MIB * 2 / 5).await?;
        commit(&repository, &small_bundles(1)).await?;
        // Any first part of the path leads to the same repository, which the operator cannot know.
        git.intercept(|mut request, backend| async move {
            let uri = request.uri().to_string();
            let rest = uri.find("/app.git").map_or("/", |start| &uri[start..]);
            *request.uri_mut() = rest.parse().unwrap_or_default();
            backend.answer(request).await
        });
        hosts.push(git.url());
        servers.git.push(git);
    }
    for (index, host) in hosts.iter().cycle().take(count).enumerate() {
        let url = format!("{host}/{index}/app.git");
        Bench::follow(
            api,
            &format!("trees-{index}"),
            &url,
            &json!({"paths": ["apps"]}),
        )
        .await?;
    }
    Ok(count)
}

/// No index has the chart, so each build ends once it has read its own.
async fn indexes(
    api: &Api,
    repository: &Repository,
    count: usize,
    servers: &mut Servers,
) -> Result<usize> {
    let (mut index, about) = ("entries:\n  other:\n".to_owned(), "words ".repeat(100));
    while index.len() < 6 * MIB {
        let version = index.len();
        writeln!(
            index,
            "  - {{version: 1.0.{version}, urls: [other-{version}.tgz], description: {about}}}"
        )?;
    }
    let index = Bytes::from(index);
    let server = Server::start(move |_| std::future::ready(response(200, index.clone()))).await?;
    let settings = |n| {
        (
            format!("{n}/fleet.yaml"),
            format!("helm: {{repo: '{}/{n}', chart: web}}", server.url()),
        )
    };
    commit(repository, &(0..count).map(settings).collect::<Vec<_>>()).await?;
    servers.web.push(server);
    for n in 0..count {
        let spec = json!({"paths": [n.to_string()]});
        Bench::follow(api, &format!("indexes-{n}"), repository.url(), &spec).await?;
    }
    Ok(count)
}

/// They are of a shard that nobody runs, so their status stays, and every listener's cache reads it.
async fn statuses(api: &Api, count: usize) -> Result<()> {
    let status = json!({"resources": vec![json!({"name": "n".repeat(1012)}); 1280]});
    for index in 0..count {
        let name = format!("statuses-{index}");
        let metadata = json!({"name": name, "labels": {"fleet.cattle.io/shard-ref": "nobody"}});
        let spec = json!({"repo": "http://127.0.0.1:1/unused"});
        api.create(json!({"apiVersion": GIT_REPO.api_version, "kind": GIT_REPO.kind, "metadata": metadata, "spec": spec})).await?;
        api.patch_status(GIT_REPO, &name, status.clone()).await?;
    }
    Ok(())
}
