//! A real Gitea on loopback, with one user.

mod access;

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::{Port, Process, Scratch, process, programs, random_hex, web};

/// The owner of every repository.
pub const USER: &str = "tester";
/// The user and group `nobody`.
const NOBODY: u32 = 65534;

/// Gitea with its data in a scratch folder. It stops when dropped.
pub struct Gitea {
    _process: Process,
    port: Port,
    password: String,
    _scratch: Scratch,
}

/// A repository on a [`Gitea`], with a work tree that pushes to it over HTTP.
pub struct Repository<'a> {
    gitea: &'a Gitea,
    name: String,
    work_tree: Scratch,
}

impl Gitea {
    /// Sets Gitea up and starts it.
    pub async fn start() -> Result<Self> {
        let (scratch, port) = (Scratch::new()?, Port::reserve()?);
        let installation = Installation::new(&scratch, &port).await?;
        Self::launch(&installation, port, scratch).await
    }

    /// Creates the database and [`USER`], and starts the server.
    async fn launch(installation: &Installation, port: Port, scratch: Scratch) -> Result<Self> {
        let password = random_hex(16)?;
        process::run(installation.command(&["migrate"])).await?;
        let mut add_user = installation.command(&["admin", "user", "create"]);
        add_user
            .args(["--username", USER, "--password", &password])
            .args(["--email=tester@example.com", "--must-change-password=false"]);
        process::run(add_user).await?;

        let log = scratch.path().join("gitea.log");
        let process = Process::spawn(&mut installation.command(&["web"]), log)?;
        Self::served_by(process, port, password, scratch).await
    }

    /// Wraps a Gitea that `process` serves or forwards on `port`, and waits until it is healthy. It
    /// must have [`USER`], with this password.
    pub async fn served_by(
        process: Process,
        port: Port,
        password: String,
        scratch: Scratch,
    ) -> Result<Self> {
        let health = format!("{}/api/healthz", port.url());
        let healthy = async || web::get(&health).await?.success();
        process.wait_until("to be healthy", healthy).await?;
        Ok(Self {
            _process: process,
            port,
            password,
            _scratch: scratch,
        })
    }

    /// Creates an empty repository on the branch `main`.
    pub async fn create(&self, name: &str) -> Result<Repository<'_>> {
        let settings = json!({"name": name, "default_branch": "main"});
        self.call("POST", "user/repos", &settings).await?;
        let repository = Repository {
            gitea: self,
            name: name.to_owned(),
            work_tree: Scratch::new()?,
        };
        let remote = format!(
            "http://{USER}:{}@{}/{USER}/{name}.git",
            self.password, self.port
        );
        repository
            .git(&["init", "--template=", "--initial-branch=main"])
            .await?;
        repository
            .git(&["remote", "add", "origin", &remote])
            .await?;
        Ok(repository)
    }

    async fn call(&self, method: &str, path: &str, body: &Value) -> Result<Value> {
        let login = BASE64_STANDARD.encode(format!("{USER}:{}", self.password));
        let request = web::Request::builder()
            .method(method)
            .uri(format!("{}/api/v1/{path}", self.port.url()))
            .header("authorization", format!("Basic {login}"))
            .header("content-type", "application/json")
            .body(body.to_string())?;
        web::Client::new()?.send(request).await?.success()?.json()
    }
}

impl Repository<'_> {
    /// Its name, without the owner's.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The URL to clone.
    pub fn url(&self) -> String {
        format!("{}/{USER}/{}.git", self.gitea.port.url(), self.name)
    }

    /// Registers a webhook for pushes and deletions. `content_type` is `json` or `form`.
    pub async fn add_hook(&self, url: &str, secret: &str, content_type: &str) -> Result<()> {
        let hook = json!({
            "type": "gitea",
            "active": true,
            "events": ["push", "delete"],
            "config": {"url": url, "secret": secret, "content_type": content_type},
        });
        let path = format!("repos/{USER}/{}/hooks", self.name);
        self.gitea.call("POST", &path, &hook).await.map(drop)
    }

    /// Runs Git in the work tree, where the remote is `origin`, and returns its trimmed output.
    pub async fn git(&self, args: &[&str]) -> Result<String> {
        let mut command = programs::GIT.command().await?;
        command
            .current_dir(self.work_tree.path())
            .env("HOME", self.work_tree.path())
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .args([
                "-c",
                "user.name=Tester",
                "-c",
                "user.email=tester@example.com",
            ])
            .args(args);
        Ok(process::run(command).await?.trim().to_owned())
    }
}

/// Gitea's program and folder. It will not run as root, so root runs it as `nobody`.
struct Installation {
    program: PathBuf,
    dir: PathBuf,
    git_dir: PathBuf,
    user: Option<u32>,
}

impl Installation {
    async fn new(scratch: &Scratch, port: &Port) -> Result<Self> {
        let dir = scratch.path().to_owned();
        let configuration = scratch.write("app.ini", configuration(&dir, port))?;
        let mut program = programs::GITEA.path().await?;
        let user = rustix::process::geteuid().is_root().then_some(NOBODY);
        if user.is_some() {
            // The original is usually below root's home, where `nobody` cannot reach it.
            let copy = dir.join("gitea");
            fs::copy(&program, &copy)?;
            program = copy;
            for path in [&dir, &configuration] {
                std::os::unix::fs::chown(path, user, user)?;
            }
        }
        let mut git_dir = programs::GIT.path().await?;
        git_dir.pop();
        Ok(Self {
            program,
            dir,
            git_dir,
            user,
        })
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut path = self.git_dir.clone().into_os_string();
        path.push(":");
        path.push(env::var_os("PATH").unwrap_or_default());

        let mut command = Command::new(&self.program);
        command
            .current_dir(&self.dir)
            .env_clear()
            .env("PATH", path)
            .env("HOME", &self.dir)
            .env("GITEA_WORK_DIR", &self.dir)
            .arg("--config")
            .arg(self.dir.join("app.ini"))
            .args(args);
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }
}

/// The `app.ini` for a Gitea that listens on loopback and connects to no other host.
fn configuration(dir: &Path, port: &Port) -> String {
    format!(
        "RUN_MODE = prod
WORK_PATH = {dir}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {number}
DOMAIN = 127.0.0.1
ROOT_URL = {url}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[service]
DISABLE_REGISTRATION = true
[webhook]
ALLOWED_HOST_LIST = loopback
DELIVER_TIMEOUT = 60
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
",
        dir = dir.display(),
        number = port.number(),
        url = port.url(),
    )
}
