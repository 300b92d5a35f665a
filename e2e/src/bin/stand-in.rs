//! The programs of the node tests' stand-in image. The name that it is run under picks one.

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use e2e::kinds::{BUNDLE, GIT_REPO};
use e2e::{Api, Kubeconfig, Object, web};
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio::signal::unix::{SignalKind, signal};
use url::Url;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let args: Vec<String> = env::args().collect();
    let mut args: Vec<&str> = args.iter().map(String::as_str).collect();
    args[0] = args[0].rsplit('/').next().unwrap_or_default();
    let mut terminate = signal(SignalKind::terminate())?;
    let outcome = tokio::select! {
        outcome = Box::pin(run(&args)) => outcome,
        _ = terminate.recv() => Ok(()),
    };
    if let (Err(error), "fleet") = (&outcome, args[0]) {
        eprintln!("{}", json!({"fleetErrorMessage": format!("{error:#}")}));
        return Ok(ExitCode::FAILURE);
    }
    outcome.map(|()| ExitCode::SUCCESS)
}

async fn run(args: &[&str]) -> Result<()> {
    match args {
        ["stand-in" | "runlogwatch.sh"] => std::future::pending().await,
        ["stand-in", "deliver", url, token, repo] => deliver(url, token, repo).await,
        ["runironic"] => {
            let broken = env::var_os("OS_DEFAULT__BROKEN").is_some();
            ensure!(!broken, "Ironic does not know the option `broken`");
            listen("IRONIC_LISTEN_PORT").await
        }
        ["runhttpd"] => listen("HTTP_PORT").await,
        ["curl", .., url] => {
            let addresses = Url::parse(url)?.socket_addrs(|| None)?;
            TcpStream::connect(&*addresses).await?;
            Ok(())
        }
        ["fleet", "gitcloner", repo, workspace, ..] => {
            fs::create_dir_all(workspace)?;
            Ok(fs::write(Path::new(workspace).join("origin"), repo)?)
        }
        ["fleet", "apply", .., "--", name, path] => apply(name, path).await,
        _ => bail!("there is no stand-in for {args:?}"),
    }
}

async fn listen(port_variable: &str) -> Result<()> {
    let listener = TcpListener::bind(format!("127.0.0.1:{}", env::var(port_variable)?)).await?;
    loop {
        listener.accept().await?;
    }
}

/// Imitates `fleet apply`. It needs what the real tool needs: the clone, the targets file, and the
/// right to create a Bundle.
async fn apply(name: &str, path: &str) -> Result<()> {
    fs::read("origin").context("the clone is missing")?;
    fs::read("/run/config/targets.yaml").context("the targets are missing")?;
    ensure!(Path::new(path).exists(), "no resource found at {path}");
    let bundle = json!({
        "apiVersion": BUNDLE.api_version,
        "kind": BUNDLE.kind,
        "metadata": {"name": name, "labels": {
            "fleet.cattle.io/repo-name": name,
            "fleet.cattle.io/commit": env::var("COMMIT")?,
        }},
        "spec": {},
    });
    in_cluster()?.create(bundle).await.map(drop)
}

/// Delivers one push after another, each once only, and prints whether it reached the GitRepo.
async fn deliver(url: &str, token: &str, repo: &str) -> Result<()> {
    let api = in_cluster()?;
    let address = api.get(GIT_REPO, repo).await?["spec"]["repo"].clone();
    let headers = [("x-gitlab-event", "Push Hook"), ("x-gitlab-token", token)];
    for number in 1..=u16::MAX {
        let commit = format!("{number:040x}");
        let push = json!({
            "ref": "refs/heads/main",
            "after": commit,
            "checkout_sha": commit,
            "project": {"git_http_url": address},
        });
        let attempt = async {
            let reply = web::post(url, &headers, push.to_string()).await?;
            reply.success()?;
            let repo = api.get(GIT_REPO, repo).await?;
            let stored = repo.text("/status/webhookCommit");
            ensure!(stored == commit, "the GitRepo has {stored:?}");
            Ok(())
        };
        match attempt.await {
            Ok(()) => println!("{number} stored"),
            Err(error) => println!("{number} lost: {error:#}"),
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}

fn in_cluster() -> Result<Api> {
    let mounted = Path::new("/var/run/secrets/kubernetes.io/serviceaccount");
    let read = |name| fs::read_to_string(mounted.join(name));
    Api::new(Kubeconfig {
        server: "https://kubernetes.default.svc".to_owned(),
        ca: read("ca.crt")?,
        token: read("token")?,
        namespace: read("namespace")?,
    })
}
