//! Each transport and protocol version finds what Git itself says.

use std::fs;

use anyhow::Result;
use e2e::sshd::Sshd;
use e2e::{GitServer, Port, Process, Scratch, patience, programs};
use git_remote::{Ref, Remote};
use tokio::net::TcpStream;

use crate::fixture::{Served, client, failure, head, speak_only_version_0, ssh_remote};

/// Adds refs that are easy to confuse, and checks that `remote` tells them apart.
async fn check_all_kinds_of_ref(served: &Served, remote: &Remote) -> Result<()> {
    let (repository, first) = (&served.repository, &served.commit);
    repository.tag("v1").await?;
    repository
        .git(&["tag", "--annotate", "--message=of a tag", "nested", "v1"])
        .await?;
    repository.git(&["tag", "light"]).await?;
    repository.git(&["branch", "main-2"]).await?;
    repository.git(&["branch", "größe/x"]).await?;
    let second = &repository.commit(&[]).await?;
    repository.git(&["branch", "v1"]).await?;
    repository.git(&["push", "--mirror", "origin"]).await?;

    let expected = [
        (Ref::branch("main")?, second.as_str()),
        (Ref::branch("größe/x")?, first),
        (Ref::branch("v1")?, second),
        (Ref::tag("v1")?, first),
        (Ref::tag("nested")?, first),
        (Ref::tag("light")?, first),
        (Ref::branch("mai")?, "commit not found for branch: mai"),
        (Ref::branch("light")?, "commit not found for branch: light"),
        (Ref::tag("main")?, "commit not found for revision: main"),
    ];
    let wanted = expected.clone().map(|(wanted, _)| wanted);
    let refs = client().list_refs(remote, &wanted, patience()).await?;
    for (wanted, outcome) in expected {
        let actual = refs
            .commit(&wanted)
            .map_or_else(|error| error.to_string(), ToString::to_string);
        assert_eq!(actual, outcome, "{wanted}");
    }
    Ok(())
}

#[tokio::test]
async fn http_version_2_takes_one_exchange_for_all_refs() -> Result<()> {
    let served = Served::new().await?;
    check_all_kinds_of_ref(&served, &served.remote()).await?;
    let requests = served.server.requests();
    let methods: Vec<_> = requests
        .iter()
        .map(|request| request.method().as_str())
        .collect();
    assert_eq!(methods, ["GET", "POST"]);
    Ok(())
}

#[tokio::test]
async fn http_version_0_takes_one_request() -> Result<()> {
    let served = Served::new().await?;
    speak_only_version_0(&served.server);
    check_all_kinds_of_ref(&served, &served.remote()).await?;
    assert_eq!(served.server.requests().len(), 1);
    Ok(())
}

#[tokio::test]
async fn ssh_in_both_versions() -> Result<()> {
    for accepts_version in [true, false] {
        let (served, scratch) = (Served::new().await?, Scratch::new()?);
        let trace = scratch.path().join("packets");
        let set_trace = format!("SetEnv GIT_TRACE_PACKET={}", trace.display());
        let mut settings = vec![set_trace.as_str()];
        settings.extend(accepts_version.then_some("AcceptEnv GIT_PROTOCOL"));
        let sshd = Sshd::start_with(&settings).await?;

        check_all_kinds_of_ref(&served, &served.over_ssh(&sshd)).await?;
        let packets = String::from_utf8_lossy(&fs::read(trace)?).into_owned();
        assert_eq!(
            packets.contains("command=ls-refs"),
            accepts_version,
            "{packets}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn git_daemon() -> Result<()> {
    let (served, scratch, port) = (Served::new().await?, Scratch::new()?, Port::reserve()?);
    let folder = served.repository.bare_dir().parent().unwrap();
    let mut command = programs::GIT.command().await?;
    command.args([
        "daemon",
        "--listen=127.0.0.1",
        "--reuseaddr",
        "--export-all",
    ]);
    command.arg(format!("--port={}", port.number()));
    command.arg(format!("--base-path={}", folder.display()));
    let daemon = Process::spawn(&mut command, scratch.unique("log"))?;
    daemon
        .wait_until("to listen", async || {
            Ok(TcpStream::connect(port.address()).await?)
        })
        .await?;

    check_all_kinds_of_ref(&served, &Remote::new(&format!("git://{port}/app.git"))?).await?;
    let error = failure(&client(), &Remote::new(&format!("git://{port}/other.git"))?).await;
    assert!(
        error.to_string().contains("repository not exported"),
        "{error}"
    );
    Ok(())
}

#[tokio::test]
async fn among_many_refs_only_the_wanted_one_is_sent() -> Result<()> {
    let served = Served::new().await?;
    let lines = (0..20_000).map(|n| format!("{} refs/changes/{n:05}\n", served.commit));
    fs::write(
        served.repository.bare_dir().join("packed-refs"),
        lines.collect::<String>(),
    )?;

    let (sizes, mut seen) = tokio::sync::mpsc::unbounded_channel();
    served.server.intercept(move |request, backend| {
        let sizes = sizes.clone();
        async move {
            let response = backend.answer(request).await;
            sizes.send(response.body().len()).unwrap();
            response
        }
    });
    assert_eq!(head(&client(), &served.remote()).await?, served.commit);
    let bytes = seen.try_recv()? + seen.try_recv()?;
    assert!(bytes < 1000, "{bytes}");

    speak_only_version_0(&served.server);
    assert_eq!(head(&client(), &served.remote()).await?, served.commit);
    Ok(())
}

#[tokio::test]
async fn an_empty_repository_lacks_the_branch() -> Result<()> {
    let (server, sshd) = (GitServer::start().await?, Sshd::start_with(&[]).await?);
    let repository = server.create("empty").await?;
    let over_http = Remote::new(repository.url())?;
    let over_ssh = ssh_remote(&sshd, &sshd.url(repository.bare_dir()));

    assert_eq!(
        failure(&client(), &over_http).await.reason(),
        "BranchNotFound"
    );
    assert_eq!(
        failure(&client(), &over_ssh).await.reason(),
        "BranchNotFound"
    );
    speak_only_version_0(&server);
    assert_eq!(
        failure(&client(), &over_http).await.reason(),
        "BranchNotFound"
    );
    Ok(())
}

#[tokio::test]
async fn a_sha256_repository_gives_long_ids() -> Result<()> {
    let server = GitServer::start().await?;
    let repository = server.create("app").await?;
    let bare = repository.bare_dir().to_string_lossy();
    fs::remove_dir_all(&*bare)?;
    repository
        .git(&[
            "init",
            "--object-format=sha256",
            "--initial-branch=main",
            &bare,
        ])
        .await?;
    repository
        .git(&["-C", &bare, "commit", "--allow-empty", "--message=First"])
        .await?;
    let commit = repository.git(&["-C", &bare, "rev-parse", "HEAD"]).await?;
    assert_eq!(commit.len(), 64);

    let remote = Remote::new(repository.url())?;
    assert_eq!(head(&client(), &remote).await?, commit);
    speak_only_version_0(&server);
    assert_eq!(head(&client(), &remote).await?, commit);
    Ok(())
}

#[tokio::test]
async fn wanting_nothing_sends_nothing() -> Result<()> {
    let served = Served::new().await?;
    client()
        .list_refs(&served.remote(), &[], patience())
        .await?;
    assert!(served.server.requests().is_empty());
    Ok(())
}
