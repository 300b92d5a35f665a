//! Each transport and protocol version gives exactly the commit that was asked for.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::Result;
use e2e::sshd::Sshd;
use e2e::{patience, random_hex};
use git_remote::{CommitId, Credential, Error, FetchLimits, Node, Remote};

use crate::fixture::{Served, client, speak_only_version_0};

pub async fn fetch(
    remote: &Remote,
    commit: &str,
    limits: FetchLimits,
) -> Result<BTreeMap<String, Node>, Error> {
    let pack = client()
        .fetch(
            remote,
            &CommitId::parse(commit).unwrap(),
            limits,
            patience(),
        )
        .await?;
    Ok(pack
        .unpack(Instant::now() + patience())?
        .nodes
        .into_iter()
        .collect())
}

fn file(content: &str) -> Node {
    Node::File(content.to_owned().into())
}

/// Commits every kind of entry, with files alike enough to be sent as deltas, and then moves the
/// branch on, so that only an annotated tag names the commit.
async fn check_tagged_commit(served: &Served, remote: &Remote) -> Result<()> {
    let repository = &served.repository;
    let long = random_hex(20_000)?;
    let longer = format!("{long} and more");
    repository
        .commit(&[
            ("a/long", &long),
            ("a/größer", &longer),
            ("empty", ""),
            ("target", "a/long"),
        ])
        .await?;
    let target = repository.git(&["rev-parse", "HEAD:target"]).await?;
    for entry in [
        format!("120000,{target},link"),
        format!("160000,{},module", served.commit),
    ] {
        repository
            .git(&["update-index", "--add", "--cacheinfo", &entry])
            .await?;
    }
    repository.git(&["commit", "--message=Odd entries"]).await?;
    let commit = repository.git(&["rev-parse", "HEAD"]).await?;
    repository.tag("v1").await?;
    repository.commit(&[("later", "not wanted")]).await?;

    let expected = BTreeMap::from([
        ("a/long".to_owned(), file(&long)),
        ("a/größer".to_owned(), file(&longer)),
        ("empty".to_owned(), file("")),
        ("target".to_owned(), file("a/long")),
        ("link".to_owned(), Node::Symlink("a/long".into())),
        ("module".to_owned(), Node::Submodule),
    ]);
    assert_eq!(
        fetch(remote, &commit, FetchLimits::default()).await?,
        expected
    );
    let tag = repository.git(&["rev-parse", "v1"]).await?;
    assert_eq!(fetch(remote, &tag, FetchLimits::default()).await?, expected);

    let error = fetch(remote, &"1".repeat(40), FetchLimits::default())
        .await
        .unwrap_err();
    assert_eq!(error.reason(), "CommitUnavailable", "{error}");
    Ok(())
}

#[tokio::test]
async fn over_http_in_both_versions_with_a_password() -> Result<()> {
    for version_0 in [false, true] {
        let served = Served::new().await?;
        served.server.require_basic_auth("user", "password");
        if version_0 {
            speak_only_version_0(&served.server);
        }
        let remote = served
            .remote()
            .with_credential(Credential::basic("user", "password"));
        check_tagged_commit(&served, &remote).await?;
    }
    Ok(())
}

#[tokio::test]
async fn from_a_server_that_insists_on_multi_ack_as_azure_devops_does() -> Result<()> {
    let served = Served::new().await?;
    served.server.intercept(|mut request, backend| async move {
        request.headers_mut().remove("git-protocol");
        if request.method() == "POST"
            && !String::from_utf8_lossy(request.body()).contains("multi_ack")
        {
            return e2e::web::response(400, "");
        }
        backend.answer(request).await
    });
    check_tagged_commit(&served, &served.remote()).await
}

#[tokio::test]
async fn over_ssh_in_both_versions() -> Result<()> {
    for settings in [&["AcceptEnv GIT_PROTOCOL"][..], &[]] {
        let (served, sshd) = (Served::new().await?, Sshd::start_with(settings).await?);
        check_tagged_commit(&served, &served.over_ssh(&sshd)).await?;
    }
    Ok(())
}

#[tokio::test]
async fn history_is_not_fetched_and_a_large_commit_is_refused() -> Result<()> {
    let mut limits = FetchLimits::default();
    limits.pack_bytes = 50_000;
    for version_0 in [false, true] {
        let served = Served::new().await?;
        if version_0 {
            speak_only_version_0(&served.server);
        }
        let large = served
            .repository
            .commit(&[("file", &random_hex(400_000)?)])
            .await?;
        let error = fetch(&served.remote(), &large, limits).await.unwrap_err();
        assert_eq!(
            error.to_string(),
            "the commit is over the limit of 50000 bytes in its pack"
        );

        let small = served.repository.commit(&[("file", "small")]).await?;
        assert_eq!(
            fetch(&served.remote(), &small, limits).await?["file"],
            file("small")
        );
    }
    Ok(())
}

#[tokio::test]
async fn an_answer_cut_short_is_an_error() -> Result<()> {
    let served = Served::new().await?;
    served.server.intercept(|request, backend| async move {
        let is_fetch = request.method() == "POST";
        let answer = backend.answer(request).await;
        answer.map(|body| {
            if is_fetch {
                body.slice(..body.len() - 30)
            } else {
                body
            }
        })
    });
    let error = fetch(&served.remote(), &served.commit, FetchLimits::default())
        .await
        .unwrap_err();
    assert_eq!(error.reason(), "ConnectionLost", "{error}");
    Ok(())
}
