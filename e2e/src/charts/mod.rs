//! A Helm repository and an OCI registry on one loopback port, filled by the real `helm`.

mod registry;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{AUTHORIZATION, ETAG, HeaderName, IF_NONE_MATCH};
use parking_lot::Mutex;

use self::registry::Registry;
use crate::pki::Identity;
use crate::web::{Bytes, Request, Response, Server, response};
use crate::{Scratch, process, programs};

type Interceptor = Box<dyn Fn(&Request<Bytes>) -> Option<Response<Bytes>> + Send>;

/// Serves `index.yaml` and archives at `/`, and a registry at `/v2/`. It stops when dropped.
pub struct ChartServer {
    server: Server,
    state: Arc<Mutex<State>>,
    scratch: Scratch,
}

struct State {
    files: PathBuf,
    registry: Registry,
    /// The `Authorization` headers that are accepted. With none, anything is.
    logins: Vec<String>,
    interceptor: Option<Interceptor>,
}

impl ChartServer {
    /// Serves plain HTTP.
    pub async fn start() -> Result<Self> {
        Self::listen(None).await
    }

    /// Serves HTTPS as `identity`.
    pub async fn start_tls(identity: &Identity) -> Result<Self> {
        Self::listen(Some(identity)).await
    }

    async fn listen(identity: Option<&Identity>) -> Result<Self> {
        let scratch = Scratch::new()?;
        let files = scratch.path().join("served");
        fs::create_dir(&files)?;
        let registry = Registry::new(identity.is_some());
        let state = Arc::new(Mutex::new(State {
            files,
            registry,
            logins: Vec::new(),
            interceptor: None,
        }));
        let shared = Arc::clone(&state);
        let handler = move |request| std::future::ready(shared.lock().answer(&request));
        let server = match identity {
            Some(identity) => Server::start_tls(identity, handler).await?,
            None => Server::start(handler).await?,
        };
        Ok(Self {
            server,
            state,
            scratch,
        })
    }

    /// The Helm repository's URL.
    pub fn url(&self) -> String {
        self.server.url()
    }

    /// `oci://127.0.0.1:PORT/charts`, to which a chart's name is added.
    pub fn registry_url(&self) -> String {
        format!("oci://{}/charts", self.server.address())
    }

    /// The listener, for its address and the requests that it has had.
    pub fn server(&self) -> &Server {
        &self.server
    }

    /// Runs `helm package` on a small chart, and returns the archive.
    pub async fn package(&self, name: &str, version: &str) -> Result<PathBuf> {
        let source = self.scratch.unique("chart");
        fs::create_dir_all(source.join("templates"))?;
        fs::write(
            source.join("Chart.yaml"),
            format!("apiVersion: v2\nname: {name}\nversion: {version}\n"),
        )?;
        fs::write(source.join("values.yaml"), "greeting: hello\n")?;
        let template = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Chart.Name }}\n";
        fs::write(source.join("templates/map.yaml"), template)?;
        self.helm(&source, &["package", "."]).await?;
        Ok(source.join(format!("{name}-{version}.tgz")))
    }

    /// Adds archives to the repository, and runs `helm repo index`.
    pub async fn publish(&self, archives: &[PathBuf]) -> Result<()> {
        let files = self.state.lock().files.clone();
        for archive in archives {
            fs::copy(archive, files.join(archive.file_name().unwrap_or_default()))?;
        }
        self.helm(&files, &["repo", "index", "."]).await
    }

    /// Runs `helm push`. Call it before [`Self::allow_login`].
    pub async fn push(&self, archive: &Path) -> Result<()> {
        let transport = if self.url().starts_with("https") {
            "--insecure-skip-tls-verify"
        } else {
            "--plain-http"
        };
        let args = [
            "push",
            &archive.to_string_lossy(),
            &self.registry_url(),
            transport,
        ];
        self.helm(self.scratch.path(), &args).await
    }

    /// Runs `helm` in `dir`, with a home of its own.
    pub async fn helm(&self, dir: &Path, args: &[&str]) -> Result<()> {
        let mut helm = programs::HELM.command().await?;
        helm.args(args)
            .current_dir(dir)
            .env("HOME", self.scratch.path());
        process::run(helm).await.map(drop)
    }

    /// From the first call on, a login is needed: basic for the repository, a token for the
    /// registry.
    pub fn allow_login(&self, user: &str, password: &str) {
        let login = format!(
            "Basic {}",
            BASE64_STANDARD.encode(format!("{user}:{password}"))
        );
        self.state.lock().logins.push(login);
    }

    /// Lets `interceptor` answer first. It replaces any earlier one.
    pub fn intercept(
        &self,
        interceptor: impl Fn(&Request<Bytes>) -> Option<Response<Bytes>> + Send + 'static,
    ) {
        self.state.lock().interceptor = Some(Box::new(interceptor));
    }

    /// How many times a chart's archive has been requested, from the repository or the registry.
    pub fn downloads(&self) -> usize {
        let is_download = |request: &&Request<Bytes>| {
            let path = request.uri().path();
            request.method() == "GET" && (path.contains(".tgz") || path.contains("/blobs/"))
        };
        self.server.requests().iter().filter(is_download).count()
    }
}

impl State {
    fn answer(&mut self, request: &Request<Bytes>) -> Response<Bytes> {
        if let Some(answer) = self
            .interceptor
            .as_ref()
            .and_then(|interceptor| interceptor(request))
        {
            return answer;
        }
        let path = request.uri().path();
        if path.starts_with("/v2/") {
            return self.registry.answer(request, !self.logins.is_empty());
        }
        if !self.logins.is_empty()
            && !self
                .logins
                .iter()
                .any(|login| login == header(request, &AUTHORIZATION))
        {
            return response(401, "");
        }
        if path == "/token" {
            return Registry::token();
        }
        let name = path.rsplit('/').next().unwrap_or_default();
        let Ok(content) = fs::read(self.files.join(name.replace("%2B", "+"))) else {
            return response(404, "");
        };
        let etag = format!("\"{}\"", sha256(&content));
        if header(request, &IF_NONE_MATCH) == etag {
            return response(304, "");
        }
        with_header(response(200, content), ETAG, &etag)
    }
}

/// `response` with one more header. A value that is not ASCII is left out.
pub fn with_header(
    mut response: Response<Bytes>,
    name: HeaderName,
    value: &str,
) -> Response<Bytes> {
    response
        .headers_mut()
        .extend(value.parse().ok().map(|value| (name, value)));
    response
}

fn header<'a>(request: &'a Request<Bytes>, name: &HeaderName) -> &'a str {
    request
        .headers()
        .get(name)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default()
}

pub(crate) fn sha256(content: &[u8]) -> String {
    format!("sha256:{}", hex::encode(digest(&SHA256, content)))
}
