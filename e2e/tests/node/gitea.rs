//! A real Gitea in a pod. The first test to ask starts it, and the others share it.

use std::fs;

use anyhow::Result;
use e2e::gitea::{Gitea, Repository, USER};
use e2e::kinds::{GIT_REPO, POD, SERVICE_ACCOUNT};
use e2e::{Port, Process, Scratch, programs, random_hex};
use serde_json::{Value, json};

use crate::cluster::{Cluster, served_pod};

const NAMESPACE: &str = "test-gitea";
const URL: &str = "http://gitea.test-gitea.svc:3000";
const PASSWORD: &str = "only-for-tests";

/// The secrets are given because Gitea would otherwise write new ones into this read-only file.
const SETTINGS: &str = "
RUN_USER = nonroot
WORK_PATH = /tmp
[server]
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
[repository]
SCRIPT_TYPE = sh
[security]
INSTALL_LOCK = true
INTERNAL_TOKEN = only-for-tests
PASSWORD_HASH_ALGO = pbkdf2_v1
[oauth2]
ENABLED = false
JWT_SECRET = AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA
[webhook]
ALLOWED_HOST_LIST = private
DELIVER_TIMEOUT = 60
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[log]
LEVEL = Warn
";

/// Starts the pod if need be, and forwards a port to it.
pub async fn connect(cluster: &Cluster) -> Result<Gitea> {
    cluster.create_namespace(NAMESPACE).await?;
    let api = cluster.in_namespace(NAMESPACE);
    if api.find(POD, "gitea").await?.is_none() {
        api.wait_exists(SERVICE_ACCOUNT, "default").await?;
        let settings = format!("{SETTINGS}[server]\nROOT_URL = {URL}/\n");
        api.put_secret("gitea", &[("app.ini", &settings)]).await?;
        for object in served_pod("gitea", 3000, pod()) {
            api.apply(object).await?;
        }
    }
    api.wait_condition(POD, "gitea", "Ready", "True").await?;

    let (port, scratch) = (Port::reserve()?, Scratch::new()?);
    let args = [
        "port-forward",
        "--address=127.0.0.1",
        "-n",
        NAMESPACE,
        "gitea",
    ];
    let mut kubectl = cluster.command(programs::KUBECTL, &args).await?;
    kubectl.arg(format!("{}:3000", port.number()));
    let forwarder = Process::spawn(&mut kubectl, scratch.unique("log"))?;
    Gitea::served_by(forwarder, port, PASSWORD.to_owned(), scratch).await
}

pub async fn new_repository(gitea: &Gitea) -> Result<Repository<'_>> {
    gitea.create(&format!("app-{}", random_hex(6)?)).await
}

/// A GitRepo that has the repository's name and follows it, but polls too seldom to matter.
pub fn git_repo(repository: &Repository<'_>) -> Value {
    let name = repository.name();
    json!({
        "apiVersion": GIT_REPO.api_version,
        "kind": GIT_REPO.kind,
        "metadata": {"name": name},
        "spec": {"repo": format!("{URL}/{USER}/{name}.git"), "branch": "main", "pollingInterval": "1h"},
    })
}

/// Commits and pushes a manifest that holds `message`, and returns the commit.
pub async fn push(repository: &Repository<'_>, message: &str) -> Result<String> {
    let manifest = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "app"},
        "data": {"message": message},
    });
    let work_tree = repository.git(&["rev-parse", "--show-toplevel"]).await?;
    fs::write(format!("{work_tree}/app.yaml"), manifest.to_string())?;
    repository.git(&["add", "app.yaml"]).await?;
    repository.git(&["commit", "--message", message]).await?;
    repository.git(&["push", "origin", "main"]).await?;
    repository.git(&["rev-parse", "HEAD"]).await
}

fn pod() -> Value {
    let container = |name: &str, line: &str| {
        json!({
            "name": name,
            "image": "gitea:test",
            "args": format!("--config /etc/gitea/app.ini {line}").split(' ').collect::<Vec<_>>(),
            "env": [{"name": "HOME", "value": "/tmp"}],
            "volumeMounts": [
                {"name": "settings", "mountPath": "/etc/gitea"},
                {"name": "data", "mountPath": "/tmp"},
            ],
        })
    };
    let add_user = format!(
        "admin user create --username={USER} --password={PASSWORD} --email=test@example.com --must-change-password=false"
    );
    json!({
        "initContainers": [container("migrate", "migrate"), container("add-user", &add_user)],
        "containers": [container("gitea", "web")],
        "volumes": [
            {"name": "settings", "secret": {"secretName": "gitea"}},
            {"name": "data", "emptyDir": {"medium": "Memory"}},
        ],
    })
}
