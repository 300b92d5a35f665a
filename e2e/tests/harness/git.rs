use anyhow::Result;
use e2e::{GitServer, web};

#[tokio::test]
async fn git_itself_can_list_and_clone_what_was_pushed() -> Result<()> {
    let server = GitServer::start().await?;
    let repository = server.create("team/app").await?;
    let commit = repository.commit(&[("dir/file", "content")]).await?;
    repository.tag("v1.0.0").await?;

    for protocol in ["protocol.version=0", "protocol.version=2"] {
        let refs = repository
            .git(&["-c", protocol, "ls-remote", repository.url()])
            .await?;
        assert!(
            refs.contains(&format!("{commit}\trefs/heads/main")),
            "{refs}"
        );
        assert!(
            refs.contains(&format!("{commit}\trefs/tags/v1.0.0^{{}}")),
            "{refs}"
        );
    }
    assert_eq!(server.lookups(), 2);

    repository.git(&["clone", repository.url(), "copy"]).await?;
    assert_eq!(
        repository
            .git(&["-C", "copy", "show", "HEAD:dir/file"])
            .await?,
        "content"
    );
    Ok(())
}

#[tokio::test]
async fn credentials_and_interceptors_decide_the_answer() -> Result<()> {
    let server = GitServer::start().await?;
    let repository = server.create("app").await?;
    let refs = format!("{}/info/refs?service=git-upload-pack", repository.url());
    assert_eq!(
        web::get(&refs.replace("app.git", "other.git"))
            .await?
            .status,
        404
    );

    server.require_basic_auth("user", "right");
    assert_eq!(web::get(&refs).await?.status, 401);
    let url_with = |password| {
        repository
            .url()
            .replace("://", &format!("://user:{password}@"))
    };
    assert!(
        repository
            .git(&["ls-remote", &url_with("wrong")])
            .await
            .is_err()
    );
    repository.git(&["ls-remote", &url_with("right")]).await?;

    server.intercept(|_, _| async { web::response(503, "") });
    assert_eq!(web::get(&refs).await?.status, 503);
    server.stop_intercepting();
    assert_eq!(web::get(&refs).await?.status, 401);
    Ok(())
}
