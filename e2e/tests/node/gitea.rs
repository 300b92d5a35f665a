//! A real Gitea in a pod. The first test to ask starts it, and the others share it.

use std::fs;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::kinds::{POD, SERVICE_ACCOUNT};
use e2e::{Port, Process, Scratch, process, programs, random_hex, web};
use serde_json::{Value, json};

use crate::cluster::{Cluster, served_pod};

const NAMESPACE: &str = "test-gitea";
const URL: &str = "http://gitea.test-gitea.svc:3000";
const USER: &str = "tester";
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

/// A way in to Gitea from the test's own process.
pub struct Gitea {
    port: Port,
    _forwarder: Process,
    scratch: Scratch,
}

/// A public repository, with a work tree here.
pub struct Repository<'a> {
    gitea: &'a Gitea,
    pub name: String,
}

impl Gitea {
    pub async fn connect(cluster: &Cluster) -> Result<Self> {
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
        let ports = format!("{}:3000", port.number());
        let args = [
            "port-forward",
            "--address=127.0.0.1",
            "-n",
            NAMESPACE,
            "gitea",
            &ports,
        ];
        let mut kubectl = cluster.command(programs::KUBECTL, &args).await?;
        let forwarder = Process::spawn(&mut kubectl, scratch.unique("log"))?;
        let health = format!("{}/api/healthz", port.url());
        let healthy = async || web::get(&health).await?.success();
        forwarder.wait_until("to reach Gitea", healthy).await?;
        Ok(Self {
            port,
            _forwarder: forwarder,
            scratch,
        })
    }

    pub async fn create(&self) -> Result<Repository<'_>> {
        let name = format!("app-{}", random_hex(6)?);
        let settings = json!({"name": name, "default_branch": "main"});
        self.post("user/repos", &settings).await?;
        fs::create_dir(self.scratch.path().join(&name))?;
        let repository = Repository { gitea: self, name };
        repository.git(&["init", "--initial-branch=main"]).await?;
        Ok(repository)
    }

    async fn post(&self, path: &str, body: &Value) -> Result<()> {
        let login = BASE64_STANDARD.encode(format!("{USER}:{PASSWORD}"));
        let login = format!("Basic {login}");
        let headers = [
            ("authorization", &*login),
            ("content-type", "application/json"),
        ];
        let url = format!("{}/api/v1/{path}", self.port.url());
        let reply = web::post(&url, &headers, body.to_string()).await?;
        reply.success().map(drop)
    }
}

impl Repository<'_> {
    /// A GitRepo of the same name that follows it, and polls too seldom to matter.
    pub fn git_repo(&self) -> Value {
        json!({
            "apiVersion": "fleet.cattle.io/v1alpha1",
            "kind": "GitRepo",
            "metadata": {"name": self.name},
            "spec": {
                "repo": format!("{URL}/{USER}/{}.git", self.name),
                "branch": "main",
                "pollingInterval": "1h",
            },
        })
    }

    pub async fn add_hook(&self, url: &str, secret: &str) -> Result<()> {
        let hook = json!({
            "type": "gitea",
            "active": true,
            "events": ["push"],
            "config": {"url": url, "content_type": "json", "secret": secret},
        });
        let path = format!("repos/{USER}/{}/hooks", self.name);
        self.gitea.post(&path, &hook).await
    }

    /// Commits and pushes a manifest that holds `greeting`, and returns the commit.
    pub async fn push(&self, greeting: &str) -> Result<String> {
        let manifest = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": "app"},
            "data": {"greeting": greeting},
        });
        let file = format!("{}/app.yaml", self.name);
        self.gitea.scratch.write(&file, manifest.to_string())?;
        self.git(&["add", "."]).await?;
        self.git(&["commit", "--message", greeting]).await?;
        let (port, name) = (&self.gitea.port, &self.name);
        let remote = format!("http://{USER}:{PASSWORD}@{port}/{USER}/{name}.git");
        self.git(&["push", &remote, "main"]).await?;
        Ok(self.git(&["rev-parse", "HEAD"]).await?.trim().to_owned())
    }

    async fn git(&self, args: &[&str]) -> Result<String> {
        let mut git = programs::GIT.command().await?;
        git.current_dir(self.gitea.scratch.path().join(&self.name))
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .args(["-c", "user.name=Test", "-c", "user.email=test@example.com"])
            .args(args);
        process::run(git).await
    }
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
