//! A real Git server: `git http-backend` behind a loopback HTTP server.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;

use crate::pki::Identity;
use crate::web::{self, Bytes, Request, Response, Server};
use crate::{Scratch, process, programs, wait};

type Answer = Pin<Box<dyn Future<Output = Response<Bytes>> + Send>>;
type Interceptor = Arc<dyn Fn(Request<Bytes>, Backend) -> Answer + Send + Sync>;

/// Serves repositories over smart HTTP, protocol versions 0 and 2.
pub struct GitServer {
    server: Server,
    backend: Backend,
}

/// What answers a [`GitServer`]'s requests. An interceptor calls it to pass one on.
#[derive(Clone)]
pub struct Backend(Arc<Shared>);

struct Shared {
    git: PathBuf,
    root: Scratch,
    authorization: Mutex<Option<String>>,
    interceptor: Mutex<Option<Interceptor>>,
}

/// A repository on a [`GitServer`], with a work tree that pushes to it without HTTP.
pub struct Repository {
    backend: Backend,
    url: String,
    bare: PathBuf,
    work_tree: PathBuf,
}

impl GitServer {
    /// Serves plain HTTP.
    pub async fn start() -> Result<Self> {
        let backend = Backend::new().await?;
        Ok(Self {
            server: Server::start(backend.handler()).await?,
            backend,
        })
    }

    /// Serves HTTPS as `identity`.
    pub async fn start_tls(identity: &Identity) -> Result<Self> {
        let backend = Backend::new().await?;
        Ok(Self {
            server: Server::start_tls(identity, backend.handler()).await?,
            backend,
        })
    }

    /// The base URL.
    pub fn url(&self) -> String {
        self.server.url()
    }

    /// Creates an empty repository at `<url>/<name>.git`, on the branch `main`.
    pub async fn create(&self, name: &str) -> Result<Repository> {
        self.create_with(name, &[]).await
    }

    /// The same, with more options for `git init`.
    pub async fn create_with(&self, name: &str, options: &[&str]) -> Result<Repository> {
        let root = &self.backend.0.root;
        let repository = Repository {
            backend: self.backend.clone(),
            url: format!("{}/{name}.git", self.url()),
            bare: root.path().join(format!("served/{name}.git")),
            work_tree: root.unique("work"),
        };
        fs::create_dir(&repository.work_tree)?;
        let bare = repository.bare.to_string_lossy();
        let init = [&["init", "--template=", "--initial-branch=main"], options].concat();
        repository
            .git(&[&init[..], &["--bare", &bare]].concat())
            .await?;
        repository.git(&init).await?;
        repository.git(&["remote", "add", "origin", &bare]).await?;
        Ok(repository)
    }

    /// From now on, answers 401 to any request without these credentials.
    pub fn require_basic_auth(&self, user: &str, password: &str) {
        let credentials = BASE64_STANDARD.encode(format!("{user}:{password}"));
        *self.backend.0.authorization.lock() = Some(format!("Basic {credentials}"));
    }

    /// From now on, gives every request to `interceptor`, which may delay, change or answer it:
    /// `|request, backend| async move { backend.answer(request).await }` changes nothing.
    pub fn intercept<F>(
        &self,
        interceptor: impl Fn(Request<Bytes>, Backend) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = Response<Bytes>> + Send + 'static,
    {
        let boxed: Interceptor =
            Arc::new(move |request, backend| Box::pin(interceptor(request, backend)));
        *self.backend.0.interceptor.lock() = Some(boxed);
    }

    /// Removes the interceptor.
    pub fn stop_intercepting(&self) {
        *self.backend.0.interceptor.lock() = None;
    }

    /// The requests received so far.
    pub fn requests(&self) -> Vec<Request<Bytes>> {
        self.server.requests()
    }

    /// How many requests for objects there have been.
    pub fn fetches(&self) -> usize {
        let is_fetch = |request: &&Request<Bytes>| {
            String::from_utf8_lossy(request.body()).contains("command=fetch")
        };
        self.requests().iter().filter(is_fetch).count()
    }

    /// How many conversations clients have opened. Each is a request for capabilities, a command,
    /// or both.
    pub fn lookups(&self) -> usize {
        let mut advertised = HashSet::new();
        let opens = |request: &&Request<Bytes>| {
            let path = request.uri().path();
            if let Some(repository) = path.strip_suffix("/info/refs") {
                advertised.insert(repository.to_owned());
                return true;
            }
            path.strip_suffix("/git-upload-pack")
                .is_some_and(|repository| !advertised.remove(repository))
        };
        self.requests().iter().filter(opens).count()
    }
}

impl Backend {
    async fn new() -> Result<Self> {
        Ok(Self(Arc::new(Shared {
            git: programs::GIT.path().await?,
            root: Scratch::new()?,
            authorization: Mutex::default(),
            interceptor: Mutex::default(),
        })))
    }

    fn handler(&self) -> impl Fn(Request<Bytes>) -> Answer + use<> {
        let backend = self.clone();
        move |request| {
            let backend = backend.clone();
            let interceptor = backend.0.interceptor.lock().clone();
            match interceptor {
                Some(interceptor) => interceptor(request, backend),
                None => Box::pin(async move { backend.answer(request).await }),
            }
        }
    }

    /// Checks the credentials, and lets Git answer.
    pub async fn answer(&self, request: Request<Bytes>) -> Response<Bytes> {
        let answer = self.try_answer(&request).await;
        answer.unwrap_or_else(|error| web::response(500, format!("{error:#}")))
    }

    async fn try_answer(&self, request: &Request<Bytes>) -> Result<Response<Bytes>> {
        let header = |name| {
            request
                .headers()
                .get(name)
                .and_then(|value| value.to_str().ok())
        };
        let required = self.0.authorization.lock().clone();
        if required.is_some() && required.as_deref() != header("authorization") {
            let challenge = Response::builder()
                .status(401)
                .header("www-authenticate", r#"Basic realm="git""#);
            return Ok(challenge.body(Bytes::new())?);
        }
        let mut command = self.git();
        command
            .arg("http-backend")
            .env("GIT_PROJECT_ROOT", self.0.root.path().join("served"))
            .env("GIT_HTTP_EXPORT_ALL", "1")
            .env("REMOTE_USER", "tester")
            .env("REQUEST_METHOD", request.method().as_str())
            .env("PATH_INFO", request.uri().path())
            .env("QUERY_STRING", request.uri().query().unwrap_or_default())
            .env("CONTENT_LENGTH", request.body().len().to_string())
            .env("CONTENT_TYPE", header("content-type").unwrap_or_default())
            .env(
                "HTTP_CONTENT_ENCODING",
                header("content-encoding").unwrap_or_default(),
            )
            .env("GIT_PROTOCOL", header("git-protocol").unwrap_or_default());
        let output = process::output(command, request.body(), wait::patience()).await?;
        cgi_response(&output.stdout.into())
    }

    /// Git, free of the user's own configuration.
    fn git(&self) -> Command {
        let mut command = Command::new(&self.0.git);
        command
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .env("HOME", self.0.root.path())
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .args([
                "-c",
                "user.name=Tester",
                "-c",
                "user.email=tester@example.com",
            ]);
        command
    }
}

fn cgi_response(output: &Bytes) -> Result<Response<Bytes>> {
    let end = output.windows(4).position(|window| window == b"\r\n\r\n");
    let end = end.context("git http-backend wrote no headers")?;
    let mut response = Response::builder();
    for (name, value) in str::from_utf8(&output[..end])?
        .lines()
        .filter_map(|line| line.split_once(": "))
    {
        response = match name {
            "Status" => response.status(value.split(' ').next().unwrap_or_default()),
            _ => response.header(name, value),
        };
    }
    Ok(response.body(output.slice(end + 4..))?)
}

impl Repository {
    /// Has the server leave blobs out and send them by their hashes, as Git hosts do.
    pub async fn allow_filters(&self) -> Result<()> {
        self.configure("uploadpack.allowFilter", "true").await?;
        self.configure("uploadpack.allowAnySHA1InWant", "true")
            .await
    }

    /// Changes a setting on the server's side.
    pub async fn configure(&self, setting: &str, value: &str) -> Result<()> {
        let bare = format!("--git-dir={}", self.bare.display());
        self.git(&[&bare, "config", setting, value]).await.map(drop)
    }

    /// Commits and pushes the latest commit of `module` as a submodule. Returns the new commit.
    pub async fn add_submodule(&self, path: &str, url: &str, module: &Self) -> Result<String> {
        for (key, value) in [("path", path), ("url", url)] {
            let key = format!("submodule.{path}.{key}");
            self.git(&["config", "--file=.gitmodules", &key, value])
                .await?;
        }
        let link = format!(
            "160000,{},{path}",
            module.git(&["rev-parse", "HEAD"]).await?
        );
        self.git(&["update-index", "--add", "--cacheinfo", &link])
            .await?;
        // Git keeps a submodule that is not checked out as long as its directory is there.
        fs::create_dir_all(self.work_tree.join(path))?;
        self.commit(&[]).await
    }

    /// The URL to clone.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The served, bare repository.
    pub fn bare_dir(&self) -> &Path {
        &self.bare
    }

    /// Writes `(path, content)` files, commits on the current branch, pushes, and returns the
    /// commit.
    pub async fn commit(&self, files: &[(&str, &str)]) -> Result<String> {
        for (path, content) in files {
            let file = self.work_tree.join(path);
            fs::create_dir_all(file.parent().unwrap_or(&self.work_tree))?;
            fs::write(file, content)?;
        }
        self.git(&["add", "--all"]).await?;
        // The same files in the same second would otherwise give the same commit everywhere.
        let message = format!("Change {}", crate::random_hex(8)?);
        self.git(&["commit", "--allow-empty", "--message", &message])
            .await?;
        self.push().await?;
        self.git(&["rev-parse", "HEAD"]).await
    }

    /// Pushes the current branch, by force.
    pub async fn push(&self) -> Result<()> {
        self.git(&["push", "--force", "origin", "HEAD"])
            .await
            .map(drop)
    }

    /// Puts an annotated tag on the current commit, and pushes it.
    pub async fn tag(&self, name: &str) -> Result<()> {
        self.git(&["tag", "--force", "--annotate", "--message", name, name])
            .await?;
        self.git(&["push", "--force", "origin", "tag", name])
            .await
            .map(drop)
    }

    /// Runs Git in the work tree, and returns its trimmed output.
    pub async fn git(&self, args: &[&str]) -> Result<String> {
        let mut command = self.backend.git();
        command.current_dir(&self.work_tree).args(args);
        Ok(process::run(command).await?.trim().to_owned())
    }
}
